import { setTimeout as sleep } from 'node:timers/promises';
import type { Redis } from 'ioredis';
import { MillraceError } from '../../../protocol/errors.ts';
import {
  addressOf,
  CONNECT_MS,
  createClient,
  parseRedisUrl,
  reasonOf,
  RedisConnection,
  withServerName,
  type ServerOptions,
} from './connection.ts';
import type { Slot } from './slots.ts';

/** How long a server gets to say who has which slots, before the next is asked. */
const ASK_MS = 1000;
/** The least time between two such questions, which every group that is down has again and again. */
const ASK_AGAIN_MS = 50;

interface Endpoint {
  readonly host: string;
  readonly port: number;
}

/** A row of CLUSTER SLOTS: the first and last slot of a range, its primary, and its replicas. */
type SlotsRow = [first: number, last: number, ...servers: [host: string | null, port: number][]];

interface SlotRange {
  readonly first: number;
  readonly last: number;
  readonly primary: ServerOptions;
}

/**
 * Finds the primary that has a slot, and keeps one connection to each primary that is in use. Without Redis Cluster
 * there is only one, which ioredis finds.
 */
export class Primaries {
  readonly isCluster: boolean;
  /** The first server that answered, for errors that concern no other. */
  readonly address: string;
  readonly #seeds: readonly ServerOptions[];
  readonly #connections = new Map<string, RedisConnection>();
  /** The servers to ask about slots while no connection is open. They take turns, as any may be down or out of date. */
  #known: readonly ServerOptions[];
  #turns = 0;
  #askedAt = -Infinity;
  #ranges: Promise<SlotRange[]> | undefined;

  /** Connects to the first of the servers in the option `redis` that answers. Rejects if none does. */
  static async discover(target: string | object): Promise<Primaries> {
    const seeds = seedsOf(target);
    let failure: unknown;
    for (const [index, seed] of seeds.entries()) {
      const connection = new RedisConnection(seed);
      try {
        await within(CONNECT_MS, connection.opened);
        if (!connection.isInCluster && typeof target === 'object' && 'cluster' in target) {
          throw new Error('the option "cluster" names it, but it is not in cluster mode');
        }
        return new Primaries([...seeds.slice(index), ...seeds.slice(0, index)], connection);
      } catch (error) {
        connection.close();
        failure = cannotUse(connection.address, error);
      }
    }
    throw failure;
  }

  private constructor(seeds: readonly ServerOptions[], first: RedisConnection) {
    this.#known = this.#seeds = seeds;
    this.isCluster = first.isInCluster;
    this.address = first.address;
    if (this.isCluster) first.close();
    else this.#connections.set(first.address, first);
  }

  /** Asks anew where the slot is. Calls that overlap share one answer. */
  async locate({ number }: Slot): Promise<ServerOptions> {
    if (!this.isCluster) return this.#seeds[0]!;
    const ranges = await (this.#ranges ??= this.#readRanges().finally(() => (this.#ranges = undefined)));
    const range = ranges.find(({ first, last }) => first <= number && number <= last);
    if (!range) throw new Error(`no primary of its cluster has the slot ${number}`);
    return range.primary;
  }

  /** The connection may still be opening. It stays open for as long as it has users. */
  connectionTo(primary: ServerOptions): RedisConnection {
    for (const [address, { isClosed }] of this.#connections) if (isClosed) this.#connections.delete(address);
    const connection = this.#connections.get(addressOf(primary)) ?? new RedisConnection(primary);
    this.#connections.set(connection.address, connection);
    return connection;
  }

  async #readRanges(): Promise<SlotRange[]> {
    const waitMs = this.#askedAt + ASK_AGAIN_MS - performance.now();
    if (waitMs > 0) await sleep(waitMs);
    this.#askedAt = performance.now();
    const turn = this.#turns++;
    const open = [...this.#connections.values()].filter(({ server, isClosed }) => server && !isClosed);
    const shared = open[turn % open.length]?.commands;
    const client = shared ?? createClient(this.#known[turn % this.#known.length]!);
    try {
      const rows = await within(turn === 0 ? CONNECT_MS : ASK_MS, askForSlots(client));
      // A server that gives no host is reached at the same one as the server that was asked.
      const serversOf = ([, , ...servers]: SlotsRow): ServerOptions[] =>
        servers.map(([host, port]) => this.#optionsFor({ host: host || client.options.host!, port }));
      const all = [...this.#seeds, ...rows.flatMap(serversOf)];
      this.#known = [...new Map(all.map((server) => [addressOf(server), server])).values()];
      return rows.map((row) => ({ first: row[0], last: row[1], primary: serversOf(row)[0]! }));
    } finally {
      if (!shared) client.disconnect();
    }
  }

  /** A server that is announced by its IP address gets the first seed's name in a TLS handshake. */
  #optionsFor(announced: Endpoint): ServerOptions {
    const seed = this.#seeds[0]!;
    const [{ natMap }, key] = [seed, addressOf(announced)];
    const endpoint = (typeof natMap === 'function' ? natMap(key) : natMap?.[key]) ?? announced;
    const options = withServerName({ ...seed, ...endpoint });
    return { ...withServerName({ ...options, host: seed.host! }), ...endpoint };
  }
}

export function cannotUse(address: string, error: unknown): MillraceError {
  return new MillraceError('UNAVAILABLE', `Cannot use Redis at ${address}: ${reasonOf(error)}`);
}

function seedsOf(target: string | object): ServerOptions[] {
  if (typeof target === 'string') return [parseRedisUrl(target)];
  const { cluster = [{}], ...options } = target as ServerOptions & { cluster?: Partial<Endpoint>[] };
  return cluster.map((endpoint) => ({ host: 'localhost', ...options, ...endpoint }));
}

async function askForSlots(client: Redis): Promise<SlotsRow[]> {
  if (client.status === 'wait') {
    // ioredis gives the cause of a failure only in an event.
    await new Promise((resolve, reject) => void client.on('error', reject).connect().then(resolve, reject));
  }
  return client.call('CLUSTER', 'SLOTS') as Promise<SlotsRow[]>;
}

async function within<Result>(ms: number, work: Promise<Result>): Promise<Result> {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`no answer within ${ms} ms`)), ms);
  });
  return Promise.race([work, timeout]).finally(() => clearTimeout(timer));
}
