// Events through six nodes and Redis.
import { ADDED_LATENCY_COLUMNS, measureAddedLatency } from '../bench/added-latency.ts';
import { underLoad, type Round } from '../bench/load.ts';
import { busyShares, isFaulty, median, runRounds, summarize } from '../bench/rounds.ts';
import { readMemory, readPeakMb, readUsage } from '../bench/usage.ts';
import { noWorseThanReleased, type Workload } from '../bench/workload.ts';
import { CLUSTER_NODES, clusterOf, pidsOf, type RunningCluster } from '../servers/tiers.ts';
import { FX_EVENTS, FX_PLAN } from './fx.ts';

/** With 100 subscribers, this offers 54 billion deliveries an hour. */
const PER_SECOND = 150_000;
const QUICK_SECONDS = 3;
/** See "Memory" in docs/performance.md. */
const SMALL_HEAP = [
  '--max-semi-space-size=1',
  '--heap-growing-percent=50',
  '--v8-pool-size=1',
  '--no-allocation-site-pretenuring',
];
const BUS_WARM_UP_EVENTS = 100_000;

export const ON_REDIS = {
  servers: ['millrace'],
  prepare: (install) => install('redis-server'),
} satisfies Partial<Workload>;

function steady(name: string, how: string, nodeFlags: readonly string[], fullSeconds: number): Workload {
  const plan = { ...FX_PLAN, subscribe: 'fx/*', setup: { nodeFlags } };
  return {
    ...ON_REDIS,
    name,
    summary: `\`fx\` through six nodes and Redis, at a steady 150,000 prices a second, ${how}.`,
    columns: {
      billionsAnHour: 'Billion deliveries an hour',
      nodePeakMb: 'Peak MB, largest node',
      nodeOwnMb: 'MB not shared',
      growthMb: 'Growth MB',
      nanosEach: 'CPU ns each',
      cpuPercent: 'CPU %',
      redisCpuPercent: "Redis's part",
      loadCpuPercent: 'Load CPU %',
      p50Ms: 'p50 ms',
      p99Ms: 'p99 ms',
      rounds: 'Seconds',
    },
    targets: [
      { metric: 'billionsAnHour', atLeast: 40 },
      { metric: 'nodePeakMb', atMost: 80 },
      { metric: 'growthMb', atMost: 2, noise: 1 },
    ],

    measure: (system, { quick, seconds = quick ? QUICK_SECONDS : fullSeconds, progress }) =>
      underLoad(clusterOf(system), plan, async (load, { nodes, redis }) => {
        const runRound = () => load.round(PER_SECOND, { perSecond: PER_SECOND });
        const warmUp = await runRound();
        if (isFaulty(warmUp)) return summarize([warmUp]);

        const rounds: Round[] = [];
        const residentMb = nodes.map((): number[] => []);
        const redisBefore = readUsage([redis.pid]);
        const began = performance.now();
        while (rounds.length < seconds) {
          const round = await runRound();
          if (isFaulty(round)) return summarize([round]);
          for (const [index, { pids }] of nodes.entries()) residentMb[index]!.push(readMemory(pids, 'now') / 2 ** 20);
          if (rounds.push(round) % 60 === 0) progress(`${rounds.length} s`);
        }
        const elapsedMs = performance.now() - began;
        const metrics = summarize(rounds);
        const deliveries = rounds.reduce((sum, round) => sum + round.deliveries, 0);
        return {
          ...metrics,
          ...busyShares(metrics),
          billionsAnHour: (deliveries / 1e9) * (3_600_000 / elapsedMs),
          nodePeakMb: Math.max(...nodes.map(({ pids }) => readPeakMb(pids))),
          nodeOwnMb: Math.max(...nodes.map(({ pids }) => readMemory(pids, 'own'))) / 2 ** 20,
          growthMb: Math.max(...residentMb.map(growthOf)),
          nanosEach: (1e6 * metrics.cpuMs) / Number(metrics.deliveries),
          redisCpuPercent: (100 * (readUsage([redis.pid]).cpuMs - redisBefore.cpuMs)) / elapsedMs,
        };
      }),
  };
}

/** From the middle third of a run to the last. In the first, the heap is still finding its size. */
function growthOf(samples: readonly number[]): number {
  const third = Math.floor(samples.length / 3);
  return median(samples.slice(-third)) - median(samples.slice(-2 * third, -third));
}

const bus: Workload = {
  ...ON_REDIS,
  name: 'cluster-bus',
  summary: 'Bursts of `fx` prices to one subscriber on each of six nodes: what the bus costs.',
  columns: {
    redisNanosPerByte: 'Redis, CPU ns per byte out',
    receiverNanosPerByte: 'Receiving node, per byte in',
    senderNanosPerByte: 'Publishing node, per byte out',
    busBytesEach: 'Bus bytes an event',
    nodePeakMb: 'Peak MB, largest node',
  },
  targets: [],

  measure: (system, { quick }) =>
    underLoad(
      clusterOf(system),
      { ...FX_PLAN, subscribers: CLUSTER_NODES, subscribe: 'fx/*' },
      async (load, cluster) => {
        const warmUp = await load.round(BUS_WARM_UP_EVENTS);
        if (isFaulty(warmUp)) return summarize([warmUp]);
        const costs: Record<string, number>[] = [];
        const rounds = await runRounds(async () => {
          const before = await readAccounts(cluster);
          const round = await load.round(FX_EVENTS.full);
          const after = await readAccounts(cluster);
          const spent = (account: keyof typeof after) => after[account] - before[account];
          costs.push({
            redisNanosPerByte: spent('redisNanos') / spent('bytesOut'),
            receiverNanosPerByte: spent('receiverNanos') / (CLUSTER_NODES - 1) / spent('bytesIn'),
            senderNanosPerByte: spent('senderNanos') / spent('bytesIn'),
            busBytesEach: spent('bytesIn') / FX_EVENTS.full,
          });
          return round;
        }, quick);
        const middle = (cost: string) =>
          [cost, median(costs.slice(-rounds.length).map((each) => each[cost]!))] as const;
        return {
          ...summarize(rounds),
          ...Object.fromEntries(Object.keys(costs[0]!).map(middle)),
          nodePeakMb: Math.max(...cluster.nodes.map(({ pids }) => readPeakMb(pids))),
        };
      },
    ),
};

/** The one publisher is on the first node. */
async function readAccounts({ nodes, redis }: RunningCluster) {
  const nanosOf = (pids: readonly number[]) => 1e6 * readUsage(pids).cpuMs;
  return {
    ...(await redis.readTraffic()),
    redisNanos: nanosOf([redis.pid]),
    senderNanos: nanosOf(nodes[0]!.pids),
    receiverNanos: nanosOf(pidsOf(nodes.slice(1))),
  };
}

const latency: Workload = {
  ...ON_REDIS,
  name: 'cluster-latency',
  summary: '400 prices a second from one node to ten subscribers on another, beside the same on one node.',
  columns: ADDED_LATENCY_COLUMNS,
  targets: [{ metric: 'addedP99Ms', atMost: 3 }],

  measure(system, { quick }) {
    const start = async () => {
      const cluster = await clusterOf(system).start();
      return { ...cluster, subscriberPorts: [cluster.nodes[1]!.port] };
    };
    return measureAddedLatency(system, { ...system, start }, quick);
  },
};

const fx = steady('cluster-fx', 'with the default flags', [], 20);

export const clusterEvents: Workload[] = [
  { ...fx, targets: [...fx.targets, noWorseThanReleased('billionsAnHour', 'more')] },
  steady('cluster-fx-small', 'with the flags for a small node', SMALL_HEAP, 12),
  bus,
  latency,
];
