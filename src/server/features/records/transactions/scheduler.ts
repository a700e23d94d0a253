import { MillraceError } from '../../../../protocol/errors.ts';
import { HOLD_MS } from '../../../../protocol/transactions.ts';
import { StoreReadError } from '../../../adapters/read-failures.ts';
import { FairQueue } from '../../../support/fair-queue.ts';
import { withItem, withoutItem } from '../../../support/with-item.ts';
import type { RecordSink, Transaction, TransactionListener } from '../adapter.ts';
import type { BatchParts } from '../pipeline/pending-update.ts';
import { snapshotOf, type RecordQueue } from '../pipeline/record-queue.ts';
import type { CommitOutcome } from '../pipeline/store.ts';
import { RuleWait } from '../pipeline/verdicts.ts';
import type { Decision } from './decision.ts';
import { PendingTransaction } from './pending-transaction.ts';

/** What the scheduler needs of the write pipeline. */
export interface Pipeline {
  readonly parts: BatchParts;
  sink(): RecordSink;
  /** Makes the record's queue if there is none. */
  readonly queueOf: (name: string) => RecordQueue;
  /** Puts the queue in line for a batch if it has work, and drops it if nothing waits in it. */
  review(queue: RecordQueue): void;
  scheduleBatch(): void;
}

/** Keeps the first place at some records for a client whose transaction is running again. */
class Hold {
  readonly writerId: string;
  readonly queues: readonly RecordQueue[];
  readonly timer: NodeJS.Timeout;

  constructor({ transaction, written }: PendingTransaction, onExpiry: (hold: Hold) => void) {
    this.writerId = transaction.writer.writerId;
    this.queues = written;
    this.timer = setTimeout(onExpiry, HOLD_MS, this).unref();
  }
}

/**
 * Brings transactions into the write pipeline's batches. A transaction joins the line of each of its records at one
 * moment, and is tried when it is first in all of them. So no two wait for each other, and none waits for ever. At a
 * record, transactions and single writes take turns.
 *
 * A transaction whose reads are outdated is answered, and its client runs it again. One that keeps losing gets a
 * **hold**: other writes to its records wait until its next try has come, or for `HOLD_MS`.
 */
export class TransactionScheduler {
  readonly #pipeline: Pipeline;
  readonly #ready = new FairQueue<PendingTransaction>();
  /** Since when the store has been out of reach, by `performance.now`. */
  #outageStart: number | undefined;

  constructor(pipeline: Pipeline) {
    this.#pipeline = pipeline;
  }

  get hasWork(): boolean {
    return !this.#ready.isEmpty;
  }

  add(transaction: Transaction, listener: TransactionListener): void {
    const pending = new PendingTransaction(transaction, listener, this.#pipeline.queueOf);
    pending.queues.forEach((queue, index) => queue.addTransaction(transaction.writes[index]));
    const hold = holdOf(pending);
    pending.isHolder = pending.isHeldByStore = pending.mayHaveTurns = hold !== undefined;
    this.#join(pending);
    if (hold) this.#endHold(hold, pending.written);
  }

  /** Call it when the first transaction in the record's line may have become ready. */
  wake({ line }: RecordQueue): void {
    const first = line[0];
    if (first instanceof PendingTransaction) this.#scheduleIfReady(first);
  }

  /** Tries the next transaction that is ready. If one is returned, the store must get its updates, and `settle` follow. */
  next(): PendingTransaction | undefined {
    const pending = this.#ready.shift();
    if (!pending) return undefined;
    pending.isScheduled = isReady(pending);
    if (!pending.isScheduled) return undefined;
    for (const queue of pending.written) queue.isReserved = true;
    try {
      pending.attempt(this.#pipeline.parts);
    } catch (error) {
      if (error instanceof RuleWait) this.#waitForRule(pending, error);
      else if (error instanceof StoreReadError) this.#fail(pending, error);
      else throw error;
      return undefined;
    }
    if (pending.updates.length === 0) {
      this.#answer(pending, pending.decision!);
      return undefined;
    }
    for (const queue of pending.queues) queue.isInTransaction = true;
    return pending;
  }

  /** Acts on the store's outcome: answers the transaction, or has it tried again. */
  settle(pending: PendingTransaction, outcome: CommitOutcome): void {
    const { decision } = pending;
    const isOutage = outcome === 'unreachable' || outcome === 'inDoubt';
    this.#outageStart = isOutage ? (this.#outageStart ?? performance.now()) : undefined;
    // If the store has sent newer entries, the transaction is tried again before any single write can outdate them.
    for (const queue of pending.queues) queue.endTransaction(!Array.isArray(outcome));
    if (outcome instanceof MillraceError) return this.#fail(pending, outcome);
    if (outcome === undefined && decision) return this.#answer(pending, decision);
    // Even a commit that only asks for a hold deletes those of its records that have expired.
    if (outcome === undefined) this.#deliverChanges(pending);
    if (Array.isArray(outcome)) pending.onFound(outcome);

    pending.mayHaveTurns ||= decision !== undefined || pending.asksForHold;
    pending.isHeldByStore ||= pending.asksForHold && outcome === undefined;
    if (isOutage && this.#isOverdue(pending, outcome)) return;
    pending.isScheduled = false;
    for (const queue of pending.queues) this.#pipeline.review(queue);
  }

  #join(pending: PendingTransaction): void {
    for (const queue of pending.queues) {
      if (pending.isHolder) queue.line = queue.line.toSpliced(isBusy(queue.line[0]) ? 1 : 0, 0, pending);
      else queue.line = withItem(queue.line, pending);
    }
    this.#scheduleIfReady(pending);
  }

  #scheduleIfReady(pending: PendingTransaction): void {
    if (pending.isScheduled || !isReady(pending)) return;
    pending.isScheduled = true;
    this.#ready.push(pending.transaction.writer, pending);
    this.#pipeline.scheduleBatch();
  }

  #answer(pending: PendingTransaction, decision: Decision): void {
    const { transaction, listener } = pending;
    pending.mayHaveTurns = false;
    if (decision.kind === 'refused') {
      listener.onRefused(decision.error);
    } else if (decision.kind === 'outdated') {
      listener.onOutdated(decision.changed.map(({ name, state }) => ({ ...snapshotOf(state), name })));
    } else {
      listener.onCommitted(transaction.recordCount > 0 ? decision.versions : []);
    }

    this.#deliverChanges(pending);
    if (decision.kind === 'committed' && (decision.isNew || pending.isInDoubt)) listener.onEventsDue();

    if (decision.kind === 'outdated' && decision.mayHold) {
      const hold = new Hold(pending, (expired) => this.#endHold(expired, []));
      for (const { line } of hold.queues) line.unshift(hold);
    }
    this.#finish(pending);
  }

  #deliverChanges({ updates }: PendingTransaction): void {
    const sink = this.#pipeline.sink();
    const changed = updates.every(({ next }) => next) ? updates : updates.filter(({ next }) => next);
    if (changed.length > 1) sink.deliverTogether(() => changed.forEach((update) => sink.deliver(update.name, update)));
    else if (changed[0]) sink.deliver(changed[0].name, changed[0]);
  }

  #fail(pending: PendingTransaction, error: MillraceError): void {
    const { transaction } = pending;
    const mayBeStored = transaction.writes.some(({ age }) => age > 0);
    pending.listener.onRefused(
      mayBeStored ? new MillraceError('OUTCOME_UNKNOWN', `${error.message}, and may hold the transaction`) : error,
    );
    this.#finish(pending);
  }

  #finish(pending: PendingTransaction): void {
    pending.queues.forEach((queue, index) => queue.removeTransaction(pending.transaction.writes[index]));
    this.#leave(pending);
    pending.dropAttempt();
  }

  #leave(pending: PendingTransaction): void {
    for (const queue of pending.queues) queue.line = withoutItem(queue.line, pending);
    for (const queue of pending.written) {
      if (!(queue.line[0] instanceof Hold)) queue.endReservation(pending.mayHaveTurns);
    }
    for (const queue of pending.queues) this.#pipeline.review(queue);
  }

  /** `kept` are the records that the holder's next try writes too. */
  #endHold(hold: Hold, kept: readonly RecordQueue[]): void {
    clearTimeout(hold.timer);
    const stillReserved = new Set(kept);
    for (const queue of hold.queues) {
      queue.line = withoutItem(queue.line, hold);
      if (!stillReserved.has(queue)) queue.endReservation(true);
    }
    for (const queue of hold.queues) this.#pipeline.review(queue);
  }

  /** The transaction steps aside until the rule has answered, unless the records have changed under it too often. */
  #waitForRule(pending: PendingTransaction, { answered }: RuleWait): void {
    const staysFirst = pending.isHolder || pending.holdsForRules || !answered;
    if (!staysFirst) this.#leave(pending);
    pending.holdsForRules = staysFirst;
    void Promise.resolve(answered).then(() => {
      pending.isScheduled = false;
      return staysFirst ? this.#scheduleIfReady(pending) : this.#join(pending);
    });
  }

  /** Called each time that the store is out of reach. Fails the transaction, and returns true, after `limits.outageMs`. */
  #isOverdue(pending: PendingTransaction, outcome: 'unreachable' | 'inDoubt'): boolean {
    const { outageMs } = this.#pipeline.parts.config.limits;
    const { transaction, decision } = pending;
    if (outcome === 'inDoubt' && decision) {
      pending.isInDoubt ||= decision.kind === 'committed' && decision.isNew;
      // An age above 0 makes the writes repeats, and this one covers all the time that they can wait.
      for (const write of transaction.writes) write.age += outageMs;
    }
    for (const queue of pending.written) queue.endReservation(false);
    if (performance.now() - Math.max(pending.arrivedAt, this.#outageStart!) <= outageMs) return false;
    const message = `The store could not be reached for ${outageMs} ms (limits.outageMs)`;
    this.#fail(pending, new MillraceError('UNAVAILABLE', message));
    return true;
  }
}

function holdOf({ queues, transaction }: PendingTransaction): Hold | undefined {
  for (const { line } of queues) {
    if (line[0] instanceof Hold && line[0].writerId === transaction.writer.writerId) return line[0];
  }
  return undefined;
}

function isReady(pending: PendingTransaction): boolean {
  return pending.queues.every((queue) => queue.line[0] === pending && queue.admitsTransaction);
}

/** Whether the first in a line has begun to use its place, so that not even a holder may go before it. */
function isBusy(first: object | undefined): boolean {
  return first instanceof Hold || (first instanceof PendingTransaction && first.isScheduled);
}
