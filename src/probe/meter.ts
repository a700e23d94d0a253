import { Histogram } from './histogram.ts';
import { COUNTERS, noCounts, type RunReport, type Sample } from './records.ts';

const NOTHING: Sample = { ...noCounts(), ms: 0, latency: [] };

/** Counts what a run does, and cuts that into samples. */
export class Meter {
  /** Since the last cut. */
  counts = noCounts();
  samples: Pick<RunReport, 'second' | 'last' | 'total'> = { second: 0, last: NOTHING, total: NOTHING };
  #latency = new Histogram();
  #cutAt = performance.now();

  /** Leaves out the time and traffic of connecting and subscribing. */
  start(): void {
    if (this.counts.messages === 0) this.counts.bytes = 0;
    this.#cutAt = performance.now();
  }

  /** A message cannot arrive before it is due, so one that seems to shows that two clocks disagree. */
  addLatency(ms: number): void {
    if (ms < 0) this.counts.early++;
    this.#latency.add(Math.max(0, ms));
  }

  cut(): void {
    const now = performance.now();
    const { second, total: before } = this.samples;
    const last: Sample = { ...this.counts, ms: now - this.#cutAt, latency: this.#latency.buckets() };
    const total = { ...before, ms: before.ms + last.ms, latency: this.#latency.merge(before.latency).buckets() };
    for (const counter of COUNTERS) total[counter] += last[counter];

    this.samples = { second: second + 1, last, total };
    this.counts = noCounts();
    this.#latency = new Histogram();
    this.#cutAt = now;
  }
}
