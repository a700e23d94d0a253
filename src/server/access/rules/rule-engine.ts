import { MillraceError, quote } from '../../../protocol/errors.ts';
import type { User } from '../../../protocol/session.ts';
import type { Permission, RuleSettings } from '../../config/rules.ts';
import type { Log } from '../../support/log.ts';
import { ThrottledLog } from '../../support/throttled-log.ts';
import { withinTime } from '../../support/timers.ts';
import type { Action, Verb } from '../access.ts';
import { isDenial, RuleCall, type Denial, type MisreadListener, type RuleValues, type Verdict } from './rule-call.ts';
import { RuleIndex, type Clause } from './rule-index.ts';
import { VerdictCache } from './verdict-cache.ts';

const UNMATCHED: Denial = { rule: undefined, why: 'no rule matches it, or all the names it stands for' };

/**
 * Evaluates a node's rules. A denial is logged and becomes `DENIED`. A rule that throws or times out is logged and
 * becomes `UNAVAILABLE`.
 */
export class RuleEngine {
  readonly verdicts = new VerdictCache();
  readonly #index: RuleIndex;
  readonly #ruleMs: number;
  readonly #log: Log;
  readonly #denials: ThrottledLog;
  readonly #failures: ThrottledLog;
  /** The rules that have been warned of for reading a value that their verb lacks. */
  readonly #misreaders = new Set<RuleSettings>();

  constructor(rules: readonly RuleSettings[], ruleMs: number, log: Log) {
    this.#index = new RuleIndex(rules);
    this.#ruleMs = ruleMs;
    this.#log = log;
    this.#denials = new ThrottledLog(log, 'info');
    this.#failures = new ThrottledLog(log, 'error');
    for (const { clause, hiddenBy } of this.#index.hiddenClauses()) {
      const earlier = hiddenBy.map(({ label }) => label).join(' and ');
      log.warn({ rule: clause.label }, '%s never applies: all its names match %s first', clause.label, earlier);
    }
  }

  /** The verdict if it is the same for all users, or `undefined` if a rule's function has to be called. */
  fixedVerdict({ verb, name }: Action): Verdict | undefined {
    const deciders = this.#index.decidersOf(name);
    let verdict: Verdict | undefined = deciders.length > 0 || UNMATCHED;
    for (const { rule, label } of deciders) {
      const permission = permissionOf(rule, verb);
      if (permission === false) return { rule: label, why: `it does not grant ${verb}` };
      if (permission !== true) verdict = undefined;
    }
    return verdict;
  }

  /** Calls the matching rules' functions, until one denies. Throws or rejects with `UNAVAILABLE` if one fails. */
  evaluate(user: User, action: Action, values?: RuleValues, from = 0): Verdict | Promise<Verdict> {
    const deciders = this.#index.decidersOf(action.name);
    for (let index = from; index < deciders.length; index++) {
      const verdict = this.#evaluateClause(deciders[index]!, user, action, values);
      if (verdict === true) continue;
      const withLaterRules = (own: Verdict): Verdict | Promise<Verdict> => {
        if (isDenial(own)) return own;
        const later = this.evaluate(user, action, values, index + 1);
        return later instanceof Promise ? later.then((late) => bothOf(own, late)) : bothOf(own, later);
      };
      return verdict instanceof Promise ? verdict.then(withLaterRules) : withLaterRules(verdict);
    }
    return true;
  }

  /** Logs a denial, and returns the error for the client. Only the log says which rule denied the action. */
  deny(user: User, action: Action, { rule, why }: Denial): MillraceError {
    const by = rule ? ` by ${rule}` : '';
    this.#denials.write({ user: user.id, ...fieldsOf(action), rule }, `Denied ${describe(action)}${by}: ${why}`);
    return new MillraceError('DENIED', `The rules do not allow ${describe(action)}`, { topic: action.name });
  }

  #evaluateClause(clause: Clause, user: User, action: Action, values: RuleValues): Verdict | Promise<Verdict> {
    const permission = permissionOf(clause.rule, action.verb);
    if (typeof permission !== 'function') return permission || UNMATCHED;
    try {
      const verdict = new RuleCall(clause, action, this.#warnOfMisread).run(permission, user, values);
      if (!(verdict instanceof Promise)) return verdict;
      return withinTime(verdict, this.#ruleMs, 'limits.ruleMs').catch((error: unknown) => {
        throw this.#fail(clause, user, action, error);
      });
    } catch (error) {
      throw this.#fail(clause, user, action, error);
    }
  }

  readonly #warnOfMisread: MisreadListener = ({ rule, label }, { verb }, key) => {
    if (this.#misreaders.has(rule)) return;
    this.#misreaders.add(rule);
    const owners = key === 'data' ? 'emit, call and join have' : 'write has';
    const text = `${label} reads "${key}" for ${verb}, where it is always undefined: only ${owners} it`;
    this.#log.warn({ rule: label, verb }, '%s', text);
  };

  #fail({ label }: Clause, user: User, action: Action, err: unknown): MillraceError {
    const fields = { user: user.id, ...fieldsOf(action), rule: label, err };
    this.#failures.write(fields, `${label} failed to decide ${describe(action)}`);
    const message = `A rule failed to decide ${describe(action)}: try again later`;
    return new MillraceError('UNAVAILABLE', message, { topic: action.name });
  }
}

function permissionOf(rule: RuleSettings, verb: Verb): Permission {
  return rule[verb] ?? rule.read;
}

function bothOf(first: Verdict, second: Verdict): Verdict {
  if (first === true || isDenial(second)) return second;
  if (second === true || isDenial(first)) return first;
  return { conditions: [...first.conditions, ...second.conditions] };
}

function describe({ verb, name }: Action): string {
  return `${verb} on ${quote(name)}`;
}

// The field is `topic`, because log viewers take `name` for the name of the logger.
function fieldsOf({ verb, kind, name }: Action): object {
  return { verb, kind, topic: name };
}
