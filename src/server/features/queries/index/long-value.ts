// A list or an object with more values than a filter can hold equals no operand, so a column need not decode it. It is
// kept as a rope, and sorts after the other values of its type.

import { MAX_VALUES } from '../../../../protocol/filter.ts';
import { isContainer, isList } from '../../../../protocol/immutable.ts';
import type { Span } from '../../../../protocol/message-reader.ts';
import type { Steps } from '../../../../protocol/paths.ts';
import { compareValues } from '../../../../protocol/value-order.ts';
import { decodeValue, type Value } from '../../../../protocol/values.ts';
import { countAt, endOf, headerBytes, LIST, SCALAR, shapeOf } from '../../../support/encoded.ts';
import type { Work } from '../../../support/slices.ts';
import { BytePatcher } from '../../records/value/byte-patcher.ts';
import { decodeChunk } from '../../records/value/decoding.ts';
import { Rope, ropeOf, spanOf, type Chunk, type Part } from '../../records/value/rope.ts';
import { hashOfValue } from './hash.ts';

/** These stand for all long lists and all long objects. */
export const LONG_LIST: Value = Object.freeze([]);
export const LONG_OBJECT: Value = Object.freeze({});

/** No item starts this far into its chunk. */
const POSITIONS = 2 ** 16;
/** For each chunk of a long list, sorted: each item's hash times `POSITIONS`, plus where the item starts. */
const itemIndexes = new WeakMap<Chunk, Float64Array>();

export class LongValue {
  readonly rope: Rope;
  /** What is at the column's path in it. `load` sets it. */
  value: Value | undefined;
  /** Set if that is a long list. */
  list: Rope | undefined;

  constructor(part: Part) {
    this.rope = ropeOf(part);
  }

  /** Finds the value at `path`, and indexes the items that no earlier version of a long list has had. */
  *load(path: Steps): Work<void> {
    const part = new BytePatcher(this.rope, Infinity).partAt(path);
    if (!part || !isLongPart(part)) return void (this.value = part && decodePart(part));
    const rope = ropeOf(part);
    this.value = rope.shape === LIST ? LONG_LIST : LONG_OBJECT;
    if (rope.shape !== LIST) return;
    this.list = rope;
    let made = 0;
    for (const chunk of rope.chunks) {
      if (itemIndexes.has(chunk)) continue;
      if (made++ > 0) yield;
      itemIndexes.set(chunk, indexItems(chunk));
    }
  }

  /** Whether `list` has an item equal to `operand`, whose hash is `hash`. */
  contains(operand: Value, hash: number): boolean {
    const lowest = hash * POSITIONS;
    for (const chunk of this.list!.chunks) {
      const index = itemIndexes.get(chunk)!;
      let at = 0;
      for (let high = index.length; at < high;) {
        const middle = (at + high) >> 1;
        if (index[middle]! < lowest) at = middle + 1;
        else high = middle;
      }
      for (; at < index.length && index[at]! < lowest + POSITIONS; at++) {
        const { bytes, child } = chunk;
        const start = index[at]! - lowest;
        if (compareValues(decodePart(child ?? { bytes, start, end: endOf(bytes, start) }), operand) === 0) return true;
      }
    }
    return false;
  }
}

export function isLong(value: Value | undefined): boolean {
  return isContainer(value) && valuesIn(value) >= MAX_VALUES;
}

export function isLongPart(part: Part): boolean {
  return valuesInPart(part) >= MAX_VALUES;
}

export function decodePart(part: Part): Value {
  const { bytes, start, end } = spanOf(part);
  return decodeValue(bytes, start, end);
}

/** How many values are inside it, at any depth. */
function valuesIn(value: Value): number {
  if (!isContainer(value)) return 0;
  const items = isList(value) ? value : Object.values(value);
  let count = items.length;
  for (const item of items) if (typeof item === 'object') count += valuesIn(item);
  return count;
}

/** The same, but it stops counting at `MAX_VALUES`. */
function valuesInPart(part: Part): number {
  if (!(part instanceof Rope)) return valuesInSpan(part);
  let { count } = part;
  for (const { bytes, child } of part.chunks) {
    if (count >= MAX_VALUES) break;
    count += child ? valuesInPart(child) : valuesInSpan({ bytes, start: 0, end: bytes.length });
  }
  return count;
}

function valuesInSpan({ bytes, start, end }: Span): number {
  let count = 0;
  for (let at = start; at < end && count < MAX_VALUES;) {
    const isScalar = shapeOf(bytes[at]!) === SCALAR;
    if (!isScalar) count += countAt(bytes, at);
    at = isScalar ? endOf(bytes, at) : at + headerBytes(bytes[at]!);
  }
  return count;
}

function indexItems(chunk: Chunk): Float64Array {
  const { bytes, child } = chunk;
  if (child)
    return isLongPart(child) ? new Float64Array(0) : Float64Array.of(hashOfValue(decodePart(child)) * POSITIONS);
  const items = decodeChunk(LIST, chunk) as Value[];
  const index = new Float64Array(items.length);
  for (let item = 0, at = 0; item < items.length; item++, at = endOf(bytes, at)) {
    index[item] = hashOfValue(items[item]) * POSITIONS + at;
  }
  return index.sort();
}
