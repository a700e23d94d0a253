// Values as users type and read them.
import { invalidValue, quote } from '../../protocol/errors.ts';
import type { Value } from '../../protocol/values.ts';
import { isInexact, parseWithNumbers } from '../json/json-numbers.ts';
import { printable } from './terminal.ts';

/**
 * `text` as JSON if it is that, and otherwise as a string. Integers of up to 64 bits stay exact, and any other number
 * that would be changed is refused.
 */
export function parseValue(text: string): Value {
  try {
    return parseWithNumbers(text, (number) => needsBigInt(number) || isInexact(number), toBigInt) as Value;
  } catch (error) {
    if (error instanceof SyntaxError) return text;
    throw error instanceof RangeError ? invalidValue('The value is nested too deep') : error;
  }
}

function toBigInt(number: string): bigint {
  if (needsBigInt(number)) return BigInt(number);
  throw invalidValue(`The number ${quote(number)} would become ${Number(number)}: write it as a JSON string`);
}

function needsBigInt(token: string): boolean {
  if (!/^-?\d{16,20}$/.test(token) || Number.isSafeInteger(Number(token))) return false;
  return BigInt(token) >= -(2n ** 63n) && BigInt(token) < 2n ** 64n;
}

/** One line of JSON that is safe to show on a terminal. */
export function formatValue(value: Value): string {
  return printable(toJson(value));
}

function toJson(value: Value): string {
  if (typeof value === 'bigint') return value.toString();
  if (typeof value === 'number' && !Number.isFinite(value)) return `"${value}"`;
  if (typeof value !== 'object' || value === null || value instanceof Date) return JSON.stringify(value);
  if (value instanceof Uint8Array) return `{"$bytes":"${Buffer.from(value).toString('base64')}"}`;
  if (Array.isArray(value)) return `[${value.map(toJson).join(',')}]`;
  const members = Object.entries(value).map(([key, member]) => `${JSON.stringify(key)}:${toJson(member)}`);
  return `{${members.join(',')}}`;
}
