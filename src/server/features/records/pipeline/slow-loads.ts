import { setImmediate as nextTurn } from 'node:timers/promises';
import { atOnce, isTurnOver, SLICE_BYTES, whileTurnLasts, type Work } from '../../../support/slices.ts';
import { RuleWait } from './verdicts.ts';

/** After this many jobs for a record with no use of their results, as when it keeps changing, it is loaded at once. */
const MAX_JOBS = 4;
/** How many records' jobs are counted. */
const COUNTED_RECORDS = 10_000;
/** The most memory that unfinished jobs may hold before further loads, other than small ones, are put off. */
const HELD_BYTES = 16 * 1024 * 1024;

/**
 * Puts a store's large values together from their stored patches, in slices. The requests for such a record step aside
 * meanwhile, and then find its value in the store's cache.
 */
export class SlowLoads {
  /** By record name. */
  readonly #waits = new Map<string, RuleWait>();
  readonly #jobCounts = new Map<string, number>();
  readonly #jobs = new Set<Promise<void>>();
  #heldBytes = 0;
  #lastWoken: Promise<void> = Promise.resolve();

  /** What a request for the record should wait for, if it is being loaded. */
  waitFor(name: string): RuleWait | undefined {
    return this.#waits.size > 0 ? this.#waits.get(name) : undefined;
  }

  /**
   * Runs `work`, which loads about `bytes` and caches the result. Returns that result, or a wait after which the caller
   * starts over. `inputBytes` is the memory that `work` keeps alive before it begins. If a job throws, the next load is done
   * at once, so that its caller gets the error.
   */
  run<T>(name: string, bytes: number, inputBytes: number, work: Work<T>): T | RuleWait {
    const wait = this.waitFor(name);
    if (wait) return wait;
    const count = this.#jobCounts.get(name) ?? 0;
    if (count >= MAX_JOBS) {
      this.#jobCounts.delete(name);
      return atOnce(work);
    }
    if (this.#heldBytes > HELD_BYTES) return bytes <= SLICE_BYTES ? atOnce(work) : this.#stepAside(name, this.#room());
    // A load that begins in this turn holds its value for as long as it then waits among the jobs.
    const heldBytes = isTurnOver() ? inputBytes : bytes;
    const result = whileTurnLasts(bytes, work, 'load');
    if (!(result instanceof Promise)) return result;

    const onEnd = (newCount: number): void => {
      if (this.#jobCounts.size >= COUNTED_RECORDS) this.#jobCounts.clear();
      this.#jobCounts.set(name, newCount);
      this.#heldBytes -= heldBytes;
      this.#jobs.delete(job);
    };
    const job: Promise<void> = result.then(
      () => onEnd(count + 1),
      () => onEnd(MAX_JOBS),
    );
    this.#heldBytes += heldBytes;
    this.#jobs.add(job);
    return this.#stepAside(name, job);
  }

  /** Call it when a commit has used the record's value. */
  onUsed(name: string): void {
    if (this.#jobCounts.size > 0) this.#jobCounts.delete(name);
  }

  #stepAside(name: string, until: Promise<void>): RuleWait {
    const wait = new RuleWait(until.then(() => void this.#waits.delete(name)));
    this.#waits.set(name, wait);
    return wait;
  }

  /** Wakes one load in a turn of the event loop, so that few fetch their input again in vain. */
  #room(): Promise<void> {
    return (this.#lastWoken = this.#lastWoken.then(async () => {
      await nextTurn();
      while (this.#heldBytes > HELD_BYTES) await Promise.race(this.#jobs);
    }));
  }
}
