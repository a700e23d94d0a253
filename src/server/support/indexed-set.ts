/** Something that can be in one `IndexedSet`. */
export interface Indexed {
  /** Its place there, which only the set changes. */
  index: number;
}

/**
 * A set in no order, for members that come and go with every HTTP request. A `Set` would make a new table every few
 * requests, and the discarded ones keep their members alive until a full garbage collection. `RenewedMap` avoids that too,
 * but this needs no hash table at all, so each of a node's users can have one.
 */
export class IndexedSet<T extends Indexed> {
  readonly #items: T[];

  constructor(first?: T) {
    this.#items = first ? [first] : [];
    if (first) first.index = 0;
  }

  get items(): readonly T[] {
    return this.#items;
  }

  add(item: T): void {
    item.index = this.#items.push(item) - 1;
  }

  delete(item: T): void {
    if (this.#items[item.index] !== item) return;
    const last = this.#items.pop()!;
    if (last !== item) this.#items[(last.index = item.index)] = last;
  }
}
