import { MillraceError } from '../../../../protocol/errors.ts';
import type { Bus } from '../../../adapters/redis/bus.ts';
import { packParts } from '../../../adapters/redis/parts.ts';
import { defineKeyedScript } from '../../../adapters/redis/scripts.ts';
import type { Commit, DueRecords, ExpiryIndex, ExpiryListener, RecordStore } from '../pipeline/store.ts';

const DUE = defineKeyedScript(new URL('lua/due.lua', import.meta.url));

/**
 * The set is listed at least this often. If a record that expires within twice this time becomes the first in it,
 * lua/commit.lua tells all nodes, on `CHANNEL`. They find any other time by themselves.
 */
const POLL_MS = 5000;
const CHANNEL = 'expiry';
/** After it gave names, the set is listed again this much later, in case one of them was not deleted. */
const RECHECK_MS = 500;
/**
 * A name that is listed this often in a row, and read each time, has an entry that is damaged or missing. It is moved
 * back in the set, so that it does not keep other records from being listed.
 */
const MAX_LISTINGS = 3;
const POSTPONE_MS = 60_000;

/** Reads the sorted set that orders a group's records by their expiry time, which planned-update.ts writes. */
export class ExpirySet implements ExpiryIndex {
  readonly #bus: Bus;
  readonly #clock: Pick<RecordStore, 'now'>;
  /** See lua/due.lua. */
  readonly #place = Math.random();
  #listener: ExpiryListener | undefined;
  /** When to list the set again, by Redis's clock. */
  #nextAt = 0;
  /** When it was last listed, by `performance.now`. */
  #listedAt = 0;
  /** The names of that listing, each with its time and the number of listings in a row that had that. */
  #listed = new Map<string, { time: number; count: number }>();

  constructor(bus: Bus, clock: Pick<RecordStore, 'now'>) {
    this.#bus = bus;
    this.#clock = clock;
  }

  listen(listener: ExpiryListener): void {
    this.#listener = listener;
    const listAgain = (): void => {
      this.#listed = new Map();
      this.#note(0);
    };
    this.#bus.listen({ onDown: listAgain });
    this.#bus.subscribe(CHANNEL, {
      onMessage: (message) => this.#note(message.readDoubleLE()),
      onSubscribed: listAgain,
      onRefused: listAgain,
    });
  }

  listDue(time: number, count: number, done: (due: DueRecords | MillraceError) => void): void {
    if (!this.#bus.isUp) return done(redisAway());
    const now = performance.now();
    if (time < this.#nextAt && now - this.#listedAt < POLL_MS) return done({ names: [], nextAt: this.#nextAt });
    const before = this.#listed;
    const stuck = [...before].flatMap(([name, listings]) => (listings.count >= MAX_LISTINGS ? name : []));
    // A time that is announced while the call is under way lowers this.
    this.#nextAt = time + POLL_MS;
    this.#listedAt = now;
    const input = packParts([Math.floor(time), count, this.#place, Math.floor(time) + POSTPONE_MS, ...stuck]);
    this.#bus.call(DUE, [`${this.#bus.keyPrefix}expiry`], input, (parts) => {
      if (!parts) return done(redisAway());
      const unlistedAt = Number(parts.text() || Infinity);
      this.#nextAt = Math.min(this.#nextAt, unlistedAt, parts.hasMore ? time + RECHECK_MS : Infinity);
      for (this.#listed = new Map(); parts.hasMore;) {
        const [name, expiresAt] = [parts.text(), parts.number()];
        const known = before.get(name);
        this.#listed.set(name, { time: expiresAt, count: known?.time === expiresAt ? known.count + 1 : 1 });
      }
      done({ names: [...this.#listed.keys()], nextAt: this.#nextAt });
    });
  }

  /** The earliest expiry time in the commits, if the nodes may have to be told of it, or else 0. */
  timeToAnnounce(commits: readonly Commit[]): number {
    let earliest = Infinity;
    for (const commit of commits)
      for (const { next } of commit) if (next?.expiresAt) earliest = Math.min(earliest, next.expiresAt);
    return earliest < Infinity && earliest <= this.#clock.now() + 2 * POLL_MS ? earliest : 0;
  }

  /** Redis has refused to change a record that expires at `time`. */
  onRefused(time: number): void {
    this.#listed = new Map();
    this.#note(time);
    this.#listener?.onRefused(time);
  }

  #note(time: number): void {
    this.#nextAt = Math.min(this.#nextAt, time);
    this.#listener?.onExpiryTime(time);
  }
}

function redisAway(): MillraceError {
  return new MillraceError('UNAVAILABLE', 'Redis is away');
}
