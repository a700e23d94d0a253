// The one order of all values, by which queries both filter and sort. docs/queries.md describes it.

import { isList, type Fields } from './immutable.ts';
import type { Value } from './values.ts';

/** The types of values, in their order. */
export const ValueType = {
  Missing: 0,
  Null: 1,
  Boolean: 2,
  Number: 3,
  Date: 4,
  String: 5,
  Bytes: 6,
  List: 7,
  Object: 8,
} as const;
export type ValueType = (typeof ValueType)[keyof typeof ValueType];

/** Sorting compares one object many times, so the entries of one with more keys than this are sorted only once. */
const FEW_KEYS = 8;
/** Long texts are compared in blocks of this length first, which is many times faster. */
const TEXT_BLOCK = 4096;
let sortedEntries: WeakMap<Fields, Value[]> | undefined;

export function typeOf(value: Value | undefined): ValueType {
  if (typeof value === 'string') return ValueType.String;
  if (typeof value === 'number' || typeof value === 'bigint') return ValueType.Number;
  if (typeof value === 'boolean') return ValueType.Boolean;
  if (value === undefined) return ValueType.Missing;
  if (value === null) return ValueType.Null;
  if (value instanceof Date) return ValueType.Date;
  if (value instanceof Uint8Array) return ValueType.Bytes;
  return isList(value) ? ValueType.List : ValueType.Object;
}

/** Below 0 if `a` comes first, above 0 if `b` does, and 0 if they are equal. Neither may be changed afterwards. */
export function compareValues(a: Value | undefined, b: Value | undefined): number {
  if (a === b) return 0;
  const type = typeOf(a);
  if (type !== typeOf(b)) return type - typeOf(b);
  if (type === ValueType.String) return compareTexts(a as string, b as string);
  if (type === ValueType.Number) return compareNumbers(a as number, b as number);
  if (type === ValueType.Boolean || type === ValueType.Date) return compareNumbers(Number(a), Number(b));
  if (type === ValueType.Object) return compareLists(cachedEntriesOf(a as Fields), cachedEntriesOf(b as Fields));
  if (type === ValueType.Bytes) return compareBytes(a as Uint8Array, b as Uint8Array);
  return compareLists(a as Value[], b as Value[]);
}

/** Orders texts by their code points, and so as their UTF-8 bytes, which `<` does not once there are surrogate pairs. */
export function compareTexts(a: string, b: string): number {
  const shared = Math.min(a.length, b.length);
  let index = 0;
  while (index + TEXT_BLOCK < shared && a.slice(index, index + TEXT_BLOCK) === b.slice(index, index + TEXT_BLOCK)) {
    index += TEXT_BLOCK;
  }
  for (; index < shared; index++) {
    if (a.charCodeAt(index) !== b.charCodeAt(index)) return a.codePointAt(index)! - b.codePointAt(index)!;
  }
  return a.length - b.length;
}

/** A text that two values share exactly if `compareValues` calls them equal. */
export function canonicalText(value: Value | undefined): string {
  if (typeof value === 'string') return JSON.stringify(value);
  if (typeof value === 'number' && Math.abs(value) > 2 ** 53 && Number.isFinite(value)) return `${BigInt(value)}`;
  if (typeof value !== 'object' || value === null) return String(value);
  if (value instanceof Date) return `@${+value}`;
  if (value instanceof Uint8Array) return `<${value.join()}>`;
  return isList(value) ? `[${value.map(canonicalText).join()}]` : `{${entriesOf(value).map(canonicalText).join()}}`;
}

/** NaN comes before all other numbers. A number and a big integer are compared exactly. */
function compareNumbers(a: number, b: number): number {
  return a < b ? -1 : a > b ? 1 : Number(Number.isNaN(b)) - Number(Number.isNaN(a));
}

function compareBytes(a: Uint8Array, b: Uint8Array): number {
  const shared = Math.min(a.length, b.length);
  for (let index = 0; index < shared; index++) if (a[index] !== b[index]) return a[index]! - b[index]!;
  return a.length - b.length;
}

function compareLists(a: readonly Value[], b: readonly Value[]): number {
  const shared = Math.min(a.length, b.length);
  for (let index = 0; index < shared; index++) {
    const order = compareValues(a[index], b[index]);
    if (order !== 0) return order;
  }
  return a.length - b.length;
}

function cachedEntriesOf(fields: Fields): Value[] {
  let entries = sortedEntries?.get(fields);
  if (entries) return entries;
  entries = entriesOf(fields);
  if (entries.length > 2 * FEW_KEYS) (sortedEntries ??= new WeakMap()).set(fields, entries);
  return entries;
}

/** The keys in order, each followed by its value. */
function entriesOf(fields: Fields): Value[] {
  const keys = Object.keys(fields);
  if (keys.length > 1) keys.sort(compareTexts);
  const entries: Value[] = [];
  for (const key of keys) entries.push(key, fields[key]!);
  return entries;
}
