// Matches the steps of a path against encoded keys and items, without decoding them.

import { randomInt } from 'node:crypto';
import { LIST_INDEX } from '../../../../protocol/patcher.ts';
import { endOf, textStart } from '../../../support/encoded.ts';

export type Step = string | number;

/** Random, so that nobody can choose keys that defeat the filters. */
const HASH_SEED = randomInt(2 ** 30);
const MAX_INTEGER_KEY = 2 ** 32 - 2;

/** The list index that `step` stands for, or `Infinity` if it is none. */
export function indexOf(step: Step): number {
  return typeof step === 'number' ? step : LIST_INDEX.test(step) ? Number(step) : Infinity;
}

/** The map key that `step` stands for, with one character for each byte of its UTF-8. */
export function keyOf(step: Step): string {
  if (typeof step === 'number') return `${step}`;
  for (let index = 0; index < step.length; index++) {
    if (step.charCodeAt(index) >= 0x80) return Buffer.from(step).toString('latin1');
  }
  return step;
}

/** Whether the encoded string from `start` to `end` is `key`, which comes from `keyOf`. */
export function isKeyAt(bytes: Uint8Array, start: number, end: number, key: string): boolean {
  const text = end - key.length;
  if (text !== textStart(bytes, start)) return false;
  // Keys of one map tend to differ at their ends.
  for (let index = key.length - 1; index >= 0; index--) if (bytes[text + index] !== key.charCodeAt(index)) return false;
  return true;
}

/**
 * JavaScript keeps integer keys first and in ascending order, and the others in the order in which they were set. The
 * rank of an integer key is its number, and that of any other is `Infinity`.
 */
export function rankOf(step: Step): number {
  const index = indexOf(step);
  return index <= MAX_INTEGER_KEY ? index : Infinity;
}

/** The same for the encoded key from `start` to `end`. */
export function rankAt(bytes: Uint8Array, start: number, end: number): number {
  const text = textStart(bytes, start);
  if (text === end || (bytes[text] === 0x30 && end - text > 1)) return Infinity;
  let rank = 0;
  for (let at = text; at < end; at++) {
    const digit = bytes[at]! - 0x30;
    if (digit < 0 || digit > 9 || (rank = 10 * rank + digit) > MAX_INTEGER_KEY) return Infinity;
  }
  return rank;
}

/**
 * Where a new key goes among the map entries from `start` to `end`: before the first one of a higher rank. A value that
 * only JavaScript clients have written thus keeps the bytes that they would encode, and that earlier releases hash.
 */
export function placeForKey(bytes: Uint8Array, start: number, end: number, rank: number): number {
  if (rank === Infinity) return end;
  for (let at = start; at < end;) {
    const keyEnd = endOf(bytes, at);
    if (rankAt(bytes, at, keyEnd) > rank) return at;
    at = keyEnd < end ? endOf(bytes, keyEnd) : end;
  }
  return end;
}

/** The hash by which a `KeyFilter` knows `key`, which comes from `keyOf`. */
export function hashOf(key: string): number {
  let hash = HASH_SEED;
  for (let index = 0; index < key.length; index++) hash = mix(hash, key.charCodeAt(index));
  return mix(hash, 0);
}

/** The same for the bytes from `start` to `end`. Another `salt` gives an unrelated hash. */
export function hashOfBytes(bytes: Uint8Array, start: number, end: number, salt = 0): number {
  let hash = salt === 0 ? HASH_SEED : mix(HASH_SEED, salt);
  for (let at = start; at < end; at++) hash = mix(hash, bytes[at]!);
  return mix(hash, 0);
}

/** The bits that a key sets in its word of a `KeyFilter`. */
export function bitsOf(hash: number): number {
  const bits = mix(hash, 1);
  return (
    (1 << bits) |
    (1 << (bits >> 5)) |
    (1 << (bits >> 10)) |
    (1 << (bits >> 15)) |
    (1 << (bits >> 20)) |
    (1 << (bits >> 25))
  );
}

export function mix(hash: number, byte: number): number {
  const product = Math.imul(hash ^ byte, 0x9e3779b1);
  return product ^ (product >>> 15);
}

/** A blocked Bloom filter of the keys of some map entries. It takes 4 to 8 bytes a key. */
export class KeyFilter {
  readonly highestRank: number = 0;
  readonly #words: Int32Array;

  /** `entries` holds `count` keys with their values. The last value may be missing. */
  constructor(entries: Uint8Array, count: number) {
    const words = (this.#words = new Int32Array(1 << (32 - Math.clz32(count))));
    for (let at = 0, left = count; left > 0; left--) {
      const end = endOf(entries, at);
      const hash = hashOfBytes(entries, textStart(entries, at), end);
      words[hash & (words.length - 1)]! |= bitsOf(hash);
      this.highestRank = Math.max(this.highestRank, rankAt(entries, at, end));
      if (left > 1) at = endOf(entries, end);
    }
  }

  mayHold(hash: number, bits: number): boolean {
    return (this.#words[hash & (this.#words.length - 1)]! & bits) === bits;
  }
}
