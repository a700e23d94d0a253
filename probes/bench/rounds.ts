import type { Round } from './load.ts';
import { passTurn } from './turns.ts';
import type { Metrics } from './workload.ts';

const MAX_ROUNDS = 101;

/** Times in ms. A first round that takes over `enoughMs` is the only one: warming up is a negligible part of it. */
const PACE = {
  full: { warmUpMs: 1000, measureMs: 1000, minRounds: 5, enoughMs: 1500 },
  quick: { warmUpMs: 150, measureMs: 200, minRounds: 3, enoughMs: 400 },
};

export function median(values: readonly number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  return (sorted[(sorted.length - 1) >> 1]! + sorted[sorted.length >> 1]!) / 2;
}

/** The range of the values, as a percentage of their median. From ten values on, it leaves out a tenth at each end. */
function spreadOf(values: readonly number[]): number | undefined {
  if (values.length < 2) return undefined;
  const sorted = values.toSorted((a, b) => a - b);
  const cut = Math.floor(sorted.length / 10);
  return (100 * (sorted.at(-1 - cut)! - sorted[cut]!)) / median(sorted);
}

export function isFaulty({ lost, doubled, reordered, dropped }: Partial<Round>): boolean {
  return [lost, doubled, reordered, dropped].some(Boolean);
}

/** Warms up, then runs the measured rounds. The first faulty round, even in the warm-up, is returned alone. */
export async function runRounds<R extends Round>(
  runRound: () => Promise<R>,
  quick: boolean,
  pace: Partial<typeof PACE.full> = {},
): Promise<R[]> {
  const { warmUpMs, measureMs, minRounds, enoughMs } = { ...PACE[quick ? 'quick' : 'full'], ...pace };
  const runFor = async (ms: number, minCount: number) => {
    const rounds: R[] = [];
    let elapsedMs = 0;
    while (rounds.length < minCount || (elapsedMs < ms && rounds.length < MAX_ROUNDS)) {
      await passTurn();
      const began = performance.now();
      const round = await runRound();
      elapsedMs += performance.now() - began;
      if (isFaulty(round)) return [round];
      rounds.push(round);
    }
    return rounds;
  };
  const warmUp = await runFor(warmUpMs, 1);
  return isFaulty(warmUp[0]!) || warmUp[0]!.ms > enoughMs ? warmUp : runFor(measureMs, minRounds);
}

/**
 * Like `runRounds`, for two set-ups that are compared. Their rounds alternate, so that noise affects both alike. A
 * faulty round of the first is returned for both.
 */
export async function runAlternately<R extends Round>(
  runFirst: () => Promise<R>,
  runSecond: () => Promise<R>,
  quick: boolean,
  pace: Partial<typeof PACE.full> = {},
): Promise<[R[], R[]]> {
  const firsts: R[] = [];
  const runBoth = async () => {
    const first = await runFirst();
    firsts.push(first);
    return isFaulty(first) ? first : runSecond();
  };
  const { warmUpMs, measureMs } = PACE[quick ? 'quick' : 'full'];
  const seconds = await runRounds(runBoth, quick, {
    warmUpMs: 2 * warmUpMs,
    measureMs: 2 * measureMs,
    enoughMs: Infinity,
    ...pace,
  });
  return [firsts.slice(-seconds.length), seconds];
}

/** The median of each metric, the spread of the main ones, and the sum of each kind of fault. */
export function summarize(rounds: readonly Round[]): Metrics {
  const middle = (metric: keyof Round) => median(rounds.map((round) => round[metric]!));
  const spread = (metric: keyof Round) => spreadOf(rounds.map((round) => round[metric]!));
  const total = (metric: keyof Round) => rounds.reduce((sum, round) => sum + round[metric]!, 0);
  const [ms, cpuMs, loadCpuMs] = [middle('ms'), middle('cpuMs'), middle('loadCpuMs')];
  return {
    ms,
    cpuMs,
    lost: total('lost'),
    doubled: total('doubled'),
    reordered: total('reordered'),
    dropped: rounds.at(-1)!.dropped,
    deliveries: middle('deliveries'),
    p50Ms: middle('p50Ms'),
    p99Ms: middle('p99Ms'),
    maxMs: middle('maxMs'),
    bytesPerDelivery: total('bytes') / total('deliveries'),
    loadCpuMs,
    loadBound: loadCpuMs > 0.9 * ms,
    rounds: rounds.length,
    msSpread: spread('ms'),
    cpuSpread: spread('cpuMs'),
    p99Spread: spread('p99Ms'),
  };
}

/** How much of its core the server and the load each used, for rounds at a steady rate. */
export function busyShares({ ms, cpuMs, loadCpuMs }: Metrics): { cpuPercent: number; loadCpuPercent: number } {
  return { cpuPercent: (100 * cpuMs) / ms, loadCpuPercent: (100 * Number(loadCpuMs)) / ms };
}

/** The rate of deliveries, and the microseconds for each: of wall time, of server CPU and of load CPU. */
export function costsEach({ ms, cpuMs, loadCpuMs, deliveries }: Metrics): Record<string, number> {
  const each = (total: unknown) => (1000 * Number(total)) / Number(deliveries);
  return {
    perSecond: 1e6 / each(ms),
    microsEach: each(ms),
    cpuMicrosEach: each(cpuMs),
    loadCpuMicrosEach: each(loadCpuMs),
  };
}
