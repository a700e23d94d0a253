// Values as JSON, without loss. What JSON lacks is an object with one key, the tag: `{"$bytes":"AQI="}`. A user's
// object that looks like one gets another "$" in front of its key.

/// <reference lib="es2024.string" />
import { MillraceError, quote } from '../../protocol/errors.ts';
import { encodeData, encodeValue, valueTooLarge, type Value } from '../../protocol/values.ts';
import type { Limits } from '../config/limits.ts';
import { errorForFlaw } from '../core/faults.ts';
import { InexactNumber } from './json-numbers.ts';

const TAG = /^\$+(?:bytes|date|bigint|number)$/;
const DATE = /^((?:\d{4}|[+-]\d{6})-\d\d-\d\d)[T ]\d\d:\d\d:\d\d(?:\.\d{1,3}0*)?(?:Z|[+-]\d\d:?\d\d)$/;
const NUMBERS = new Map([
  ['NaN', NaN],
  ['Infinity', Infinity],
  ['-Infinity', -Infinity],
  ['-0', -0],
]);
// The encoder would write it as the integer 0.
const NEGATIVE_ZERO = Uint8Array.of(0xcb, 0x80, 0, 0, 0, 0, 0, 0, 0);

/** Stands for a list or an object within parsed JSON that has been checked and encoded already. */
export class EncodedJson {
  readonly bytes: Uint8Array;

  constructor(bytes: Uint8Array) {
    this.bytes = bytes;
  }
}

export function toJson(value: Value): string {
  return isPlain(value, Infinity) ? JSON.stringify(value) : toTaggedJson(value);
}

function toTaggedJson(value: Value): string {
  if (Object.is(value, -0)) return '{"$number":"-0"}';
  if (typeof value === 'number' && !Number.isFinite(value)) return `{"$number":"${value}"}`;
  if (typeof value === 'bigint') return `{"$bigint":"${value}"}`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value);
  if (value instanceof Date) return `{"$date":"${value.toISOString()}"}`;
  if (value instanceof Uint8Array) return `{"$bytes":"${Buffer.from(value).toString('base64')}"}`;
  if (Array.isArray(value)) return `[${value.map(toTaggedJson).join(',')}]`;
  const members = Object.entries(value);
  return `{${members.map(([key, member]) => `${keyToJson(key, members.length)}:${toTaggedJson(member)}`).join(',')}}`;
}

/** A key of an object that has `count` keys. */
export function keyToJson(key: string, count: number): string {
  return JSON.stringify(count === 1 && TAG.test(key) ? `$${key}` : key);
}

/**
 * Encodes parsed JSON as MessagePack. Throws for any value that a node would refuse from a binary client. For a part of
 * a value, `depth` counts the lists and objects around it.
 */
export function fromJson(json: unknown, limits: Limits, maxBytes = limits.valueBytes, depth = 0): Buffer {
  return fromPlainJson(json, limits, maxBytes, depth) ?? fromTaggedJson(json, limits, maxBytes, depth);
}

/** Like `fromJson`, but returns `undefined` for a value that is invalid, or has tags or parts that are encoded already. */
export function fromPlainJson(
  json: unknown,
  limits: Limits,
  maxBytes = limits.valueBytes,
  depth = 0,
): Buffer | undefined {
  if (!isPlain(json, limits.depth - depth)) return undefined;
  const encoded = encodeData(json as Value);
  if (encoded.length > maxBytes) throw valueTooLarge(limits.valueBytes);
  return Buffer.from(encoded);
}

/** Whether the value is valid and needs no tag or escape. Most are, and take the fast path through the libraries. */
function isPlain(value: unknown, depthLeft: number): boolean {
  if (typeof value === 'string') return value.isWellFormed();
  if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0);
  if (typeof value === 'boolean' || value === null) return true;
  if (typeof value !== 'object' || depthLeft === 0) return false;
  if (Array.isArray(value)) return value.every((item) => isPlain(item, depthLeft - 1));
  if (Object.getPrototypeOf(value) !== Object.prototype) return false;
  for (const key in value) {
    if (key.startsWith('$') || key === '__proto__' || !key.isWellFormed()) return false;
    if (!isPlain(value[key as keyof object], depthLeft - 1)) return false;
  }
  return true;
}

function fromTaggedJson(json: unknown, limits: Limits, maxBytes: number, outerDepth: number): Buffer {
  const parts: Uint8Array[] = [];
  let size = 0;
  const add = (part: Uint8Array): void => {
    size += part.length;
    if (size > maxBytes) throw valueTooLarge(limits.valueBytes);
    parts.push(part);
  };
  const addScalar = (scalar: unknown): void => {
    if (typeof scalar === 'string' && !scalar.isWellFormed()) throw errorForFlaw('badUtf8', limits, undefined);
    add(Object.is(scalar, -0) ? NEGATIVE_ZERO : encodeValue(scalar));
  };
  const addValue = (value: unknown, depth: number): void => {
    if (value instanceof InexactNumber) throw value.error;
    if (typeof value !== 'object' || value === null) return addScalar(value);
    if (value instanceof EncodedJson) return add(value.bytes);
    const members = Array.isArray(value) ? [] : Object.entries(value);
    const tagged = isTagged(members);
    if (tagged && !members[0]![0].startsWith('$$')) return addScalar(untag(...members[0]!));

    if (depth >= limits.depth) throw errorForFlaw('tooDeep', limits, undefined);
    if (Array.isArray(value)) {
      add(listHead(value.length));
      for (const item of value) addValue(item, depth + 1);
      return;
    }
    add(mapHead(members.length));
    for (const [key, member] of members) {
      if (key === '__proto__') throw errorForFlaw('protoKey', limits, undefined);
      addScalar(tagged ? key.slice(1) : key);
      addValue(member, depth + 1);
    }
  };
  addValue(json, outerDepth);
  return Buffer.concat(parts, size);
}

function isTagged(members: readonly [string, unknown][]): boolean {
  return members.length === 1 && TAG.test(members[0]![0]);
}

function untag(tag: string, text: unknown): Value {
  const wrong = (form: string) => invalid(`has a ${quote(tag)} that is not ${form}`);
  if (typeof text !== 'string') throw wrong('a string');
  if (tag === '$bytes') {
    const bytes = Buffer.from(text, 'base64');
    if (bytes.toString('base64') !== text) throw wrong('padded Base64');
    return bytes;
  }
  if (tag === '$date') {
    const day = DATE.exec(text)?.[1];
    const date = new Date(text.replace(' ', 'T'));
    // Date would take 30 February for a day in March.
    if (!day || Number.isNaN(date.getTime()) || !new Date(day).toJSON()?.startsWith(day)) {
      throw wrong('a date and time with its zone, like "2030-01-31T12:00:00.000Z"');
    }
    return date;
  }
  if (tag === '$bigint') {
    const integer = /^-?\d{1,20}$/.test(text) ? BigInt(text) : undefined;
    if (integer === undefined || integer < -(2n ** 63n) || integer >= 2n ** 64n) throw wrong('an integer of 64 bits');
    return integer;
  }
  const number = NUMBERS.get(text);
  if (number === undefined) throw wrong(`one of ${[...NUMBERS.keys()].join(', ')}`);
  return number;
}

export function listHead(count: number): Uint8Array {
  return containerHead(0x90, 0xdc, count);
}

export function mapHead(count: number): Uint8Array {
  return containerHead(0x80, 0xde, count);
}

/** The shortest start of an array or a map, given the tags of its fixed and 16-bit forms. */
function containerHead(fixed: number, sized: number, count: number): Uint8Array {
  if (count < 16) return Uint8Array.of(fixed + count);
  if (count < 2 ** 16) return Uint8Array.of(sized, count >> 8, count);
  return Uint8Array.of(sized + 1, count >> 24, count >> 16, count >> 8, count);
}

function invalid(problem: string): MillraceError {
  return new MillraceError('INVALID_VALUE', `The value ${problem}`);
}
