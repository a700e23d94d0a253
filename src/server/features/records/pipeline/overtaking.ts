/** While each batch empties the line, so many at its front are never overtaken, so a short line needs no bookkeeping. */
const FRONT = 64;
/** The share of a batch that may overtake, so that the rest of the line always moves. */
const SHARE = 1 / 4;

/**
 * Lets the request of a connection that has no other in line go near the front, so that it does not wait for another
 * connection's flood. No request overtakes an earlier one of its own connection.
 */
export class Overtaking<T extends { readonly isScheduled: boolean }> {
  /** By connection, an item that is no further ahead than any of its requests behind `#front`. */
  readonly #rearmost = new WeakMap<object, T>();
  /**
   * How many items are never overtaken. Once batches leave some behind, even a short line may be slow. It recovers
   * gradually, since a flood that comes in bursts lets the line run empty between them.
   */
  #front = FRONT;
  #allowed = FRONT * SHARE;
  /** While a batch is taken, new requests form a line of their own, which will follow what the batch leaves. */
  #isTaking = false;

  /** Call it for each request. `isNew` says that the request has just put the last item in the line. */
  onRequest(line: T[], connection: object, isNew: boolean): void {
    if (line.length <= this.#front && !this.#isTaking) return;
    const last = line.at(-1)!;
    const isAlone = !this.#rearmost.get(connection)?.isScheduled;
    this.#rearmost.set(connection, last);
    if (!isNew || !isAlone || this.#allowed <= 0 || this.#isTaking) return;
    this.#allowed--;
    line.splice(this.#front, 0, line.pop()!);
  }

  onBatchStart(): void {
    this.#isTaking = true;
  }

  /** A batch has taken `taken` items from the line, and left `left`. */
  onBatch(taken: number, left: number): void {
    this.#isTaking = false;
    this.#front = left > 0 ? Math.max(1, Math.min(this.#front - taken, left)) : Math.min(this.#front + 1, FRONT);
    const earned = left > 0 ? Math.max(taken * SHARE, 1 / 2) : Math.max(taken, FRONT) * SHARE;
    this.#allowed = Math.min(this.#allowed, 0) + earned;
  }
}
