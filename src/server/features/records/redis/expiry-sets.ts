import { randomInt } from 'node:crypto';
import { MillraceError } from '../../../../protocol/errors.ts';
import type { Bus } from '../../../adapters/redis/bus.ts';
import { packParts, Parts } from '../../../adapters/redis/parts.ts';
import { defineKeyedScript } from '../../../adapters/redis/scripts.ts';
import { ALL_SHARDS, recordShardOf } from '../../../adapters/shards.ts';
import type { Commit, DueRecords, ExpiryIndex, ExpiryListener, RecordStore } from '../pipeline/store.ts';
import { tagOf } from './layout.ts';

const DUE = defineKeyedScript(new URL('lua/due.lua', import.meta.url));

/**
 * Each shard is listed at least this often. A node that stores a record which expires within twice this time tells all
 * nodes, on `CHANNEL`. They find a later time by themselves.
 */
const POLL_MS = 5000;
const CHANNEL = 'expiry';
/** A shard that gave names is listed again this much later, in case one of them was not deleted. */
const RECHECK_MS = 500;
/** The most names that a shard gives, unless it is the one whose backlog the node is working on. */
const FEW_NAMES = 8;
/**
 * A name that is listed this often in a row, and read each time, has an entry that is damaged or missing. It is moved
 * back in its set, so that it does not keep other records from being listed.
 */
const MAX_LISTINGS = 3;
const POSTPONE_MS = 60_000;

/** What a node knows of one shard's set. */
interface ShardState {
  readonly shard: number;
  /** When to list it again, by Redis's clock. */
  nextAt: number;
  /** When it was last listed, by `performance.now`. */
  listedAt: number;
  /** Whether that listing left records that were due. */
  hasBacklog: boolean;
  /** The names of that listing, each with its time and the number of listings in a row that had that. */
  listed: Map<string, { time: number; count: number }> | undefined;
}

/** Reads the sorted sets that order each shard's records by their expiry time, which planned-update.ts writes. */
export class ExpirySets implements ExpiryIndex {
  readonly #bus: Bus;
  readonly #clock: Pick<RecordStore, 'now'>;
  readonly #shards = ALL_SHARDS.map((shard): ShardState => ({
    shard,
    nextAt: 0,
    listedAt: 0,
    hasBacklog: false,
    listed: undefined,
  }));
  #listener: ExpiryListener | undefined;
  /** A node keeps to one shard's backlog, and then picks another at random, so nodes seldom list the same records. */
  #focus: ShardState | undefined;

  constructor(bus: Bus, clock: Pick<RecordStore, 'now'>) {
    this.#bus = bus;
    this.#clock = clock;
  }

  listen(listener: ExpiryListener): void {
    this.#listener = listener;
    const listAll = (): void => {
      for (const state of this.#shards) [state.nextAt, state.listed] = [0, undefined];
      listener.onExpiryTime(0);
    };
    this.#bus.listen({ onDown: listAll });
    this.#bus.subscribe(CHANNEL, {
      onMessage: (message) => {
        for (const parts = new Parts(message); parts.hasMore;) this.#note(parts.number(), parts.number());
      },
      onSubscribed: listAll,
      onRefused: listAll,
    });
  }

  listDue(time: number, count: number, done: (due: DueRecords | MillraceError) => void): void {
    if (!this.#bus.isUp) return done(redisAway());
    const backlogs = this.#shards.filter(({ hasBacklog }) => hasBacklog);
    if (!this.#focus?.hasBacklog) this.#focus = backlogs.length > 0 ? backlogs[randomInt(backlogs.length)] : undefined;
    const pollBefore = performance.now() - POLL_MS;
    const due = this.#shards.filter((state) =>
      state.hasBacklog ? state === this.#focus : state.nextAt <= time || state.listedAt < pollBefore,
    );
    const names: string[] = [];
    const finish = (): void => done({ names, nextAt: Math.min(...this.#shards.map(({ nextAt }) => nextAt)) });
    let [unanswered, isComplete] = [due.length, true];
    if (unanswered === 0) finish();
    for (const state of due) {
      this.#list(state, Math.floor(time), state.hasBacklog ? count : FEW_NAMES, (found) => {
        if (found) names.push(...found);
        else isComplete = false;
        if (--unanswered > 0) return;
        if (isComplete) finish();
        else done(redisAway());
      });
    }
  }

  /** Call right after the commits have been sent, so that Redis has run them before any node hears of their times. */
  onSent(commits: readonly Commit[]): void {
    let earliest: Map<number, number> | undefined;
    let horizon: number | undefined;
    for (const commit of commits) {
      for (const { name, next } of commit) {
        if (!next?.expiresAt || next.expiresAt > (horizon ??= this.#clock.now() + 2 * POLL_MS)) continue;
        const shard = recordShardOf(name);
        (earliest ??= new Map()).set(shard, Math.min(earliest.get(shard) ?? Infinity, next.expiresAt));
      }
    }
    if (earliest) void this.#bus.publish(CHANNEL, packParts([...earliest].flat()));
  }

  /** Redis has refused to change a record that expires at `time`. */
  onRefused(shard: number, time: number): void {
    this.#shards[shard]!.listed = undefined;
    this.#note(shard, time);
    this.#listener?.onRefused(time);
  }

  #note(shard: number, time: number): void {
    const state = this.#shards[shard];
    if (state && time < state.nextAt) state.nextAt = time;
    this.#listener?.onExpiryTime(time);
  }

  /** `done` gets nothing if the connection was lost. */
  #list(state: ShardState, time: number, most: number, done: (names?: Iterable<string>) => void): void {
    const before = state.listed;
    const stuck = [...(before ?? [])].flatMap(([name, { count }]) => (count >= MAX_LISTINGS ? name : []));
    const key = `${this.#bus.keyPrefix}${tagOf(state.shard)}expiry`;
    // A time that is announced while the call is under way lowers this.
    state.nextAt = time + POLL_MS;
    state.listedAt = performance.now();
    this.#bus.call(DUE, [key], packParts([time, most, time + POSTPONE_MS, ...stuck]), (parts) => {
      if (!parts) return done();
      const nextAt = Number(parts.text() || Infinity);
      state.hasBacklog = nextAt <= time;
      state.nextAt = Math.min(state.nextAt, nextAt, parts.hasMore ? time + RECHECK_MS : Infinity);
      state.listed = undefined;
      while (parts.hasMore) {
        const [name, expiresAt] = [parts.text(), parts.number()];
        const known = before?.get(name);
        const count = known?.time === expiresAt ? known.count + 1 : 1;
        (state.listed ??= new Map()).set(name, { time: expiresAt, count });
      }
      done(state.listed?.keys() ?? []);
    });
  }
}

function redisAway(): MillraceError {
  return new MillraceError('UNAVAILABLE', 'Redis is away');
}
