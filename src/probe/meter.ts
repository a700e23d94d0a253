import { Histogram } from './histogram.ts';
import { COUNTERS, noCounts, type ProbeSample, type RunReport } from './records.ts';

const NOTHING: ProbeSample = { ...noCounts(), ms: 0, latency: [] };

/** Counts what a run does, and divides the counts into samples. */
export class Meter {
  /** The counts of the current sample. */
  counts = noCounts();
  samples: Pick<RunReport, 'second' | 'last' | 'total'> = { second: 0, last: NOTHING, total: NOTHING };
  /** The most by which a message has seemed early. */
  skewMs = 0;
  #latency = new Histogram();
  #sampledAt = performance.now();

  /** Leaves out the time and traffic of connecting and subscribing. */
  start(): void {
    if (this.counts.messages === 0) this.counts.bytes = 0;
    this.#sampledAt = performance.now();
  }

  /** A message cannot arrive before it is due, so one that seems to shows that two clocks disagree. */
  addLatency(ms: number): void {
    if (ms < 0) {
      this.counts.early++;
      this.skewMs = Math.max(this.skewMs, -ms);
    }
    this.#latency.add(Math.max(0, ms));
  }

  takeSample(): void {
    const now = performance.now();
    const { second, total: before } = this.samples;
    const last: ProbeSample = { ...this.counts, ms: now - this.#sampledAt, latency: this.#latency.buckets() };
    const total = { ...before, ms: before.ms + last.ms, latency: this.#latency.merge(before.latency).buckets() };
    for (const counter of COUNTERS) total[counter] += last[counter];

    this.samples = { second: second + 1, last, total };
    this.counts = noCounts();
    this.#latency = new Histogram();
    this.#sampledAt = now;
  }
}
