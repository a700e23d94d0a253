import { eventToStore } from '../../history/stored-event.ts';
import { nextSlice } from '../../../support/slices.ts';
import { withItem } from '../../../support/with-item.ts';
import type { Transaction, TransactionListener } from '../adapter.ts';
import { PendingUpdate, type BatchParts } from '../pipeline/pending-update.ts';
import type { RecordQueue } from '../pipeline/record-queue.ts';
import { LARGE_VALUE_BYTES, maxCommitBytes, UNKNOWN_ENTRY, type Commit, type Entry } from '../pipeline/store.ts';
import { RuleWait } from '../pipeline/verdicts.ts';
import { decideIfRepeat, decideNew, holds, noteUnapplied, type Attempt, type Decision } from './decision.ts';

/** For how long one attempt may load large values that no earlier attempt has loaded. */
const LOAD_MS = 4;
const NONE: never[] = [];

/** A transaction from its arrival until it is answered. */
export class PendingTransaction implements Attempt {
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
  /** Whether other nodes may be waiting in a shared store for this node to write its records. */
  mayHaveTurns = false;
  /** Whether a shared store may have stored it without this node's hearing of it. */
  isInDoubt = false;
  /** What the latest attempt gave the store. Without a decision, the updates fetch the entries or ask for a hold. */
  updates: PendingUpdate[] & Pick<Commit, 'events'> = NONE;
  decision: Decision | undefined;
  /** Whether the updates ask a shared store to hold the records while the rules run. */
  asksForHold = false;
  /** The entries of all its records, as a shared store last found them at one moment. */
  #found: readonly Entry[] | undefined;
  /** How many of its records it has peeked at so far. */
  #peeked = 0;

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
    const failure = this.#found && this.#failureOn(this.#found, parts);
    this.updates = this.#updatesOf(failure ? this.written : this.queues, parts);
    const isKnown = this.updates.every(({ base }) => base !== UNKNOWN_ENTRY);
    this.asksForHold = isKnown && !failure && this.holdsForRules && !this.isHeldByStore;
    const decision = (this.decision = isKnown && !this.asksForHold ? this.#decide(parts, failure) : undefined);
    const turn = this.asksForHold || (decision?.kind === 'outdated' && decision.mayHold) ? 'hold' : 'take';
    for (let index = 0; index < this.updates.length; index++) {
      this.updates[index]!.turn = index < this.written.length && (decision || this.asksForHold) ? turn : 'none';
    }
    if (decision && decision.kind !== 'committed') noteUnapplied(this, decision.kind === 'refused');
  }

  /** Call it once it is answered. If it has waited long enough to be in V8's old generation, its updates need not follow. */
  dropAttempt(): void {
    this.updates = NONE;
    this.decision = undefined;
  }

  /** Takes the entries that a shared store found in place of those that `updates` were based on. */
  onFound(entries: readonly Entry[]): void {
    if (entries.length === this.queues.length && entries.length > this.written.length) this.#found = entries;
  }

  /**
   * Ends with the record that takes the values past the limit, since the transaction is then refused without the rest.
   * A store caches the large values that it loads here. So if loading takes long, the transaction steps aside with a
   * `RuleWait`, and gets further in its next attempt.
   */
  #updatesOf(queues: readonly RecordQueue[], parts: BatchParts): PendingUpdate[] {
    let updates: PendingUpdate[] = NONE;
    let spareBytes = maxCommitBytes(parts.config.limits);
    let deadline: number | undefined;
    for (const { name } of queues) {
      const isRetry = updates.length < this.#peeked;
      if (!isRetry) this.#peeked++;
      const update = new PendingUpdate(name, parts.store.peek(name, isRetry ? 'retry' : 'transaction'), parts);
      const size = update.state.value?.size ?? 0;
      updates = withItem(updates, update);
      if ((spareBytes -= size) < 0) break;
      if (size < LARGE_VALUE_BYTES) continue;
      parts.hasLargeWrite = true;
      if (isRetry) continue;
      const now = performance.now();
      // oxlint-disable-next-line typescript/only-throw-error -- A `RuleWait` is no failure.
      if (now > (deadline ??= now + LOAD_MS)) throw new RuleWait(nextSlice('load'));
    }
    return updates;
  }

  /**
   * Decides on the found entries, if a record that is only read was not as the transaction requires. The store is then
   * asked only about the written records, which show a repeat. Other nodes do not wait for a reader, so a busy record
   * could otherwise change before every try, and no decision would ever stand.
   */
  #failureOn(found: readonly Entry[], parts: BatchParts): Decision | undefined {
    const { transaction, reads, events, isHolder, holdsForRules } = this;
    const updates = this.queues.map(({ name }, place) => new PendingUpdate(name, found[place]!, parts));
    if (reads.every((read) => read.place < this.written.length || holds(read, updates[read.place]!))) return undefined;
    return decideNew({ transaction, reads, events, isHolder, holdsForRules, updates }, parts.config.limits);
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

  #decide(parts: BatchParts, failure: Decision | undefined): Decision {
    const decision = failure ?? decideNew(this, parts.config.limits);
    if (decision.kind === 'committed' && this.events.length > 0) this.#addHistory(parts);
    if (decision.kind === 'committed') return decision;
    if (decision.kind === 'refused')
      this.updates = this.updates.map(({ name, base }) => new PendingUpdate(name, base, parts));
    return decideIfRepeat(this) ?? decision;
  }
}
