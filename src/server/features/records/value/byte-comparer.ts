// Compares values as MessagePack, with the result that `isEqual` has for them decoded: neither the order of keys nor
// the width of a number counts, and of two equal keys the last does.

import { isEqual } from '../../../../protocol/immutable.ts';
import type { Span } from '../../../../protocol/message-reader.ts';
import { uintAt } from '../../../../protocol/msgpack.ts';
import { decodeValue, type Value } from '../../../../protocol/values.ts';
import {
  countAt,
  endOf,
  endOfValues,
  headerBytes,
  LIST,
  SCALAR,
  shapeOf,
  textStart,
} from '../../../support/encoded.ts';
import type { Work } from '../../../support/slices.ts';
import { hashOfBytes } from './steps.ts';

/** So many values are gone over between two pauses. */
const STEP_VALUES = 4096;

const NONE = new Int32Array(0);
const float = new DataView(new ArrayBuffer(8));

/** A map or a list that is being gone over. */
class Level {
  /** Where it starts in the operand. */
  own = 0;
  isMap = false;
  /** How many of its entries or items have not been begun. */
  left = 0;
  /** Where the operand has the key or the item that is being compared. */
  entry = 0;
  /** How many of the operand's keys or items lack an equal so far. */
  unmatched = 0;
  visit = 0;
}

/** Compares values with one operand. It goes over the operand once, and then over each value once. */
export class ByteComparer {
  readonly #operand: Uint8Array;
  /** By position in the operand: where a map or a list ends, and for a key, where its map starts. */
  readonly #links = NONE;
  /** By position too: how many different keys a map has, and for a key, the visit in which its value was matched. */
  readonly #marks = NONE;
  /** A hash table of the positions of all keys. */
  readonly #keys = NONE;
  /** Counts the maps and lists that have been begun. */
  #visits = 0;
  #isIndexed = true;
  /** By depth. They are reused. */
  readonly #levels: Level[] = [];
  #lastDecoded: { readonly at: number; readonly value: Value } | undefined;

  constructor({ bytes, start, end }: Span) {
    this.#operand = bytes.subarray(start, end);
    if (shapeOf(bytes[start]!) === SCALAR) return;
    this.#links = new Int32Array(end - start);
    this.#marks = new Int32Array(end - start);
    this.#keys = new Int32Array(1 << (32 - Math.clz32(end - start)));
    this.#isIndexed = false;
  }

  /** Of the values that follow one another in a span, returns the numbers of those that equal the operand. */
  *search({ bytes, start, end }: Span): Work<number[]> {
    if (!this.#isIndexed) yield* this.#index();
    const operand = this.#operand;
    const found: number[] = [];
    for (let at = start, own = 0, depth = 0, position = 0, steps = 1; at < end; steps++) {
      if (steps % STEP_VALUES === 0) yield;
      const shape = shapeOf(bytes[at]!);
      let level: Level | undefined;
      let isSame = false;
      if (shape !== SCALAR && shape === shapeOf(operand[own]!)) {
        level = this.#enter(depth++, own, countAt(bytes, at));
        at += headerBytes(bytes[at]!);
      } else {
        const value = at;
        at = endOf(bytes, value);
        isSame = shape === SCALAR && this.#equalsScalar(bytes, value, at, own);
      }
      // Leaves each map and list that has ended or cannot be equal any more, and goes to the next entry of the one above.
      for (own = 0; depth > 0; depth--, level = undefined) {
        level ??= this.#onCompared(this.#levels[depth - 1]!, isSame);
        if ((own = this.#nextEntry(level, bytes, at)) > 0) {
          if (level.isMap) at = endOf(bytes, at);
          break;
        }
        isSame = level.left === 0 && level.unmatched === 0;
        at = endOfValues(bytes, at, level.isMap ? 2 * level.left : level.left);
      }
      if (depth > 0) continue;
      if (isSame) found.push(position);
      position++;
    }
    return found;
  }

  *#index(): Work<void> {
    const operand = this.#operand;
    for (let at = 0, depth = 0, steps = 1; at < operand.length; steps++) {
      if (steps % STEP_VALUES === 0) yield;
      const parent = depth > 0 ? this.#levels[depth - 1] : undefined;
      if (parent) parent.left--;
      if (parent?.isMap) {
        const place = this.#placeOfKey(operand, at, parent.own);
        if (this.#keys[place] === 0) this.#marks[parent.own]!++;
        this.#keys[place] = at;
        this.#links[at] = parent.own;
        at = endOf(operand, at);
      }
      if (shapeOf(operand[at]!) === SCALAR) {
        at = endOf(operand, at);
      } else {
        this.#enter(depth++, at, countAt(operand, at));
        at += headerBytes(operand[at]!);
      }
      while (depth > 0 && this.#levels[depth - 1]!.left === 0) this.#links[this.#levels[--depth]!.own] = at;
    }
    this.#isIndexed = true;
  }

  /** Begins a map or a list with `count` entries or items, for the operand's at `own`. */
  #enter(depth: number, own: number, count: number): Level {
    const level = (this.#levels[depth] ??= new Level());
    const tag = this.#operand[own]!;
    level.own = own;
    level.isMap = shapeOf(tag) !== LIST;
    level.left = count;
    level.entry = own + headerBytes(tag);
    level.unmatched = level.isMap ? this.#marks[own]! : countAt(this.#operand, own);
    level.visit = ++this.#visits;
    return level;
  }

  /** Begins the entry at `at`, and returns where the operand has its value. Returns 0 if the result is settled. */
  #nextEntry(level: Level, bytes: Uint8Array, at: number): number {
    if (level.left === 0 || level.left < level.unmatched) return 0;
    if (level.isMap) level.entry = this.#keys[this.#placeOfKey(bytes, at, level.own)]!;
    if (level.isMap ? level.entry === 0 : level.left > level.unmatched) return 0;
    level.left--;
    return level.isMap ? endOf(this.#operand, level.entry) : level.entry;
  }

  #onCompared(level: Level, isSame: boolean): Level {
    const { entry, visit } = level;
    if (level.isMap) {
      if (this.#marks[entry] === visit) level.unmatched++;
      this.#marks[entry] = isSame ? visit : 0;
    } else {
      level.entry = this.#links[entry] || endOf(this.#operand, entry);
    }
    if (isSame) level.unmatched--;
    return level;
  }

  /** The place in the hash table that has the key at `start` for the operand's map at `map`, or else a free one. */
  #placeOfKey(bytes: Uint8Array, start: number, map: number): number {
    const keys = this.#keys;
    const text = textStart(bytes, start);
    const end = endOf(bytes, start);
    for (let place = hashOfBytes(bytes, text, end, map); ; place++) {
      const key = keys[(place &= keys.length - 1)]!;
      if (key === 0) return place;
      if (this.#links[key] === map && this.#endsWith(bytes, text, end, key, textStart(this.#operand, key)))
        return place;
    }
  }

  #equalsScalar(bytes: Uint8Array, start: number, end: number, own: number): boolean {
    const operand = this.#operand;
    const tag = bytes[start]!;
    const ownTag = operand[own]!;
    if (tag < 0x80 && ownTag < 0x80) return tag === ownTag;
    const kind = KINDS[tag]!;
    if (kind !== KINDS[ownTag]) return false;
    if (kind === CONSTANT) return tag === ownTag;
    if (kind === TEXT) return this.#endsWith(bytes, textStart(bytes, start), end, own, textStart(operand, own));
    if (kind === BINARY) return this.#endsWith(bytes, start + binaryHeader(tag), end, own, own + binaryHeader(ownTag));
    if (this.#endsWith(bytes, start, end, own, own)) return true;
    if (kind === NUMBER) {
      if (tag === ownTag && tag !== 0xca && tag !== 0xcb) return false;
      const number = numberAt(bytes, start, end);
      const ownNumber = numberAt(operand, own, endOf(operand, own));
      if (number !== ownNumber) return Object.is(number, ownNumber);
      if (Math.abs(number) < 2 ** 53) return true;
    }
    if (this.#lastDecoded?.at !== own)
      this.#lastDecoded = { at: own, value: decodeValue(operand, own, endOf(operand, own)) };
    return isEqual(decodeValue(bytes, start, end), this.#lastDecoded.value);
  }

  /** Whether the bytes from `start` to `end` are those of the operand's scalar at `own`, from `ownStart` on. */
  #endsWith(bytes: Uint8Array, start: number, end: number, own: number, ownStart: number): boolean {
    const operand = this.#operand;
    if (end - start !== endOf(operand, own) - ownStart) return false;
    for (let index = end - start - 1; index >= 0; index--) {
      if (bytes[start + index] !== operand[ownStart + index]) return false;
    }
    return true;
  }
}

const [CONTAINER, CONSTANT, NUMBER, TEXT, BINARY, EXTENSION] = [0, 1, 2, 3, 4, 5];
/** By tag. Values of different kinds are never equal. */
const KINDS = Uint8Array.from({ length: 256 }, (_, tag) => {
  if (shapeOf(tag) !== SCALAR) return CONTAINER;
  if (tag < 0x80 || tag >= 0xe0 || (tag >= 0xca && tag <= 0xd3)) return NUMBER;
  if (tag < 0xc0 || tag >= 0xd9) return TEXT;
  return tag <= 0xc3 ? CONSTANT : tag <= 0xc6 ? BINARY : EXTENSION;
});

function binaryHeader(tag: number): number {
  return 1 + (1 << (tag - 0xc4));
}

/** An integer of over 53 bits is rounded. */
function numberAt(bytes: Uint8Array, start: number, end: number): number {
  const tag = bytes[start]!;
  if (tag < 0x80 || tag >= 0xe0) return (tag << 24) >> 24;
  const width = end - start - 1;
  if (tag <= 0xcb) {
    for (let index = 0; index < width; index++) float.setUint8(index, bytes[start + 1 + index]!);
    return tag === 0xca ? float.getFloat32(0) : float.getFloat64(0);
  }
  const first = tag >= 0xd0 ? (bytes[start + 1]! << 24) >> 24 : bytes[start + 1]!;
  if (width < 8) return first * (1 << (8 * width - 8)) + uintAt(bytes, start + 2, width - 1);
  return (first * 2 ** 24 + uintAt(bytes, start + 2, 3)) * 2 ** 32 + uintAt(bytes, start + 5, 4);
}
