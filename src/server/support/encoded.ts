// Reads MessagePack maps and lists without decoding them. The bytes are trusted, since the native core checked them
// when they arrived.

import { textAt } from '../../protocol/bytes.ts';
import { skipValue, uintAt } from '../../protocol/msgpack.ts';

export const SCALAR = 0;
export const MAP = 1;
export const LIST = 2;
export type Shape = typeof SCALAR | typeof MAP | typeof LIST;

const SHORT_LIST_HEADERS = Array.from({ length: 16 }, (_, count) => Uint8Array.of(0x90 + count));

/** By tag: the size of a scalar whose tag alone gives it, or else 0. */
export const FIXED_SIZES = Uint8Array.from({ length: 256 }, (_, tag) => {
  const hasLength = (tag >= 0xc4 && tag <= 0xc9) || (tag >= 0xd9 && tag <= 0xdb);
  return hasLength || shapeOf(tag) !== SCALAR ? 0 : skipValue(Uint8Array.of(tag), 0);
});

/** Where the value at `start` ends. It is a faster `skipValue`, at the price of a table that clients do without. */
export function endOf(bytes: Uint8Array, start: number): number {
  const size = FIXED_SIZES[bytes[start]!]!;
  return size > 0 ? start + size : endOfValues(bytes, start, 1);
}

/** Where the `count` values that follow one another from `start` end. */
export function endOfValues(bytes: Uint8Array, start: number, count: number): number {
  let at = start;
  for (let pending = count; pending > 0; pending--) {
    const tag = bytes[at]!;
    const size = FIXED_SIZES[tag]!;
    if (size > 0) {
      at += size;
    } else if (tag < 0xa0) {
      pending += tag < 0x90 ? 2 * (tag & 0x0f) : tag & 0x0f;
      at++;
    } else if (tag === 0xd9) {
      at += 2 + bytes[at + 1]!;
    } else if (tag < 0xdc) {
      at = skipValue(bytes, at);
    } else {
      pending += (tag < 0xde ? 1 : 2) * countAt(bytes, at);
      at += headerBytes(tag);
    }
  }
  return at;
}

/** Whether the value at `start` has more than `depth` maps and lists inside one another. */
export function isDeeperThan(depth: number, bytes: Uint8Array, start: number): boolean {
  return endWithin(depth, bytes, start) < 0;
}

function endWithin(depth: number, bytes: Uint8Array, start: number): number {
  const shape = shapeOf(bytes[start]!);
  if (shape === SCALAR) return endOf(bytes, start);
  if (depth <= 0) return -1;
  let at = start + headerBytes(bytes[start]!);
  for (let left = (shape === MAP ? 2 : 1) * countAt(bytes, start); left > 0 && at >= 0; left--) {
    at = endWithin(depth - 1, bytes, at);
  }
  return at;
}

export function shapeOf(tag: number): Shape {
  if (tag < 0xa0) return tag < 0x80 ? SCALAR : tag < 0x90 ? MAP : LIST;
  return tag < 0xdc || tag > 0xdf ? SCALAR : tag < 0xde ? LIST : MAP;
}

/** The size of the header of a map or a list, which is its tag and its count. */
export function headerBytes(tag: number): number {
  return tag < 0xa0 ? 1 : tag % 2 === 0 ? 3 : 5;
}

/** The size of the shortest header for `count` entries or items. */
export function headerBytesFor(count: number): number {
  return count < 16 ? 1 : count < 2 ** 16 ? 3 : 5;
}

/** Writes the header of a map or a list in `size` bytes, and returns where it ends. */
export function writeHeader(to: Uint8Array, start: number, shape: Shape, count: number, size: number): number {
  if (size === 1) to[start] = (shape === MAP ? 0x80 : 0x90) + count;
  else to[start] = (shape === MAP ? 0xde : 0xdc) + (size === 3 ? 0 : 1);
  for (let index = 1; index < size; index++) to[start + index] = count >>> (8 * (size - 1 - index));
  return start + size;
}

/** The number of entries in the map, or of items in the list, at `start`. */
export function countAt(bytes: Uint8Array, start: number): number {
  const tag = bytes[start]!;
  return tag < 0xa0 ? tag & 0x0f : uintAt(bytes, start + 1, headerBytes(tag) - 1);
}

/** The header of a list of up to 65,535 items. */
export function listHeader(count: number): Uint8Array {
  return SHORT_LIST_HEADERS[count] ?? Uint8Array.of(0xdc, count >> 8, count);
}

/** Hashes the string at `start` to one of 32 bits. Equal strings get the same bit, however they are encoded. */
export function bitOf(bytes: Uint8Array, start: number, end: number): number {
  const length = end - textStart(bytes, start);
  return 1 << (length && length + 7 * bytes[end - 1]! + 3 * bytes[end - length]!);
}

export function stringAt(bytes: Uint8Array, start: number): string {
  return textAt(bytes, textStart(bytes, start), endOf(bytes, start));
}

/**
 * How many values `bytes` hold one after another, or 0 if the last is cut short. Unlike the other functions here, it is
 * safe for damaged bytes.
 */
export function countValues(bytes: Uint8Array): number {
  let count = 0;
  let at = 0;
  // The keys and values that the open maps and lists still lack.
  let missing = 0;
  while (at < bytes.length) {
    if (missing > 0) missing--;
    else count++;
    const shape = shapeOf(bytes[at]!);
    if (shape === SCALAR) {
      at = skipValue(bytes, at);
    } else {
      missing += (shape === MAP ? 2 : 1) * countAt(bytes, at);
      at += headerBytes(bytes[at]!);
    }
  }
  return missing === 0 && at === bytes.length ? count : 0;
}

/** Where the UTF-8 of the string at `start` begins. */
export function textStart(bytes: Uint8Array, start: number): number {
  const tag = bytes[start]!;
  return start + 1 + (tag < 0xc0 ? 0 : 1 << (tag - 0xd9));
}
