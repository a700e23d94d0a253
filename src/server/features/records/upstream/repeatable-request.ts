/** A write or a transaction on its way from an edge to the origin. It is sent again if the connection breaks. */
export abstract class RepeatableRequest {
  readonly whenOffline = 'repeat';

  /** The `age` that the client gave it. */
  readonly #age: number;
  readonly #receivedAt = performance.now();
  #timesSent = 0;

  constructor(age: number) {
    this.#age = age;
  }

  /** Whether the client or this edge has sent it before. */
  protected get mayBeApplied(): boolean {
    return this.#age > 0 || this.#timesSent > 0;
  }

  /** Whether the latest sending was not the first. */
  protected get wasRepeated(): boolean {
    return this.#age > 0 || this.#timesSent > 1;
  }

  /** Counts one more sending, and returns the `age` for it. */
  protected nextAge(): number {
    const age = this.mayBeApplied ? this.#age + 1 + Math.floor(performance.now() - this.#receivedAt) : 0;
    this.#timesSent++;
    return age;
  }
}
