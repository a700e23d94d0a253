import { freePort } from '../../support/processes.js';
import { startProxy } from '../../support/proxy.js';
import { Host, PARTITIONED_TOPICS } from './host.js';
import { RedisServer } from './redis-server.js';
import { Sentinels } from './sentinels.js';
import { ShardedRedis } from './sharded-redis.js';

const NODES = ['node-a', 'node-b', 'node-c'];
const EDGES = ['edge-a', 'edge-b'];

/** `items`, starting from the one at `first`. */
export const rotated = (items, first) => items.map((_, at) => items[(first + at) % items.length]);

/**
 * The system under test, as real processes on loopback: Redis, three nodes and two edges. Every connection from a node
 * to Redis, and from an edge to a node, goes through a proxy that can inject faults, except to a primary that is added later.
 */
export class Cluster {
  primary;
  /** With Sentinels: the server that is started as a replica for the next failover. */
  standby;
  sentinels;
  /** A Redis Cluster, in place of the three above. */
  sharded;
  nodes = [];
  edges = [];
  /** The hosts that no fault may stop, so that a memory leak has time to show. */
  longLived = [];

  get hosts() {
    return [...this.nodes, ...this.edges];
  }

  async start({ isSharded, hasSentinels, hasLongLivedHosts }) {
    if (isSharded) {
      this.sharded = new ShardedRedis();
      await this.sharded.start(PARTITIONED_TOPICS);
    } else {
      this.primary = new RedisServer(await freePort());
      await this.primary.start({ isEmpty: true });
    }
    if (hasSentinels) {
      this.standby = new RedisServer(await freePort());
      this.sentinels = new Sentinels();
      await this.sentinels.start(this.primary);
    }
    for (const name of NODES) {
      this.nodes.push(await this.#makeNode(name));
      await this.nodes.at(-1).start();
    }
    for (const [index, name] of EDGES.entries()) {
      const proxies = await Promise.all(rotated(this.nodes, index).map(startProxy));
      this.edges.push(new Host(name, proxies, { ...this.#options, upstream: { url: proxies.map(({ url }) => url) } }));
      await this.edges.at(-1).start();
    }
    if (hasLongLivedHosts) this.longLived = [this.nodes[0], this.edges[0]];
  }

  proxyBetween(edge, node) {
    return edge.proxies[rotated(this.nodes, this.edges.indexOf(edge)).indexOf(node)];
  }

  /** Those of `hosts` that a fault may stop. */
  killable(hosts) {
    return hosts.filter((host) => !this.longLived.includes(host));
  }

  async stop() {
    await Promise.all(this.hosts.map((host) => host.stop('SIGKILL')));
    await Promise.all([this.primary?.kill(), this.standby?.kill(), this.sentinels?.stop(), this.sharded?.stop()]);
    await Promise.all(this.hosts.flatMap(({ proxies }) => proxies.map((proxy) => proxy.close())));
  }

  get #options() {
    return this.sharded ? { topics: PARTITIONED_TOPICS } : {};
  }

  async #makeNode(name) {
    const servers = this.sharded?.deployment.servers ?? [this.primary, this.standby].filter(Boolean);
    const proxies = await Promise.all(servers.map(startProxy));
    if (servers.length === 1) return new Host(name, proxies, { redis: proxies[0].url });

    const endpoints = proxies.map(({ port }) => ({ host: '127.0.0.1', port }));
    const natMap = Object.fromEntries(servers.map(({ port }, at) => [`127.0.0.1:${port}`, endpoints[at]]));
    const seeds = this.sentinels?.options ?? { cluster: endpoints };
    return new Host(name, proxies, { ...this.#options, redis: { ...seeds, natMap } });
  }
}
