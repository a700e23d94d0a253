import { monitorEventLoopDelay } from 'node:perf_hooks';
import type { NodeStats } from '../../protocol/node-stats.ts';

const SAMPLE_MS = 10;

/** How late the event loop runs a timer. It wakes the process a hundred times a second until it is closed. */
export class LoopDelay {
  readonly #intervals = monitorEventLoopDelay({ resolution: SAMPLE_MS });

  constructor() {
    this.#intervals.enable();
  }

  /** The delays since the last call. */
  take(): NodeStats['loopDelayMs'] {
    const intervals = this.#intervals;
    const delays = {
      p50: delayOf(intervals.percentile(50)),
      p99: delayOf(intervals.percentile(99)),
      max: delayOf(intervals.max),
    };
    intervals.reset();
    return delays;
  }

  close(): void {
    this.#intervals.disable();
  }
}

/** Node records the whole time from one sample to the next, in nanoseconds. */
function delayOf(interval: number): number {
  return Math.max(0, interval / 1e6 - SAMPLE_MS);
}
