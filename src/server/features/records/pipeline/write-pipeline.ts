import { MillraceError } from '../../../../protocol/errors.ts';
import { MessageWriter } from '../../../../protocol/message-writer.ts';
import { StoreReadError } from '../../../adapters/read-failures.ts';
import type { Config } from '../../../config/config.ts';
import { FairQueue } from '../../../support/fair-queue.ts';
import { RenewedMap } from '../../../support/renewed-map.ts';
import { withItem } from '../../../support/with-item.ts';
import type {
  RecordSink,
  Scan,
  ScanCallback,
  StateCallback,
  Transaction,
  TransactionListener,
  Write,
  Writer,
} from '../adapter.ts';
import type { PendingTransaction } from '../transactions/pending-transaction.ts';
import { TransactionScheduler } from '../transactions/scheduler.ts';
import { Overtaking } from './overtaking.ts';
import { PendingUpdate, type BatchParts } from './pending-update.ts';
import { RecordQueue } from './record-queue.ts';
import { hasExpired, type CommitOutcome, type RecordStore } from './store.ts';
import { RuleWait } from './verdicts.ts';

/** A batch takes in no more records after this long or this many bytes, so that the event loop is not held up. */
const BATCH_MS = 4;
const BATCH_BYTES = 8 * 1024 * 1024;
/** A batch takes in no more transactions once they have this many records, since the clock is not read for each. */
const TRANSACTION_RECORDS = 512;
/** Subscribers cannot skip events, and get those of a batch at once, so it holds far fewer bytes of them than of values. */
const EVENT_WEIGHT = 32;
const NONE: never[] = [];
const RESOLVED = Promise.resolve();

/**
 * Orders the writes to each record, and commits them to a store in batches. A write travels like this:
 *
 * 1. `write` adds it to its record's `RecordQueue`.
 * 2. When no batch is being stored, the next one starts. For each queue that is ready, the record's stored entry is
 *    read, and the queued writes are tried on top of it in a `PendingUpdate`. That recognises writes which were applied
 *    before, checks conditions and access rules, and builds the new entry and the messages for subscribers. A write
 *    whose rule is async steps aside, into `WaitingWriters`, and is tried again once the rule has answered.
 * 3. The store gets the updates of all those records in one call. What arrives meanwhile waits for the next batch.
 * 4. Once an update is stored, its writers are answered, its changes go to the sink, which sends them to subscribers,
 *    and then the record's reads are answered.
 *
 * A transaction takes the same steps with an update for each of its records, and the store gets those as one commit.
 * Reads and scans go through the same batches, so answers, changes and results form one ordered stream.
 *
 * If another node wrote first, the same writes are tried again on the entry that it stored. If the store is out of
 * reach, they are tried again for `limits.outageMs`. If the store refuses a commit, its writes fail. If the store
 * cannot read a record, that record's writes and reads fail, and the rest of the batch goes on.
 */
export class WritePipeline {
  readonly #store: RecordStore;
  readonly #parts: BatchParts;
  /** By record name. A queue exists only while a write or a read waits in it. */
  readonly #queues = new RenewedMap<string, RecordQueue>();
  #sink!: RecordSink;
  /** The queues that can go into the next batch. */
  #ready: RecordQueue[] = [];
  readonly #overtaking = new Overtaking<RecordQueue>();
  readonly #scans = new FairQueue<{ scan: Scan; done: ScanCallback }>();
  readonly #transactions: TransactionScheduler;
  #isRunning = false;
  /** How many pieces of work the batch has begun, and when it must stop, by `performance.now`. */
  #tries = 0;
  #deadline = 0;
  #onIdle: (() => void) | undefined;

  constructor(store: RecordStore, config: Config) {
    this.#store = store;
    this.#parts = { store, config, messages: new MessageWriter(), hasLargeWrite: false };
    this.#transactions = new TransactionScheduler({
      parts: this.#parts,
      sink: () => this.#sink,
      queueOf: (name) => this.#queues.get(name) ?? this.#addQueue(name),
      review: (queue) => this.#review(queue),
      scheduleBatch: () => this.#scheduleBatch(),
    });
  }

  deliverTo(sink: RecordSink): void {
    this.#sink = sink;
  }

  write(write: Write): void {
    this.#queueOf(write.name, ownerOf(write.writer)).addWrite(write);
  }

  transact(transaction: Transaction, listener: TransactionListener): void {
    this.#transactions.add(transaction, listener);
  }

  read(name: string, done: StateCallback, connection?: object): void {
    this.#queueOf(name, connection).addRead(done, connection);
  }

  scan(scan: Scan, done: ScanCallback): void {
    this.#scans.push(scan.connection, { scan, done });
    this.#scheduleBatch();
  }

  /** Finishes the batch under way, and closes the store. Requests that are not in that batch get no answer. */
  async close(): Promise<void> {
    await new Promise<void>((resolve) => {
      this.#onIdle = resolve;
      if (!this.#isRunning) resolve();
    });
    await this.#store.close();
  }

  /** The record's queue, which is in line for a batch from now on. */
  #queueOf(name: string, connection?: object): RecordQueue {
    const queue = this.#queues.get(name) ?? this.#addQueue(name);
    const isNew = !queue.isScheduled;
    this.#makeReady(queue);
    if (connection) this.#overtaking.onRequest(this.#ready, connection, isNew);
    return queue;
  }

  #addQueue(name: string): RecordQueue {
    const queue = new RecordQueue(name, this.#makeReady);
    this.#queues.set(name, queue);
    return queue;
  }

  readonly #makeReady = (queue: RecordQueue): void => {
    if (queue.isScheduled) return;
    queue.isScheduled = true;
    this.#ready = withItem(this.#ready, queue);
    this.#scheduleBatch();
  };

  #scheduleBatch(): void {
    if (this.#isRunning || this.#onIdle) return;
    this.#isRunning = true;
    // A microtask runs after all the messages of this event loop turn are handled, and before their answers are sent.
    void RESOLVED.then(this.#runBatch);
  }

  readonly #runBatch = (): void => {
    this.#parts.messages.clear();
    const transactions = this.#transactions.hasWork ? this.#prepareTransactions() : NONE;
    const ready = this.#ready;
    let queues: RecordQueue[] = [];
    let commits: PendingUpdate[][] = transactions.map(({ updates }) => updates);
    this.#ready = [];
    this.#overtaking.onBatchStart();
    this.#startClock();
    let taken = 0;
    for (let bytes = 0; taken < ready.length && bytes < BATCH_BYTES && this.#hasTime();) {
      const queue = ready[taken++]!;
      const update = this.#prepare(queue);
      if (!update) continue;
      queues = withItem(queues, queue);
      commits = withItem(commits, [update]);
      bytes += update.state.value?.size ?? 0;
    }
    this.#overtaking.onBatch(taken, ready.length - taken);
    if (taken < ready.length) this.#ready = ready.slice(taken).concat(this.#ready);

    if (commits.length === 0) return this.#runScan();
    this.#store.commit(commits, (outcomes) => {
      let index = 0;
      for (const transaction of transactions) this.#transactions.settle(transaction, outcomes[index++]);
      for (const queue of queues) this.#settle(queue, commits[index]![0]!, outcomes[index++]);
      this.#runScan();
    });
  };

  /** Transactions come first in a batch, and have time and bytes of their own. */
  #prepareTransactions(): PendingTransaction[] {
    const prepared: PendingTransaction[] = [];
    let [records, bytes] = [0, 0];
    this.#startClock();
    while (this.#transactions.hasWork && records < TRANSACTION_RECORDS && bytes < BATCH_BYTES && this.#hasTime()) {
      const transaction = this.#transactions.next();
      if (!transaction) continue;
      prepared.push(transaction);
      records += transaction.updates.length;
      for (const { state } of transaction.updates) bytes += state.value?.size ?? 0;
      for (const { body } of transaction.updates.events ?? NONE) {
        records++;
        bytes += EVENT_WEIGHT * body.length;
      }
    }
    return prepared;
  }

  #startClock(): void {
    this.#tries = 0;
    this.#deadline = performance.now() + BATCH_MS * (this.#store.batchShare ?? 1);
    this.#parts.hasLargeWrite = false;
  }

  /** Called before each piece of a batch's work. Among small writes it reads the clock only every eighth time. */
  readonly #hasTime = (): boolean => {
    if ((this.#tries % 8 === 7 || this.#parts.hasLargeWrite) && performance.now() > this.#deadline) return false;
    this.#tries++;
    return true;
  };

  /** Tries a queue's writes. Returns nothing if all wait for access rules, or the record is loading or cannot be read. */
  #prepare(queue: RecordQueue): PendingUpdate | undefined {
    if (queue.isInTransaction) return void this.#ready.push(queue);
    try {
      const update = new PendingUpdate(queue.name, this.#store.peek(queue.name, 'queue'), this.#parts);
      if (queue.fill(update, this.#hasTime)) return update;
    } catch (error) {
      if (error instanceof RuleWait) return void error.answered!.then(() => this.#resume(queue));
      if (!(error instanceof StoreReadError)) throw error;
      queue.failAll(error);
    }
    this.#requeue(queue);
    return undefined;
  }

  /** For a queue that has stayed scheduled, but out of the line, while its record was loading. */
  #resume(queue: RecordQueue): void {
    this.#ready.push(queue);
    this.#scheduleBatch();
  }

  /** Acts on the store's outcome for one record: answers its requests, or leaves them queued for another try. */
  #settle(queue: RecordQueue, update: PendingUpdate, outcome: CommitOutcome): void {
    if (outcome === undefined) {
      queue.confirm();
      if (update.next) this.#sink.deliver(update.name, update);
      queue.answerReads(update.state);
    } else if (typeof outcome === 'string') {
      const { outageMs } = this.#parts.config.limits;
      // The store may hold these writes. An age above 0 makes them repeats, and this one covers all the time that they
      // can wait.
      if (outcome === 'inDoubt' && (update.next || update.lastWrites.length > 0)) {
        for (const write of update.writes) write.age += outageMs;
      }
      queue.retry();
      if (outcome !== 'again') queue.expire(outageMs);
    } else if (outcome instanceof StoreReadError) {
      queue.failAll(outcome);
    } else if (outcome instanceof MillraceError) {
      queue.fail(outcome, this.#store);
    } else {
      // The store has another entry than was expected, since another node wrote first or this one had not cached it.
      queue.retry();
      if (!hasExpired(outcome[0]!, this.#store)) queue.answerReads(outcome[0]!);
    }
    this.#requeue(queue);
  }

  /** Puts a queue in line for another batch, leaves it to wait for a rule, or drops it. */
  #requeue(queue: RecordQueue): void {
    queue.isScheduled = queue.hasWork;
    if (queue.isScheduled) this.#ready.push(queue);
    else if (!queue.isInUse) this.#queues.delete(queue.name);
    if (queue.line.length > 0) this.#transactions.wake(queue);
  }

  /** The same for a queue that a transaction has changed, which may be in line already. */
  #review(queue: RecordQueue): void {
    if (queue.hasWork) this.#makeReady(queue);
    else if (!queue.isScheduled && !queue.isInUse) this.#queues.delete(queue.name);
    this.#transactions.wake(queue);
  }

  /** Runs one scan per batch, so that neither scans nor writes can starve the other. */
  #runScan(): void {
    const next = this.#onIdle ? undefined : this.#scans.shift();
    if (!next) return this.#endBatch();
    this.#store.scan(next.scan, (page) => {
      next.done(page);
      this.#endBatch();
    });
  }

  #endBatch(): void {
    this.#isRunning = !this.#onIdle && (this.#ready.length > 0 || !this.#scans.isEmpty || this.#transactions.hasWork);
    if (this.#isRunning) setImmediate(this.#runBatch);
    else this.#onIdle?.();
  }
}

/** The clients of an edge share a connection, but each has a turn of its own. */
function ownerOf(writer: Writer): object {
  return writer.isRemote ? writer : writer.connection;
}
