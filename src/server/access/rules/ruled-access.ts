import { isAdminName } from '../../../protocol/names.ts';
import type { User } from '../../../protocol/session.ts';
import type { Change } from '../../config/rules.ts';
import type { Wait } from '../../support/wait.ts';
import type { Access, AccessHolder, Action } from '../access.ts';
import { isDenial, RuleData, type Verdict } from './rule-call.ts';
import type { RuleEngine } from './rule-engine.ts';

/**
 * The `Access` of one login on a node with rules. If the holder gets a new `Access` while an async rule runs, the
 * rule's answer is discarded and the new `Access` decides.
 */
export class RuledAccess implements Access {
  readonly key = Symbol();
  readonly #engine: RuleEngine;
  readonly #user: User;
  readonly #holder: AccessHolder;
  /** Decides on the names under `$admin/`, to which rules do not apply. */
  readonly #baseAccess: Access;

  constructor(engine: RuleEngine, user: User, holder: AccessHolder, baseAccess: Access) {
    this.#engine = engine;
    this.#user = user;
    this.#holder = holder;
    this.#baseAccess = baseAccess;
  }

  check(action: Action): Wait {
    if (isAdminName(action.name)) return this.#baseAccess.check(action);
    const known = this.#knownVerdict(action);
    if (known) return this.#enforce(action, known);
    const data = action.data && new RuleData(action.data);
    const verdict = this.#engine.evaluate(this.#user, action, data);
    if (!(verdict instanceof Promise)) return this.#conclude(action, verdict, data);
    return verdict.then((late) => {
      const { access } = this.#holder;
      return access === this ? this.#conclude(action, late, data) : access.check(action);
    });
  }

  isKnownToAllow(action: Action): boolean {
    if (isAdminName(action.name)) return this.#baseAccess.isKnownToAllow(action);
    return this.#knownVerdict(action) === true;
  }

  checkWrite(name: string, change: Change): Wait {
    if (isAdminName(name)) return this.#baseAccess.checkWrite(name, change);
    const action: Action = { verb: 'write', kind: 'record', name };
    const verdict = this.#engine.fixedVerdict(action) ?? this.#engine.evaluate(this.#user, action, change);
    if (!(verdict instanceof Promise)) return this.#enforce(action, verdict);
    return verdict.then((late) => {
      const { access } = this.#holder;
      return access === this ? this.#enforce(action, late) : access.checkWrite(name, change);
    });
  }

  #knownVerdict(action: Action): Verdict | undefined {
    return this.#engine.verdicts.get(this, action) ?? this.#engine.fixedVerdict(action);
  }

  /** A verdict that was reached without reading the data holds for any data, so only such a verdict is cached. */
  #conclude(action: Action, verdict: Verdict, data: RuleData | undefined): void {
    if (!data?.isRead) this.#engine.verdicts.add(this, action, verdict);
    this.#enforce(action, verdict);
  }

  #enforce(action: Action, verdict: Verdict): void {
    if (isDenial(verdict)) throw this.#engine.deny(this.#user, action, verdict);
    action.restrict?.(verdict === true ? [] : verdict.conditions);
  }
}
