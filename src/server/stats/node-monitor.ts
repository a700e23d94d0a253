import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { ConnectionInfo } from '../../protocol/activity.ts';
import type { NodeProfile } from '../../protocol/node-stats.ts';
import type { Config } from '../config/config.ts';
import type { Connection } from '../connection/connection.ts';
import type { Connections } from '../connection/connections.ts';
import type { CoreStats } from '../core/addon.ts';
import type { Core } from '../core/core.ts';
import type { AttachedEdges } from '../origin/edges.ts';

/** A node's totals since it started, and its current values. Memory and CPU are those of the whole process. */
export interface Measurement extends CoreStats {
  /** On the clock of `performance.now()`. */
  readonly atMs: number;
  readonly connections: number;
  readonly memoryBytes: number;
  readonly cpuSeconds: number;
}

/** Reads a node's statistics on demand. It does nothing between readings. */
export class NodeMonitor {
  /** New at each start. */
  readonly id = randomBytes(4).toString('hex');
  readonly profile: NodeProfile;
  readonly #core: Core;
  readonly #connections: Connections;
  readonly #edges: AttachedEdges;

  constructor(config: Config, core: Core, connections: Connections, edges: AttachedEdges) {
    const role = config.redis ? 'cluster' : config.upstream ? 'edge' : 'standalone';
    this.profile = { role, host: hostname(), pid: process.pid, startedAt: Date.now() };
    this.#core = core;
    this.#connections = connections;
    this.#edges = edges;
  }

  idOf({ number }: Connection): string {
    return `${this.id}-${number}`;
  }

  typeOf(connection: Connection): ConnectionInfo['type'] {
    if (this.#edges.all.has(connection)) return 'edge';
    if (connection.source.isTrusted) return 'in-process';
    return connection.source.isHttp ? 'sse' : 'websocket';
  }

  unsentBytesOf({ handle }: Connection): number {
    return this.#core.unsentBytes(handle);
  }

  /** The connection must have logged in. */
  describe(connection: Connection): ConnectionInfo {
    const { user, source, since, registrations, lagMs, messagesIn, bytesIn } = connection;
    return {
      id: this.idOf(connection),
      type: this.typeOf(connection),
      user: user.id,
      node: this.id,
      address: source.address ?? null,
      since,
      handles: registrations.size,
      unsentBytes: this.unsentBytesOf(connection),
      lagMs,
      messagesIn,
      bytesIn,
    };
  }

  /** Takes time in proportion to the connections. */
  read(): Measurement {
    const { user, system } = process.cpuUsage();
    return {
      ...this.#core.stats(),
      atMs: performance.now(),
      connections: [...this.#connections].length,
      memoryBytes: process.memoryUsage.rss(),
      cpuSeconds: (user + system) / 1e6,
    };
  }
}
