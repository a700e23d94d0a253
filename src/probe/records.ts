// The two records of a probe, and what it reports in the second. The fields are described in docs/dashboard.md.

import { ADMIN } from '../protocol/names.ts';
import type { Buckets } from './histogram.ts';

export const PROBES = `${ADMIN}probes`;

export function settingsNameOf(probeId: string): string {
  return `${PROBES}/${probeId}/settings`;
}

export function metricsNameOf(probeId: string): string {
  return `${PROBES}/${probeId}/metrics`;
}

export const COUNTERS = ['messages', 'bytes', 'lost', 'reordered', 'early', 'errors'] as const;
export type ProbeCounts = Record<(typeof COUNTERS)[number], number>;

export function noCounts(): ProbeCounts {
  return { messages: 0, bytes: 0, lost: 0, reordered: 0, early: 0, errors: 0 };
}

/** What happened in an interval of `ms` milliseconds. */
export interface ProbeSample extends Readonly<ProbeCounts> {
  readonly ms: number;
  readonly latency: Buckets;
}

export type RunState = 'preparing' | 'ready' | 'running' | 'finished' | 'stopped' | 'failed';

export function isOver(state: RunState): boolean {
  return state === 'finished' || state === 'stopped' || state === 'failed';
}

export interface RunReport {
  readonly id: number;
  readonly state: RunState;
  /** Why it failed. */
  readonly problem: string | null;
  /** The number of `last`, from 1. It is 0 until a second has passed. */
  readonly second: number;
  readonly last: ProbeSample;
  readonly total: ProbeSample;
  /** The most by which a message seemed to arrive before it was due. Probes of the first release leave it out. */
  readonly skewMs?: number;
}

export interface ProbeMetrics {
  readonly name: string;
  readonly host: string;
  readonly pid: number;
  /** In cores. */
  readonly cpu: number;
  readonly memoryBytes: number;
  /** What is wrong with the settings. */
  readonly problem: string | null;
  readonly run: RunReport | null;
}
