import { randomInt } from 'node:crypto';
import { MillraceError } from '../../../../protocol/errors.ts';
import type { Bus } from '../../../adapters/redis/bus.ts';
import { packParts, type Parts } from '../../../adapters/redis/parts.ts';
import { defineKeyedScript } from '../../../adapters/redis/scripts.ts';
import { ALL_SHARDS, recordShardOf, SHARDS } from '../../../adapters/shards.ts';
import type { Commit, DueRecords, ExpiryIndex, ExpiryListener, RecordStore } from '../pipeline/store.ts';
import { tagOf } from './layout.ts';

const DUE = defineKeyedScript(new URL('lua/due.lua', import.meta.url));

/**
 * A listing holds for this long. A node that stores a record which expires sooner tells all nodes. A later time is found
 * by one of their next listings.
 */
const HORIZON_MS = 2000;
const CHANNEL = 'expiry';
/**
 * A name that is listed this often in a row, and read each time, has an entry that is damaged or missing. Its place in
 * the set is moved back, so that it does not keep other records from being listed.
 */
const MAX_LISTINGS = 3;
const POSTPONE_MS = 60_000;

/** Reads the sorted sets that order each shard's records by their expiry time, which planned-update.ts writes. */
export class ExpirySets implements ExpiryIndex {
  readonly #bus: Bus;
  readonly #clock: Pick<RecordStore, 'now'>;
  #listener: ExpiryListener | undefined;
  /** A node keeps to one shard while that has a backlog, and then picks another, so nodes seldom list the same records. */
  #firstShard = 0;
  /** The names of the last listing, each with its time and the number of listings in a row that had that. */
  #listed = new Map<string, { time: number; count: number }>();

  constructor(bus: Bus, clock: Pick<RecordStore, 'now'>) {
    this.#bus = bus;
    this.#clock = clock;
    bus.listen({ onDown: () => this.#listed.clear(), onUp: () => this.#listener?.onExpiryTime(0) });
  }

  listen(listener: ExpiryListener): void {
    this.#listener = listener;
    this.#bus.subscribe(CHANNEL, { onMessage: (message) => listener.onExpiryTime(Number(message) || 0) });
  }

  listDue(time: number, count: number, done: (due: DueRecords | MillraceError) => void): void {
    const fail = (): void => done(new MillraceError('UNAVAILABLE', 'Redis is away'));
    if (!this.#bus.isUp) return fail();
    const shards = ALL_SHARDS.map((offset) => (this.#firstShard + offset) % SHARDS);
    const keys = shards.map((shard) => `${this.#bus.keyPrefix}${tagOf(shard)}expiry`);
    const input: (string | number)[] = [Math.floor(time), count, Math.floor(time) + POSTPONE_MS];
    for (const [name, listed] of this.#listed) {
      if (listed.count >= MAX_LISTINGS) input.push(shards.indexOf(recordShardOf(name)) + 1, name);
    }
    this.#bus.call(DUE, keys, packParts(input), (parts) => (parts ? done(this.#read(parts, time, count)) : fail()));
  }

  /** Call right after the commits have been sent, so that Redis has run them before any node hears of their times. */
  onSent(commits: readonly Commit[]): void {
    let earliest = Infinity;
    for (const commit of commits) {
      for (const { next } of commit) if (next?.expiresAt && next.expiresAt < earliest) earliest = next.expiresAt;
    }
    if (earliest === Infinity || earliest > this.#clock.now() + 2 * HORIZON_MS) return;
    void this.#bus.publish(CHANNEL, Buffer.from(String(earliest)));
  }

  /** Redis has refused to change a record that expires at `time`. */
  onRefused(time: number): void {
    this.#listed.clear();
    this.#listener?.onRefused(time);
  }

  #read(parts: Parts, now: number, count: number): DueRecords {
    const nextAt = Math.min(Number(parts.text() || Infinity), now + HORIZON_MS);
    const before = this.#listed;
    let lastPlace = 0;
    this.#listed = new Map();
    while (parts.hasMore) {
      lastPlace = parts.number();
      const [name, time] = [parts.text(), parts.number()];
      const known = before.get(name);
      this.#listed.set(name, { time, count: known?.time === time ? known.count + 1 : 1 });
    }
    if (lastPlace !== 1 || this.#listed.size < count) this.#firstShard = randomInt(SHARDS);
    return { names: [...this.#listed.keys()], nextAt };
  }
}
