import { freePort } from '../../support/processes.js';
import { startProxy } from '../../support/proxy.js';
import { Host } from './host.js';
import { RedisServer } from './redis-server.js';
import { Sentinels } from './sentinels.js';

const NODES = ['node-a', 'node-b', 'node-c'];
const EDGES = ['edge-a', 'edge-b'];

/** `items`, starting from the one at `first`. */
export const rotated = (items, first) => items.map((_, at) => items[(first + at) % items.length]);

/** Real processes on loopback: Redis, three nodes and two edges, with a proxy in every link between them. */
export class Rig {
  primary;
  /** With Sentinels: the server that is started as a replica for the next failover. */
  standby;
  sentinels;
  nodes = [];
  edges = [];
  /** The hosts that no fault may end, so that a leak has time to show. */
  spared = [];

  get hosts() {
    return [...this.nodes, ...this.edges];
  }

  async start({ hasSentinels, sparesHosts }) {
    this.primary = new RedisServer(await freePort());
    await this.primary.start({ isEmpty: true });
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
      const links = await Promise.all(rotated(this.nodes, index).map(startProxy));
      this.edges.push(new Host(name, links, { upstream: { url: links.map(({ url }) => url) } }));
      await this.edges.at(-1).start();
    }
    if (sparesHosts) this.spared = [this.nodes[0], this.edges[0]];
  }

  linkBetween(edge, node) {
    return edge.links[rotated(this.nodes, this.edges.indexOf(edge)).indexOf(node)];
  }

  /** Those of `hosts` that a fault may end. */
  mortal(hosts) {
    return hosts.filter((host) => !this.spared.includes(host));
  }

  async stop() {
    await Promise.all(this.hosts.map((host) => host.stop('SIGKILL')));
    await Promise.all([this.primary?.kill(), this.standby?.kill(), this.sentinels?.stop()]);
    await Promise.all(this.hosts.flatMap(({ links }) => links.map((link) => link.close())));
  }

  async #makeNode(name) {
    const servers = this.sentinels ? [this.primary, this.standby] : [this.primary];
    const links = await Promise.all(servers.map(startProxy));
    if (!this.sentinels) return new Host(name, links, { redis: links[0].url });

    const detours = servers.map(({ port }, at) => [`127.0.0.1:${port}`, { host: '127.0.0.1', port: links[at].port }]);
    return new Host(name, links, { redis: { ...this.sentinels.options, natMap: Object.fromEntries(detours) } });
  }
}
