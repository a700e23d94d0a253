// Turns conditions into tests of a table's slots.

import type { Condition, RangeCondition } from '../../../../protocol/filter.ts';
import type { Steps } from '../../../../protocol/paths.ts';
import { compareValues, typeOf } from '../../../../protocol/value-order.ts';
import type { Value } from '../../../../protocol/values.ts';
import type { Column } from './column.ts';
import { hashOfValue } from './hash.ts';
import { LONG_LIST, LONG_OBJECT } from './long-value.ts';
import { keysOfType, MISSING_KEY, sortKeyOf } from './sort-key.ts';

export type Predicate = (slot: number) => boolean;

type ColumnFinder = (path: Steps) => Column;

/** Calls `columnAt` for each path before it returns, and never afterwards. */
export function predicateOf(conditions: readonly Condition[], columnAt: ColumnFinder): Predicate {
  const tests = conditions.map((condition) => testOf(condition, columnAt));
  if (tests.length === 1) return tests[0]!;
  return (slot) => {
    for (const test of tests) if (!test(slot)) return false;
    return true;
  };
}

function testOf(condition: Condition, columnAt: ColumnFinder): Predicate {
  if (condition.op === '$not') {
    const test = predicateOf(condition.conditions, columnAt);
    return (slot) => !test(slot);
  }
  if (condition.op === '$or') {
    const branches = condition.branches.map((branch) => predicateOf(branch, columnAt));
    return (slot) => branches.some((test) => test(slot));
  }
  const column = columnAt(condition.path);
  const { op, operand } = condition;
  if (op === '$exists') return (slot) => column.keys[slot] !== MISSING_KEY;
  if (op === '$in') return isAmong(column, operand);
  if (op === '$eq') return isAmong(column, [operand]);
  if (op === '$contains') {
    const hash = hashOfValue(operand);
    return (slot) => column.contains(slot, operand, hash);
  }
  const range = new Range(column, [condition as RangeCondition]);
  return (slot) => range.has(slot);
}

function isAmong(column: Column, sorted: readonly Value[]): Predicate {
  const keys = sorted.map(sortKeyOf);
  return (slot) => {
    for (let low = 0, high = sorted.length; low < high;) {
      const middle = (low + high) >> 1;
      const order = column.compareWith(slot, keys[middle]!, sorted[middle]);
      if (order === 0) return true;
      if (order < 0) high = middle;
      else low = middle + 1;
    }
    return false;
  };
}

/** The values of a column that meet some range conditions. They lie next to one another in the order of values. */
export class Range {
  readonly column: Column;
  /** No value in the range has a key outside these, and any value with a key strictly between them is in it. */
  readonly lowKey: number = -Infinity;
  readonly highKey: number = Infinity;
  readonly #conditions: readonly RangeCondition[];

  constructor(column: Column, conditions: readonly RangeCondition[]) {
    this.column = column;
    this.#conditions = conditions;
    for (const { op, operand } of conditions) {
      let [low, high] = keysOfType(operand);
      if (op === '$lt' || op === '$lte') high = sortKeyOf(operand);
      else low = sortKeyOf(operand);
      if (op === '$prefix') high = sortKeyOf(`${operand as string}\u{10ffff}`);
      this.lowKey = Math.max(this.lowKey, low);
      this.highKey = Math.min(this.highKey, high);
    }
  }

  has(slot: number): boolean {
    const key = this.column.keys[slot]!;
    if (key < this.lowKey || key > this.highKey) return false;
    return (key > this.lowKey && key < this.highKey) || !(this.isBeyond(slot, -1) || this.isBeyond(slot, 1));
  }

  /** Whether the slot's value lies below the range, for a `side` of -1, or above it, for 1. */
  isBeyond(slot: number, side: number): boolean {
    const value = this.column.valueAt(slot);
    return this.#conditions.some((condition) => sideOf(value, condition) === side);
  }
}

/** -1 if `value` comes before all that meet the condition, 1 if it comes after them, and 0 if it meets it. */
function sideOf(value: Value | undefined, { op, operand }: RangeCondition): number {
  const order = Math.sign(compareValues(value, operand));
  if (typeOf(value) !== typeOf(operand)) return order;
  if (value === LONG_LIST || value === LONG_OBJECT) return op === '$gt' || op === '$gte' ? 0 : 1;
  if (op === '$prefix') return (value as string).startsWith(operand as string) ? 0 : order;
  if (op === '$gt' || op === '$gte') return order < 0 || (order === 0 && op === '$gt') ? -1 : 0;
  return order > 0 || (order === 0 && op === '$lt') ? 1 : 0;
}
