// How Redis Cluster divides the work of `cluster-writes-warm`. All processes share a core, so CPU time is what is compared.
import { setTimeout as sleep } from 'node:timers/promises';
import { underLibraryLoad } from '../bench/library-load.ts';
import type { Round } from '../bench/load.ts';
import { isFaulty, median, runAlternately, summarize } from '../bench/rounds.ts';
import { readUsage } from '../bench/usage.ts';
import type { Workload } from '../bench/workload.ts';
import type { RunningRedis } from '../servers/redis.ts';
import { shardedClusterOf } from '../servers/redis-cluster.ts';
import { CLUSTER_NODES, clusterOf } from '../servers/tiers.ts';
import { ON_REDIS } from './cluster.ts';
import { warmUp, WRITES } from './cluster-writes.ts';

const IDLE_MS = 2000;

const sum = (values: readonly number[]) => values.reduce((total, value) => total + value, 0);

/** Runs `work`, and adds the CPU time that each primary used meanwhile to its result. */
async function withCpuOf<T extends object>(primaries: readonly RunningRedis[], work: () => Promise<T>) {
  const readEach = () => primaries.map(({ pid }) => readUsage([pid]).cpuMs);
  const before = readEach();
  return { ...(await work()), eachMs: readEach().map((ms, index) => ms - before[index]!) };
}

/** The median CPU microseconds for each write: of the busiest primary, of all primaries, and of the nodes. */
function costsOf(rounds: readonly (Round & { eachMs: number[] })[]) {
  const each = (msOf: (round: (typeof rounds)[number]) => number) => (1000 * median(rounds.map(msOf))) / WRITES;
  return {
    busiest: each(({ eachMs }) => Math.max(...eachMs)),
    all: each(({ eachMs }) => sum(eachMs)),
    nodes: each(({ cpuMs, eachMs }) => cpuMs - sum(eachMs)),
  };
}

function onPrimaries(count: number, maxShare: number): Workload {
  return {
    ...ON_REDIS,
    name: `scale-writes-${count}`,
    summary: `\`cluster-writes-warm\` on a Redis Cluster of ${count} primaries, beside the same on one primary.`,
    columns: {
      share: 'Busiest primary / one primary',
      baseMicrosEach: "One primary's CPU µs each",
      busiestMicrosEach: "The busiest's",
      redisMicrosEach: "All primaries'",
      baseNodeMicrosEach: "Nodes' on one primary",
      nodeMicrosEach: "Nodes' on the cluster",
      idleMicrosPerNode: "Idle primaries' CPU µs a second, per node",
    },
    targets: [{ metric: 'share', atMost: maxShare }],
    excludes: ({ name }) => (name === 'released' ? 'it refuses Redis Cluster' : undefined),

    measure: (system, { quick }) =>
      underLibraryLoad(clusterOf(system), 'confirmed', (runBaseRound, { redis }) =>
        underLibraryLoad(shardedClusterOf(system, count), 'confirmed', async (runRound, { primaries }) => {
          for (const run of [runBaseRound, runRound]) {
            const fault = await warmUp(() => run(WRITES, WRITES), quick);
            if (fault) return summarize([fault]);
          }
          const [baseRounds, rounds] = await runAlternately(
            () => withCpuOf([redis], () => runBaseRound(WRITES, WRITES)),
            () => withCpuOf(primaries, () => runRound(WRITES, WRITES)),
            quick,
          );
          if (isFaulty(rounds[0]!)) return summarize(rounds);
          const idle = await withCpuOf(primaries, () => sleep(IDLE_MS, {}));
          const [base, costs] = [costsOf(baseRounds), costsOf(rounds)];
          return {
            ...summarize(rounds),
            share: costs.busiest / base.busiest,
            baseMicrosEach: base.busiest,
            busiestMicrosEach: costs.busiest,
            redisMicrosEach: costs.all,
            baseNodeMicrosEach: base.nodes,
            nodeMicrosEach: costs.nodes,
            idleMicrosPerNode: (1e6 * sum(idle.eachMs)) / IDLE_MS / CLUSTER_NODES,
          };
        }),
      ),
  };
}

export const scaleWrites = [onPrimaries(3, 0.45), onPrimaries(6, 0.25)];
