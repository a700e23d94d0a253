// What is stored about a run, under `$admin/runs/`. Its settings never change, and nothing does once it has an outcome.

import * as v from 'valibot';
import { COUNTERS, type RunReport } from '../../src/probe/records.ts';
import { parseLoad, type LoadSettings, type RunCommand } from '../../src/probe/settings.ts';

/** A probe in a run, with the settings that it started with. */
export interface Member {
  readonly id: string;
  readonly name: string;
  readonly host: string;
  readonly load: LoadSettings;
}

const OUTCOMES = ['finished', 'stopped', 'failed', 'incomplete'] as const;

export interface Outcome {
  readonly state: (typeof OUTCOMES)[number];
  /** What went wrong with a probe, by its id. */
  readonly problems: Readonly<Record<string, string>>;
}

export interface RunRecord {
  /** The `id` of the probes' command. */
  readonly id: number;
  /** In milliseconds since 1970. */
  readonly createdAt: number;
  readonly seconds: number;
  readonly members: readonly Member[];
  /** What the probes are to be told. `'abort'` is a stop because the run cannot go on. */
  readonly phase: RunCommand['phase'] | 'abort';
  /** What was wrong with a probe when the run was stopped or aborted, by its id. It may have recovered since. */
  readonly causes: Readonly<Record<string, string>>;
  /** Whether a script started the run. The dashboard then only follows it, and can stop it. */
  readonly isScripted: boolean;
  /** The last report of each probe, by its id. A probe writes its own as it ends, and the rest come with the outcome. */
  readonly reports: Readonly<Record<string, RunReport>>;
  readonly outcome: Outcome | null;
}

const sample = v.object({
  ...v.entriesFromList([...COUNTERS, 'ms'], v.number()),
  latency: v.array(v.tuple([v.number(), v.number()])),
});

const runRecord = v.object({
  ...v.entriesFromList(['id', 'createdAt', 'seconds'], v.number()),
  members: v.array(v.object({ ...v.entriesFromList(['id', 'name', 'host'], v.string()), load: v.custom(isLoad) })),
  phase: v.picklist(['prepare', 'start', 'stop', 'abort']),
  causes: v.record(v.string(), v.string()),
  reports: v.record(v.string(), v.object({ state: v.string(), total: sample })),
  outcome: v.nullable(v.object({ state: v.picklist(OUTCOMES), problems: v.record(v.string(), v.string()) })),
});

/** Any admin can write these records and they are stored, so a wrong one must not break the page for good. */
export function isRunRecord(value: unknown): value is RunRecord {
  return v.is(runRecord, value);
}

function isLoad(input: unknown): boolean {
  try {
    return Object.keys(parseLoad(input)).length === Object.keys(input as object).length;
  } catch {
    return false;
  }
}
