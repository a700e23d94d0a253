import { randomBytes } from 'node:crypto';
import { format } from 'node:util';
import type { Config } from '../../config/config.ts';
import { Memo } from '../../support/memo.ts';
import { ALL_SHARDS, shardOfPartition } from '../shards.ts';
import { Bus, NODE_ID_BYTES } from './bus.ts';
import { Lease, type JoinOptions, type LeaseLog } from './lease.ts';
import { Primaries } from './primaries.ts';
import { RegistryReader, type RegistryWatcher } from './registry-reader.ts';
import { RegistryWriter } from './registry-writer.ts';
import { ALL_SLOTS, clusterSlots, type Slot } from './slots.ts';

/** The groups on one primary all have the same to say when it fails. The log has it once in this time. */
const REPEAT_MS = 1000;

/**
 * A node's view of Redis, as groups. One primary is one group that holds everything. On Redis Cluster each group is a hash
 * slot, and holds either some shards, or the **services** of some names: plain events, calls, presence and the like.
 */
export class Cluster {
  readonly config: Config;
  /** This node's id, which is new at each start. */
  readonly node = randomBytes((NODE_ID_BYTES * 3) / 4).toString('base64url');
  /** Whether it is on Redis Cluster. */
  readonly isSharded: boolean;
  /** The groups that hold shards. */
  readonly groups: readonly ShardGroup[];
  readonly serviceGroups: readonly ShardGroup[];
  readonly allGroups: readonly ShardGroup[];
  readonly #serviceGroupsByName = new Memo<ShardGroup>();

  /** Finds out what kind of Redis this is. Set up the features on the result, and then call `join`. */
  static async open(redis: string | object, config: Config, log: LeaseLog): Promise<Cluster> {
    const primaries = await Primaries.discover(redis);
    return new Cluster(primaries, config, primaries.isCluster ? withoutRepeats(log) : log);
  }

  private constructor(primaries: Primaries, config: Config, log: LeaseLog) {
    this.config = config;
    this.isSharded = primaries.isCluster;
    const groupIn = (slot: Slot, shards: readonly number[]): ShardGroup =>
      new ShardGroup(new Bus(this.node, config.prefix, slot), shards, primaries, log);
    if (this.isSharded) {
      const { forShards, forServices } = clusterSlots();
      const shardsAt = (index: number): number[] => ALL_SHARDS.filter((shard) => shard % forShards.length === index);
      this.groups = forShards.map((slot, index) => groupIn(slot, shardsAt(index)));
      this.serviceGroups = forServices.map((slot) => groupIn(slot, []));
      this.allGroups = [...this.groups, ...this.serviceGroups];
    } else {
      this.allGroups = this.groups = this.serviceGroups = [groupIn(ALL_SLOTS, ALL_SHARDS)];
    }
  }

  groupOf(shard: number): ShardGroup {
    return this.groups[shard % this.groups.length]!;
  }

  /** Names with the same first two segments share a group, so that a selector such as "room/7/*" needs no other. */
  serviceGroupOf(name: string): ShardGroup {
    const groups = this.serviceGroups;
    if (groups.length === 1) return groups[0]!;
    const known = this.#serviceGroupsByName;
    return known.find(name) ?? known.offer(name, groups[shardOfPartition(headOf(name)) % groups.length]!);
  }

  /** Watches a registry whose entries are spread over the service groups. It is live while all of them are. */
  watchEverywhere(registry: string, watcher: RegistryWatcher): () => void {
    let live = 0;
    const { length } = this.serviceGroups;
    const stops = this.serviceGroups.map(({ registryReader }) =>
      registryReader.watch(registry, {
        onChange: (field, node, value) => watcher.onChange(field, node, value),
        onLive: () => ++live === length && watcher.onLive?.(),
        onStale: () => live-- === length && watcher.onStale?.(),
      }),
    );
    return () => stops.forEach((stop) => stop());
  }

  /**
   * Gets a lease in every group. Rejects, and leaves nothing open, if one of them cannot be used. A slot with shards can
   * take long to move, so the node starts without it.
   */
  async join(options: JoinOptions): Promise<void> {
    try {
      await Promise.all(this.allGroups.map(({ lease, shards }) => lease.acquire(options, shards.length > 0)));
    } catch (error) {
      await this.leave(0);
      throw error;
    }
  }

  /** Other nodes remove this node's remaining registry entries `lingerMs` later. */
  async leave(lingerMs: number): Promise<void> {
    await Promise.all(this.allGroups.map(({ lease }) => lease.release(lingerMs)));
  }
}

/** What one script may touch. A group is up or down as a whole, whatever becomes of the others. */
export class ShardGroup {
  readonly shards: readonly number[];
  readonly bus: Bus;
  readonly lease: Lease;
  readonly failures: NodeFailures;
  readonly registryWriter: RegistryWriter;
  readonly registryReader: RegistryReader;

  constructor(bus: Bus, shards: readonly number[], primaries: Primaries, log: LeaseLog) {
    this.shards = shards;
    this.bus = bus;
    this.lease = new Lease(bus, primaries, log);
    this.failures = new NodeFailures(bus);
    this.registryWriter = new RegistryWriter(bus);
    this.registryReader = new RegistryReader(bus);
  }
}

/** Reports other nodes that died or lost their connection. Messages to or from them at that time may be lost. */
export class NodeFailures {
  readonly #listeners: ((node: string) => void)[] = [];

  constructor(bus: Bus) {
    bus.subscribe('breaks', {
      onMessage: (message) => {
        const node = message.toString();
        if (node !== bus.node) for (const listener of this.#listeners) listener(node);
      },
    });
  }

  listen(listener: (node: string) => void): void {
    this.#listeners.push(listener);
  }
}

/** The first two segments of a name or selector, which decide its service group. */
export function headOf(name: string): string {
  const end = name.indexOf('/', name.indexOf('/') + 1);
  return end < 0 ? name : name.slice(0, end);
}

function withoutRepeats(log: LeaseLog): LeaseLog {
  const recent = new Set<string>();
  const once =
    (level: keyof LeaseLog) =>
    (...parts: unknown[]): void => {
      const message = format(...parts);
      if (recent.has(message)) return;
      recent.add(message);
      setTimeout(() => recent.delete(message), REPEAT_MS).unref();
      log[level](message);
    };
  return { warn: once('warn'), info: once('info') };
}
