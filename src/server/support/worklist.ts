import type { Log } from './log.ts';
import { asJob, type Work } from './slices.ts';

/** How many items one job visits, and as many again of a sweep. */
const JOB_ITEMS = 2000;
/** The size that an item counts as among other jobs. */
const ITEM_BYTES = 16;

/**
 * A set of items to process in later loop turns, a slice at a time. An item that is added twice before its turn is
 * processed once, so a burst of changes cannot block the event loop.
 */
export class Worklist<T> {
  readonly #all: () => Iterator<T>;
  readonly #visit: (item: T) => void;
  readonly #log: Log;
  readonly #items = new Set<T>();
  #sweep: Iterator<T> | undefined;
  #wantsSweep = false;
  #hasJob = false;
  #isClosed = false;

  /**
   * If `visit` throws, that is logged and the other items are still visited. `all` is for `addAll`, and must return an
   * iterator that survives changes to its collection, as those of `Map` and `Set` do.
   */
  constructor(visit: (item: T) => void, log: Log, all: () => Iterator<T> = () => [].values()) {
    this.#log = log;
    this.#all = all;
    this.#visit = visit;
  }

  add(item: T): void {
    this.#items.add(item);
    this.#schedule();
  }

  /** Visits everything, once the sweep that may be under way is over. */
  addAll(): void {
    this.#wantsSweep = true;
    this.#schedule();
  }

  close(): void {
    this.#isClosed = true;
  }

  #schedule(): void {
    if (this.#hasJob) return;
    this.#hasJob = true;
    const items = this.#sweep || this.#wantsSweep ? JOB_ITEMS : Math.min(this.#items.size, JOB_ITEMS);
    void asJob(items * ITEM_BYTES, this.#run());
  }

  #visitSafely(item: T): void {
    try {
      this.#visit(item);
    } catch (error) {
      this.#log.error({ err: error }, 'Deferred work failed');
    }
  }

  *#run(): Work<void> {
    let visits = 0;
    for (const item of this.#items) {
      if (this.#isClosed || ++visits > JOB_ITEMS) break;
      this.#items.delete(item);
      this.#visitSafely(item);
      yield;
    }
    if (this.#wantsSweep && !this.#sweep) {
      this.#wantsSweep = false;
      this.#sweep = this.#all();
    }
    for (visits = 0; this.#sweep && !this.#isClosed && visits < JOB_ITEMS; visits++) {
      const next = this.#sweep.next();
      if (next.done) this.#sweep = undefined;
      else this.#visitSafely(next.value);
      yield;
    }
    this.#hasJob = false;
    if (!this.#isClosed && (this.#items.size > 0 || this.#sweep || this.#wantsSweep)) this.#schedule();
  }
}
