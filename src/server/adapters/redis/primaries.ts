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

interface Endpoint {
  readonly host: string;
  readonly port: number;
}

/** A row of CLUSTER SLOTS: the first and last slot of a range, its primary, and its replicas. */
type SlotRange = [first: number, last: number, ...servers: [host: string | null, port: number][]];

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
  /** The servers that can be asked about slots. They take turns, since any of them may be down or out of date. */
  #known: readonly ServerOptions[];
  #asked = 0;
  #ranges: Promise<{ first: number; last: number; primary: ServerOptions }[]> | undefined;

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

  async #readRanges(): Promise<{ first: number; last: number; primary: ServerOptions }[]> {
    const asked = this.#known[this.#asked++ % this.#known.length]!;
    const client = createClient(asked);
    try {
      const failed = new Promise<never>((_, reject) => client.on('error', reject));
      const answered = client.connect().then(() => client.call('CLUSTER', 'SLOTS') as Promise<SlotRange[]>);
      const ranges = (await within(this.#asked === 1 ? CONNECT_MS : ASK_MS, Promise.race([failed, answered]))).map(
        ([first, last, ...servers]) => ({
          first,
          last,
          // A server that gives no host is reached at the same one as the server that was asked.
          servers: servers.map(([host, port]) => this.#optionsFor({ host: host || asked.host!, port })),
        }),
      );
      const all = [...this.#seeds, ...ranges.flatMap(({ servers }) => servers)];
      this.#known = [...new Map(all.map((server) => [addressOf(server), server])).values()];
      return ranges.map(({ first, last, servers }) => ({ first, last, primary: servers[0]! }));
    } finally {
      client.disconnect();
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

async function within<Result>(ms: number, work: Promise<Result>): Promise<Result> {
  let timer: NodeJS.Timeout | undefined;
  const timeout = new Promise<never>((_, reject) => {
    timer = setTimeout(() => reject(new Error(`no answer within ${ms} ms`)), ms);
  });
  return Promise.race([work, timeout]).finally(() => clearTimeout(timer));
}
