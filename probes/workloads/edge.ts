// An origin with edges in front of it.
import { ADDED_LATENCY_COLUMNS, measureAddedLatency } from '../bench/added-latency.ts';
import { leaveServerCore } from '../bench/cores.ts';
import { measureFanOut } from '../bench/fan-out.ts';
import { underLoad, type Round } from '../bench/load.ts';
import { isFaulty, median, summarize } from '../bench/rounds.ts';
import { readUsage } from '../bench/usage.ts';
import type { Figures, Workload } from '../bench/workload.ts';
import type { Contender } from '../servers/contender.ts';
import { edgesOf, pidsOf } from '../servers/tiers.ts';
import { FX_EVENTS, FX_PLAN } from './fx.ts';
import { SPARSE_PLAN } from './sparse.ts';

const EDGES = 5;
/** Even the few clients hold 99% of these records on every edge, so that both counts ask the same of the origin. */
const RECORDS = 500;
const CLIENTS = { few: 100, many: 1000 };
const PER_SECOND = 100;
/** Rounds of one second. */
const ROUNDS = { full: 4, quick: 1 };
const WARM_UP = { perSecond: 4000, seconds: { full: 2, quick: 1 } };

function measureOrigin(millrace: Contender, subscribers: number, quick: boolean): Promise<Figures> {
  const size = quick ? 'quick' : 'full';
  const plan = {
    ...SPARSE_PLAN,
    topics: RECORDS,
    subscribers,
    setup: { options: { topics: [{ match: '**', conflate: false }] } },
  };
  return underLoad(edgesOf(millrace, EDGES), plan, async (load, { origin, edges }) => {
    // An origin has a machine to itself. Next to the edges, it would pay for their use of its core's caches.
    for (const pid of pidsOf(edges)) leaveServerCore(pid);
    const warmUp = await load.round(WARM_UP.perSecond * WARM_UP.seconds[size], { perSecond: WARM_UP.perSecond });
    if (isFaulty(warmUp)) return summarize([warmUp]);
    const rounds: (Round & { originMs: number })[] = [];
    while (rounds.length < ROUNDS[size]) {
      const before = readUsage(origin.pids);
      const round = await load.round(PER_SECOND, { perSecond: PER_SECOND });
      if (isFaulty(round)) return summarize([round]);
      rounds.push({ ...round, originMs: readUsage(origin.pids).cpuMs - before.cpuMs });
    }
    const metrics = await (await fetch(`http://127.0.0.1:${origin.port}/metrics`)).text();
    return {
      ...summarize(rounds),
      originMs: median(rounds.map(({ originMs }) => originMs)),
      originBytes: Number(/^millrace_sent_bytes_total (\S+)/m.exec(metrics)?.[1]),
    };
  });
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
  targets: [{ figure: 'growthPercent', atMost: 20 }],
  servers: ['millrace'],
  async measure(contender, { quick }) {
    const few = await measureOrigin(contender, CLIENTS.few, quick);
    if (isFaulty(few)) return few;
    const many = await measureOrigin(contender, CLIENTS.many, quick);
    return {
      ...many,
      fewOriginMs: few.originMs,
      bytesGrowthPercent: 100 * (Number(many.originBytes) / Number(few.originBytes) - 1),
      growthPercent: 100 * (Number(many.originMs) / Number(few.originMs) - 1),
    };
  },
};

const latency: Workload = {
  name: 'edge-latency',
  summary: '400 prices a second from an origin to ten subscribers on an edge, beside the same on one node.',
  columns: ADDED_LATENCY_COLUMNS,
  targets: [{ figure: 'addedP99Ms', atMost: 2 }],
  servers: ['millrace'],
  measure: (contender, { quick }) => measureAddedLatency(contender, edgesOf(contender, 1), quick),
};

const fanOut: Workload = {
  name: 'edge-fx',
  summary: "`fx` with its subscribers on an edge, by the edge's CPU alone, beside the same on one node.",
  columns: {
    perCpuSecond: 'Deliveries per CPU second',
    singlePerCpuSecond: "One node's",
    share: 'Edge / node',
    peakMb: 'Peak MB',
  },
  targets: [{ figure: 'share', atLeast: 0.85 }],
  servers: ['millrace'],
  async measure(contender, { quick }) {
    const start = async () => {
      const tiers = await edgesOf(contender, 1).start();
      return { ...tiers, pids: pidsOf(tiers.edges) };
    };
    const measure = (server: Contender) =>
      measureFanOut(server, { ...FX_PLAN, subscribe: 'fx/*' }, FX_EVENTS[quick ? 'quick' : 'full'], quick);
    const single = await measure(contender);
    if (isFaulty(single)) return single;
    const edge = await measure({ ...contender, start });
    return {
      ...edge,
      singlePerCpuSecond: single.perCpuSecond,
      share: Number(edge.perCpuSecond) / Number(single.perCpuSecond),
    };
  },
};

export const edgeWorkloads = [origin, latency, fanOut];
