import { underLoad, type Round } from '../bench/load.ts';
import { busyShares, isFaulty, summarize } from '../bench/rounds.ts';
import { findHighest } from '../bench/search.ts';
import { readPeakMb } from '../bench/usage.ts';
import { TooSlow } from '../bench/watchdog.ts';
import type { Metrics, Workload } from '../bench/workload.ts';
import type { SystemUnderTest } from '../servers/system-under-test.ts';

const PLAN = { publishers: 1, topics: 100_000, prefix: 'feed/', subscribe: '**', payloadBytes: 200 };
const PER_SECOND = 10_000;
const P99_LIMIT_MS = 10;
const SUBSCRIBERS = { first: 256, factor: 2, min: 1, max: 16_384 };

const SEARCH = {
  full: { roundMs: 500, rounds: 3, precision: 1.1 },
  quick: { roundMs: 200, rounds: 3, precision: 1.45 },
};

export const firehose: Workload = {
  name: 'firehose',
  summary: `The most subscribers to \`**\` held with p99 under ${P99_LIMIT_MS} ms, at 10,000 events of 200 bytes a second over 100,000 topics.`,
  columns: {
    subscribers: 'Subscribers',
    p99Ms: 'p99 ms',
    p50Ms: 'p50 ms',
    cpuPercent: 'CPU %',
    loadCpuPercent: 'Load CPU %',
    bytesPerDelivery: 'Bytes each',
    peakMb: 'Peak MB',
  },
  targets: [
    { metric: 'subscribers', over: 'nats', atLeast: 2 },
    { metric: 'subscribers', under: 'floor', atMost: 1.5 },
  ],
  excludes: ({ hasSelectors }) => (hasSelectors ? undefined : 'it has no subscription to all topics'),

  async measure(system, { quick, progress }) {
    const search = SEARCH[quick ? 'quick' : 'full'];
    let fault: Metrics | undefined;
    const best = await findHighest({ ...SUBSCRIBERS, precision: search.precision }, async (subscribers) => {
      if (fault) return undefined;
      let metrics = await trial(system, subscribers, search);
      // Noise only ever adds delay, and one false miss would cap the whole search.
      if (metrics && isNearMiss(metrics)) metrics = await trial(system, subscribers, search);
      if (metrics && isFaulty(metrics)) fault = metrics;
      const p99Ms = Number(metrics?.p99Ms);
      progress(`${subscribers} subscribers, ${metrics ? `p99 ${p99Ms.toFixed(1)} ms` : 'overloaded'}`);
      return p99Ms < P99_LIMIT_MS ? metrics : undefined;
    });
    if (fault) return fault;
    if (!best) throw new TooSlow(`p99 over ${P99_LIMIT_MS} ms with one subscriber`);
    return best;
  },
};

function isNearMiss(metrics: Metrics): boolean {
  const p99Ms = Number(metrics.p99Ms);
  return !isFaulty(metrics) && p99Ms >= P99_LIMIT_MS && p99Ms < 2 * P99_LIMIT_MS;
}

/** Gives nothing for a server that is overloaded: one that falls behind, or closes connections to shed load. */
async function trial(
  system: SystemUnderTest,
  subscribers: number,
  search: typeof SEARCH.full,
): Promise<Metrics | undefined> {
  const events = (PER_SECOND * search.roundMs) / 1000;
  try {
    return await underLoad(system, { ...PLAN, subscribers }, async (load, { pids }) => {
      const runRound = () => load.round(events, { perSecond: PER_SECOND, limitMs: search.roundMs });
      const allRounds: Round[] = [await runRound()]; // The warm-up.
      while (allRounds.length <= search.rounds && !isFaulty(allRounds.at(-1)!)) allRounds.push(await runRound());
      const last = allRounds.at(-1)!;
      if (last.dropped > 0) return undefined;

      const metrics = summarize(isFaulty(last) ? [last] : allRounds.slice(1));
      return { ...metrics, subscribers, ...busyShares(metrics), peakMb: readPeakMb(pids) };
    });
  } catch (error) {
    if (error instanceof TooSlow) return undefined;
    throw error;
  }
}
