import sortedBtree from 'sorted-btree';
import { compareKeys } from './key-order.ts';

const BTree = sortedBtree.default;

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
