import type { Transaction } from '../adapter.ts';
import { PendingUpdate, type BatchParts } from '../pipeline/pending-update.ts';
import type { RecordQueue, Turn } from '../pipeline/record-queue.ts';
import { UNKNOWN_ENTRY } from '../pipeline/store.ts';
import { decide, type Attempt, type Decision } from './decision.ts';

/** A transaction from its arrival until it is answered. */
export class PendingTransaction implements Turn {
  readonly transaction: Transaction;
  /** Those of the records that it writes, and then those of the records that it only reads. */
  readonly queues: readonly RecordQueue[];
  readonly written: readonly RecordQueue[];
  readonly arrivedAt = performance.now();
  /** Whether it is in line for a batch, or in one. */
  isScheduled = false;
  /** Whether it has taken over the hold that its client's previous try was given. */
  isHolder = false;
  /** Whether other writes wait for one run of its async rules, because the records keep changing under them. */
  holdsForRules = false;
  /** Whether a shared store is holding its records for this node. */
  isHeldByStore = false;
  /** Whether a shared store may be keeping this node's turn at its records. */
  mayHaveTurns = false;
  /** Whether a shared store may have stored it without this node's hearing of it. */
  isInDoubt = false;
  /** What the latest attempt gave the store. Without a decision, the updates fetch the entries or ask for a hold. */
  updates: PendingUpdate[] = [];
  decision: Decision | undefined;
  /** Whether the updates ask a shared store to hold the records while the rules run. */
  asksForHold = false;

  readonly #subjects: Attempt['subjects'];

  constructor(transaction: Transaction, queueOf: (name: string) => RecordQueue) {
    const { writer, writes, reads, events } = transaction;
    this.transaction = transaction;
    this.written = writes.map(({ name }) => queueOf(name));
    this.queues =
      reads.length > 0 ? [...new Set([...this.written, ...reads.map(({ name }) => queueOf(name))])] : this.written;
    this.#subjects = {
      reads: reads.map(({ name }) => ({ name, writer })),
      events: events.map(({ name, data }) => ({ name, writer, data })),
    };
  }

  /** Sets `updates` and `decision`. Throws a `RuleWait`, or a `StoreReadError` if a record cannot be read. */
  attempt(parts: BatchParts): void {
    const { transaction } = this;
    const bases = this.queues.map(({ name }) => parts.store.peek(name));
    const newUpdates = (): PendingUpdate[] =>
      this.queues.map(({ name }, at) => new PendingUpdate(name, bases[at]!, parts));
    this.updates = newUpdates();
    this.decision = undefined;
    const isKnown = !bases.includes(UNKNOWN_ENTRY);
    this.asksForHold = isKnown && this.holdsForRules && !this.isHeldByStore;
    if (isKnown && !this.asksForHold) {
      const updates = new Map(this.updates.map((update) => [update.name, update]));
      const { limits } = parts.config;
      this.decision = decide({ transaction, updates, subjects: this.#subjects, isHeld: this.holdsForRules, limits });
    }

    const { decision } = this;
    if (decision?.kind === 'refused') this.updates = newUpdates();
    // One who may hold the records is first in line anyway, and would otherwise never let the others have a turn.
    if (decision?.kind === 'outdated' && this.isHolder) this.decision = { ...decision, mayHold: false };
    const turn = this.asksForHold || (this.decision?.kind === 'outdated' && this.decision.mayHold) ? 'hold' : 'take';
    for (const [index, update] of this.updates.entries()) {
      const write = transaction.writes[index];
      update.turn = write && (decision || this.asksForHold) ? turn : 'none';
      if (write && decision && decision.kind !== 'committed') update.leaveUnapplied(write, decision.kind === 'refused');
    }
  }
}
