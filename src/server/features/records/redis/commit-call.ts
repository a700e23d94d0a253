import type { AnswerCallback, Bus } from '../../../adapters/redis/bus.ts';
import { INTEREST_LUA } from '../../../adapters/redis/interests.ts';
import { InputWriter, packParts, Parts } from '../../../adapters/redis/parts.ts';
import { defineKeyedScript } from '../../../adapters/redis/scripts.ts';
import { ALL_SHARDS, SHARDS } from '../../../adapters/shards.ts';
import type { Limits } from '../../../config/limits.ts';
import { APPEND_EVENTS_LUA, epochParts, eventParts, HISTORY_LUA } from '../../history/redis/scripts.ts';
import type { Commit } from '../pipeline/store.ts';
import { APPEND_CHANGES_LUA, type LogAppend } from './change-log.ts';
import type { ChangeStream, ShardPosition } from './change-stream.ts';
import { tagOf } from './layout.ts';
import type { CallKeys, PlannedUpdate } from './planned-update.ts';
import type { WriteGenerations } from './write-generations.ts';

const lua = (name: string): URL => new URL(`lua/${name}.lua`, import.meta.url);
const prelude = ['shard', 'conflicts'].map(lua);
/** The same script with all that appends to logs. Lua runs a whole prelude at each call, so other calls do without. */
const COMMIT_AND_APPEND = defineKeyedScript(lua('commit'), {
  prelude: [
    ...prelude,
    lua('event-keys'),
    ...HISTORY_LUA,
    INTEREST_LUA,
    APPEND_EVENTS_LUA,
    lua('commit-events'),
    ...APPEND_CHANGES_LUA,
  ],
});
const COMMIT = defineKeyedScript(lua('commit'), {
  prelude,
  keyTypes: Object.fromEntries(ALL_SHARDS.map((shard) => [`${tagOf(shard)}names`, 'zset'])),
});

export interface PlannedCommit {
  readonly updates: readonly PlannedUpdate[];
  /** The bytes that are reserved for its entries in the reply, besides those that all commits of the call share. */
  readonly budget: number;
  readonly events?: Commit['events'];
}

/** What Redis has in place of one update's base. The buffers are views of the whole reply. */
export type Found =
  | {
      readonly kind: 'same' | 'whole' | 'tail';
      readonly entry: Buffer;
      readonly items: Parts;
      readonly lastWrites: Parts;
    }
  /** The reply had no room for the entry, which would have taken `bytes`. `entry` is only its start. */
  | { readonly kind: 'omitted'; readonly entry: Buffer; readonly bytes: number };

export type CommitReply =
  | { readonly kind: 'stored' }
  /** The connection was lost before the reply came. */
  | { readonly kind: 'lost' }
  /** For each update, whether another node has the turn. */
  | { readonly kind: 'wait'; readonly isWaiting: readonly boolean[] }
  | { readonly kind: 'found'; readonly found: readonly Found[] }
  | { readonly kind: 'refused' | 'damaged'; readonly why: string };

const STORED: CommitReply = { kind: 'stored' };
const LOST: CommitReply = { kind: 'lost' };
const FOUND_KINDS = { '=': 'same', w: 'whole', t: 'tail' } as const;

const [READS, STORES, DELETES] = [0, 1, 2];
const NOTHING = Buffer.alloc(0);
const input = new InputWriter();

/**
 * Sends commits to lua/commit.lua, and hands over the replies in order with changes. A call touches only the shards of
 * its commits. One primary has them all, so a batch is one call, which costs far less than one for each shard.
 */
export class CommitCaller {
  readonly #bus: Bus;
  readonly #stream: ChangeStream;
  readonly #generations: WriteGenerations;
  readonly #limits: Limits;
  /**
   * A call checks the node's fence in its first shard. This is the first shard of a lost call, which may still arrive.
   * The next call starts with the same shard and raises that fence, which makes the lost call fail.
   */
  #shardToFence: number | undefined;

  constructor(bus: Bus, stream: ChangeStream, generations: WriteGenerations, limits: Limits) {
    this.#bus = bus;
    this.#stream = stream;
    this.#generations = generations;
    this.#limits = limits;
  }

  /** `budget` is the bytes of entries that the replies may hold, besides the commits' own budgets. `log` has the changes of the same commits. */
  send(
    commits: readonly PlannedCommit[],
    budget: number,
    done: (replies: readonly CommitReply[]) => void,
    log?: LogAppend,
  ): void {
    const shards = new Set(this.#shardToFence === undefined ? [] : [this.#shardToFence]);
    for (const { updates } of commits) for (const { shard } of updates) shards.add(shard);
    for (const shard of shards) this.#stream.hold(shard);
    const ordered = [...shards];
    this.#call(ordered, commits, budget, log, (parts) => {
      this.#shardToFence = parts ? undefined : ordered[0];
      const positions = parts ? ordered.map((shard) => this.#readShard(shard, parts)) : [];
      const replies = commits.map(({ updates }) => (parts ? readReply(parts, updates) : LOST));
      if (parts) log?.onReply(parts, (commit) => replies[commit] === STORED);
      this.#stream.handOver(positions, () => done(replies));
    });
  }

  #call(
    shards: number[],
    commits: readonly PlannedCommit[],
    sharedBudget: number,
    log: LogAppend | undefined,
    answer: AnswerCallback,
  ): void {
    const { node, channelPrefix, connectionNumber } = this.#bus;
    const { repeatMs, ruleMs } = this.#limits;
    const setsFence = this.#shardToFence !== undefined;
    const keys = new DeclaredKeys(this.#bus, shards);
    const usesLastWrites = new Uint8Array(SHARDS);
    let [stringCount, hasWrites] = [shards.length + 1, setsFence];
    for (const commit of commits) {
      for (const planned of commit.updates) {
        const takesTurn = planned.update.turn !== 'none';
        stringCount += takesTurn ? 2 : 1;
        hasWrites ||= planned.isWrite || takesTurn;
        if (planned.usesLastWrites) usesLastWrites[planned.shard] = 1;
      }
    }

    input.text(node).double(connectionNumber).double(repeatMs).double(ruleMs).double(sharedBudget);
    input.count(stringCount).count(shards.length).byte(+setsFence).byte(+hasWrites);
    for (const shard of shards) {
      input.text(channelPrefix + tagOf(shard)).count(usesLastWrites[shard] ? keys.lastWrites(shard) : 0);
    }
    const logStart = input.beginPart();
    log?.write(input, keys);
    input.endPart(logStart);
    const hasEvents = commits.some(({ events }) => events);
    input.bytes(hasEvents ? this.#eventsOf(commits) : NOTHING);
    for (const commit of commits) {
      const { updates } = commit;
      const start = input.beginPart();
      input
        .count(updates.length)
        .byte(commit.events ? STORES : kindOf(updates))
        .double(commit.budget);
      for (const update of updates) update.writeConditions(input, keys, commit.budget > 0);
      for (const update of updates) if (update.isWrite) update.writeEffects(input, keys);
      input.endPart(start);
    }
    this.#bus.call(log || hasEvents ? COMMIT_AND_APPEND : COMMIT, keys.all(), input.take(), answer);
  }

  /** The input of lua/commit-events.lua. */
  #eventsOf(commits: readonly PlannedCommit[]): Buffer {
    const bus = this.#bus;
    const byCommit = commits.map(({ events }) =>
      events ? packParts(events.flatMap((event) => eventParts(event))) : NOTHING,
    );
    return packParts([bus.keyPrefix, bus.channelPrefix, ...epochParts(bus), ...byCommit]);
  }

  #readShard(shard: number, parts: Parts): ShardPosition {
    const position = { shard, before: parts.double(), after: parts.double() };
    this.#generations.observe(shard, parts);
    return position;
  }
}

/** The keys of one call, in the order that lua/commit.lua gives. */
class DeclaredKeys implements CallKeys {
  readonly #prefix: string;
  /** By shard, its place in the call. */
  readonly #shardPlaces = new Uint8Array(SHARDS);
  readonly #strings: string[] = [];
  readonly #others: string[] = [];
  #places: Map<string, number> | undefined;

  constructor({ keyPrefix, node }: Bus, shards: readonly number[]) {
    this.#prefix = keyPrefix;
    for (const shard of shards) this.#shardPlaces[shard] = this.#strings.push(`${keyPrefix}${tagOf(shard)}state`);
    this.#strings.push(`${keyPrefix}${tagOf(shards[0]!)}fence:${node}`);
  }

  /** Declares both generations of a shard's last writes, and returns the number of the first. */
  lastWrites(shard: number): number {
    const start = this.#prefix + tagOf(shard);
    return this.#others.push(`${start}writes:0`, `${start}writes:1`) - 1;
  }

  shard(shard: number): number {
    return this.#shardPlaces[shard]!;
  }

  entry(shard: number, name: string, withTurns: boolean): number {
    const start = this.#prefix + tagOf(shard);
    const place = this.#strings.push(`${start}entry:${name}`);
    if (withTurns) this.#strings.push(`${start}turns:${name}`);
    return place;
  }

  other(shard: number, rest: string): number {
    const key = this.#prefix + tagOf(shard) + rest;
    let place = this.#places?.get(key);
    if (place === undefined) (this.#places ??= new Map()).set(key, (place = this.#others.push(key)));
    return place;
  }

  all(): string[] {
    return this.#strings.concat(this.#others);
  }
}

function kindOf(updates: readonly PlannedUpdate[]): number {
  if (updates.some(({ isWrite, isDeletion }) => isWrite && !isDeletion)) return STORES;
  return updates.some(({ isDeletion }) => isDeletion) ? DELETES : READS;
}

function readReply(parts: Parts, updates: readonly PlannedUpdate[]): CommitReply {
  const outcome = parts.text();
  if (outcome === '') return STORED;
  if (outcome === 'w') return { kind: 'wait', isWaiting: updates.map(() => parts.text() === '1') };
  if (outcome === 'f') return { kind: 'found', found: updates.map(() => readFound(parts)) };
  return { kind: outcome === 'r' ? 'refused' : 'damaged', why: parts.text() };
}

function readFound(parts: Parts): Found {
  const [code, entry, items, lastWrites] = [parts.text(), parts.bytes(), parts.bytes(), parts.bytes()];
  if (code === 'o') return { kind: 'omitted', entry, bytes: Number(items.toString()) };
  const kind = FOUND_KINDS[code as keyof typeof FOUND_KINDS];
  return { kind, entry, items: new Parts(items), lastWrites: new Parts(lastWrites) };
}
