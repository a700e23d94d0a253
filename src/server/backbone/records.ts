import type { MillraceError } from '../../protocol/errors.ts';
import type { Span } from '../../protocol/message-reader.ts';
import type { Condition, WriteType } from '../../protocol/records.ts';
import type { User } from '../../protocol/session.ts';
import type { Access } from '../access/access.ts';
import type { Feed } from './feed.ts';
import type { Page, RecordState, Scan } from './record-state.ts';

/** One write as a client sent it. The fields are those of docs/protocol.md. */
export interface Write {
  readonly author: Author;
  readonly type: WriteType;
  readonly id: number;
  readonly name: string;
  /** The author's write to the same record that must have been applied just before, or 0. */
  readonly previous: number;
  /** Counts the client's connections. */
  readonly epoch: number;
  /** 0, or for a write that may have been applied already, the milliseconds since it was first sent. A backbone may raise it. */
  age: number;
  readonly condition: Condition;
  readonly expected: number;
  /** The value of `Put` or the operations of `Patch`, as plain MessagePack within the size limit. Copy it to keep it for long. */
  readonly body: Uint8Array;
}

/** The writer of all writes that nobody will repeat. A store keeps one mark for it, which holds none of them. */
export const ONE_OFF_WRITER = '';

/** Who writes, and hears the one answer that each write gets. */
export interface Author {
  readonly user: User;
  readonly clientId: string;
  /** Asked on every attempt. */
  readonly access: Access;
  /** Stands for the user and the client together. */
  readonly writer: string;
  /** For `nextStamp`. */
  readonly seed: number;

  /** Stored. `isCovered` says that the next answer is also `onApplied`, for this author and the version after. */
  onApplied(write: Write, version: number, isCovered: boolean): void;
  /** The record is not at the stamp that the write named. */
  onConflict(write: Write, current: RecordState): void;
  /** Not tried, because the write that it follows was not applied. */
  onSkipped(write: Write): void;
  onRefused(write: Write, error: unknown): void;
}

export interface RecordSink {
  /** `changes` are `Replaced` and `Patched` messages, or a `Snapshot` in place of some, valid until the call returns. */
  deliver(name: string, changes: Span): void;
}

/** Records as they stood when their feed became stale. Each gives nothing if that is not known, or if the feed is live. */
export interface LastKnown {
  read(name: string): RecordState | undefined;
  scan(scan: Scan): Page | MillraceError | undefined;
}

/**
 * Gives each record one order of versions, and carries the changes to every node that follows them. A write is applied at
 * most once however often and wherever it is sent, and only after it is stored does anybody hear of it.
 *
 * Answers, results and changes form one ordered stream on a node. A write's answer comes before its change. A result holds
 * every change delivered before it, none delivered after it, and of this node's writes exactly those answered before it.
 * A result comes after the answers to earlier writes of the same name. No callback is made before its method returns.
 */
export interface RecordBackbone extends Feed {
  /** For a backbone that keeps copies of the records that it follows. */
  readonly lastKnown?: LastKnown | undefined;
  /** Called once, before anything else. */
  deliverTo(sink: RecordSink): void;
  write(write: Write): void;
  read(name: string, done: (state: RecordState | MillraceError) => void): void;
  scan(scan: Scan, done: (page: Page | MillraceError) => void): void;
}
