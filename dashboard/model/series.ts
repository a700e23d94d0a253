// A run second by second. A probe reports only its latest second, so the open dashboards collect and store them.

import { isOver } from '../../src/probe/records.ts';
import type { Participant } from './run.ts';
import { FIGURES, PERCENTILES, summaryOf, type Contribution, type Summary } from './summary.ts';

/** A sample is cut short where a run ends, and after a pause of the probe. A shorter one than this charts as noise. */
const MIN_SAMPLE_MS = 500;
const LATENCIES = Object.keys(PERCENTILES) as (keyof typeof PERCENTILES)[];

export interface Point extends Summary {
  readonly second: number;
}

/** A point as it is stored. Without its keys, an hour of them fits in a record. */
export function rowOf(point: Point): (number | null)[] {
  return [...FIGURES.map((key) => point[key]), ...LATENCIES.map((key) => point.latencyMs[key])];
}

/** The points in a record that has a row for each second. Whole numbers as keys come in rising order. */
export function pointsIn(rows: unknown): Point[] {
  return Object.entries(rows ?? {}).flatMap(([key, row]: [string, unknown]) => {
    if (!/^\d{1,4}$/.test(key) || !Array.isArray(row)) return [];
    const read = (keys: readonly string[], from: number) =>
      Object.fromEntries(keys.map((each, at) => [each, typeof row[from + at] === 'number' ? row[from + at] : null]));
    return { second: Number(key), ...read(FIGURES, 0), latencyMs: read(LATENCIES, FIGURES.length) } as Point;
  });
}

/** Turns the probes' reports into points. */
export class SeriesCollector {
  readonly #seconds: number;
  /** By second, and then by probe, until each probe has reported that second. */
  readonly #pending = new Map<number, Map<string, Contribution>>();
  /** The latest second of each probe that this page has seen. */
  readonly #seen = new Map<string, number>();
  #collected = 0;

  constructor(seconds: number) {
    this.#seconds = seconds;
  }

  /** Returns the points that these reports complete. */
  collect(participants: readonly Participant[]): Point[] {
    for (const participant of participants) this.#add(participant);
    const points: Point[] = [];
    for (const [second, samples] of [...this.#pending].toSorted(([a], [b]) => a - b)) {
      const lacking = participants.filter(({ id }) => !samples.has(id));
      if (lacking.some((each) => each.isWorking && secondOf(each) < second)) break;
      this.#pending.delete(second);
      this.#collected = second;
      // This page has missed a sample, and the sum would show a dip that never was.
      if (lacking.some((each) => secondOf(each) > second || (each.isWorking && secondOf(each) === second))) continue;
      // A probe that has ended adds nothing. One that is silent may, so the figures of its role are unknown.
      const unknown = new Set(lacking.filter(({ state }) => state === 'silent').map(({ load }) => load.role));
      points.push({ second, ...summaryOf([...samples.values()].filter(({ role }) => !unknown.has(role))) });
    }
    return points;
  }

  #add({ id, load: { role }, report }: Participant): void {
    if (!report) return;
    const { second, last, state } = report;
    const seen = this.#seen.get(id);
    this.#seen.set(id, second);
    if (second <= Math.max(seen ?? 0, this.#collected) || second > this.#seconds || last.ms < MIN_SAMPLE_MS) return;
    // A run that was over before this page saw it has only totals.
    if (isOver(state) && seen === undefined) return;
    const samples = this.#pending.get(second) ?? new Map<string, Contribution>();
    this.#pending.set(second, samples.set(id, { role, sample: last, ms: last.ms }));
  }
}

function secondOf({ report }: Participant): number {
  return report?.second ?? 0;
}
