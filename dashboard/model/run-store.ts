import type { Client, Handle, PatchOperation, RecordInfo } from '../../src/client/index.ts';
import { RUNS } from '../../src/protocol/names.ts';
import { isRunRecord, type RunRecord } from './run-record.ts';
import { pointsIn, rowOf, type Point } from './series.ts';

const KEPT_RUNS = 20;
const NO_POINTS: readonly Point[] = [];
const NAME = /^([1-9]\d{0,14})(\/series)?$/;

export interface StoredRun {
  /** Counts the runs from 1. */
  readonly number: number;
  readonly record: RunRecord;
  /** The seconds that a dashboard has seen, in order. */
  readonly points: readonly Point[];
}

export function runNameOf(number: number): string {
  return `${RUNS}${number}`;
}

function seriesNameOf(number: number): string {
  return `${runNameOf(number)}/series`;
}

/** The latest runs. Each has a record, and a second one for its series, which grows while it runs. */
export class RunStore {
  /** Newest first. While the watch is not live, these stay as they last were. */
  runs: readonly StoredRun[] = [];
  readonly watch: Handle;
  readonly #client: Client;
  readonly #onChange: () => void;
  readonly #records = new Map<number, unknown>();
  readonly #series = new Map<number, readonly Point[]>();

  constructor(client: Client, onChange: () => void) {
    this.#client = client;
    this.#onChange = onChange;
    this.watch = client.records.watch(`${RUNS}**`, (value, info) => this.#onRecord(value, info));
    this.watch.on('status', (status) => {
      if (status === 'live') this.#restore();
      this.#publish();
    });
  }

  /** Of two pages that create a run at the same time, only one succeeds, since both choose this number. */
  get nextNumber(): number {
    return Math.max(0, ...this.#records.keys()) + 1;
  }

  /** Rejects with `CONFLICT` if the number is taken. Deletes the oldest runs. */
  async create(number: number, record: RunRecord): Promise<void> {
    const { records } = this.#client;
    await records.set(runNameOf(number), record, { ifVersion: 0 });
    for (const old of this.#records.keys()) {
      if (old <= number - KEPT_RUNS) for (const name of [seriesNameOf(old), runNameOf(old)]) void records.delete(name);
    }
  }

  /** Rejects with `CONFLICT` if the run has an outcome, or is no longer in the phase that this page saw. */
  async update({ number, record }: StoredRun, changes: Partial<RunRecord>): Promise<void> {
    const { id, phase } = record;
    await this.#client.records.patch(runNameOf(number), conditionally({ id, phase, outcome: null }, changes));
  }

  /** Holds in any phase, since the run may move on while the user reaches for the button. */
  async stop({ number, record: { id } }: StoredRun, causes: RunRecord['causes']): Promise<void> {
    await this.#client.records.patch(
      runNameOf(number),
      conditionally({ id, outcome: null }, { phase: 'stop', causes }),
    );
  }

  /** Rejects with `CONFLICT` if another page was first. */
  async addPoint({ number }: StoredRun, point: Point): Promise<void> {
    const path = [String(point.second)];
    await this.#client.records.patch(seriesNameOf(number), [{ op: 'test', path, exists: false }, settingOf(point)]);
  }

  /**
   * Gives back the runs that a node in memory has forgotten in a restart. If the node has a run that is new to this
   * page, the page is the one that is behind: its runs may have been deleted as too old, or their numbers used again.
   */
  #restore(): void {
    const ids = new Set(this.runs.map(({ record }) => record.id));
    if (this.#storedRuns().some(({ record }) => !ids.has(record.id))) return;
    const { records } = this.#client;
    const writes: Promise<unknown>[] = [];
    for (const { number, record, points } of this.runs) {
      if (!this.#records.has(number)) {
        this.#records.set(number, record);
        writes.push(records.set(runNameOf(number), record, { ifVersion: 0 }));
      }
      const stored = new Set(this.#series.get(number)?.map(({ second }) => second));
      const missing = points.filter(({ second }) => !stored.has(second));
      if (missing.length > 0) {
        this.#series.set(number, points);
        writes.push(records.patch(seriesNameOf(number), missing.map(settingOf)));
      }
    }
    // Another page may have been first.
    void Promise.allSettled(writes);
  }

  #onRecord(value: unknown, { name }: RecordInfo): void {
    const [, digits, isSeries] = NAME.exec(name.slice(RUNS.length)) ?? [];
    if (!digits) return;
    const number = Number(digits);
    if (value === undefined) (isSeries ? this.#series : this.#records).delete(number);
    else if (isSeries) this.#series.set(number, pointsIn(value));
    else this.#records.set(number, value);
    this.#publish();
  }

  #publish(): void {
    if (this.watch.status === 'live') this.runs = this.#storedRuns();
    this.#onChange();
  }

  #storedRuns(): StoredRun[] {
    const checked = new Set<unknown>(this.runs.map(({ record }) => record));
    return [...this.#records]
      .filter((entry): entry is [number, RunRecord] => checked.has(entry[1]) || isRunRecord(entry[1]))
      .map(([number, record]) => ({ number, record, points: this.#series.get(number) ?? NO_POINTS }))
      .toSorted((a, b) => b.number - a.number);
  }
}

function settingOf(point: Point): PatchOperation {
  return { op: 'set', path: [String(point.second)], value: rowOf(point) };
}

function conditionally(expected: Partial<RunRecord>, changes: Partial<RunRecord>): PatchOperation[] {
  return [
    ...Object.entries(expected).map(([path, value]) => ({ op: 'test', path, value }) as const),
    ...Object.entries(changes).map(([path, value]) => ({ op: 'set', path, value }) as const),
  ];
}
