import { createRequire } from 'node:module';
import type sortedBtree from 'sorted-btree';
import { compareTexts } from '../../protocol/value-order.ts';

/** Keys are in the order of their UTF-8 bytes. */
export const compareKeys = compareTexts;

/** The keys of two ordered sequences, in order and once each. */
export function* mergeKeys(first: Iterable<string>, second: Iterable<string>): Generator<string> {
  const others = second[Symbol.iterator]();
  try {
    let other = others.next();
    for (const key of first) {
      for (; !other.done && compareKeys(other.value, key) <= 0; other = others.next()) {
        if (other.value !== key) yield other.value;
      }
      yield key;
    }
    for (; !other.done; other = others.next()) yield other.value;
  } finally {
    others.return?.();
  }
}

// Node and Bun disagree on what the default import of a CommonJS module with a `default` export is.
const { default: BTree } = createRequire(import.meta.url)('sorted-btree') as typeof sortedBtree;

/** A map that can also be walked in the order of `compareKeys`. Only adding and removing a key pay for that. */
export class SortedMap<Item> {
  readonly #items = new Map<string, Item>();
  readonly #order = new BTree<string, undefined>(undefined, compareKeys);

  get size(): number {
    return this.#items.size;
  }

  get(key: string): Item | undefined {
    return this.#items.get(key);
  }

  set(key: string, item: Item): void {
    const count = this.#items.size;
    if (this.#items.set(key, item).size > count) this.#order.set(key, undefined);
  }

  delete(key: string): void {
    if (this.#items.delete(key)) this.#order.delete(key);
  }

  keys(start: string): Iterable<string> {
    return this.#order.keys(start);
  }
}
