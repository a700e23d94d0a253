import { countAt, endOf, headerBytes, textStart } from '../../../support/encoded.ts';
import { hashOfBytes } from './steps.ts';

/** A hash table of the keys of an encoded map. It compares their bytes, since making a string of each costs far more. */
export class KeyIndex {
  /** Where each key starts, in the map's order. */
  readonly positions: Int32Array;
  /** If this is true, the index is incomplete. */
  readonly hasDuplicate: boolean = false;
  readonly #bytes: Uint8Array;
  /** Indexes into `positions`, or -1 where free. It uses linear probing. */
  readonly #slots: Int32Array;

  /** The map begins at `start`. */
  constructor(bytes: Uint8Array, start: number) {
    const count = countAt(bytes, start);
    this.#bytes = bytes;
    this.positions = new Int32Array(count);
    this.#slots = new Int32Array(2 << (32 - Math.clz32(count))).fill(-1);
    for (let index = 0, at = start + headerBytes(bytes[start]!); index < count && !this.hasDuplicate; index++) {
      const slot = this.#slotFor(bytes, at);
      this.hasDuplicate = this.#slots[slot]! >= 0;
      this.#slots[slot] = index;
      this.positions[index] = at;
      at = endOf(bytes, endOf(bytes, at));
    }
  }

  /** The place in this map of the key that starts at `start` in `bytes`, or -1. `guess` is tried first. */
  indexOf(bytes: Uint8Array, start: number, guess: number): number {
    const isRight =
      guess < this.positions.length && this.#isKey(guess, bytes, textStart(bytes, start), endOf(bytes, start));
    return isRight ? guess : this.#slots[this.#slotFor(bytes, start)]!;
  }

  /** The slot that holds the key, or else the free one where it belongs. */
  #slotFor(bytes: Uint8Array, start: number): number {
    const text = textStart(bytes, start);
    const end = endOf(bytes, start);
    const mask = this.#slots.length - 1;
    let slot = hashOfBytes(bytes, text, end) & mask;
    while (this.#slots[slot]! >= 0 && !this.#isKey(this.#slots[slot]!, bytes, text, end)) slot = (slot + 1) & mask;
    return slot;
  }

  /** Whether the key at `index` has the UTF-8 that `bytes` hold from `text` to `end`. */
  #isKey(index: number, bytes: Uint8Array, text: number, end: number): boolean {
    const position = this.positions[index]!;
    const own = textStart(this.#bytes, position);
    if (endOf(this.#bytes, position) - own !== end - text) return false;
    // Keys of one map tend to differ at their ends.
    for (let at = end - text - 1; at >= 0; at--) if (this.#bytes[own + at] !== bytes[text + at]) return false;
    return true;
  }
}
