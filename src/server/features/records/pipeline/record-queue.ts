import { MillraceError } from '../../../../protocol/errors.ts';
import { withItem, withoutItem } from '../../../support/with-item.ts';
import type { RecordSnapshot, StateCallback, Write, Writer } from '../adapter.ts';
import type { PendingUpdate, WriteOutcome } from './pending-update.ts';
import { UNKNOWN_ENTRY, type Entry, type RecordStore } from './store.ts';
import { WaitingWriters } from './waiting-writers.ts';

/** An update takes no more writes once its messages for subscribers reach this size. The rest wait for the next. */
const MAX_CHANGE_BYTES = 512 * 1024;
const NONE: never[] = [];

interface Read {
  readonly done: StateCallback;
  /** The writes that must be answered first. */
  readonly ahead: readonly Write[];
}

/** The writes, reads and transactions that wait for one record. Each leaves the queue when it is answered. */
export class RecordQueue {
  readonly name: string;
  /** Whether the queue is in line for a batch, or in one. */
  isScheduled = false;
  /** The transactions that involve the record, and any hold on it. Only the first is tried. */
  line: object[] = NONE;
  /** Whether single writes wait for the first in `line`. */
  isReserved = false;
  /** Whether the record is part of a transaction in the batch under way. */
  isInTransaction = false;

  readonly #onRuleAnswered: (queue: RecordQueue) => void;
  /** The writes that are neither in the pending update nor behind a rule, in order of arrival. */
  #writes: Write[] = NONE;
  #waiting: WaitingWriters | undefined;
  /** For each unanswered transaction, in `line` or not, its write to the record if it has one. */
  #parts: (Write | undefined)[] = NONE;
  /** Whether the record's last commit was a transaction's, so that its single writes and reads come next. */
  #wasInTransaction = false;
  #pending: PendingUpdate | undefined;
  #reads: Read[] = NONE;
  /** How many reads came before the pending update was made. Its outcome may be too old for later ones. */
  #readsInUpdate = 0;
  /** The unanswered writes that reads wait for. */
  #awaited: Set<Write> | undefined;
  /** After a commit with writes has failed, reads go in one without, since a store that cannot write may still read. */
  #readsGoFirst = false;
  /** A shared store keeps this node in line after a commit that lost, until another update ends its turn. */
  #isInLine = false;
  /** When each write and read first found the store out of reach since it last took a write, by `performance.now`. */
  #stalledSince: WeakMap<object, number> | undefined;

  constructor(name: string, onRuleAnswered: (queue: RecordQueue) => void) {
    this.name = name;
    this.#onRuleAnswered = onRuleAnswered;
  }

  /** Whether a batch could do anything for it now. */
  get hasWork(): boolean {
    const waiting = this.#waiting;
    if (this.isReserved) return this.#hasReadyRead();
    if ((this.#writes.length > 0 && !waiting?.isHeld) || waiting?.hasWork) return true;
    return this.#isInLine || this.#hasReadyRead();
  }

  /** Whether something in it waits for an access rule. */
  get isWaiting(): boolean {
    return this.#waiting?.isEmpty === false;
  }

  /** Whether the queue is needed although it has no work. */
  get isInUse(): boolean {
    return this.isWaiting || this.#parts.length > 0 || this.line.length > 0;
  }

  get admitsTransaction(): boolean {
    return !this.#waiting?.isHeld && !(this.#wasInTransaction && this.hasWork);
  }

  addTransaction(write: Write | undefined): void {
    this.#parts = withItem(this.#parts, write);
  }

  removeTransaction(write: Write | undefined): void {
    this.#parts = withoutItem(this.#parts, write);
    if (write) this.#awaited?.delete(write);
  }

  /** `hasHadTurn` lets the record's other requests go before the next transaction, or the next try of this one. */
  endTransaction(hasHadTurn: boolean): void {
    this.isInTransaction = false;
    this.#wasInTransaction = hasHadTurn;
  }

  /** `endsTurn` says that a shared store may still be keeping other nodes waiting. */
  endReservation(endsTurn: boolean): void {
    this.isReserved = false;
    this.#wasInTransaction = true;
    this.#isInLine ||= endsTurn;
  }

  addWrite(write: Write): void {
    this.#writes = withItem(this.#writes, write);
  }

  /** The read waits for the writes that have come over `connection`, and for no others. */
  addRead(done: StateCallback, connection: object | undefined): void {
    const newest = new Map<Writer, Write>();
    if (connection) {
      for (const writes of [this.#pending?.writes ?? NONE, this.#waiting?.newestWrites() ?? NONE, this.#writes]) {
        for (const write of writes) if (write.writer.connection === connection) newest.set(write.writer, write);
      }
    }
    let ahead: Write[] = newest.size > 0 ? [...newest.values()] : NONE;
    for (const part of this.#parts) if (part && part.writer.connection === connection) ahead = withItem(ahead, part);
    for (const write of ahead) (this.#awaited ??= new Set()).add(write);
    this.#reads = withItem(this.#reads, { done, ahead });
  }

  /**
   * Tries writes on `update` until none is left, the update is full, or the batch no longer `hasTime`.
   * Returns whether the store must get the update. If so, one of `confirm`, `fail` and `retry` must follow.
   */
  fill(update: PendingUpdate, hasTime: () => boolean): boolean {
    this.#pending = update;
    this.#readsInUpdate = this.#reads.length;
    const isRead = update.base === UNKNOWN_ENTRY || this.isReserved || (this.#readsGoFirst && this.#hasReadyRead());
    const wasHeld = this.#waiting?.isHeld;
    this.#readsGoFirst = false;
    if (!isRead) this.#tryWrites(update, hasTime);

    const endsHold = wasHeld && !this.#waiting!.isHeld;
    if (isRead) update.turn = 'none';
    else if (this.#waiting?.wantsHold && !endsHold) update.turn = 'hold';
    else update.turn = update.writes.length > 0 || this.#isInLine || endsHold ? 'take' : 'none';
    if (isRead || update.next || update.turn !== 'none' || this.#hasReadyRead()) return true;
    this.#pending = undefined;
    return false;
  }

  /** Answers the writes of the update, which is stored. */
  confirm(): void {
    const { writes, outcomes, state } = this.#endUpdate(true);
    for (let index = 0; index < writes.length; index++) {
      const write = writes[index]!;
      const outcome = outcomes[index]!;
      this.#awaited?.delete(write);
      if (typeof outcome === 'number') {
        write.writer.onApplied(write, outcome, index + 1 < writes.length && covers(writes, outcomes, index));
      } else if (outcome.kind === 'repeated') write.writer.onApplied(write, outcome.version, false);
      else if (outcome.kind === 'refused') write.writer.onRefused(write, outcome.error);
      else if (outcome.kind === 'skipped') write.writer.onSkipped(write);
      else write.writer.onConflict(write, snapshotOf(state));
    }
  }

  /** Refuses the writes of the update, which the store refused, except for repeats that an earlier commit holds. */
  fail(error: MillraceError, store: RecordStore): void {
    const { writes, outcomes, base, next, turn } = this.#endUpdate(false);
    this.#isInLine = this.#wasInTransaction = false;
    for (const [index, write] of writes.entries()) {
      const outcome = outcomes[index]!;
      const lastWrite = typeof outcome === 'object' && outcome.kind === 'repeated' && store.lastWriteOf(write, base);
      this.#awaited?.delete(write);
      if (lastWrite && lastWrite.id >= write.id) write.writer.onApplied(write, lastWrite.version, false);
      else write.writer.onRefused(write, isForgotten(outcome) ? outcome.error : error);
    }
    // An update that only reads has a `next` if the record has expired, which holds even if that cannot be stored.
    if (turn === 'none') this.answerReads(next ?? error);
  }

  /** Puts the writes of the update back, to be tried again. */
  retry(): void {
    const { writes } = this.#endUpdate(false);
    if (this.isWaiting) this.#waiting!.retry(writes);
    else this.#writes = [...writes, ...this.#writes];
  }

  /** Answers the reads that came before the last update was made, and have no write ahead of them. */
  answerReads(result: Entry | MillraceError): void {
    if (!(result instanceof MillraceError)) this.#readsGoFirst = false;
    if (this.#readsInUpdate === 0) return;
    const ready = this.#removeReads((read, index) => index < this.#readsInUpdate && this.#isReady(read));
    if (ready.length === 0) return;
    const state = result instanceof MillraceError ? result : snapshotOf(result);
    for (const { done } of ready) done(state);
  }

  /** Fails every write and read, because the record cannot be read. */
  failAll(error: MillraceError): void {
    if (this.#pending) this.retry();
    this.#failChosen(
      () => true,
      () => error,
    );
    this.#waiting = undefined;
    this.#isInLine = false;
  }

  /** Called each time that the store is out of reach. Fails the requests that have waited longer than `outageMs`. */
  expire(outageMs: number): void {
    const now = performance.now();
    const since = (this.#stalledSince ??= new WeakMap());
    const isOverdue = (waiting: object): boolean => {
      if (!since.has(waiting)) since.set(waiting, now);
      return now - since.get(waiting)! > outageMs;
    };
    const message = `The store could not be reached for ${outageMs} ms (limits.outageMs)`;
    this.#failChosen(isOverdue, () => new MillraceError('UNAVAILABLE', message, { topic: this.name }));
  }

  #tryWrites(update: PendingUpdate, hasTime: () => boolean): void {
    this.#waiting?.fill(update, () => hasRoom(update, hasTime));
    if (this.#waiting?.isHeld) return;
    const writes = this.#writes;
    let taken = 0;
    try {
      for (; taken < writes.length && hasRoom(update, hasTime); taken++) {
        const write = writes[taken]!;
        const wait = this.#waiting?.append(write) ? undefined : update.add(write);
        if (wait) (this.#waiting ??= this.#newWaitingWriters()).add(write, wait);
      }
    } finally {
      this.#writes = taken === writes.length ? NONE : writes.slice(taken);
    }
  }

  #newWaitingWriters(): WaitingWriters {
    // A rule may answer after `failAll` has dropped the writes.
    const waiting: WaitingWriters = new WaitingWriters(() => this.#waiting === waiting && this.#onRuleAnswered(this));
    return waiting;
  }

  #endUpdate(isStored: boolean): PendingUpdate {
    const update = this.#pending!;
    this.#pending = undefined;
    if (isStored) this.#wasInTransaction = false;
    if (update.turn === 'none') return update;
    this.#isInLine = this.#readsGoFirst = !isStored;
    if (isStored) this.#stalledSince = undefined;
    if (update.turn === 'hold' && isStored) this.#waiting!.isHeld = true;
    return update;
  }

  #failChosen(isChosen: (request: object) => boolean, errorOf: () => MillraceError): void {
    const chosen = new Set([...(this.#waiting?.remove(isChosen) ?? NONE), ...this.#writes.filter(isChosen)]);
    const reads = this.#removeReads(isChosen);
    this.#writes = this.#writes.filter((write) => !chosen.has(write));
    if (chosen.size > 0) this.#isInLine = false;
    for (const write of chosen) {
      this.#awaited?.delete(write);
      refuseUnchecked(write, errorOf());
    }
    for (const { done } of reads) done(errorOf());
  }

  #removeReads(isChosen: (read: Read, index: number) => boolean): Read[] {
    const [chosen, left]: [Read[], Read[]] = [[], []];
    for (const [index, read] of this.#reads.entries()) (isChosen(read, index) ? chosen : left).push(read);
    this.#reads = left;
    this.#readsInUpdate = 0;
    return chosen;
  }

  #hasReadyRead(): boolean {
    return this.#reads.length > 0 && this.#reads.some((read) => this.#isReady(read));
  }

  #isReady({ ahead }: Read): boolean {
    return !ahead.some((write) => this.#awaited!.has(write));
  }
}

/** Every update gets at least one write. */
function hasRoom({ writes, start, end }: PendingUpdate, hasTime: () => boolean): boolean {
  return writes.length === 0 || (end - start < MAX_CHANGE_BYTES && hasTime());
}

/** Whether the write was sent too long ago to tell if it was applied, which no failure of the store changes. */
function isForgotten(outcome: WriteOutcome): outcome is Extract<WriteOutcome, { kind: 'refused' }> {
  if (typeof outcome === 'number' || outcome.kind !== 'refused') return false;
  return outcome.error instanceof MillraceError && outcome.error.code === 'OUTCOME_UNKNOWN';
}

export function snapshotOf({ version, stamp, value }: Entry): RecordSnapshot {
  return { version, stamp, value: value?.bytes };
}

/** Refuses a write without having seen the record's entry. A repeat may have been applied when it was first sent. */
function refuseUnchecked(write: Write, error: MillraceError): void {
  const isRepeat = write.age > 0;
  write.writer.onRefused(
    write,
    isRepeat ? new MillraceError('OUTCOME_UNKNOWN', `${error.message}, and may hold the write`) : error,
  );
}

/**
 * Whether confirming the next write also confirms the one at `index`, which then needs no message of its own. That holds
 * for consecutive writes of one writer that made consecutive versions.
 */
function covers(writes: readonly Write[], outcomes: readonly WriteOutcome[], index: number): boolean {
  const [write, next] = [writes[index]!, writes[index + 1]!];
  if (outcomes[index + 1] !== (outcomes[index] as number) + 1) return false;
  return next.writer === write.writer && next.previous === write.id;
}
