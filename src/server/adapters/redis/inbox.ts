import { RenewedMap } from '../../support/renewed-map.ts';

type Delivery = () => void;

/**
 * Merges a connection's channel messages and its scripts' answers into the order in which Redis produced them. An answer
 * comes over the command socket, and a placeholder among the messages gives its place. Whichever comes first waits for the
 * other, and so does all that follows the placeholder.
 */
export class Inbox {
  /** In order. A number is the placeholder of that request's answer. */
  #queue: (Delivery | number)[] = [];
  /** Where the queue starts. Shifting a long array would copy it for each message. */
  #first = 0;
  /** The answers that have come, by request. */
  readonly #answers = new RenewedMap<number, Delivery>();
  /** A delivery may add to the inbox, and must end before the next begins. */
  #isDelivering = false;

  /** Whether a message can be delivered at once, without `add`. */
  get isEmpty(): boolean {
    return this.#first === this.#queue.length;
  }

  add(item: Delivery | number): void {
    this.#queue.push(item);
    this.#deliver();
  }

  onAnswer(request: number, deliver: Delivery): void {
    this.#answers.set(request, deliver);
    this.#deliver();
  }

  clear(): void {
    this.#queue = [];
    this.#first = 0;
    this.#answers.clear();
  }

  #deliver(): void {
    if (this.#isDelivering) return;
    this.#isDelivering = true;
    try {
      for (let deliver; (deliver = this.#takeNext());) deliver();
    } finally {
      this.#isDelivering = false;
    }
  }

  #takeNext(): Delivery | undefined {
    const next = this.#queue[this.#first];
    const deliver = typeof next === 'number' ? this.#answers.get(next) : next;
    if (!deliver) return undefined;
    if (typeof next === 'number') this.#answers.delete(next);
    if (++this.#first * 2 >= this.#queue.length) {
      this.#queue = this.#queue.slice(this.#first);
      this.#first = 0;
    }
    return deliver;
  }
}
