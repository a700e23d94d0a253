import type { RecordCopy } from '../../protocol/record-copy.ts';
import type { ConnectionAttempt } from '../../session/attempt.ts';
import type { Exchange } from '../../session/session.ts';

/** What the rest of the client calls on the offline store, whose code it does not import. */
export interface OfflineHooks {
  /** Resolves once a closed client has stored what was left, and has let go of the storage. */
  readonly released?: Promise<void> | undefined;

  stored(): Promise<void>;
  clear(): Promise<void>;

  /** The node has welcomed the client. Nothing else is sent until the promise settles. */
  onLogin(attempt: ConnectionAttempt): Promise<void>;
  /** The session is about to reject all that is pending. */
  onClosing(): void;

  /** A write or a commit was made, or is about to be sent. */
  onWrite(write: Exchange): void;
  /** Whether a write that was never sent must stay in its queue, behind another client's earlier one. */
  mustWait(write: Exchange): boolean;
  /** A write or a commit is about to be rejected with `error`, which gets its content as `data`. */
  onFailure(write: Exchange, error: unknown): void;
  /** A transaction that is about to run again has no outcome yet. */
  onOutcome(write: Exchange, isApplied: boolean): void;

  /** The node has changed or confirmed a copy. */
  onCopy(replica: RecordCopy): void;
  /** The copies agree with one another: no transaction has arrived in part. */
  onWhole(): void;

  /** An open, a watch or a query is about to be sent for the first time. */
  onHandle(handle: Exchange): void;
  /** The node has answered it, or has changed a query's rows. */
  onAnswer(handle: Exchange): void;
  onHandleEnd(handle: Exchange): void;
}
