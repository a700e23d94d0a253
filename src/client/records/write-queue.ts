import { decodeConflict, decodeWriteResult, encodeWriteHeader, MessageType } from '../../protocol/codec.generated.ts';
import { MillraceError } from '../../protocol/errors.ts';
import { freeze, isEqual } from '../../protocol/immutable.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { ABSENT_STAMP, Condition, expiringTypeOf, INVALID_STAMP, nextStamp } from '../../protocol/records.ts';
import type { Value } from '../../protocol/values.ts';
import { ageOf } from '../../session/clock.ts';
import type { Exchange } from '../../session/session.ts';
import type { ClientSession } from '../client-session.ts';
import { Deferred, type ErrorReporter } from '../deferred.ts';
import { Edit } from './edit.ts';

/** The memory of one pending write, beyond its body. */
const WRITE_BYTES = 128;
/** A conflict rebases at least this many writes, if the queue has as many. */
const MIN_REBASED = 16;

/**
 * One client's writes to one record, oldest first: those confirmed but not yet in the copy, those in flight, and those
 * to send. Each names the one before it, and the node applies it only straight after that one. So when a write fails,
 * the rest are skipped, and are sent again in order once every answer is in.
 */
export class WriteQueue {
  length = 0;
  readonly #session: ClientSession;
  readonly #target: WriteTarget;
  #first: PendingWrite | undefined;
  #last: PendingWrite | undefined;
  #firstUnconfirmed: PendingWrite | undefined;
  #nextToSend: PendingWrite | undefined;
  #inFlight = 0;
  /**
   * How many writes may be in flight. It starts again at 1 after a failure, or a run of failures would cost quadratic
   * traffic.
   */
  #window = Infinity;
  /** Set by a failed write or a lost connection. Sending starts again once no write is in flight. */
  #isHalted = false;
  /** Set while merge functions run, which may write. */
  #isRebasing = false;
  /** The stamp that the record has after the write sent last, if nobody else writes. */
  #expectedStamp = ABSENT_STAMP;

  constructor(session: ClientSession, target: WriteTarget) {
    this.#session = session;
    this.#target = target;
  }

  get isEmpty(): boolean {
    return !this.#first;
  }

  /**
   * Whether writes sent over an earlier connection are unanswered. A state from the node may or may not include them.
   */
  get hasResentWrites(): boolean {
    return this.#firstUnconfirmed?.isResent ?? false;
  }

  /**
   * `view` is what the application saw, and `stamp` that of the copy beneath it, or `INVALID_STAMP` if the view is
   * older than the copy. Throws if the client's queue is full.
   */
  add(intent: WriteIntent, view: Value | undefined, stamp: number): PendingWrite {
    const session = this.#session;
    const { commit } = intent;
    const write = new PendingWrite(this, this.#target.name, commit?.id ?? session.nextId(), intent, session.report);
    if (!commit) {
      write.reservedBytes = WRITE_BYTES + (intent.edit?.size ?? 0);
      session.outgoing.reserve(write.reservedBytes, this.#target.name);
      session.exchanges.set(write.id, write);
      session.countPending(1);
      session.offline?.onWrite(write);
    }
    if (intent.rebase) write.base = view;
    // The write was made without the stored value. `INVALID_STAMP` forces a conflict, whose reply brings that value.
    if (!intent.edit || stamp === INVALID_STAMP || (this.#last && !this.#target.isLoaded))
      write.baseStamp = INVALID_STAMP;
    else if (!this.#last) write.baseStamp = stamp;

    if (this.#last) this.#last.later = write;
    write.earlier = this.#last;
    this.#last = write;
    this.length++;
    this.#first ??= write;
    this.#firstUnconfirmed ??= write;
    this.#nextToSend ??= write;
    return write;
  }

  /** Whether all writes before this one have been answered. */
  isFirst(write: PendingWrite): boolean {
    return this.#firstUnconfirmed === write;
  }

  /** `value` with every write on top. */
  overlay(value: Value | undefined): Value | undefined {
    let view = value;
    for (let write = this.#first; write; write = write.later) {
      if (write.edit && !write.isHidden) view = write.edit.applyTo(view);
    }
    return view;
  }

  /** Resolves when the writes so far have settled. Returns `undefined` if none is pending. */
  settled(): Promise<void> | undefined {
    return this.#firstUnconfirmed && new Promise((resolve) => (this.#last!.onSettled ??= new Set()).add(resolve));
  }

  /**
   * Sends as many writes as the window allows. Writes that may already have been applied ignore the window: they must
   * be settled before the copy is refreshed.
   */
  send(): void {
    if (this.#isHalted && this.#inFlight === 0 && !this.#isRebasing) {
      this.#isHalted = false;
      this.#nextToSend = this.#firstUnconfirmed;
    }
    while (!this.#isHalted && this.#session.outgoing.isOnline) {
      const write = this.#nextToSend;
      if (write?.commit) return write.commit.sendIfFirst();
      if (!write) return;
      const isNew = write.unansweredSince === undefined;
      if (isNew && (this.#inFlight >= this.#window || this.#session.offline?.mustWait(write))) return;
      this.#nextToSend = write.later;
      try {
        this.#transmit(write);
      } catch (error) {
        this.#giveUp(write, error as MillraceError);
      }
    }
  }

  /** Confirms `last` and all unconfirmed writes before it. Their versions are consecutive, and end at `version`. */
  onConfirmed(last: PendingWrite, version: number): void {
    let count = 1;
    for (let write = this.#firstUnconfirmed!; write !== last; write = write.later!) count++;
    this.#window += count;
    if (last.commit) this.#expectedStamp = INVALID_STAMP;
    while (count-- > 0) {
      const write = this.#firstUnconfirmed!;
      write.version = version - count;
      this.#settle(write);
      write.result?.resolve(write.version);
    }
    if (!this.#target.isHeld) this.dropConfirmed();
    this.send();
  }

  onRefused(write: PendingWrite, error: MillraceError): void {
    this.#halt(write);
    this.#reject(write, error);
    this.send();
  }

  onSkipped(write: PendingWrite): void {
    this.#halt(write);
    this.send();
  }

  /**
   * Rebases `first` and the writes after it onto the stored value `remote`. The number rebased is bounded by the
   * window, which grows with the confirmations since the last failure, or contention would cost quadratic time. The
   * remaining writes get a conflict of their own.
   */
  onConflict(first: PendingWrite, stamp: number, remote: Value | undefined): void {
    let remaining = Math.min(this.length, MIN_REBASED + 2 * this.#window);
    this.#halt(first);
    this.#expectedStamp = stamp;
    this.#isRebasing = true;
    let value = remote;
    let write: PendingWrite | undefined = first;
    for (; write && remaining-- > 0; write = write.later) {
      try {
        write.baseStamp = undefined;
        const { rebase } = write;
        if (rebase && !(write.edit && isEqual(write.base, value))) {
          write.edit = rebase(write.base, freeze(write.edit?.applyTo(undefined)), freeze(value));
          write.base = value;
        }
        value = write.edit!.applyTo(value);
      } catch (error) {
        this.#reject(write, error);
      }
    }
    if (write) write.baseStamp = INVALID_STAMP;
    this.#isRebasing = false;
    this.#target.onWritesChanged();
    this.send();
  }

  /**
   * For an update from `base` to `stamp` while the copy is not at `base`: whether it is clear which of the queue's
   * writes the new state includes.
   */
  knowsIncludedWrites(base: number, stamp: number): boolean {
    return (this.#first === this.#firstUnconfirmed && !this.hasResentWrites) || this.#isOldestWrite(base, stamp);
  }

  /** Removes the oldest write if it made the state `stamp` from `base`. Returns whether it did. */
  dropOwnUpdate(base: number, stamp: number, version: number): boolean {
    if (!this.#isOldestWrite(base, stamp)) return false;
    const write = this.#first!;
    if (write.version === undefined) write.commit?.onOk();
    if (write.version === undefined) this.onConfirmed(write, version);
    if (this.#first === write) this.#unlink(write);
    return true;
  }

  /** Removes the confirmed writes. Call it when the copy includes them, or gets no updates. */
  dropConfirmed(): void {
    while (this.#first?.version !== undefined) this.#unlink(this.#first);
    if (this.isEmpty) this.#target.onWritesChanged();
  }

  onLost(): void {
    let mayBeApplied = true;
    for (let write = this.#firstUnconfirmed; write; write = write.later) {
      write.isInFlight = false;
      write.isResent = mayBeApplied &&= write.unansweredSince !== undefined;
    }
    this.#inFlight = 0;
    this.#isHalted = true;
  }

  onClose(error: MillraceError): void {
    for (let write = this.#firstUnconfirmed; write; write = write.later) this.#giveUp(write, error);
  }

  /** Rejects a write that cannot be sent. If it was sent before and never answered, it may have been applied. */
  #giveUp(write: PendingWrite, error: MillraceError): void {
    if (write.unansweredSince === undefined) return this.#reject(write, error);
    const message = `The write was sent and never confirmed, so it may or may not be stored. ${error.message}`;
    this.#reject(write, new MillraceError('OUTCOME_UNKNOWN', message, { topic: this.#target.name }));
  }

  #isOldestWrite(base: number, stamp: number): boolean {
    return this.#first !== undefined && nextStamp(base, this.#session.welcome!.seed, this.#first.id) === stamp;
  }

  #transmit(write: PendingWrite): void {
    const { outgoing, welcome, epoch } = this.#session;
    const { id, rebase, ifVersion, ttl, unansweredSince, earlier } = write;
    const { type, bytes, start, end, operations } = write.edit ?? Edit.DELETE;
    const { name } = this.#target;
    const baseStamp = (write.baseStamp ??= this.#expectedStamp);
    const previous = earlier && earlier.version === undefined ? earlier.id : 0;
    const age = unansweredSince === undefined ? 0 : ageOf(unansweredSince);
    const condition = rebase ? Condition.Stamp : ifVersion === undefined ? Condition.None : Condition.Version;
    const expected = rebase ? baseStamp : (ifVersion ?? 0);

    if (operations) for (const operation of operations) outgoing.require(operation.type.capability, name);
    const message = ttl ? outgoing.writer.begin(expiringTypeOf(type), 'expiry') : outgoing.writer.begin(type);
    encodeWriteHeader(message, id, name, previous, epoch, age, condition, expected);
    if (ttl) message.uint(ttl);
    const now = outgoing.batchTime;
    this.#session.offline?.onWrite(write);
    outgoing.sendNow(message.encoded(bytes, start, end), name);

    this.#expectedStamp = type === MessageType.Delete ? ABSENT_STAMP : nextStamp(baseStamp, welcome!.seed, id);
    write.unansweredSince ??= now;
    write.isInFlight = true;
    this.#inFlight++;
  }

  /** Stops sending, because the node has answered `write` without applying it. */
  #halt(write: PendingWrite): void {
    this.#markAnswered(write);
    this.#isHalted = true;
    this.#window = 1;
  }

  #markAnswered(write: PendingWrite): void {
    if (write.isInFlight) this.#inFlight--;
    write.isInFlight = write.isResent = false;
    write.unansweredSince = undefined;
  }

  #reject(write: PendingWrite, error: unknown): void {
    this.#session.offline?.onFailure(write, error);
    this.#settle(write);
    this.#unlink(write);
    // Later writes were made from a view that had this one in it.
    this.#expectedStamp = INVALID_STAMP;
    write.result?.reject(error);
    this.#target.onWritesChanged();
  }

  /**
   * Stops tracking `write`, which is confirmed or rejected. Callers of `settled` go on to wait for any earlier write.
   */
  #settle(write: PendingWrite): void {
    if (!write.commit) {
      this.#session.exchanges.delete(write.id);
      this.#session.countPending(-1);
      this.#session.offline?.onOutcome(write, write.version !== undefined);
    }
    this.#markAnswered(write);
    if (this.#nextToSend === write) this.#nextToSend = write.later;
    const isOldest = this.#firstUnconfirmed === write;
    if (isOldest) this.#firstUnconfirmed = write.later;
    if (!write.onSettled) return;
    for (const resolve of write.onSettled) {
      if (isOldest) resolve();
      else (write.earlier!.onSettled ??= new Set()).add(resolve);
    }
  }

  /** Keeps the write's own `earlier` and `later`, so that a loop over the queue can continue from it. */
  #unlink({ earlier, later, reservedBytes }: PendingWrite): void {
    if (earlier) earlier.later = later;
    else this.#first = later;
    if (later) later.earlier = earlier;
    else this.#last = earlier;
    this.length--;
    this.#session.outgoing.unreserve(reservedBytes);
  }
}

/** The copy of the record that a queue's writes lie on top of. */
export interface WriteTarget {
  readonly name: string;
  /** Whether the copy gets updates. If so, a confirmed write stays in the queue until the copy includes it. */
  readonly isHeld: boolean;
  readonly isLoaded: boolean;
  /** A write was rolled back or rebased, or the last one has left. */
  onWritesChanged(): void;
}

/** A transaction's commit. It has a write in the queue of each of its records, and sends and settles them itself. */
export interface SharedCommit {
  readonly id: number;
  /** Sends the commit if all of its writes are first in their queues. */
  sendIfFirst(): void;
  /** The commit is stored. */
  onOk(): void;
}

/** What the application asked for. */
export interface WriteIntent {
  /** `undefined` for an `update` whose function has had no value to run on yet. */
  readonly edit: Edit | undefined;
  readonly ifVersion?: number | undefined;
  readonly ttl?: number | undefined;
  readonly commit?: SharedCommit;
  /** Whether views leave it out until it is stored. */
  readonly isHidden?: boolean;
  /**
   * Set for a write that is valid only on the value it was made from. After a conflict, it returns the edit to send
   * instead: `local` was made from `base`, and the record is at `remote`.
   */
  readonly rebase?: (base: Value | undefined, local: Value | undefined, remote: Value | undefined) => Edit;
  /** The option `merge` that `rebase` follows, if any. The offline store keeps it in place of the function. */
  readonly merge?: unknown;
}

/** One write, as an entry of its queue's linked list. It passes the node's replies to the queue. */
export class PendingWrite implements Exchange {
  readonly name: string;
  readonly id: number;
  /** The version that it makes. A write of a commit has none, since the transaction has the promise. */
  readonly result: Deferred<number> | undefined;
  readonly ifVersion: number | undefined;
  readonly ttl: number | undefined;
  readonly rebase: WriteIntent['rebase'];
  readonly merge: unknown;
  readonly commit: SharedCommit | undefined;
  edit: Edit | undefined;
  isHidden: boolean | undefined;
  /** The bytes that the write counts against the client's `queueBytes`. */
  reservedBytes = 0;
  /** The value that the write was made from, if it can be rebased. */
  base: Value | undefined;
  /**
   * The stamp that the record should have before this write. Unset while the stamp depends on a write that is not sent
   * yet.
   */
  baseStamp: number | undefined;
  /** When the write was first sent, by `readClock`, for as long as it has no answer and so may have been applied. */
  unansweredSince: number | undefined;
  /** Whether the write may have been applied over an earlier connection, and has no answer yet on this one. */
  isResent = false;
  isInFlight = false;
  /** The version that the write made, once it is confirmed. */
  version: number | undefined;
  /** To be called once this write and all earlier ones have settled. */
  onSettled: Set<() => void> | undefined;
  earlier: PendingWrite | undefined;
  later: PendingWrite | undefined;
  readonly #queue: WriteQueue;

  constructor(queue: WriteQueue, name: string, id: number, intent: WriteIntent, report: ErrorReporter) {
    this.result = intent.commit ? undefined : new Deferred(report);
    this.#queue = queue;
    this.name = name;
    this.id = id;
    this.ifVersion = intent.ifVersion;
    this.ttl = intent.ttl;
    this.rebase = intent.rebase;
    this.merge = intent.merge;
    this.commit = intent.commit;
    this.edit = intent.edit;
    this.isHidden = intent.isHidden;
  }

  get isFirst(): boolean {
    return this.#queue.isFirst(this);
  }

  /** For a write of a commit, whose version nobody asks for. */
  confirm(): void {
    this.#queue.onConfirmed(this, 0);
  }

  onOk(result: MessageReader): void {
    this.#queue.onConfirmed(this, decodeWriteResult(result).version);
  }

  onFail(error: MillraceError): void {
    this.#queue.onRefused(this, error);
  }

  onMessage(message: MessageReader): void {
    if (message.type === MessageType.Skipped) return this.#queue.onSkipped(this);
    const { stamp } = decodeConflict(message);
    this.#queue.onConflict(this, stamp, message.hasMore ? message.value() : undefined);
  }
}
