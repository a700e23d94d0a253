// What the write pipeline needs from a place that keeps records: memory, a data folder or Redis.

import { MillraceError } from '../../../../protocol/errors.ts';
import type { Limits } from '../../../config/limits.ts';
import { SLICE_BYTES } from '../../../support/slices.ts';
import type { CommitEvent } from '../../history/adapter.ts';
import type { Scan, ScanPage, Write } from '../adapter.ts';
import type { LastWrite } from '../last-write.ts';
import type { ChangeLog } from '../log/change-log.ts';
import type { RecordValue } from '../value/record-value.ts';

/** A record as a store has it. A store may add fields of its own, and gets them back in `Update.base`. */
export interface Entry {
  /** Both are 0 while the record does not exist. */
  readonly version: number;
  readonly stamp: number;
  readonly value: RecordValue | undefined;
  /** When the record is due to be deleted, in milliseconds since 1970, or 0 for never. */
  readonly expiresAt: number;
}

export const NO_ENTRY: Entry = { version: 0, stamp: 0, value: undefined, expiresAt: 0 };

/** `clock` is read only for a record that expires. */
export function hasExpired({ expiresAt }: Entry, clock: Pick<RecordStore, 'now'>): boolean {
  return expiresAt > 0 && expiresAt <= clock.now();
}

/**
 * What `peek` returns if a shared store has not cached the entry. A commit that is based on it never succeeds, so its
 * outcome is the real entry.
 */
export const UNKNOWN_ENTRY: Entry = { ...NO_ENTRY };

/** What one write or expiry did to a record, for change feeds. */
export interface LoggedChange {
  /** The record's state afterwards. A deletion has no value. */
  readonly entry: Entry;
  /** The stamp of the state before. */
  readonly baseStamp: number;
  /** If a patch made the change, its operations. A store may keep these in place of the whole value. */
  readonly patch: Uint8Array | undefined;
  /** The id of the user who wrote. An expiry has none. */
  readonly user: string | undefined;
  readonly isExpired: boolean;
}

/** One record's part in a commit. One that has neither `next` nor `lastWrites` only checks that `base` is current. */
export interface Update {
  readonly name: string;
  /** What `peek` returned. A shared store refuses the commit if the record has another stamp by now. */
  readonly base: Entry;
  /** The record's new state, if it changes. One without a value deletes the record. */
  readonly next: Entry | undefined;
  /** If `next` was made by patches alone, their operations. A store may keep these in place of the whole value. */
  readonly patches: readonly Uint8Array[] | undefined;
  /** The writes that were tried, in order. A shared store checks what `lastWriteOf` said about their writers. */
  readonly writes: readonly Write[];
  /** The last writes that change, one for each writer. */
  readonly lastWrites: readonly LastWrite[];
  /**
   * The messages that take subscribers from `base` to `next`. A shared store publishes them to other nodes. They are
   * valid until the commit's outcome is given.
   */
  readonly changes: Uint8Array | undefined;
  /** Each step from `base` to `next`, if the record's topic keeps `changes`. */
  readonly logged?: readonly LoggedChange[] | undefined;
  /**
   * What the update does about other nodes that write to the record, which take turns at it:
   *
   * - `take`: it waits for this node's turn, and then ends it. This is the default.
   * - `hold`: it waits likewise, and keeps the turn until the next update that takes it.
   * - `none`: it is a read, and neither waits nor ends a turn.
   */
  readonly turn?: 'take' | 'hold' | 'none' | undefined;
}

/** Updates of distinct records, and a transaction's events with history. All are stored, or none. */
export type Commit = readonly Update[] & { readonly events?: readonly CommitEvent[] | undefined };

/**
 * What a store did with one commit:
 *
 * - `undefined`: it stored the commit.
 * - Entries, one for each update: it found these, or other last writes than it had guessed, and changed nothing.
 * - An error: it failed, and changed nothing. A `StoreReadError` means that an entry there cannot be read.
 * - `'again'`: a shared store has put it off, as when it is another node's turn, and asks for another try.
 * - `'unreachable'`: a shared store is out of reach, did nothing, and asks for another try.
 * - `'inDoubt'`: the same, but it may have stored the commit.
 */
export type CommitOutcome = undefined | readonly Entry[] | MillraceError | 'again' | 'unreachable' | 'inDoubt';

/**
 * Who peeks. A transaction peeks at all its records in each of its attempts, so their large values are worth caching. A
 * `retry` is a transaction that has peeked at the record before.
 */
export type Asker = 'queue' | 'transaction' | 'retry';

export interface DueRecords {
  /** Some of these may have been renewed or deleted since. */
  readonly names: readonly string[];
  /** No other record expires before this time, unless the index's listener is told. It is `Infinity` if none ever does. */
  readonly nextAt: number;
  /** Whether the store needs a pause before the next deletions, or else all writes may have to wait. */
  readonly isBusy?: boolean | undefined;
}

export interface ExpiryListener {
  /** A record has been stored that expires at this time. */
  onExpiryTime(time: number): void;
  /** The store has refused to change a record that expires at this time. */
  onRefused(time: number): void;
}

/** A store's records in the order of their `expiresAt`. The store changes it in the commit that changes a record. */
export interface ExpiryIndex {
  /** Called at most once. */
  listen(listener: ExpiryListener): void;
  /** Gives about `count` of the records that expire by `time`. The caller reads them all before it calls again. */
  listDue(time: number, count: number, done: (due: DueRecords | MillraceError) => void): void;
}

/**
 * Where a write pipeline keeps records. The pipeline makes one call of `commit` or `scan` at a time, and never peeks at
 * a name while a commit of that name is under way. Neither of the two throws, and either may call `done` before it
 * returns. Bytes that a store is given or gives out are never changed afterwards.
 */
export interface RecordStore {
  readonly expiries: ExpiryIndex;
  /** For one of a node's several stores: the part of the usual time that one of its batches may take. */
  readonly batchShare?: number;
  /** The clock by which records expire, in milliseconds since 1970. All nodes of a shared store use the store's. */
  now(): number;
  /** Has each update's `logged` changes from the moment that its commit is stored. */
  readonly changeLog: ChangeLog;
  /**
   * The entry as far as this node knows. A shared store may be out of date, which `commit` finds out. Throws a
   * `StoreReadError` if the entry cannot be read. If `asker` is given, it throws a `RuleWait` while a large value is being
   * put together from its patches.
   */
  peek(name: string, asker?: Asker): Entry;
  /**
   * The last write of `write`'s writer under its name, whose entry is `base`. A shared store may guess that `write` is
   * the next in order, since `commit` checks. Throws like `peek`.
   */
  lastWriteOf(write: Write, base: Entry): LastWrite | undefined;
  /** How many milliseconds back the store is certain to have every last write under this name. */
  rememberedMs(name: string): number;
  /** No name occurs twice in one call. Once `done` is called, a stored commit survives the death of the process. */
  commit(commits: readonly Commit[], done: (outcomes: readonly CommitOutcome[]) => void): void;
  scan(scan: Scan, done: (page: ScanPage | MillraceError) => void): void;
  close(): Promise<void>;
}

/** The most that the stored values of one transaction's records may take, since a store loads all of them at once. */
export function maxCommitBytes({ valueBytes }: Limits): number {
  return 8 * Math.max(valueBytes, 1024 * 1024);
}

export function tooManyBytes(limits: Limits): MillraceError {
  const message = `The records of a transaction can hold ${maxCommitBytes(limits)} bytes together: split it`;
  return new MillraceError('LIMIT_EXCEEDED', message);
}

/** A value of fewer bytes is always stored whole, which costs about as much as storing a patch would. */
export const LARGE_VALUE_BYTES = 4096;

/**
 * The most bytes of operations to keep unapplied after a value. They are applied when it is loaded, and a byte of them
 * takes far longer than one of the value.
 */
export function maxPatchBytes(valueBytes: number): number {
  return Math.min(valueBytes / 8, Math.max(SLICE_BYTES, valueBytes / 32));
}

/**
 * Whether a store should keep a large value's patches after its last whole copy, or fold them into a new copy. `count`
 * and `bytes` measure all the patches since that copy. The bounds keep both the cost of reading the record and the
 * share of a copy that each patch pays small.
 */
export function shouldAppend(valueBytes: number, count: number, bytes: number): boolean {
  return valueBytes >= LARGE_VALUE_BYTES && count <= valueBytes / 256 && bytes <= maxPatchBytes(valueBytes);
}
