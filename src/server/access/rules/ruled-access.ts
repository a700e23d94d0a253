import type { User } from '../../../protocol/session.ts';
import type { Wait } from '../../wait.ts';
import type { Access, AccessHolder, Action, Change } from '../access.ts';
import type { Judge } from './judge.ts';
import type { Verdict } from './question.ts';

/** What the rules let one login do. An answer that comes after its holder has got a new `Access` counts for nothing. */
export class RuledAccess implements Access {
  readonly #judge: Judge;
  readonly #user: User;
  readonly #holder: AccessHolder;

  constructor(judge: Judge, user: User, holder: AccessHolder) {
    this.#judge = judge;
    this.#user = user;
    this.#holder = holder;
  }

  check(action: Action): Wait {
    const judge = this.#judge;
    const known = judge.verdicts.get(this, action) ?? judge.fixedVerdict(action);
    if (known) return this.#obey(action, known);
    const verdict = judge.ask(this.#user, action);
    if (!(verdict instanceof Promise)) return this.#remember(action, verdict);
    return verdict.then((late) => {
      const { access } = this.#holder;
      return access === this ? this.#remember(action, late) : access.check(action);
    });
  }

  checkWrite(name: string, change: Change): Wait {
    const action: Action = { verb: 'write', kind: 'record', name };
    const verdict = this.#judge.fixedVerdict(action) ?? this.#judge.ask(this.#user, action, change);
    if (!(verdict instanceof Promise)) return this.#obey(action, verdict);
    return verdict.then((late) => {
      const { access } = this.#holder;
      return access === this ? this.#obey(action, late) : access.checkWrite(name, change);
    });
  }

  #remember(action: Action, verdict: Verdict): void {
    this.#judge.verdicts.add(this, action, verdict);
    this.#obey(action, verdict);
  }

  #obey(action: Action, verdict: Verdict): void {
    if (verdict !== true) throw this.#judge.deny(this.#user, action, verdict);
  }
}
