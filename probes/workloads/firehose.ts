import { underLoad, type Round } from '../bench/load.ts';
import { busyShares, isFaulty, summarize } from '../bench/rounds.ts';
import { readPeakMb } from '../bench/usage.ts';
import { TooSlow } from '../bench/watchdog.ts';
import type { Figures, Workload } from '../bench/workload.ts';
import type { Contender } from '../servers/contender.ts';

const PLAN = { publishers: 1, topics: 100_000, prefix: 'feed/', subscribe: '**', payloadBytes: 200 };
const PER_SECOND = 10_000;
const P99_LIMIT_MS = 10;
const FIRST_GUESS = 64;
const MOST_SUBSCRIBERS = 16_384;

/** The search ends when the least count that failed is within `precision` times the most that was held. */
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
    { figure: 'subscribers', over: 'nats', atLeast: 2 },
    { figure: 'subscribers', under: 'floor', atMost: 1.5 },
  ],
  excludes: ({ hasSelectors }) => (hasSelectors ? undefined : 'it has no subscription to all topics'),

  async measure(contender, { quick, progress }) {
    const search = SEARCH[quick ? 'quick' : 'full'];
    let best: Figures | undefined;
    let held = 0;
    let failed = Infinity;
    while (failed > Math.max(held * search.precision, held + 1) && held < MOST_SUBSCRIBERS) {
      const subscribers = nextGuess(held, failed);
      let figures = await trial(contender, subscribers, search);
      // Noise only ever adds delay, and one false miss would cap the whole search.
      if (figures && isNearMiss(figures)) figures = await trial(contender, subscribers, search);
      if (figures && isFaulty(figures)) return figures;
      const p99Ms = Number(figures?.p99Ms);
      progress(`${subscribers} subscribers, ${figures ? `p99 ${p99Ms.toFixed(1)} ms` : 'overloaded'}`);
      if (p99Ms < P99_LIMIT_MS) [held, best] = [subscribers, figures];
      else failed = subscribers;
    }
    if (!best) throw new TooSlow(`p99 over ${P99_LIMIT_MS} ms with one subscriber`);
    return best;
  },
};

function isNearMiss(figures: Figures): boolean {
  const p99Ms = Number(figures.p99Ms);
  return !isFaulty(figures) && p99Ms >= P99_LIMIT_MS && p99Ms < 2 * P99_LIMIT_MS;
}

function nextGuess(held: number, failed: number): number {
  if (failed === Infinity) return held === 0 ? FIRST_GUESS : held * 4;
  return held === 0 ? Math.ceil(failed / 4) : Math.max(held + 1, Math.round(Math.sqrt(held * failed)));
}

/** Gives nothing for a server that is overloaded: one that falls behind, or closes connections to shed load. */
async function trial(
  contender: Contender,
  subscribers: number,
  search: typeof SEARCH.full,
): Promise<Figures | undefined> {
  const events = (PER_SECOND * search.roundMs) / 1000;
  try {
    return await underLoad(contender, { ...PLAN, subscribers }, async (load, { pids }) => {
      const play = () => load.round(events, { perSecond: PER_SECOND, limitMs: search.roundMs });
      const played: Round[] = [await play()]; // The warm-up.
      while (played.length <= search.rounds && !isFaulty(played.at(-1)!)) played.push(await play());
      const last = played.at(-1)!;
      if (last.dropped > 0) return undefined;

      const figures = summarize(isFaulty(last) ? [last] : played.slice(1));
      return { ...figures, subscribers, ...busyShares(figures), peakMb: readPeakMb(pids) };
    });
  } catch (error) {
    if (error instanceof TooSlow) return undefined;
    throw error;
  }
}
