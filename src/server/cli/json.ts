// Values as users type and read them.
import type { Value } from '../../protocol/values.ts';
import { printable } from './terminal.ts';

/** In valid JSON, each string and each number. Strings are matched so that the digits inside them are passed over. */
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

/** `text` as JSON if it is that, and otherwise as a string. Integers of up to 64 bits stay exact. */
export function parseValue(text: string): Value {
  let value: Value;
  try {
    value = JSON.parse(text) as Value;
  } catch {
    return text;
  }
  return /\d{16}/.test(text) ? parseWithBigInts(text) : value;
}

/** `JSON.parse` rounds before a reviver sees a number, so the long ones pass through it as marked strings. */
function parseWithBigInts(json: string): Value {
  const mark = crypto.randomUUID();
  const marked = json.replace(STRING_OR_NUMBER, (token) => (needsBigInt(token) ? `"${mark}${token}"` : token));
  return JSON.parse(marked, (_key, value: unknown) =>
    typeof value === 'string' && value.startsWith(mark) ? BigInt(value.slice(mark.length)) : value,
  ) as Value;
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
