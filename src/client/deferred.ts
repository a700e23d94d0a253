/**
 * A promise and the means to settle it. A failure that nobody awaits is reported, and is never an unhandled rejection.
 */
export class Deferred<T> {
  isSettled = false;
  readonly #promise: TrackedPromise<T>;
  readonly #report: ErrorReporter;
  #resolve!: (value: T) => void;
  #reject!: (error: unknown) => void;

  constructor(report: ErrorReporter) {
    this.#report = report;
    this.#promise = new TrackedPromise<T>((resolve, reject) => {
      this.#resolve = resolve;
      this.#reject = reject;
    });
  }

  static failed<T>(error: unknown, report: ErrorReporter): Promise<T> {
    const deferred = new Deferred<T>(report);
    deferred.reject(error);
    return deferred.promise;
  }

  /** A promise that settles as `outcome` does. */
  static of<T>(outcome: Promise<T>, report: ErrorReporter): Promise<T> {
    const deferred = new Deferred<T>(report);
    outcome.then(
      (value) => deferred.resolve(value),
      (error: unknown) => deferred.reject(error),
    );
    return deferred.promise;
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
    // Checked again in a later task, since the caller may be just about to await.
    if (!this.#promise.isAwaited) setTimeout(() => this.#promise.isAwaited || this.#report(error));
  }

  /** Rejects without a report, for an end that the application asked for. */
  cancel(error: unknown): void {
    this.isSettled = true;
    void Promise.prototype.then.call(this.#promise, undefined, () => {});
    this.#reject(error);
  }
}

/** Receives the errors that no caller is waiting for. */
export type ErrorReporter = (error: unknown) => void;

/** A promise that records whether anybody waits for it. This works for `await` too, which calls a subclass's `then`. */
class TrackedPromise<T> extends Promise<T> {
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
