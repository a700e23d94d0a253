import { Histogram } from '../../src/probe/histogram.ts';
import type { ProbeCounts, ProbeSample } from '../../src/probe/records.ts';
import type { LoadSettings } from '../../src/probe/settings.ts';

/** One probe's sample, and the time over which it counts towards a rate. */
export interface Contribution {
  readonly role: LoadSettings['role'];
  readonly sample: ProbeSample;
  readonly ms: number;
}

export const FIGURES = [
  'sent',
  'delivered',
  'lost',
  'reordered',
  'early',
  'errors',
  'sentPerSecond',
  'deliveredPerSecond',
  'bytesSentPerSecond',
  'bytesDeliveredPerSecond',
] as const;
export const PERCENTILES = { p50: 50, p90: 90, p99: 99, p999: 99.9, max: 100 } as const;

/** What all probes together did in one second, or in a whole run. A figure that no probe has measured is `null`. */
export interface Summary extends Readonly<Record<(typeof FIGURES)[number], number | null>> {
  readonly latencyMs: Readonly<Record<keyof typeof PERCENTILES, number | null>>;
}

export function summaryOf(contributions: readonly Contribution[]): Summary {
  const measured = contributions.filter(({ ms }) => ms > 0);
  const providers = measured.filter(({ role }) => role === 'provider');
  const subscribers = measured.filter(({ role }) => role === 'subscriber');
  const histogram = new Histogram();
  for (const { sample } of subscribers) histogram.merge(sample.latency);
  const latencies = Object.entries(PERCENTILES).map(([key, percent]) => [key, histogram.percentile(percent)]);
  return {
    sent: totalOf(providers, 'messages'),
    delivered: totalOf(subscribers, 'messages'),
    lost: totalOf(subscribers, 'lost'),
    reordered: totalOf(subscribers, 'reordered'),
    early: totalOf(subscribers, 'early'),
    errors: totalOf(measured, 'errors'),
    sentPerSecond: rateOf(providers, 'messages'),
    deliveredPerSecond: rateOf(subscribers, 'messages'),
    bytesSentPerSecond: rateOf(providers, 'bytes'),
    bytesDeliveredPerSecond: rateOf(subscribers, 'bytes'),
    latencyMs: Object.fromEntries(latencies) as Summary['latencyMs'],
  };
}

function totalOf(parts: readonly Contribution[], counter: keyof ProbeCounts): number | null {
  return parts.length === 0 ? null : parts.reduce((sum, { sample }) => sum + sample[counter], 0);
}

function rateOf(parts: readonly Contribution[], counter: keyof ProbeCounts): number | null {
  return parts.length === 0 ? null : parts.reduce((sum, { sample, ms }) => sum + (sample[counter] * 1000) / ms, 0);
}
