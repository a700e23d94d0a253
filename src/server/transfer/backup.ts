import { MillraceError } from '../../protocol/errors.ts';
import type { Position } from '../../protocol/events.ts';
import { MessageWriter } from '../../protocol/message-writer.ts';
import { matches } from '../../protocol/names.ts';
import type { Broker } from '../adapters/broker.ts';
import type { Config } from '../config/config.ts';
import {
  isSamePosition,
  type HistoryAdapter,
  type HistorySink,
  type StoredEvent,
} from '../features/history/adapter.ts';
import type { RecordAdapter, RecordChanges, RecordSink, ScanPage } from '../features/records/adapter.ts';
import { compareKeys } from '../support/sorted-map.ts';
import { BACKUP_HEADER, EntryType } from './backup-format.ts';
import { eventPagesOf } from './history-access.ts';
import { EXPORTED_SELECTORS } from './store-access.ts';

const PAGE = { withValues: true, names: 500, bytes: 256 * 1024 };
/** A line ends with the entry that takes it past this size. */
const LINE_BYTES = 256 * 1024;
/** What all backups of a node together may hold for their readers, unless `limits.valueBytes` calls for more. */
const MAX_UNSENT_BYTES = 64 * 1024 * 1024;

export interface BackupSource {
  readonly records: RecordAdapter;
  readonly history: HistoryAdapter;
  readonly events: Broker;
  /** The store's clock. An edge has none. */
  now?(): number;
}

/** The node's sinks, which pass on to `backups` whatever they get. */
export interface BackupTaps {
  readonly records: { backups: Pick<RecordSink, 'deliver'> | undefined };
  readonly history: { backups: HistorySink | undefined };
}

/** Counts what waits for a reader together with other memory, and calls `cutOff` if all of that is too much. */
export interface ReplyBudget {
  addReply(holder: { cutOff(): void }, bytes: number): void;
  /** Without `bytes`, the holder has nothing left. */
  remove(holder: { cutOff(): void }, bytes?: number): void;
}

/** The backups that a node is sending. While there are none, changes cost nothing here. */
export class Backups {
  readonly #source: BackupSource;
  readonly #taps: BackupTaps;
  readonly #config: Config;
  readonly #running = new Set<Backup>();

  constructor(source: BackupSource, taps: BackupTaps, config: Config) {
    this.#source = source;
    this.#taps = taps;
    this.#config = config;
  }

  get count(): number {
    return this.#running.size;
  }

  /** The lines of backup-format.ts. The store is read no faster than they are taken. */
  async *lines(budget: ReplyBudget): AsyncGenerator<Buffer> {
    const backup = new Backup(this.#source, this.#config, budget);
    this.#running.add(backup);
    this.#taps.records.backups = { deliver: (name, changes) => this.#each((each) => each.onChanges(name, changes)) };
    this.#taps.history.backups = { deliver: (...stretch) => this.#each((each) => each.onEvents(...stretch)) };
    try {
      yield Buffer.from(`${BACKUP_HEADER}\n`);
      yield* backup.lines();
    } finally {
      backup.stop();
      budget.remove(backup);
      this.#running.delete(backup);
      if (this.#running.size === 0) this.#taps.records.backups = this.#taps.history.backups = undefined;
    }
  }

  close(): void {
    for (const backup of this.#running) backup.fail(interrupted('The node is shutting down'));
  }

  #each(deliver: (backup: Backup) => void): void {
    let unsentBytes = 0;
    let slowest: Backup | undefined;
    for (const backup of this.#running) {
      deliver(backup);
      unsentBytes += backup.unsentBytes;
      if (backup.unsentBytes >= (slowest?.unsentBytes ?? 0)) slowest = backup;
    }
    if (unsentBytes <= Math.max(MAX_UNSENT_BYTES, 4 * this.#config.limits.valueBytes)) return;
    slowest!.cutOff();
  }
}

/**
 * One backup. It copies the history and then the records, a page at a time, and adds every later change to what it has
 * copied. The adapters give pages and changes in one order, so all that it has sent adds up to one state of the store.
 */
class Backup {
  readonly #source: BackupSource;
  readonly #config: Config;
  readonly #budget: ReplyBudget;
  readonly #entries = new MessageWriter();
  #fullLines: Uint8Array[] = [];
  #fullLineBytes = 0;
  /** By selector, the last name that has been copied, or `true` once all have. */
  readonly #copied = new Map<string, string | true>();
  /** By history log, the position up to which events have been, or are being, copied. */
  readonly #heads = new Map<number, Position>();
  readonly #unsubscribes: (() => void)[] = [];
  #failure: MillraceError | undefined;
  /** Rejects the step that is under way. */
  #abort: ((error: MillraceError) => void) | undefined;

  constructor(source: BackupSource, config: Config, budget: ReplyBudget) {
    this.#budget = budget;
    this.#source = source;
    this.#config = config;
  }

  get unsentBytes(): number {
    return this.#fullLineBytes + this.#entries.length;
  }

  async *lines(): AsyncGenerator<Buffer> {
    try {
      await this.#subscribe();
      const pages = eventPagesOf(this.#source.history, (head) => this.#failure ?? this.#heads.set(head[0], head));
      for (let page; !(page = await this.#step(() => pages.next())).done;) {
        for (const event of page.value) this.#addEvent(EntryType.Event, event).end();
        yield* this.#takeLines();
      }
      for (const selector of EXPORTED_SELECTORS) {
        while (this.#copied.get(selector) !== true) {
          yield* this.#takeLines();
          await this.#step(() => this.#copyPage(selector));
        }
      }
      // The changes of a commit are delivered in one call stack, and this is outside any.
      this.stop();
      this.#entries.begin(EntryType.End).uint(Math.floor(this.#source.now!())).end();
    } catch (error) {
      if (!(error instanceof MillraceError)) throw error;
      this.fail(error);
    }
    yield* this.#takeLines();
  }

  onChanges(name: string, { bytes, start, end, expiresAt = 0 }: RecordChanges): void {
    if (!this.#isCopied(name) || !this.#isWanted(name)) return;
    this.#entries.begin(EntryType.Changes).string(name).uint(expiresAt).value(bytes.subarray(start, end)).end();
    this.#endLineIfFull();
  }

  onEvents(after: Position, head: Position, events: readonly StoredEvent[]): void {
    const known = this.#heads.get(head[0]);
    if (!known) return;
    if (!isSamePosition(known, after)) return this.fail(interrupted('The node has missed events from Redis'));
    this.#heads.set(head[0], head);
    for (const event of events) {
      const size = this.#config.topics.settingsOf(event.name).history?.size ?? Number.MAX_SAFE_INTEGER;
      this.#addEvent(EntryType.LaterEvent, event).uint(size).end();
    }
    this.#endLineIfFull();
  }

  cutOff(): void {
    this.fail(interrupted('The store changes faster than the backup is read'));
  }

  /** Drops what has not been sent, and ends the backup with the error. */
  fail(error: MillraceError): void {
    if (this.#failure) return;
    this.#failure = error;
    this.stop();
    this.#fullLines = [];
    this.#fullLineBytes = 0;
    this.#budget.remove(this);
    this.#entries.clear().begin(EntryType.Failure).string(error.code).string(error.message).end();
    this.#abort?.(error);
  }

  /** Takes no more changes. */
  stop(): void {
    this.#copied.clear();
    this.#heads.clear();
    // An adapter may be in the middle of calling its listeners.
    for (const unsubscribe of this.#unsubscribes.splice(0)) queueMicrotask(unsubscribe);
  }

  /** Has every change of a record or a history reach this node. A gap in history shows in its positions. */
  async #subscribe(): Promise<void> {
    const { records, events } = this.#source;
    const { topics, limits } = this.#config;
    const onMissed = (): void => {
      if (this.#unsubscribes.length > 0) this.fail(missedChanges());
    };
    // A gap does no harm before the first page of records, which has whatever was missed.
    const onRecordGap = (): void => {
      if (this.#copied.size > 0) onMissed();
    };
    const follow = (broker: Broker, selector: string, onGap: () => void): Promise<void> =>
      new Promise((onLive) =>
        this.#unsubscribes.push(broker.subscribe(selector, { onLive, onStale: onMissed, onGap })),
      );
    const hasHistory = (pattern: string) => topics.samplesOf(pattern).some((name) => topics.settingsOf(name).history);
    const timer = setTimeout(() => this.fail(interrupted('The store cannot be reached')), limits.outageMs);
    await this.#step(() =>
      Promise.all([
        ...EXPORTED_SELECTORS.map((selector) => follow(records, selector, onRecordGap)),
        ...topics.patterns.filter(hasHistory).map((pattern) => follow(events, pattern, () => {})),
      ]),
    ).finally(() => clearTimeout(timer));
  }

  /** Runs `work` in a later turn of the event loop. Rejects as soon as the backup fails. */
  #step<Result>(work: () => Promise<Result>): Promise<Result> {
    return new Promise<Result>((resolve, reject) => {
      this.#abort = reject;
      setImmediate(() => (this.#failure ? reject(this.#failure) : void work().then(resolve, reject)));
    }).then((result) => {
      if (this.#failure) throw this.#failure;
      return result;
    });
  }

  #copyPage(selector: string): Promise<void> {
    const after = this.#copied.get(selector) as string | undefined;
    return new Promise((resolve) =>
      // The page is added at once, since changes to its records may follow in the same call stack.
      this.#source.records.scan({ ...PAGE, selector, after }, (page) => {
        if (page instanceof MillraceError) this.fail(page);
        else if (!this.#failure) this.#addPage(selector, page);
        resolve();
      }),
    );
  }

  #addPage(selector: string, { records, cursor }: ScanPage): void {
    for (const { name, version, stamp, expiresAt = 0, value } of records) {
      if (!this.#isWanted(name)) continue;
      this.#entries
        .begin(EntryType.Record)
        .string(name)
        .uint(version)
        .uint(stamp)
        .uint(expiresAt)
        .encoded(value!)
        .end();
    }
    this.#copied.set(selector, cursor ?? true);
  }

  #addEvent(type: number, { name, time, body }: Omit<StoredEvent, 'number'>): MessageWriter {
    return this.#entries.begin(type).string(name).value(time).value(body);
  }

  #isCopied(name: string): boolean {
    for (const [selector, last] of this.#copied) {
      if (matches(selector, name)) return last === true || compareKeys(name, last) <= 0;
    }
    return false;
  }

  /** An export of a data folder has only what is in the folder. */
  #isWanted(name: string): boolean {
    return !this.#config.data || this.#config.topics.settingsOf(name).persist;
  }

  #endLineIfFull(minBytes = LINE_BYTES): void {
    if (this.#entries.length < minBytes) return;
    const line = this.#entries.take();
    this.#fullLineBytes += line.length;
    this.#fullLines.push(line);
    this.#budget.addReply(this, line.length);
  }

  /** Only those that are there now, so that the copy advances however many changes come. */
  *#takeLines(): Generator<Buffer> {
    this.#endLineIfFull(1);
    for (let count = this.#fullLines.length, line; count > 0 && (line = this.#fullLines.shift()); count--) {
      this.#fullLineBytes -= line.length;
      this.#budget.remove(this, line.length);
      yield Buffer.from(`${Buffer.from(line.buffer, line.byteOffset, line.length).toString('base64')}\n`, 'latin1');
    }
  }
}

function interrupted(why: string): MillraceError {
  return new MillraceError('UNAVAILABLE', `${why}, so the backup was given up: run it again`);
}

function missedChanges(): MillraceError {
  return interrupted('The node has missed changes from Redis');
}
