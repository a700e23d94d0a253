/** Takes the failures that have nobody else to go to. */
export type Report = (error: unknown) => void;

/** A promise that notices whether anybody waits for it. `await` calls `then` on all but a plain promise. */
class WatchedPromise<T> extends Promise<T> {
  static override readonly [Symbol.species] = Promise;
  isAwaited = false;

  // oxlint-disable-next-line unicorn/no-thenable
  override then<A = T, B = never>(
    onResolved?: ((value: T) => A | PromiseLike<A>) | null,
    onRejected?: ((error: unknown) => B | PromiseLike<B>) | null,
  ): Promise<A | B> {
    this.isAwaited = true;
    return super.then(onResolved, onRejected);
  }
}

/** A result that is still to come. A failure that nobody awaits is reported, and is never an unhandled rejection. */
export class Outcome<T> {
  isSettled = false;
  readonly #promise: WatchedPromise<T>;
  readonly #report: Report;
  #resolve!: (value: T) => void;
  #reject!: (error: unknown) => void;

  constructor(report: Report) {
    this.#report = report;
    this.#promise = new WatchedPromise<T>((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  static failed<T>(error: unknown, report: Report): Promise<T> {
    const outcome = new Outcome<T>(report);
    outcome.reject(error);
    return outcome.promise;
  }

  get promise(): Promise<T> {
    return this.#promise;
  }

  resolve(value: T): void {
    this.isSettled = true;
    this.#resolve(value);
  }

  reject(error: unknown): void {
    if (this.isSettled) return;
    this.cancel(error);
    // The caller may be just about to await.
    if (!this.#promise.isAwaited) setTimeout(() => this.#promise.isAwaited || this.#report(error));
  }

  /** Rejects without a report, for an end that the application asked for. */
  cancel(error: unknown): void {
    this.isSettled = true;
    void Promise.prototype.then.call(this.#promise, undefined, () => {});
    this.#reject(error);
  }
}
