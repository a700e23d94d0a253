/** The `Map` is replaced after so many additions, and so many more for each entry that has to be copied. */
const ADDITIONS = { least: 64, perEntry: 4 };

/**
 * A long-lived map of short-lived entries, such as unanswered requests. In V8, each hash table that a `Map` outgrows keeps
 * its entries and points to the next. Once one of them is in the old generation, all later ones survive every collection of
 * the young generation, with whatever their entries refer to. So this replaces its `Map` now and then, which cuts that chain.
 * An iterator therefore must not be in use across a `set`.
 */
export class RenewedMap<K, V> {
  #map = new Map<K, V>();
  #additions = 0;

  get size(): number {
    return this.#map.size;
  }

  has(key: K): boolean {
    return this.#map.has(key);
  }

  get(key: K): V | undefined {
    return this.#map.get(key);
  }

  set(key: K, value: V): void {
    if (++this.#additions >= ADDITIONS.least + ADDITIONS.perEntry * this.#map.size) {
      this.#additions = 0;
      this.#map = new Map(this.#map);
    }
    this.#map.set(key, value);
  }

  delete(key: K): boolean {
    return this.#map.delete(key);
  }

  clear(): void {
    this.#map = new Map();
  }

  values(): Iterable<V> {
    return this.#map.values();
  }

  [Symbol.iterator](): Iterator<[K, V]> {
    return this.#map.entries();
  }
}
