import type { MillraceError } from '../../../../protocol/errors.ts';
import type { Position } from '../../../../protocol/events.ts';
import { MAX_TIMER_MS } from '../../../../session/timers.ts';
import { MemoryTable } from '../../../adapters/local/memory-table.ts';
import type { Row, Table } from '../../../adapters/local/table.ts';
import type { ReadFailures } from '../../../adapters/read-failures.ts';
import type { CommitEvent, HistoryPage, HistoryQuery, HistorySink, NewEvent } from '../adapter.ts';
import { mayBeForgotten, unknownEmit } from '../emit-key.ts';
import { endOfEpoch, withNewEpoch } from '../epochs.ts';
import { takeBatch } from '../stored-event.ts';
import { PageReader } from './page-reader.ts';
import { PendingAppend } from './pending-append.ts';
import { HEAD_KEY, METADATA_KEY, readJson, type LogMetadata } from './rows.ts';

/** A batch answers no more reads after this long, so that the event loop is not held up. */
const READ_MS = 4;
/**
 * Bounds on the delay of the sweep timer. Expired events are also swept before each read, so the timer only frees
 * space, and need not be prompt.
 */
const SWEEP_MS = { min: 250, max: MAX_TIMER_MS };
/** How long until the sweep goes back to the names that it could not read. */
const SWEEP_RETRY_MS = 10_000;

/** Rows of records that must be written together with some events. */
interface JoinedWrite {
  readonly rows: readonly Row[];
  readonly events: readonly CommitEvent[];
  readonly done: (error?: MillraceError) => void;
}

/**
 * One log of history in a table. Events are stored in batches: those that arrive while a batch is being stored go into
 * the next. Reads are answered between batches, which keeps them in order with the delivery of new events.
 *
 * A position in the log is an epoch and an event's number. A new epoch starts whenever a number may come to mean
 * another event, as after a restart. A failed write fails its whole batch. A failed read fails only the emit or the
 * page that needed it.
 */
export class TableLog {
  sink: HistorySink | undefined;
  readonly #log: number;
  readonly #table: Table;
  readonly #graceMs: number;
  readonly #failures: ReadFailures;
  readonly #openedAt = performance.now();
  readonly #appends: NewEvent[] = [];
  readonly #reads: { query: HistoryQuery; done: (page: HistoryPage | MillraceError) => void }[] = [];
  /** The number of the last stored event. */
  #head: number;
  #metadata: LogMetadata;
  /**
   * The number of the last event from before this process, or before the last `resetEpochs`. The table may be an old
   * copy, so later events get a new epoch.
   */
  #inherited: number;
  #hasOwnEpoch: boolean;
  #isMetadataStored: boolean;
  /** Nothing expires before this time. */
  #earliest = 0;
  #timer: NodeJS.Timeout | undefined;
  #retryTimer: NodeJS.Timeout | undefined;
  /** Whether the next sweep starts from the beginning, to find the names that an earlier one skipped. */
  #isRetryDue = false;
  #joined: JoinedWrite | undefined;
  #isRunning = false;
  #onEpochsReset: ((head: Position | MillraceError) => void) | undefined;
  #onIdle: (() => void) | undefined;

  /** `graceMs` is how long a name is remembered after its last event has expired, and an emit's key after its use. */
  constructor(log: number, table: Table, graceMs: number, failures: ReadFailures) {
    this.#failures = failures;
    this.#log = log;
    this.#table = table;
    this.#graceMs = graceMs;
    this.#head = this.#inherited = readJson<number>(table, HEAD_KEY) ?? 0;
    const stored = readJson<LogMetadata>(table, METADATA_KEY);
    this.#metadata = stored ?? this.#withNewEpoch({ epochs: [], forgotten: [] });
    this.#hasOwnEpoch = !stored;
    this.#isMetadataStored = stored !== undefined;
    if (stored) this.#planSweep();
  }

  append(event: NewEvent): void {
    this.#appends.push(event);
    this.#scheduleBatch();
  }

  /**
   * Writes `rows` to the table and appends `events`, all or none, even while the log is closing. `done` is called before
   * the events are delivered, and before the next call of this.
   */
  appendWith(rows: readonly Row[], events: readonly CommitEvent[], done: JoinedWrite['done']): void {
    this.#joined = { rows, events, done };
    if (this.#isRunning) return;
    this.#isRunning = true;
    this.#runBatch();
  }

  head(): Position {
    // A client may keep this position, and must find its epoch again after a restart.
    if (!this.#isMetadataStored) this.#scheduleBatch();
    return this.#position();
  }

  read(query: HistoryQuery, done: (page: HistoryPage | MillraceError) => void): void {
    this.#reads.push({ query, done });
    this.#scheduleBatch();
  }

  /** Forgets all epochs and starts a new one, so that every position given out so far is unknown. */
  resetEpochs(done: (head: Position | MillraceError) => void): void {
    this.#onEpochsReset = done;
    this.#scheduleBatch();
  }

  /** Stores what has been appended. Reads get no more answers. */
  close(): Promise<void> {
    clearTimeout(this.#timer);
    clearTimeout(this.#retryTimer);
    return new Promise((resolve) => {
      this.#onIdle = resolve;
      if (!this.#isRunning) resolve();
    });
  }

  #position(): Position {
    return [this.#log, this.#metadata.epochs.at(-1)![0], this.#head];
  }

  #withNewEpoch({ epochs, forgotten }: LogMetadata): LogMetadata {
    return { epochs: withNewEpoch(epochs, this.#head), forgotten };
  }

  #scheduleBatch(): void {
    if (this.#isRunning || this.#onIdle) return;
    this.#isRunning = true;
    // A microtask runs after all the messages of this event loop turn are handled, and before their answers are sent.
    queueMicrotask(this.#runBatch);
  }

  readonly #runBatch = (): void => {
    const now = Date.now();
    const batch = takeBatch(this.#appends);
    if (this.#isRetryDue) this.#earliest = 0;
    this.#isRetryDue = false;
    let refusals: Map<NewEvent, MillraceError> | undefined;
    const pending = new PendingAppend(this.#table, this.#head, this.#metadata, this.#earliest);
    const onEpochsReset = this.#onEpochsReset;
    this.#onEpochsReset = undefined;
    const joined = this.#joined;
    this.#joined = undefined;
    const finish = (error?: MillraceError): void => {
      joined?.done(error);
      if (!error) this.#adopt(pending);
      if (!error && onEpochsReset) this.#inherited = this.#head;
      onEpochsReset?.(error ?? this.#position());
      for (const event of batch) event.listener.onStored(event, refusals?.get(event) ?? error);
      const isBehind = !error && this.#earliest <= now;
      if (!isBehind) this.#answerReads();
      this.#endBatch(isBehind);
    };
    try {
      if (onEpochsReset) pending.setMetadata(this.#withNewEpoch({ ...this.#metadata, epochs: [] }));
      else if ((batch.length > 0 || joined) && !this.#hasOwnEpoch)
        pending.setMetadata(this.#withNewEpoch(this.#metadata));
      else if (!this.#isMetadataStored) pending.setMetadata(this.#metadata);
      pending.sweep(now, this.#graceMs, this.#onSweepFailure);
    } catch (cause) {
      return finish(this.#failures.report(cause));
    }
    for (const event of batch) {
      try {
        if (!this.#add(pending, event, now)) (refusals ??= new Map()).set(event, unknownEmit());
      } catch (cause) {
        (refusals ??= new Map()).set(event, this.#failures.report(cause, event.name));
      }
    }
    try {
      for (const event of joined?.events ?? []) pending.append(event, now);
    } catch (cause) {
      return finish(this.#failures.report(cause));
    }
    const rows = joined ? joined.rows.concat(pending.toRows()) : pending.toRows();
    if (rows.length === 0) finish();
    else this.#table.write(rows, finish);
  };

  /** Returns false for an event that was sent before, and whose outcome the log cannot tell. */
  #add(pending: PendingAppend, event: NewEvent, now: number): boolean {
    if (!event.emitKey) {
      pending.append(event, now);
      return true;
    }
    const intactSince = this.#table instanceof MemoryTable ? this.#openedAt : -Infinity;
    return pending.appendOnce(event, now, this.#graceMs, mayBeForgotten(event.emitKey, this.#graceMs, intactSince));
  }

  readonly #onSweepFailure = (cause: unknown, name: string): void => {
    this.#failures.report(cause, name);
    this.#retryTimer ??= setTimeout(() => {
      this.#retryTimer = undefined;
      this.#isRetryDue = true;
      this.#scheduleBatch();
    }, SWEEP_RETRY_MS).unref();
  };

  /** Takes over the state of a batch that has been stored, and delivers its events to subscribers. */
  #adopt({ head, metadata, earliest, events }: PendingAppend): void {
    const after = this.#position();
    const isSooner = earliest < this.#earliest;
    this.#head = head;
    this.#metadata = metadata;
    this.#isMetadataStored = true;
    this.#earliest = earliest;
    if (isSooner) this.#planSweep();
    if (events.length === 0) return;
    this.#hasOwnEpoch = true;
    this.sink?.deliver(after, this.#position(), events);
  }

  #answerReads(): void {
    const deadline = performance.now() + READ_MS;
    const reads = this.#onIdle ? 0 : this.#reads.length;
    let answered = 0;
    while (answered < reads && performance.now() < deadline) {
      const { query, done } = this.#reads[answered++]!;
      done(this.#readPage(query));
    }
    this.#reads.splice(0, answered);
  }

  #readPage(query: HistoryQuery): HistoryPage | MillraceError {
    const head = this.#position();
    const { epochs, forgotten } = this.#metadata;
    const [, epoch, number] = query.from;
    const end = endOfEpoch(epochs, epoch, this.#head);
    if (end === undefined || number > end) {
      return { events: [], next: [this.#log, head[1], end ?? this.#inherited], head, lost: 0, forgotten };
    }
    try {
      const reader = new PageReader(this.#table, query);
      const next = reader.read(head);
      return { events: reader.events, next, head, lost: reader.lost, forgotten };
    } catch (cause) {
      return this.#failures.report(cause, query.selector);
    }
  }

  #endBatch(isBehind: boolean): void {
    const hasWrites = this.#appends.length > 0 || this.#joined !== undefined || this.#onEpochsReset !== undefined;
    this.#isRunning = hasWrites || (!this.#onIdle && (isBehind || this.#reads.length > 0));
    if (this.#isRunning) setImmediate(this.#runBatch);
    else if (this.#onIdle) this.#onIdle();
    else if (!this.#timer) this.#planSweep();
  }

  #planSweep(): void {
    if (this.#earliest === Infinity || this.#onIdle) return;
    clearTimeout(this.#timer);
    const delay = Math.min(Math.max(this.#earliest - Date.now(), SWEEP_MS.min), SWEEP_MS.max);
    this.#timer = setTimeout(() => {
      this.#timer = undefined;
      this.#scheduleBatch();
    }, delay).unref();
  }
}
