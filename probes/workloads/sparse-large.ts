// The highest rates at which a node holds the load of `sparse`, at its usual size and with twenty times the records.
import { underLoad, type Load, type RecordPlan, type Round } from '../bench/load.ts';
import { costsEach, isFaulty, summarize } from '../bench/rounds.ts';
import { findHighest } from '../bench/search.ts';
import { readOpenFileLimit } from '../bench/usage.ts';
import { TooSlow } from '../bench/watchdog.ts';
import type { Conditions, Metrics, Workload } from '../bench/workload.ts';
import { withMemoryWatch } from '../servers/memory-watch.ts';
import type { SystemUnderTest } from '../servers/system-under-test.ts';
import { SPARSE_PLAN } from './sparse.ts';

const CLIENTS = 20_000;
const RECORDS = 2_000_000;
/** The open files that a process needs besides its connections. */
const OTHER_FILES = 100;
/** Opening two million records can take longer than the usual limit. */
const CONNECT_LIMIT_MS = 120_000;
/** Records are created this many at a time, because the generator encodes a whole round before it sends any. */
const CREATED_AT_ONCE = 100_000;
const SETUP = { options: { topics: [{ match: 'quote/*', persist: false }] } };

const SEARCH = { first: 8000, factor: 2, precision: 1.1, min: 250, max: 320_000 };
/** A rate holds if this many rounds of one second meet the goal before as many miss it: the median of three. */
const MAJORITY = 2;

type Goal = (round: Round) => boolean;

/** Tries rates on one node. Each round that was run at a rate counts for every goal. */
class RateTrials {
  /** The first faulty round. No rate holds after it. */
  fault: Round | undefined;
  readonly #load: Load;
  readonly #progress: Conditions['progress'];
  readonly #roundsByRate = new Map<number, Round[]>();

  constructor(load: Load, progress: Conditions['progress']) {
    this.#load = load;
    this.#progress = progress;
  }

  /** The metrics at a rate, if it holds. */
  async try(perSecond: number, goal: Goal): Promise<Metrics | undefined> {
    const rounds = this.#roundsByRate.get(perSecond) ?? [];
    this.#roundsByRate.set(perSecond, rounds);
    while (!this.fault) {
      const met = rounds.filter(goal).length;
      if (met >= MAJORITY) return { ...summarize(rounds), perSecond };
      if (rounds.length - met >= MAJORITY) break;
      const round = await this.#load.round(perSecond, { perSecond });
      if (isFaulty(round)) this.fault = round;
      rounds.push(round);
      this.#progress(
        `${perSecond} writes a second, p50 ${round.p50Ms.toFixed(2)} ms, p99 ${round.p99Ms.toFixed(1)} ms`,
      );
    }
    return undefined;
  }
}

/** Searches on one node, since making the records takes most of the time. The metrics are those of the p99 search. */
function measureRates(system: SystemUnderTest, plan: RecordPlan, progress: Conditions['progress']): Promise<Metrics> {
  progress(`opening and making ${plan.topics} records`);
  const fullPlan = { ...plan, setup: SETUP, connectLimitMs: CONNECT_LIMIT_MS };
  return underLoad(withMemoryWatch(system), fullPlan, async (load, server) => {
    const fault = await createRecords(load, plan);
    if (fault) return summarize([fault]);
    const trials = new RateTrials(load, progress);
    const search = (first: number, goal: Goal) =>
      findHighest({ ...SEARCH, first }, (perSecond) => trials.try(perSecond, goal));
    const atP50 = await search(SEARCH.first, ({ p50Ms }) => p50Ms < 1);
    // Starting near the answer keeps a pause at a low rate from capping the search.
    const atP99 = await search(Number(atP50?.['perSecond'] ?? SEARCH.first), ({ p99Ms }) => p99Ms < 50);
    if (trials.fault) return summarize([trials.fault]);
    if (!atP99) throw new TooSlow(`p99 over 50 ms at ${SEARCH.min} writes a second over ${plan.topics} records`);
    return {
      ...atP99,
      deliveryMicros: costsEach(atP99)['cpuMicrosEach'],
      p50Rate: atP50?.['perSecond'] ?? 0,
      p99Rate: atP99['perSecond'],
      ownPeakMb: server.readOwnPeakMb(),
    };
  });
}

/** Writes each record once, and warms up with a burst of changes and a steady second. Returns the first faulty round. */
async function createRecords(load: Load, { topics }: RecordPlan): Promise<Round | undefined> {
  const count = Math.min(topics, CREATED_AT_ONCE);
  for (let written = 0; written <= topics; written += count) {
    const round = await load.round(count);
    if (isFaulty(round)) return round;
  }
  const steady = await load.round(SEARCH.first, { perSecond: SEARCH.first });
  return isFaulty(steady) ? steady : undefined;
}

export const sparseLarge: Workload = {
  name: 'sparse-large',
  family: 'sparse-large',
  summary:
    '`sparse-deltas` with 2 million records and 20,000 clients with 100 each, beside its usual size: the most writes a second that hold each latency, and the cost at the rate that holds p99.',
  columns: {
    costRatio: 'Cost per delivery, large / usual',
    deliveryMicros: 'CPU µs a delivery',
    usualDeliveryMicros: 'At the usual size',
    p50Rate: 'Writes a second, p50 under 1 ms',
    usualP50Rate: 'At the usual size',
    p99Rate: 'Writes a second, p99 under 50 ms',
    usualP99Rate: 'At the usual size',
    clients: 'Clients',
    ownPeakMb: 'Peak MB without files',
  },
  targets: [{ metric: 'costRatio', atMost: 1.5 }],
  servers: ['millrace'],
  isLong: true,

  async measure(system, { progress }) {
    const usual = await measureRates(system, SPARSE_PLAN, progress);
    if (isFaulty(usual)) return usual;
    const clients = Math.min(CLIENTS, readOpenFileLimit() - OTHER_FILES);
    const large = await measureRates(system, { ...SPARSE_PLAN, subscribers: clients, topics: RECORDS }, progress);
    return {
      ...large,
      clients,
      costRatio: Number(large['deliveryMicros']) / Number(usual['deliveryMicros']),
      usualDeliveryMicros: usual['deliveryMicros'],
      usualP50Rate: usual['p50Rate'],
      usualP99Rate: usual['p99Rate'],
    };
  },
};
