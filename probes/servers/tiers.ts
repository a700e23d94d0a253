// Millrace as several processes, which share the server's core.
import type { SystemUnderTest, RunningServer, ServerSetup } from './system-under-test.ts';
import { startRedis, type RunningRedis } from './redis.ts';

export const CLUSTER_NODES = 6;

export interface RunningCluster extends RunningServer {
  readonly nodes: readonly RunningServer[];
  readonly redis: RunningRedis;
}

/** Nodes and a Redis. Subscribers take the nodes in turn, and so do publishers. */
export function clusterOf(millrace: SystemUnderTest, count = CLUSTER_NODES): SystemUnderTest<RunningCluster> {
  return {
    ...millrace,
    async start(setup) {
      const redis = await startRedis();
      return { ...(await startOnRedis(millrace, count, setup, [redis])), redis };
    },
  };
}

/** Starts `count` nodes on a Redis, or on the primaries of a Redis Cluster. Stopping the result stops those too. */
export async function startOnRedis(
  millrace: SystemUnderTest,
  count: number,
  setup: ServerSetup | undefined,
  primaries: readonly RunningRedis[],
): Promise<Omit<RunningCluster, 'redis'>> {
  const redis = { stop: () => stopAll(primaries) };
  const nodes = await startNodes(millrace, count, withOptions(setup, { redis: primaries[0]!.url }), redis);
  const ports = nodes.map(({ port }) => port);
  return {
    nodes,
    port: ports[0]!,
    subscriberPorts: ports,
    publisherPorts: ports,
    pids: [...pidsOf(nodes), ...primaries.map(({ pid }) => pid)],
    stop: () => stopAll([...nodes, redis]),
  };
}

export interface RunningEdges extends RunningServer {
  readonly origin: RunningServer;
  readonly edges: readonly RunningServer[];
}

/** An origin, which has the publishers, and `count` edges, which subscribers take in turn. */
export function edgesOf(millrace: SystemUnderTest, count: number): SystemUnderTest<RunningEdges> {
  return {
    ...millrace,
    async start(setup) {
      const origin = await millrace.start(setup);
      const upstream = { url: `ws://127.0.0.1:${origin.port}` };
      const edges = await startNodes(millrace, count, withOptions(setup, { upstream }), origin);
      return {
        origin,
        edges,
        port: origin.port,
        subscriberPorts: edges.map(({ port }) => port),
        pids: pidsOf([origin, ...edges]),
        stop: () => stopAll([...edges, origin]),
      };
    },
  };
}

export function pidsOf(nodes: readonly RunningServer[]): number[] {
  return nodes.flatMap(({ pids }) => pids);
}

type Stoppable = Pick<RunningServer, 'stop'>;

/** If a node does not start, stops the others and the `hub` that they were to join. */
async function startNodes(millrace: SystemUnderTest, count: number, setup: ServerSetup, hub: Stoppable) {
  const nodes: RunningServer[] = [];
  try {
    while (nodes.length < count) nodes.push(await millrace.start(setup));
    return nodes;
  } catch (error) {
    await stopAll([...nodes, hub]);
    throw error;
  }
}

export async function stopAll(parts: readonly Stoppable[]): Promise<void> {
  await Promise.all(parts.map((part) => part.stop()));
}

export function withOptions(setup: ServerSetup | undefined, options: object): ServerSetup {
  return { ...setup, options: { ...setup?.options, ...options } };
}
