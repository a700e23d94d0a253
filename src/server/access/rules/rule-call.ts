import { messageOf } from '../../../protocol/errors.ts';
import { isPlainObject, parseFilter, type Condition } from '../../../protocol/filter.ts';
import { hasWildcard, MULTI_WILDCARD, SINGLE_WILDCARD } from '../../../protocol/names.ts';
import type { User } from '../../../protocol/session.ts';
import { decodeValue, type Value } from '../../../protocol/values.ts';
import type { Change, Kind, RuleContext } from '../../config/rules.ts';
import type { Action } from '../access.ts';
import type { Clause } from './rule-index.ts';

/** Why an action is not allowed, for the log. */
export interface Denial {
  readonly rule: string | undefined;
  readonly why: string;
}

/** A query is allowed, for the records that meet these conditions. */
export interface Restriction {
  readonly conditions: readonly Condition[];
}

export type Verdict = true | Restriction | Denial;

export function isDenial(verdict: Verdict): verdict is Denial {
  return verdict !== true && 'why' in verdict;
}

/** The data of one message, as a rule sees it. It is decoded only if the rule reads it. */
export class RuleData {
  isRead = false;
  readonly #bytes: Uint8Array;
  #value: Value | undefined;

  constructor(bytes: Uint8Array) {
    this.#bytes = bytes;
  }

  read(): Value | undefined {
    if (!this.isRead) {
      this.isRead = true;
      this.#value = decodeValue(this.#bytes);
    }
    return this.#value;
  }
}

/** The values that a verb shows to its rule, if it has any. */
export type RuleValues = Change | RuleData | undefined;

/** The properties of a rule's argument that only some verbs have. */
export type ValueKey = 'before' | 'after' | 'data';

/** Is called when a rule reads a property that its verb does not have. */
export type MisreadListener = (clause: Clause, action: Action, key: ValueKey) => void;

/**
 * One call of a rule's function. For a selector, the action is denied if the rule reads `name` or a parameter that a
 * wildcard covers, because the answer could then differ from one name to the next.
 */
export class RuleCall {
  readonly #clause: Clause;
  readonly #action: Action;
  readonly #onMisread: MisreadListener;
  /** The first property that the rule read and that has no single value for this selector. */
  #touched: string | undefined;

  constructor(clause: Clause, action: Action, onMisread: MisreadListener) {
    this.#clause = clause;
    this.#action = action;
    this.#onMisread = onMisread;
  }

  /** Throws or rejects with whatever the rule does. */
  run(rule: (context: RuleContext) => unknown, user: User, values: RuleValues): Verdict | Promise<Verdict> {
    try {
      const answer = rule(this.#context(user, values));
      if (typeof (answer as PromiseLike<unknown> | undefined)?.then !== 'function') return this.#onAnswer(answer);
      return Promise.resolve(answer).then(
        (late) => this.#onAnswer(late),
        (error: unknown) => this.#onError(error),
      );
    } catch (error) {
      return this.#onError(error);
    }
  }

  #onAnswer(answer: unknown): Verdict {
    const rule = this.#clause.label;
    if (this.#touched) return { rule, why: `it reads ${this.#touched}, which the selector leaves open` };
    if (answer === true) return true;
    if (this.#action.verb === 'query' && this.#clause.rule.query && isPlainObject(answer)) {
      try {
        return { conditions: parseFilter(answer) };
      } catch (error) {
        return { rule, why: `its filter is invalid. ${messageOf(error)}` };
      }
    }
    return { rule, why: `it returned ${answer === false || answer == null ? answer : `a ${typeof answer}, not true`}` };
  }

  #onError(error: unknown): Verdict {
    if (!this.#touched) throw error;
    return this.#onAnswer(false);
  }

  #context(user: User, values: RuleValues): RuleContext {
    const { name, kind } = this.#action;
    const params: Record<string, string> = {};
    const { parameters } = this.#clause.pattern;
    const segments = parameters.size > 0 ? name.split('/') : [];
    for (const [parameter, position] of parameters) {
      const segment = segments[position] ?? MULTI_WILDCARD;
      if (segment === SINGLE_WILDCARD || segment === MULTI_WILDCARD)
        this.#leaveOpen(params, parameter, `params.${parameter}`);
      else params[parameter] = segment;
    }
    const context = new Context(user, name, params, kind, (key) => this.#onMisread(this.#clause, this.#action, key));
    if (values instanceof RuleData) {
      defineGetter(context, 'data', () => values.read(), replaceData);
    } else if (values) {
      defineGetter(context, 'before', () => values.before);
      defineGetter(context, 'after', () => values.after);
    }
    if (hasWildcard(name)) this.#leaveOpen(context, 'name', 'name');
    return context;
  }

  /** The getter throws, so that the rule does not go on with a wrong value. Catching that does not undo the denial. */
  #leaveOpen(object: object, key: string, what: string): void {
    defineGetter(object, key, () => {
      this.#touched ??= what;
      throw new Error(`${what} has no one value for a selector`);
    });
  }
}

/**
 * A rule's argument. The values that its verb has are added as own properties. The others do not exist, so a rule may
 * test for them with `in` or assign them, and only an attempt to read one is noticed.
 */
class Context implements RuleContext {
  readonly user: User;
  readonly name: string;
  readonly params: RuleContext['params'];
  readonly kind: Kind;
  readonly #onMisread: (key: ValueKey) => void;

  static {
    // Only the read of a property that the argument lacks gets as far as this proxy.
    const get = (target: object, key: string | symbol, receiver: object): unknown => {
      if ((key === 'before' || key === 'after' || key === 'data') && #onMisread in receiver) receiver.#onMisread(key);
      return Reflect.get(target, key, receiver);
    };
    Object.setPrototypeOf(this.prototype, new Proxy({}, { get }));
  }

  constructor(user: User, name: string, params: RuleContext['params'], kind: Kind, onMisread: (key: ValueKey) => void) {
    this.user = user;
    this.name = name;
    this.params = params;
    this.kind = kind;
    this.#onMisread = onMisread;
  }
}

function defineGetter(object: object, key: string, get: () => unknown, set?: (value: unknown) => void): void {
  Object.defineProperty(object, key, { get, set, enumerable: true, configurable: true });
}

/** A rule may keep something of its own under the name `data`, as it can under any other. */
function replaceData(this: object, value: unknown): void {
  Object.defineProperty(this, 'data', { value, writable: true, enumerable: true, configurable: true });
}
