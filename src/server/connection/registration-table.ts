import { randomInt } from 'node:crypto';
import { mix } from '../../protocol/records.ts';

/** A table of up to this size does not shrink, or each call of a client would resize it twice. */
const KEPT_SLOTS = 16;
const MAX_LOAD = 0.8;
/** Peers choose the ids. Without a secret, one could choose ids that all want the same slot. */
const SEED = randomInt(2 ** 30);

/**
 * One connection's registrations by id: a hash table with linear probing, whose slots hold the registrations themselves.
 * For 100 of them it takes 1.1 KB where a `Map` takes 3.6 KB, which saves 12 MB in the benchmark `sparse`.
 */
export class RegistrationTable<T extends { readonly id: number }> {
  size = 0;
  /** Its length is a power of two, and at least one slot is empty. */
  #slots: (T | undefined)[] = [undefined, undefined];

  get(id: number): T | undefined {
    return this.#slots[this.#find(id)];
  }

  /** No registration may have the same id. */
  add(registration: T): void {
    if (++this.size > MAX_LOAD * this.#slots.length) this.#resize(2 * this.#slots.length);
    this.#slots[this.#find(registration.id)] = registration;
  }

  /** Returns the registration that was removed, if there was one. */
  delete(id: number): T | undefined {
    const slots = this.#slots;
    let hole = this.#find(id);
    const removed = slots[hole];
    if (!removed) return undefined;

    // A search stops at an empty slot, so each later entry whose search passes the hole moves into it.
    const mask = slots.length - 1;
    for (let at = (hole + 1) & mask; slots[at]; at = (at + 1) & mask) {
      if (((at - hashOf(slots[at]!.id)) & mask) < ((at - hole) & mask)) continue;
      slots[hole] = slots[at];
      hole = at;
    }
    slots[hole] = undefined;
    if (8 * --this.size < slots.length && slots.length > KEPT_SLOTS) this.#resize(slots.length / 2);
    return removed;
  }

  /** A copy, in ascending order. */
  ids(): Float64Array {
    const ids = new Float64Array(this.size);
    let count = 0;
    for (const registration of this.#slots) if (registration) ids[count++] = registration.id;
    // A typed array sorts without calling back into JavaScript, which is several times faster.
    return ids.toSorted();
  }

  /** A copy, in the order of their ids. */
  values(): T[] {
    return Array.from(this.ids(), (id) => this.get(id)!);
  }

  /** The slot that holds `id`, or else the empty one where it belongs. */
  #find(id: number): number {
    const slots = this.#slots;
    const mask = slots.length - 1;
    let at = hashOf(id) & mask;
    while (slots[at] && slots[at]!.id !== id) at = (at + 1) & mask;
    return at;
  }

  #resize(length: number): void {
    const old = this.#slots;
    this.#slots = emptySlots(length);
    for (const registration of old) if (registration) this.#slots[this.#find(registration.id)] = registration;
  }
}

function emptySlots<T>(length: number): (T | undefined)[] {
  // oxlint-disable-next-line unicorn/no-new-array -- The argument is a length.
  return new Array<T | undefined>(length).fill(undefined);
}

/** An id may have more than 32 bits, and all of them count. */
function hashOf(id: number): number {
  return mix(mix(id ^ SEED) ^ (id / 2 ** 32));
}
