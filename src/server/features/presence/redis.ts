import { setTimeout as sleep } from 'node:timers/promises';
import { MillraceError } from '../../../protocol/errors.ts';
import { ONLINE } from '../../../protocol/names.ts';
import type { Cluster, ShardGroup } from '../../adapters/redis/cluster.ts';
import { keyOf, type RegistryWatcher } from '../../adapters/redis/registry-reader.ts';
import type { Actor } from '../../adapters/registrant.ts';
import { NIL, type MapWatcher } from '../../adapters/watched-map.ts';
import type { PresenceAdapter, RoomEntry } from './adapter.ts';
import { Roster } from './roster.ts';

/** In Redis a meta is preceded by the time it was set. That is big-endian, so the latest also sorts last as bytes. */
const TIME_BYTES = 8;
const ONLINE_META = timed(0, NIL);

/**
 * Presence in a cluster. Each node merges its own room entries by user, and writes one entry for each user to the
 * room's registry. A node that watches the room shows each user's latest meta among all nodes. While Redis is
 * unreachable, other nodes' members stay as they were last seen.
 */
export class RedisPresence implements PresenceAdapter {
  readonly #cluster: Cluster;
  readonly #rooms = new Map<string, WatchedRoom>();
  /** Entries that have joined, and still wait for Redis's clock to pass their time (see `#set`). */
  readonly #joining = new Set<RoomEntry>();
  readonly #roster = new Roster((room, userId, meta) => {
    this.#groupOf(room, userId).registryWriter.set(registryOf(room), userId, meta);
    this.#rooms.get(room)?.set(userId, this.#cluster.node, meta);
  });

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  join(entry: RoomEntry): void {
    this.#joining.add(entry);
    void this.#set(entry).then(
      () => this.#joining.delete(entry) && this.#groupOfEntry(entry).registryWriter.addRegistrant(entry),
    );
  }

  async update(entry: RoomEntry): Promise<void> {
    await this.#set(entry);
    if (await new Promise<boolean>((resolve) => this.#groupOfEntry(entry).registryWriter.whenWritten(resolve))) return;
    throw new MillraceError('UNAVAILABLE', 'Redis is away: other nodes will see it later', { topic: entry.room });
  }

  leave(entry: RoomEntry): void {
    this.#joining.delete(entry);
    this.#groupOfEntry(entry).registryWriter.removeRegistrant(entry);
    this.#roster.set(entry.room, entry.actor.user.id, entry, undefined);
  }

  logIn(actor: Actor): void {
    this.#roster.set(ONLINE, actor.user.id, actor, ONLINE_META);
  }

  logOut(actor: Actor): void {
    this.#roster.set(ONLINE, actor.user.id, actor, undefined);
  }

  watch(name: string, watcher: MapWatcher): () => void {
    const cluster = this.#cluster;
    const room = new WatchedRoom(watcher);
    this.#rooms.set(name, room);
    for (const [userId, meta] of this.#roster.members(name)) room.set(userId, cluster.node, meta);
    const entries: RegistryWatcher = {
      // This node's own entries come straight from its roster, even while Redis is unreachable.
      onChange: (field, node, meta) => node !== cluster.node && room.set(keyOf(field), node, meta),
      onLive: () => watcher.onLive(),
      onStale: () => watcher.onStale(),
    };
    const unwatch =
      name === ONLINE
        ? cluster.watchEverywhere(registryOf(name), entries)
        : cluster.serviceGroupOf(name).registryReader.watch(registryOf(name), entries);
    return () => {
      this.#rooms.delete(name);
      unwatch();
    };
  }

  /** Every login changes the room of all users, so its members are spread over the groups. */
  #groupOf(room: string, userId: string): ShardGroup {
    return this.#cluster.serviceGroupOf(room === ONLINE ? userId : room);
  }

  #groupOfEntry({ room, actor }: RoomEntry): ShardGroup {
    return this.#groupOf(room, actor.user.id);
  }

  /**
   * Sets the entry's meta, with the current time. Resolves once Redis's clock has passed that time, so that a meta
   * which any node sets afterwards counts as later.
   */
  #set(entry: RoomEntry): Promise<void> {
    const { lease } = this.#groupOfEntry(entry);
    this.#roster.set(entry.room, entry.actor.user.id, entry, timed(lease.now(), entry.meta));
    // A timer may be up to a millisecond early.
    return sleep(Math.ceil(lease.clockLeadMs) + 1, undefined, { ref: false });
  }
}

class WatchedRoom {
  readonly #watcher: MapWatcher;
  /** Each user's entries, by node. */
  readonly #users = new Map<string, Map<string, Uint8Array>>();

  constructor(watcher: MapWatcher) {
    this.#watcher = watcher;
  }

  set(userId: string, node: string, meta: Uint8Array | undefined): void {
    const entries = this.#users.get(userId) ?? new Map<string, Uint8Array>();
    if (meta) this.#users.set(userId, entries.set(node, meta));
    else if (entries.delete(node) && entries.size === 0) this.#users.delete(userId);
    const latest = [...entries.values()].sort((one, other) => Buffer.compare(one, other)).at(-1);
    this.#watcher.onChange(userId, latest?.subarray(TIME_BYTES));
  }
}

function registryOf(room: string): string {
  return `room:${room}`;
}

function timed(time: number, meta: Uint8Array): Uint8Array {
  const bytes = new Uint8Array(TIME_BYTES + meta.length);
  new DataView(bytes.buffer).setFloat64(0, time);
  bytes.set(meta, TIME_BYTES);
  return bytes;
}
