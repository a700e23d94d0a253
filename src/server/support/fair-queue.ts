interface Link<T> {
  readonly item: T;
  next: Link<T> | undefined;
}

/** One owner's items. The lines form a ring. */
interface Line<T> {
  readonly owner: unknown;
  first: Link<T>;
  last: Link<T>;
  next: Line<T>;
}

/** A queue whose owners take turns, so that one with many items delays no other. Each owner's items keep their order. */
export class FairQueue<T> {
  readonly #byOwner = new Map<unknown, Line<T>>();
  /** The line whose turn comes last. */
  #rear: Line<T> | undefined;

  get isEmpty(): boolean {
    return !this.#rear;
  }

  push(owner: unknown, item: T): void {
    const link = { item, next: undefined };
    const known = this.#byOwner.get(owner);
    if (known) {
      known.last = known.last.next = link;
      return;
    }
    const line = { owner, first: link, last: link, next: this.#rear?.next } as Line<T>;
    (this.#rear ?? line).next = line;
    this.#byOwner.set(owner, (this.#rear = line));
  }

  shift(): T | undefined {
    const rear = this.#rear;
    if (!rear) return undefined;
    const line = rear.next;
    const { item, next } = line.first;
    if (next) {
      // A link that has reached V8's old generation would keep all later items alive until a full collection.
      line.first.next = undefined;
      line.first = next;
      this.#rear = line;
    } else {
      this.#byOwner.delete(line.owner);
      if (line === rear) this.#rear = undefined;
      else rear.next = line.next;
    }
    return item;
  }
}
