/** A queue whose owners take turns, so that one with many items delays no other. Each owner's items keep their order. */
export class FairQueue<T> {
  readonly #byOwner = new Map<unknown, T[]>();

  get isEmpty(): boolean {
    return this.#byOwner.size === 0;
  }

  push(owner: unknown, item: T): void {
    const items = this.#byOwner.get(owner);
    if (items) items.push(item);
    else this.#byOwner.set(owner, [item]);
  }

  shift(): T | undefined {
    if (this.isEmpty) return undefined;
    const [owner, items] = this.#byOwner.entries().next().value!;
    this.#byOwner.delete(owner);
    if (items.length > 1) this.#byOwner.set(owner, items);
    return items.shift();
  }
}
