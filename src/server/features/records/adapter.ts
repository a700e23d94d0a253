import type { MillraceError } from '../../../protocol/errors.ts';
import type { Span } from '../../../protocol/message-reader.ts';
import type { Condition, WriteType } from '../../../protocol/records.ts';
import type { User } from '../../../protocol/session.ts';
import type { Access } from '../../access/access.ts';
import type { Broker } from '../../adapters/broker.ts';
import type { WriteShare } from '../../adapters/write-share.ts';
import type { Wait } from '../../support/wait.ts';

/** One write as a client sent it. The fields are those of docs/protocol.md. */
export interface Write {
  readonly writer: Writer;
  readonly type: WriteType;
  readonly id: number;
  readonly name: string;
  /** The writer's write to the same record that must have been applied just before, or 0. */
  readonly previous: number;
  /** Counts the client's connections, or is a fingerprint: see `FIRST_FINGERPRINT`. */
  readonly epoch: number;
  /**
   * 0, or for a write that may have been applied already, the milliseconds since it was first sent. An adapter may
   * raise it.
   */
  age: number;
  readonly condition: Condition;
  readonly expected: number;
  /**
   * The milliseconds after this write at which the record is deleted. Without it the topic's `ttl` applies. With neither,
   * a `Put` makes the record permanent unless it names a stamp, and other writes keep its expiry. 0 is like none, but
   * never keeps the expiry.
   */
  readonly ttl?: number | undefined;
  /**
   * The value of `Put` or the operations of `Patch`, as plain MessagePack within the size limit. Copy it to keep it for
   * long.
   */
  readonly body: Uint8Array;
}

/**
 * The writer id that all writes share which are never sent again, such as HTTP writes on a standalone node. They are not
 * deduplicated.
 */
export const ONE_OFF_WRITER = '';

/** The client that makes a write. Exactly one of the callbacks is called for each write. */
export interface Writer {
  readonly user: User;
  readonly clientId: string;
  /** Checked on every attempt. */
  readonly access: Access;
  /** Identifies the user and the client together. */
  readonly writerId: string;
  /** For `nextStamp`. */
  readonly seed: number;
  /** What the writes come over. A read can be made to wait for the writes of its own connection. */
  readonly connection: object;
  /** Whether it is a client of an edge, and so shares `connection` with others. */
  readonly isRemote?: boolean;

  /**
   * The write is stored. `isCovered` means that the next answer is also `onApplied`, for this writer and the next
   * version, and so can confirm both writes.
   */
  onApplied(write: Write, version: number, isCovered: boolean): void;
  /** The record is not at the stamp that the write named. */
  onConflict(write: Write, current: RecordSnapshot): void;
  /** The write was not tried, because its `previous` write was not applied. */
  onSkipped(write: Write): void;
  onRefused(write: Write, error: unknown): void;
}

/** One transaction as a client sent it. Its client has no other write to its records that is unanswered. */
export interface Transaction extends Pick<Write, 'writer' | 'id' | 'epoch' | 'age'> {
  /** Whether, if its reads are outdated, other writes to its records should wait for its next try. */
  readonly wantsHold: boolean;
  readonly reads: readonly TransactionRead[];
  /** One for each record, and then any that only serves to recognise a repeat. Their writer's callbacks are not used. */
  readonly writes: readonly TransactionWrite[];
  readonly recordCount: number;
  readonly events: readonly TransactionEvent[];
  /** All of the above as the fields of the message, which an edge relays. */
  readonly parts: Uint8Array;
}

export type TransactionRead = Pick<Write, 'name' | 'condition' | 'expected'>;

export interface TransactionWrite extends Write {
  /** Operations that must apply to the stored value, although the write then replaces their result. */
  readonly guard?: Uint8Array | undefined;
  /** For a `Put`: a `Put` or `Delete` and the writes that follow it, whose result takes the place of `body`. */
  readonly steps?: readonly Pick<Write, 'type' | 'body'>[] | undefined;
}

export interface TransactionEvent {
  readonly name: string;
  readonly data: Uint8Array;
}

export type ChangedRecord = RecordSnapshot & { readonly name: string };

/** Exactly one of the first three is called for each transaction. */
export interface TransactionListener {
  /** It is stored, and has made these versions of its records. */
  onCommitted(versions: readonly number[]): void;
  /** These of its reads have changed, so it must run again. The list may be left empty. */
  onOutdated(changed: readonly ChangedRecord[]): void;
  onRefused(error: unknown): void;
  /** Its events are due. Only the node that has committed it says so, after it has delivered the changes. */
  onEventsDue(): void;
}

export type StateCallback = (state: RecordSnapshot | MillraceError) => void;
export type ScanCallback = (page: ScanPage | MillraceError) => void;

/** `isExpiryBehind` says that records have expired whose deletions are still to come, so a copy may hold such a one. */
export type BarrierCallback = (error: MillraceError | undefined, isExpiryBehind: boolean) => void;

export interface RecordChanges extends Span {
  /** When the record expires once the commit that made these changes is stored, if it does. An edge does not know. */
  readonly expiresAt?: number;
}

export interface RecordSink {
  /**
   * `changes` are `Replaced` and `Patched` messages, or a `Snapshot` in place of some, valid until the call returns.
   */
  deliver(name: string, changes: RecordChanges): void;
  /**
   * Calls `deliver`, which delivers the changes of whole commits. Readers are to be shown those in one step. On an edge
   * that is far behind, it returns a promise, and more of those changes come until that resolves.
   */
  deliverTogether(deliver: () => Wait): void;
}

/**
 * Records as they were when their subscription became stale. Each method returns `undefined` if that is not known, or
 * if the subscription is live.
 */
export interface LastKnownRecords {
  read(name: string): RecordSnapshot | undefined;
  scan(scan: Scan): ScanPage | MillraceError | undefined;
}

/**
 * Gives each record one order of versions, and carries the changes to every node that subscribes to them. A write is
 * applied at most once however often and wherever it is sent, and is neither confirmed nor delivered until it is
 * stored.
 *
 * Answers, results and changes form one ordered stream on a node. A write's answer comes before its change. The result
 * of a read or scan reflects exactly the changes that were delivered, and this node's writes that were answered, before
 * its callback runs. A writer's writes to one record are answered in order, and wait for no other writer's access rule
 * but for one run at a time. No callback is made before its method returns.
 */
export interface RecordAdapter extends Broker {
  /** Whether the adapter itself may send a write again, after losing its connection to the store or to another node. */
  readonly mayRepeatWrites: boolean;
  /** For an adapter in which one client's backlog of writes would delay all others. */
  readonly writeShare?: WriteShare | undefined;
  /** For an adapter that keeps copies of the records that it subscribes to. */
  readonly lastKnown?: LastKnownRecords | undefined;
  /** Called once, before anything else. */
  deliverTo(sink: RecordSink): void;
  write(write: Write): void;
  /** Stores all of its writes or none, at a moment when its reads hold. Its changes are delivered together. */
  transact(transaction: Transaction, listener: TransactionListener): void;
  /** The result comes after the answers to the record's earlier writes that came over `connection`. It waits for no others. */
  read(name: string, done: StateCallback, connection?: object): void;
  scan(scan: Scan, done: ScanCallback): void;
  /** Calls `done` after the changes that were stored before this call. Then a copy of a record can answer a read. */
  barrier(done: BarrierCallback): void;
}

/** A record at one moment. While it does not exist it has no value, and version and stamp are 0. */
export interface RecordSnapshot {
  readonly version: number;
  /** Identifies this exact state, whereas a version can recur after a deletion. Below 2^53. */
  readonly stamp: number;
  /** MessagePack. */
  readonly value: Uint8Array | undefined;
}

/** Asks for the next existing records that match a selector, in the order of their names' UTF-8 bytes. */
export interface Scan {
  readonly selector: string;
  /** Only names after this one. */
  readonly after: string | undefined;
  /** Whether values are wanted. If not, they may be left out. */
  readonly withValues: boolean;
  /** The most names to look at, matching or not, which bounds the time that one scan takes. */
  readonly names: number;
  /** The page ends with the record that takes its names and wanted values past this. */
  readonly bytes: number;
  /** Whether the deletions of expired records beyond the page should come first too, unless there is a backlog of them. */
  readonly awaitsExpiry?: boolean;
  /** Whether a store may leave out a wanted value that it would first have to put together from patches. */
  readonly skipsUnloaded?: boolean;
  /** Who asks. The scans of different connections take turns. */
  readonly connection?: object;
}

export interface ScannedRecord extends RecordSnapshot {
  readonly name: string;
  /** When the record expires, or 0 for never. An edge does not know. */
  readonly expiresAt?: number | undefined;
}

export interface ScanPage {
  readonly records: readonly ScannedRecord[];
  /** The `after` of the next scan, or nothing at the end. It may be a name that the selector does not match. */
  readonly cursor: string | undefined;
}
