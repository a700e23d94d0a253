import { inBackground, type Timer } from '../../session/timers.ts';
import type { Notifier } from './notifier.ts';

/** With updates waiting for longer than this, the client is behind. The node skips changes from about here on too. */
const MAX_WAIT_MS = 300;
/**
 * For how long the client then only updates its copies, as a share of the wait. That takes microseconds for each change,
 * and gives the node time to send what it has held back.
 */
const CATCH_UP = { share: 0.1, maxMs: 250 };
/** A short pause between tasks may be the browser's own work, so it takes a longer one to show that nothing waits. */
const IDLE_WEIGHT = 5;
/** The clock is read once for this many updates while they are handled quickly. */
const QUICK_UPDATES = 8;
const RESOLVED = Promise.resolve();

/**
 * Keeps slow handlers current. A socket does not say how much is waiting in it, so this estimates how long the update at
 * hand has waited: by the last marker, plus the time spent on updates since. When that is too long, the notifier defers
 * all calls while the copies catch up, and handlers are then called with the latest states only.
 */
export class HandlerLag {
  readonly #notifier: Notifier;
  /** Unknown until a marker comes. A node that sends none does not say which topics must not be conflated either. */
  #waitMs = NaN;
  #measuredAt = 0;
  #isInTask = false;
  #unmeasured = 0;
  #isConflating = false;
  /** Set while the copies catch up. */
  #timer: Timer | undefined;
  #catchUpEndsAt = 0;

  constructor(notifier: Notifier) {
    this.#notifier = notifier;
  }

  /** Whether a handler is to be spared a state that a later one has replaced. */
  get isConflating(): boolean {
    if (!this.#isConflating) this.onUpdate();
    return this.#isConflating;
  }

  /** Call it before an update is applied. */
  onUpdate(): void {
    if (this.#isInTask && --this.#unmeasured > 0) return;
    const elapsedMs = this.#measure();
    this.#unmeasured = elapsedMs < 1 && this.#isInTask ? QUICK_UPDATES : 1;
    // A tab in the background runs timers late.
    if (this.#timer !== undefined && this.#measuredAt > this.#catchUpEndsAt) this.#endCatchUp();
    else if (this.#timer === undefined && this.#waitMs > MAX_WAIT_MS) this.#beginCatchUp();
    if (!this.#isInTask) this.#measureUntilTaskEnds();
  }

  /** `waitMs` is how long a marker has waited, or `NaN` once the connection is lost. */
  reset(waitMs: number): void {
    this.#waitMs = waitMs;
    this.#measuredAt = performance.now();
  }

  #measure(): number {
    const elapsedMs = performance.now() - this.#measuredAt;
    this.#measuredAt += elapsedMs;
    this.#waitMs = Math.max(0, this.#waitMs + (this.#isInTask ? elapsedMs : -IDLE_WEIGHT * elapsedMs));
    return elapsedMs;
  }

  #measureUntilTaskEnds(): void {
    this.#isInTask = true;
    // The second microtask comes after those in which the notifier, or the application's framework, does its work.
    void RESOLVED.then(() => {}).then(this.#onTaskEnd);
  }

  readonly #onTaskEnd = (): void => {
    this.#measure();
    this.#isInTask = false;
    this.#isConflating = this.#timer !== undefined;
  };

  #beginCatchUp(): void {
    this.#isConflating = true;
    const catchUpMs = Math.min(CATCH_UP.share * this.#waitMs, CATCH_UP.maxMs);
    this.#catchUpEndsAt = this.#measuredAt + catchUpMs;
    this.#notifier.waitFor(this);
    const onTimeout = (): void => {
      this.#endCatchUp();
      this.#measureUntilTaskEnds();
    };
    this.#timer = inBackground(setTimeout(onTimeout, catchUpMs));
  }

  #endCatchUp(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    // This keeps an unknown wait unknown.
    this.reset(Math.min(0, this.#waitMs));
    this.#notifier.stopWaitingFor(this);
  }
}
