// Checks a filter, as a query or a rule gives it, and turns it into conditions. What is wrong with one is thrown as
// `INVALID_OPTION`, or as `LIMIT_EXCEEDED` if it is too large.

import { messageOf, MillraceError, quote } from './errors.ts';
import { isList } from './immutable.ts';
import { stepsOf, type Steps } from './paths.ts';
import { canonicalText, compareValues } from './value-order.ts';
import type { Value } from './values.ts';

/** Operators in one filter, with `$and`, `$or` and `$not`. */
const MAX_OPERATORS = 100;
/** Values in its operands, with the items of lists and objects. */
export const MAX_VALUES = 1000;

const RANGE_OPERATORS = ['$gt', '$gte', '$lt', '$lte', '$prefix'] as const;
const FIELD_OPERATORS = ['$eq', '$ne', '$in', '$nin', '$exists', '$contains', ...RANGE_OPERATORS, '$not'];

/** The values that meet it lie next to one another in the order of values. */
export type RangeCondition = FieldCondition<(typeof RANGE_OPERATORS)[number], Value>;

interface FieldCondition<Op, Operand> {
  readonly op: Op;
  readonly path: Steps;
  readonly operand: Operand;
}

/** A list of conditions holds if all of them do. The operand of `$in` is sorted. */
export type Condition =
  | RangeCondition
  | FieldCondition<'$eq' | '$contains', Value>
  | FieldCondition<'$in', readonly Value[]>
  | FieldCondition<'$exists', true>
  | { readonly op: '$or'; readonly branches: readonly (readonly Condition[])[] }
  | { readonly op: '$not'; readonly conditions: readonly Condition[] };

/** The result shares no list or object with `filter`. */
export function parseFilter(filter: unknown): Condition[] {
  return new FilterParser().filter(filter);
}

export function isRange(condition: Condition): condition is RangeCondition {
  return (RANGE_OPERATORS as readonly string[]).includes(condition.op);
}

export function isPlainObject(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && [Object.prototype, null].includes(Object.getPrototypeOf(value));
}

export function invalidQuery(message: string): MillraceError {
  return new MillraceError('INVALID_OPTION', message);
}

export function parsePath(path: unknown): Steps {
  try {
    return stepsOf(path);
  } catch (error) {
    throw invalidQuery(messageOf(error));
  }
}

/** A text that is the same for paths that lead to the same place. */
export function keyOfPath(path: Steps): string {
  return JSON.stringify(path.map(String));
}

/** A text that is the same for lists of the same conditions, in whatever order they were written. */
export function keyOfConditions(conditions: readonly Condition[]): string {
  return conditions.map(keyOfCondition).sort().join();
}

function keyOfCondition(condition: Condition): string {
  if (condition.op === '$not') return `$not(${keyOfConditions(condition.conditions)})`;
  if (condition.op !== '$or') return condition.op + keyOfPath(condition.path) + canonicalText(condition.operand);
  const branches = condition.branches.map((branch) => `(${keyOfConditions(branch)})`);
  return `$or(${branches.sort().join()})`;
}

class FilterParser {
  #operators = 0;
  #values = 0;

  filter(filter: unknown): Condition[] {
    if (!isPlainObject(filter)) throw invalidQuery('A filter must be an object, such as { status: "open" }');
    return Object.entries(filter).flatMap(([key, operand]) => {
      if (key.startsWith('$')) return this.#connective(key, operand);
      const hasOperators = isPlainObject(operand) && Object.keys(operand).some((each) => each.startsWith('$'));
      return this.#field(key, hasOperators ? operand : { $eq: operand });
    });
  }

  #connective(op: string, operand: unknown): Condition[] {
    this.#countOperator();
    if (op === '$not') return [not(this.filter(operand))];
    if (op !== '$and' && op !== '$or') {
      throw invalidQuery(`${quote(op)} cannot stand in place of a path: only $and, $or and $not can`);
    }
    if (!isList(operand)) throw invalidQuery(`${op} takes a list of filters`);
    const branches = Array.from(operand, (each) => {
      this.#countValue();
      return this.filter(each);
    });
    return op === '$and' || branches.length === 1 ? branches.flat() : [{ op, branches }];
  }

  #field(key: string, operators: Record<string, unknown>): Condition[] {
    return Object.entries(operators).map(([op, operand]) => this.#operator(key, op, operand));
  }

  #operator(key: string, op: string, given: unknown): Condition {
    this.#countOperator();
    const needs = (what: string) => invalidQuery(`${op} on ${quote(key)} takes ${what}`);
    if (!FIELD_OPERATORS.includes(op)) {
      throw invalidQuery(`${quote(op)} on ${quote(key)} is not one of ${FIELD_OPERATORS.join(', ')}`);
    }
    if (op === '$not') {
      if (!isPlainObject(given) || Object.keys(given).length === 0) throw needs('operators, such as { $gt: 5 }');
      return not(this.#field(key, given));
    }
    const path = parsePath(key);
    const operand = this.#value(given, key);
    if (op === '$ne') return not([{ op: '$eq', path, operand }]);
    if (op === '$exists') {
      if (typeof operand !== 'boolean') throw needs('true or false');
      return operand ? { op, path, operand } : not([{ op, path, operand: true }]);
    }
    if (op === '$in' || op === '$nin') {
      if (!isList(operand)) throw needs('a list of values');
      const isIn: Condition =
        operand.length === 1
          ? { op: '$eq', path, operand: operand[0]! }
          : { op: '$in', path, operand: operand.toSorted(compareValues) };
      return op === '$in' ? isIn : not([isIn]);
    }
    if (op === '$prefix' && (typeof operand !== 'string' || /\p{Cs}/u.test(operand))) throw needs('a string');
    return { op, path, operand } as Condition;
  }

  #value(value: unknown, key: string): Value {
    this.#countValue();
    if (value === null || ['boolean', 'number', 'bigint', 'string'].includes(typeof value)) return value as Value;
    if (value instanceof Date) return new Date(value);
    if (value instanceof Uint8Array) return new Uint8Array(value);
    if (isList(value)) return Array.from(value, (item) => this.#value(item, key));
    if (isPlainObject(value)) {
      return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, this.#value(item, key)]));
    }
    const what = value === undefined ? 'undefined' : 'something that no record can hold';
    throw invalidQuery(`${quote(key)} is compared with ${what}`);
  }

  #countOperator(): void {
    if (++this.#operators <= MAX_OPERATORS) return;
    throw new MillraceError('LIMIT_EXCEEDED', `A filter can have ${MAX_OPERATORS} operators: use $in for many values`);
  }

  #countValue(): void {
    if (++this.#values <= MAX_VALUES) return;
    throw new MillraceError('LIMIT_EXCEEDED', `A filter can hold ${MAX_VALUES} values: split the query`);
  }
}

function not(conditions: readonly Condition[]): Condition {
  return { op: '$not', conditions };
}
