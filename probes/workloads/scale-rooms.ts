// What a node pays for being one of twelve instead of one of three, when each has the same clients and traffic.
// The three are four clusters side by side, so that both set-ups put the same load on the core that they share.
import { underLoad, type EventPlan, type Load } from '../bench/load.ts';
import { isFaulty, median, runAlternately, summarize } from '../bench/rounds.ts';
import { readUsage } from '../bench/usage.ts';
import type { Workload } from '../bench/workload.ts';
import type { RunningServer, SystemUnderTest } from '../servers/system-under-test.ts';
import { clusterOf, stopAll, type RunningCluster } from '../servers/tiers.ts';
import { ON_REDIS } from './cluster.ts';
import { roomsPlan } from './rooms.ts';

const NODES = 12;
const FEW_NODES = 3;
/** A round gives each room one message, in a second. */
const ROOMS = 50 * NODES;
const PLAN: EventPlan = { ...roomsPlan(ROOMS), publishers: NODES };
/** At the measured rate, V8 would take a minute to compile the path of a message. */
const WARM_UP = { full: 30 * ROOMS, quick: ROOMS, perSecond: 10 * ROOMS };
const PACE = {
  full: { warmUpMs: 2000, measureMs: 0, minRounds: 5 },
  quick: { warmUpMs: 0, measureMs: 0, minRounds: 1 },
};

interface RunningClusters extends RunningServer {
  readonly redisPids: readonly number[];
}

/** `NODES` nodes, in clusters of `size`. A room's members take `spread` nodes in turn, starting at its publisher's. */
function clustersOf(millrace: SystemUnderTest, size: number, spread: number): SystemUnderTest<RunningClusters> {
  return {
    ...millrace,
    async start(setup) {
      const clusters: RunningCluster[] = [];
      try {
        while (clusters.length < NODES / size) clusters.push(await clusterOf(millrace, size).start(setup));
      } catch (error) {
        await stopAll(clusters);
        throw error;
      }
      const ports = clusters.flatMap(({ nodes }) => nodes.map(({ port }) => port));
      // The generator gives subscribers the rooms in turn, and rooms the publishers in turn.
      const subscriberPorts = Array.from({ length: PLAN.subscribers }, (_, subscriber) => {
        const [home, member] = [subscriber % NODES, Math.floor(subscriber / ROOMS)];
        return ports[home - (home % size) + ((home + (member % spread)) % size)]!;
      });
      return {
        port: ports[0]!,
        subscriberPorts,
        publisherPorts: ports,
        pids: clusters.flatMap(({ pids }) => pids),
        redisPids: clusters.map(({ redis }) => redis.pid),
        stop: () => stopAll(clusters),
      };
    },
  };
}

async function runRound(load: Load, { redisPids }: RunningClusters) {
  const before = readUsage(redisPids);
  const round = await load.round(ROOMS, { perSecond: ROOMS });
  return { ...round, redisMs: readUsage(redisPids).cpuMs - before.cpuMs };
}

/** The median CPU microseconds for each message. */
function costsOf(rounds: readonly { cpuMs: number; redisMs: number }[]) {
  return {
    nodes: (1000 * median(rounds.map(({ cpuMs, redisMs }) => cpuMs - redisMs))) / ROOMS,
    redis: (1000 * median(rounds.map(({ redisMs }) => redisMs))) / ROOMS,
  };
}

function onTwelveNodes(name: string, spread: number, where: string): Workload {
  return {
    ...ON_REDIS,
    name,
    summary:
      'Twelve nodes on one Redis, beside clusters of three. Each node has 500 connections in rooms of ten, and ' +
      `publishes 50 messages a second. ${where}`,
    columns: {
      growth: "A node's CPU, of twelve / of three",
      baseNodeMicrosEach: "Nodes' CPU µs a message, of three",
      nodeMicrosEach: 'Of twelve',
      baseRedisMicrosEach: "Redis's, with three",
      redisMicrosEach: 'With twelve',
      p99Ms: 'p99 ms',
    },
    targets: [{ metric: 'growth', atMost: 1.2 }],

    measure: (system, { quick }) =>
      underLoad(clustersOf(system, FEW_NODES, spread), PLAN, (baseLoad, base) =>
        underLoad(clustersOf(system, NODES, spread), PLAN, async (load, cluster) => {
          const size = quick ? 'quick' : 'full';
          for (const each of [baseLoad, load]) {
            const warmUp = await each.round(WARM_UP[size], { perSecond: WARM_UP.perSecond });
            if (isFaulty(warmUp)) return summarize([warmUp]);
          }
          const [baseRounds, rounds] = await runAlternately(
            () => runRound(baseLoad, base),
            () => runRound(load, cluster),
            quick,
            PACE[size],
          );
          if (isFaulty(rounds[0]!)) return summarize(rounds);
          const [few, many] = [costsOf(baseRounds), costsOf(rounds)];
          return {
            ...summarize(rounds),
            growth: many.nodes / few.nodes,
            baseNodeMicrosEach: few.nodes,
            nodeMicrosEach: many.nodes,
            baseRedisMicrosEach: few.redis,
            redisMicrosEach: many.redis,
          };
        }),
      ),
  };
}

export const scaleRooms = [
  onTwelveNodes('scale-rooms', NODES, "A room's members are spread over as many nodes as there are, up to ten."),
  onTwelveNodes('scale-rooms-near', FEW_NODES, "A room's members are on three nodes in both."),
];
