// A value's sort key is a finite number that never contradicts the order of values: a lower key means an earlier value.
// Most comparisons are decided by the keys, which lie in typed arrays, and only a tie needs the values themselves.

import { typeOf, ValueType } from '../../../../protocol/value-order.ts';
import type { Value } from '../../../../protocol/values.ts';
import { LONG_LIST, LONG_OBJECT } from './long-value.ts';

/** A number below this in size is its own key. The other types have their keys at multiples of it. */
export const UNIT = 2 ** 1000;
export const MISSING_KEY = -7 * UNIT;
/** By `ValueType`, the lowest key of that type. Its highest is below the next type's lowest. */
const LOWEST_KEYS = [-7, -6, -5, -2, 2, 4, 6, 7, 8, 9].map((units) => units * UNIT);
/** A key holds this many characters of a string. */
const CHARACTERS = 7;

export function sortKeyOf(value: Value | undefined): number {
  const type = typeOf(value);
  const lowest = LOWEST_KEYS[type]!;
  if (type === ValueType.String) return lowest + UNIT * fractionOf(value as string);
  if (type === ValueType.Boolean) return value ? lowest + UNIT : lowest;
  if (type === ValueType.Date) return lowest + UNIT * (Number(value) / 2 ** 54 + 0.5 || 0);
  if (type !== ValueType.Number) return value === LONG_LIST || value === LONG_OBJECT ? lowest + UNIT / 2 : lowest;
  return Number.isNaN(value) ? lowest : Math.max(-UNIT, Math.min(UNIT, Number(value)));
}

/** Keys between which all values of the type of `value` lie. */
export function keysOfType(value: Value): [lowest: number, highest: number] {
  const type = typeOf(value);
  return [LOWEST_KEYS[type]!, LOWEST_KEYS[type + 1]!];
}

/** From 0 to 1, with seven bits for each character. A character beyond ASCII counts as the highest, and is the last. */
function fractionOf(text: string): number {
  let fraction = 0;
  for (let index = 0, weight = 1 / 128; index < CHARACTERS && index < text.length; index++, weight /= 128) {
    const code = text.charCodeAt(index);
    fraction += Math.min(code, 127) * weight;
    if (code >= 127) break;
  }
  return fraction;
}
