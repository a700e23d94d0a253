import type { Bus } from '../../../adapters/redis/bus.ts';
import { INTEREST_LUA, type Interests } from '../../../adapters/redis/interests.ts';
import { InputWriter, packParts, Parts } from '../../../adapters/redis/parts.ts';
import { defineScript } from '../../../adapters/redis/scripts.ts';
import type { Config } from '../../../config/config.ts';
import { APPEND_EVENTS_LUA, epochParts, eventParts, HISTORY_LUA, historyKeysOf } from '../../history/redis/scripts.ts';
import type { Commit } from '../pipeline/store.ts';
import { APPEND_CHANGES_LUA, type LogAppend } from './change-log.ts';
import type { CallKeys, PlannedUpdate } from './planned-update.ts';
import { GENERATIONS_LUA, type WriteGenerations } from './write-generations.ts';

const lua = (name: string): URL => new URL(`lua/${name}.lua`, import.meta.url);
const prelude = [INTEREST_LUA, GENERATIONS_LUA, lua('conflicts')];
const COMMIT = defineScript(lua('commit'), { prelude, keyTypes: { names: 'zset' } });
/** The same script with all that appends to logs. Lua runs a whole prelude at each call, so other calls do without. */
const COMMIT_AND_APPEND = defineScript(lua('commit'), {
  prelude: [...prelude, ...HISTORY_LUA, APPEND_EVENTS_LUA, lua('commit-events'), ...APPEND_CHANGES_LUA],
});

/** A message to a node starts with this byte if some of its changes belong to one commit, and otherwise with 0. */
export const WITH_TRANSACTIONS = 1;
const HEADERS = [Uint8Array.of(0), Uint8Array.of(WITH_TRANSACTIONS)];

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
  /** Redis has not run the call, as while the group's slot moves. */
  | { readonly kind: 'unreachable' }
  /** For each update, whether another node has the turn. */
  | { readonly kind: 'wait'; readonly isWaiting: readonly boolean[] }
  | { readonly kind: 'found'; readonly found: readonly Found[] }
  | { readonly kind: 'refused' | 'damaged'; readonly why: string };

const STORED: CommitReply = { kind: 'stored' };
const LOST: CommitReply = { kind: 'lost' };
const UNREACHABLE: CommitReply = { kind: 'unreachable' };
const FOUND_KINDS = { '=': 'same', w: 'whole', t: 'tail' } as const;

const [READS, STORES, DELETES] = [0, 1, 2];
const NOTHING = Buffer.alloc(0);
const input = new InputWriter();

export interface CallOptions {
  /** The bytes of entries that the replies may hold, besides the commits' own budgets. */
  readonly budget: number;
  /** The changes of the same commits. */
  readonly log?: LogAppend | undefined;
  /** The earliest time at which one of their records expires, if the nodes may have to be told. */
  readonly expiresAt?: number;
}

/** Sends a group's commits to lua/commit.lua in one call. The replies come in order with other nodes' changes. */
export class CommitCaller {
  readonly #bus: Bus;
  readonly #interests: Interests;
  readonly #generations: WriteGenerations;
  readonly #config: Config;

  constructor(bus: Bus, interests: Interests, generations: WriteGenerations, config: Config) {
    this.#bus = bus;
    this.#interests = interests;
    this.#generations = generations;
    this.#config = config;
  }

  send(commits: readonly PlannedCommit[], options: CallOptions, done: (replies: readonly CommitReply[]) => void): void {
    const { log } = options;
    const hasEvents = commits.some(({ events }) => events);
    const keys = this.#write(commits, options, hasEvents);
    const onAnswer = (parts: Parts | undefined, mayHaveRun: boolean): void => {
      if (!parts) return done(commits.map(() => (mayHaveRun ? LOST : UNREACHABLE)));
      this.#generations.observe(parts);
      const replies = commits.map(({ updates }) => readReply(parts, updates));
      log?.onReply(parts, (commit) => replies[commit] === STORED);
      done(replies);
    };
    this.#bus.gatherCalls();
    this.#bus.run(
      log || hasEvents ? COMMIT_AND_APPEND : COMMIT,
      keys,
      input.take(),
      onAnswer,
      !this.#interests.isEmpty,
    );
  }

  /** Writes the script's input, and returns its keys. */
  #write(commits: readonly PlannedCommit[], { budget, log, expiresAt = 0 }: CallOptions, hasEvents: boolean): string[] {
    const bus = this.#bus;
    const { limits, topics } = this.#config;
    const keys = new DeclaredKeys(bus.keyPrefix);
    let [stringCount, hasWrites, usesLastWrites, mostChanges] = [1, false, false, 0];
    for (const { updates } of commits) {
      let changes = 0;
      for (const planned of updates) {
        const takesTurn = planned.update.turn !== 'none';
        stringCount += takesTurn ? 2 : 1;
        hasWrites ||= planned.isWrite || takesTurn;
        usesLastWrites ||= planned.usesLastWrites;
        if (planned.changes) changes++;
      }
      mostChanges = Math.max(mostChanges, changes);
    }
    if (hasWrites || !this.#interests.isEmpty) keys.whole(bus.linksKey);
    if (usesLastWrites) for (const key of ['writes:0', 'writes:1']) keys.other(key);
    if (expiresAt > 0) keys.other('expiry');

    input.double(limits.repeatMs).double(limits.ruleMs).double(budget).double(expiresAt);
    input
      .count(stringCount)
      .byte(+hasWrites)
      .bytes(HEADERS[+(mostChanges > 1)]!);
    input.count(mostChanges > 0 ? keys.whole(this.#interests.key) : 0).text(this.#interests.channels);
    let start = input.beginPart();
    if (usesLastWrites)
      for (const { updates } of commits) for (const update of updates) update.writeAssumedFields(input);
    start = input.endPart(start).beginPart();
    log?.write(input, keys);
    input.endPart(start).bytes(hasEvents ? this.#eventsOf(commits) : NOTHING);
    for (const commit of commits) {
      const { updates, events } = commit;
      start = input.beginPart();
      input
        .count(updates.length)
        .byte(events ? STORES : kindOf(updates))
        .double(commit.budget);
      for (const update of updates) update.writeConditions(input, keys, commit.budget > 0);
      for (const update of updates) if (update.isWrite) update.writeEffects(input, keys);
      input.endPart(start);
      if (events) for (const key of historyKeysOf(bus, events, topics)) keys.whole(key);
    }
    return keys.all();
  }

  /** The input of lua/commit-events.lua. */
  #eventsOf(commits: readonly PlannedCommit[]): Buffer {
    const { topics } = this.#config;
    const byCommit = commits.map(({ events }) =>
      events ? packParts(events.flatMap((event) => eventParts(event, topics))) : NOTHING,
    );
    return packParts([...epochParts(this.#bus), ...byCommit]);
  }
}

/** The keys of one call, in the order that lua/commit.lua gives. */
class DeclaredKeys implements CallKeys {
  readonly #prefix: string;
  readonly #strings: string[];
  readonly #others: string[] = [];
  /** By what follows the prefix. */
  readonly #places = new Map<string, number>();

  constructor(prefix: string) {
    this.#prefix = prefix;
    this.#strings = [`${prefix}generations`];
  }

  entry(name: string, withTurns: boolean): number {
    const place = this.#strings.push(`${this.#prefix}entry:${name}`);
    if (withTurns) this.#strings.push(`${this.#prefix}turns:${name}`);
    return place;
  }

  other(rest: string): number {
    let place = this.#places.get(rest);
    if (place === undefined) this.#places.set(rest, (place = this.#others.push(this.#prefix + rest)));
    return place;
  }

  /** Like `other`, for a key that has its prefix. */
  whole(key: string): number {
    return this.other(key.slice(this.#prefix.length));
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
