// Millrace on a Redis Cluster. All processes share the server's core.
import { setTimeout as sleep } from 'node:timers/promises';
import { startRedis, type RunningRedis } from './redis.ts';
import { freePort, type RunningServer, type SystemUnderTest } from './system-under-test.ts';
import { CLUSTER_NODES, startOnRedis, stopAll } from './tiers.ts';

const SLOTS = 16_384;
const POLL_MS = 50;
const FORM_LIMIT_MS = 20_000;

export interface RunningShardedCluster extends RunningServer {
  readonly nodes: readonly RunningServer[];
  readonly primaries: readonly RunningRedis[];
}

/** Like `clusterOf`, on `count` primaries with equal ranges of slots and no replicas. */
export function shardedClusterOf(millrace: SystemUnderTest, count: number): SystemUnderTest<RunningShardedCluster> {
  return {
    ...millrace,
    async start(setup) {
      const primaries = await startPrimaries(count);
      return { ...(await startOnRedis(millrace, CLUSTER_NODES, setup, primaries)), primaries };
    },
  };
}

async function startPrimaries(count: number): Promise<RunningRedis[]> {
  const primaries: RunningRedis[] = [];
  const addresses: [host: string, port: string, busPort: number][] = [];
  try {
    for (let index = 0; index < count; index++) {
      const busPort = await freePort();
      const primary = await startRedis({ 'cluster-enabled': 'yes', 'cluster-port': busPort });
      primaries.push(primary);
      const edgeOf = (share: number) => Math.round((share * SLOTS) / count);
      await primary.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
      await primary.call('CLUSTER', 'ADDSLOTSRANGE', edgeOf(index), edgeOf(index + 1) - 1);
      for (const address of addresses) await primary.call('CLUSTER', 'MEET', ...address);
      addresses.push(['127.0.0.1', new URL(primary.url).port, busPort]);
    }
    const deadline = performance.now() + FORM_LIMIT_MS;
    for (const primary of primaries) {
      while (!String(await primary.call('CLUSTER', 'INFO')).includes('cluster_state:ok')) {
        if (performance.now() > deadline) throw new Error('the Redis Cluster did not form');
        await sleep(POLL_MS);
      }
    }
    return primaries;
  } catch (error) {
    await stopAll(primaries);
    throw error;
  }
}
