// An origin with edges in front of it.
import { ADDED_LATENCY_COLUMNS, measureAddedLatency } from '../bench/added-latency.ts';
import { leaveServerCore } from '../bench/cores.ts';
import { compareFanOut } from '../bench/fan-out.ts';
import { underLoad, type Round } from '../bench/load.ts';
import { isFaulty, median, runAlternately, summarize } from '../bench/rounds.ts';
import { readUsage } from '../bench/usage.ts';
import { noWorseThanReleased, type Metrics, type Workload } from '../bench/workload.ts';
import type { SystemUnderTest } from '../servers/system-under-test.ts';
import { edgesOf, pidsOf } from '../servers/tiers.ts';
import { FX_EVENTS, FX_PLAN } from './fx.ts';
import { SPARSE_PLAN } from './sparse.ts';

const EDGES = 5;
/** Even the few clients hold 99% of these records on every edge, so that both counts ask the same of the origin. */
const RECORDS = 500;
const CLIENTS = { few: 100, many: 1000 };
const PER_SECOND = 100;
const WARM_UP = { perSecond: 4000, seconds: { full: 2, quick: 1 } };
/** Rounds of one second, after one for each count that is not measured. */
const PACE = { warmUpMs: 0, measureMs: 0 };
const ROUNDS = { full: 7, quick: 1 };

interface Tier {
  readonly runRound: () => Promise<Round & { originMs: number }>;
  readonly readSentBytes: () => Promise<number>;
}

/** Runs `measure` on an origin and its edges that are warm. */
function withTier(
  millrace: SystemUnderTest,
  subscribers: number,
  quick: boolean,
  measure: (tier: Tier) => Promise<Metrics>,
): Promise<Metrics> {
  const plan = {
    ...SPARSE_PLAN,
    topics: RECORDS,
    subscribers,
    setup: { options: { topics: [{ match: '**', conflate: false }] } },
  };
  return underLoad(edgesOf(millrace, EDGES), plan, async (load, { origin, edges }) => {
    // An origin has a machine to itself. Next to the edges, it would pay for their use of its core's caches.
    for (const pid of pidsOf(edges)) leaveServerCore(pid);
    const { perSecond, seconds } = WARM_UP;
    const warmUp = await load.round(perSecond * seconds[quick ? 'quick' : 'full'], { perSecond });
    if (isFaulty(warmUp)) return summarize([warmUp]);
    return measure({
      async runRound() {
        const before = readUsage(origin.pids);
        const round = await load.round(PER_SECOND, { perSecond: PER_SECOND });
        return { ...round, originMs: readUsage(origin.pids).cpuMs - before.cpuMs };
      },
      async readSentBytes() {
        const metrics = await (await fetch(`http://127.0.0.1:${origin.port}/metrics`)).text();
        return Number(/^millrace_sent_bytes_total (\S+)/m.exec(metrics)?.[1]);
      },
    });
  });
}

async function compareTiers(few: Tier, many: Tier, quick: boolean): Promise<Metrics> {
  const pace = { ...PACE, minRounds: ROUNDS[quick ? 'quick' : 'full'] };
  const [fewRounds, rounds] = await runAlternately(few.runRound, many.runRound, quick, pace);
  if (isFaulty(rounds[0]!)) return summarize(rounds);
  const fewOriginMs = median(fewRounds.map((round) => round.originMs));
  const originMs = median(rounds.map((round) => round.originMs));
  return {
    ...summarize(rounds),
    fewOriginMs,
    originMs,
    bytesGrowthPercent: 100 * ((await many.readSentBytes()) / (await few.readSentBytes()) - 1),
    growthPercent: 100 * (originMs / fewOriginMs - 1),
  };
}

const origin: Workload = {
  name: 'edge-sparse',
  summary:
    '100 writes a second over 500 records, through an origin and five edges, to 100 and to 1,000 clients with 100 each.',
  columns: {
    growthPercent: "Growth of the origin's CPU, %",
    bytesGrowthPercent: 'Of its output, %',
    fewOriginMs: 'Origin CPU ms, 100 clients',
    originMs: '1,000 clients',
    cpuMs: 'With the edges',
    deliveries: 'Deliveries a second',
    p99Ms: 'p99 ms',
  },
  targets: [{ metric: 'growthPercent', atMost: 20, noise: 1 }],
  servers: ['millrace'],
  measure: (system, { quick }) =>
    withTier(system, CLIENTS.few, quick, (few) =>
      withTier(system, CLIENTS.many, quick, (many) => compareTiers(few, many, quick)),
    ),
};

const latency: Workload = {
  name: 'edge-latency',
  summary: '400 prices a second from an origin to ten subscribers on an edge, beside the same on one node.',
  columns: ADDED_LATENCY_COLUMNS,
  targets: [{ metric: 'addedP99Ms', atMost: 2 }],
  servers: ['millrace'],
  measure: (system, { quick }) => measureAddedLatency(system, edgesOf(system, 1), quick),
};

const fanOut: Workload = {
  name: 'edge-fx',
  summary: "`fx` with its subscribers on an edge, by the edge's CPU alone, beside the same on one node.",
  columns: {
    perCpuSecond: 'Deliveries per CPU second',
    basePerCpuSecond: "One node's",
    share: 'Edge / node',
    peakMb: 'Peak MB',
  },
  targets: [{ metric: 'share', atLeast: 0.95 }, noWorseThanReleased('perCpuSecond', 'more')],
  servers: ['millrace'],
  measure(system, { quick }) {
    const start = async () => {
      const tiers = await edgesOf(system, 1).start();
      return { ...tiers, pids: pidsOf(tiers.edges) };
    };
    const plan = { ...FX_PLAN, subscribe: 'fx/*' };
    return compareFanOut([system, plan], [{ ...system, start }, plan], FX_EVENTS[quick ? 'quick' : 'full'], quick);
  },
};

export const edgeWorkloads = [origin, latency, fanOut];
