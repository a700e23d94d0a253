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
      const nodes = await startNodes(millrace, count, withOptions(setup, { redis: redis.url }), redis);
      const ports = nodes.map(({ port }) => port);
      return {
        nodes,
        redis,
        port: ports[0]!,
        subscriberPorts: ports,
        publisherPorts: ports,
        pids: [...pidsOf(nodes), redis.pid],
        stop: () => stopAll([...nodes, redis]),
      };
    },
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
export async function startNodes(millrace: SystemUnderTest, count: number, setup: ServerSetup, hub: Stoppable) {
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
