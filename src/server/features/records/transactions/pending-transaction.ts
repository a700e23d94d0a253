import { eventToStore } from '../../history/stored-event.ts';
import type { Transaction, TransactionListener } from '../adapter.ts';
import { PendingUpdate, type BatchParts } from '../pipeline/pending-update.ts';
import type { RecordQueue, Turn } from '../pipeline/record-queue.ts';
import { UNKNOWN_ENTRY, type Commit } from '../pipeline/store.ts';
import { decideIfRepeat, decideNew, type Attempt, type Decision } from './decision.ts';

const NONE: never[] = [];

/** A transaction from its arrival until it is answered. */
export class PendingTransaction implements Turn, Attempt {
  readonly transaction: Transaction;
  readonly listener: TransactionListener;
  readonly reads: Attempt['reads'] = NONE;
  readonly events: Attempt['events'] = NONE;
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
  updates: PendingUpdate[] & Pick<Commit, 'events'> = NONE;
  decision: Decision | undefined;
  /** Whether the updates ask a shared store to hold the records while the rules run. */
  asksForHold = false;

  constructor(transaction: Transaction, listener: TransactionListener, queueOf: (name: string) => RecordQueue) {
    const { writer, writes, reads, events } = transaction;
    this.transaction = transaction;
    this.listener = listener;
    this.queues = this.written = writes.map(({ name }) => queueOf(name));
    if (events.length > 0) this.events = events.map(({ name, data }) => ({ name, writer, data }));
    if (reads.length === 0) return;
    const places = new Map(writes.map(({ name }, place) => [name, place]));
    for (const { name } of reads) if (!places.has(name)) places.set(name, places.size);
    this.reads = reads.map(({ name, condition, expected }) => ({
      name,
      condition,
      expected,
      writer,
      place: places.get(name)!,
    }));
    if (places.size > writes.length) this.queues = Array.from(places.keys(), queueOf);
  }

  /** Sets `updates` and `decision`. Throws a `RuleWait`, or a `StoreReadError` if a record cannot be read. */
  attempt(parts: BatchParts): void {
    this.updates = this.queues.map(({ name }) => new PendingUpdate(name, parts.store.peek(name), parts));
    const isKnown = this.updates.every(({ base }) => base !== UNKNOWN_ENTRY);
    this.asksForHold = isKnown && this.holdsForRules && !this.isHeldByStore;
    const decision = (this.decision = isKnown && !this.asksForHold ? this.#decide(parts) : undefined);
    const turn = this.asksForHold || (decision?.kind === 'outdated' && decision.mayHold) ? 'hold' : 'take';
    for (let index = 0; index < this.updates.length; index++) {
      const update = this.updates[index]!;
      const write = this.transaction.writes[index];
      update.turn = write && (decision || this.asksForHold) ? turn : 'none';
      if (write && decision && decision.kind !== 'committed') update.leaveUnapplied(write, decision.kind === 'refused');
    }
  }

  /** The events with history become part of the commit. The others are published once it is stored. */
  #addHistory({ config: { topics } }: BatchParts): void {
    const { writer, events } = this.transaction;
    const stored = events.flatMap(({ name, data }) => {
      const settings = topics.settingsOf(name);
      return settings.history ? eventToStore(name, settings, writer.user.id, data) : [];
    });
    if (stored.length > 0) Object.assign(this.updates, { events: stored });
  }

  #decide(parts: BatchParts): Decision {
    const decision = decideNew(this, parts.config.limits);
    if (decision.kind === 'committed' && this.events.length > 0) this.#addHistory(parts);
    if (decision.kind === 'committed') return decision;
    if (decision.kind === 'refused')
      this.updates = this.updates.map(({ name, base }) => new PendingUpdate(name, base, parts));
    return decideIfRepeat(this) ?? decision;
  }
}
