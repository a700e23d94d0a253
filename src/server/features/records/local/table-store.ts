import { LRUCache } from 'lru-cache';
import type { MillraceError } from '../../../../protocol/errors.ts';
import type { Row, Table } from '../../../adapters/local/table.ts';
import type { ReadFailures } from '../../../adapters/read-failures.ts';
import { atOnce, type Work } from '../../../support/slices.ts';
import { compareKeys } from '../../../support/sorted-map.ts';
import type { CommitEvent } from '../../history/adapter.ts';
import type { TableLog } from '../../history/local/table-log.ts';
import type { Scan, ScanCallback, Write } from '../adapter.ts';
import { placeLastWrites, type LastWrite } from '../last-write.ts';
import { SlowLoads } from '../pipeline/slow-loads.ts';
import {
  LARGE_VALUE_BYTES,
  NO_ENTRY,
  type Asker,
  type Commit,
  type CommitOutcome,
  type Entry,
  type RecordStore,
  type Update,
} from '../pipeline/store.ts';
import { RuleWait } from '../pipeline/verdicts.ts';
import { readPage, type NamedRecords, type NamelessRecord } from '../scan.ts';
import type { RecordValue } from '../value/record-value.ts';
import { ExpiryRows } from './expiry-rows.ts';
import type { TableChangeLog } from './change-log.ts';
import { LastWriteRows } from './last-write-rows.ts';
import { addRecordRows, BYTES_FOR_HEAD, damaged, Head, readingParts, StoredEntry } from './record-rows.ts';

/** Names have no control characters, so none sorts before this. All other keys of a table do. */
export const FIRST_NAME = ' ';
/** The memory for large values that are being patched, which would otherwise be put together for each write. */
const CACHE_BYTES = 64 * 1024 * 1024;
/**
 * A value that had to be loaded from more parts than this is folded by its next patch. Otherwise each patch would replay
 * all the earlier ones while more records are being patched than the cache holds.
 */
const QUICK_PARTS = 32;

/**
 * Records in a table, in memory or on disk. Nobody else writes to the table, so `peek` is always current and a commit's
 * `base` needs no check. All the commits of one call are one write to the table. Failed reads are reported to `failures`.
 */
export class TableStore implements RecordStore, NamedRecords {
  readonly failures: ReadFailures;
  readonly expiries: ExpiryRows;
  readonly changeLog: TableChangeLog;
  readonly #table: Table;
  /** The log of history in the same table. */
  readonly #history: TableLog;
  readonly #lastWrites: LastWriteRows;
  readonly #largeValues = new LRUCache<string, Entry>({
    maxSize: CACHE_BYTES,
    sizeCalculation: ({ value }) => value!.memoryBytes,
  });
  /** The values that were loaded from over `QUICK_PARTS` parts. */
  readonly #slowToLoad = new WeakSet<RecordValue>();
  readonly #loads = new SlowLoads();
  #closed: Promise<void> | undefined;

  constructor(table: Table, repeatMs: number, failures: ReadFailures, changeLog: TableChangeLog, history: TableLog) {
    this.#history = history;
    this.changeLog = changeLog;
    this.failures = failures;
    this.expiries = new ExpiryRows(table, failures);
    this.#table = table;
    this.#lastWrites = new LastWriteRows(table, repeatMs, failures);
  }

  now(): number {
    return Date.now();
  }

  peek(name: string, asker?: Asker): Entry {
    try {
      const row = this.#table.get(name);
      return row ? new StoredEntry(row, (head) => this.#largeValueOf(name, head, asker)) : NO_ENTRY;
    } catch (cause) {
      if (cause instanceof RuleWait) throw cause;
      this.expiries.onUnreadable();
      throw this.failures.report(cause, name);
    }
  }

  lastWriteOf({ name, writer: { writerId } }: Write, base: Entry): LastWrite | undefined {
    if (base instanceof StoredEntry && base.isWrittenBy(writerId)) return base.lastWrite(writerId);
    try {
      return this.#lastWrites.get(name, writerId);
    } catch (cause) {
      throw this.failures.report(cause, name);
    }
  }

  rememberedMs(): number {
    return this.#lastWrites.rememberedMs;
  }

  names(start: string): Iterable<string> {
    return this.#table.keys(compareKeys(start, FIRST_NAME) < 0 ? FIRST_NAME : start);
  }

  snapshotOf(name: string, { withValues, skipsUnloaded }: Scan): NamelessRecord | undefined {
    try {
      const row = this.#table.get(name, withValues ? undefined : BYTES_FOR_HEAD);
      if (!row) return undefined;
      const head = new Head(row);
      const { version, stamp, expiresAt } = head;
      if (!withValues) return { version, stamp, value: undefined, expiresAt };
      if (skipsUnloaded && head.parts > 1 && this.#largeValues.get(name)?.stamp !== stamp)
        return { version, stamp, value: undefined, expiresAt, skippedBytes: head.copyBytes };
      const { value } = new StoredEntry(row, () => this.#largeValueOf(name, head, undefined));
      return { version, stamp, value: value.bytes, expiresAt };
    } catch (cause) {
      if (withValues) this.expiries.onUnreadable();
      throw this.failures.report(cause, name);
    }
  }

  scan(scan: Scan, done: ScanCallback): void {
    done(readPage(this, scan, this.failures));
  }

  /** `logBatch` is for commits that are parts of larger ones, whose other parts go to another table. */
  commit(
    commits: readonly Commit[],
    done: (outcomes: readonly CommitOutcome[]) => void,
    logBatch = this.changeLog.batchOf(commits),
  ): void {
    const rows: Row[] = [];
    let events: CommitEvent[] | undefined;
    for (const commit of commits) {
      for (const update of commit) this.#addRows(rows, update);
      if (commit.events?.length) (events ??= []).push(...commit.events);
    }
    const onLogged = logBatch && this.changeLog.addRows(rows, this.#table, logBatch);
    const finish = (error?: MillraceError): void => {
      this.expiries.onCommitted(commits, !error);
      if (!error) onLogged?.();
      done(
        commits.map((commit) => (error && (commit.events?.length || commit.some(changesAnything)) ? error : undefined)),
      );
    };
    if (events) this.#history.appendWith(rows, events, finish);
    else if (rows.length === 0) finish();
    else this.#table.write(rows, finish);
  }

  close(): Promise<void> {
    return (this.#closed ??= Promise.all([this.#lastWrites.close(), this.changeLog.close()]).then(() =>
      this.#table.close(),
    ));
  }

  #addRows(rows: Row[], { name, base, next, patches, lastWrites }: Update): void {
    this.#loads.onUsed(name);
    if (!next && lastWrites.length === 0) return;
    const head = base instanceof StoredEntry ? base : undefined;
    const state = next ?? base;

    // The usual write is by the head's own writer, whose old last write then need not be decoded.
    const writerId = lastWrites.length === 1 && head?.isWrittenBy(lastWrites[0]!.writerId) ? undefined : head?.writerId;
    const { inHead, others } = placeLastWrites(
      writerId ? head!.lastWrite(writerId) : undefined,
      lastWrites,
      !!state.value,
    );
    for (const lastWrite of others) rows.push(this.#lastWrites.rowOf(name, lastWrite));
    const mustFold = head && head.parts > QUICK_PARTS && this.#slowToLoad.has(head.value);
    const appendable = next ? patches : [];
    if (head || state.value) addRecordRows(rows, name, head, state, mustFold ? undefined : appendable, inHead);

    // The cache may take a state that is then not stored, since it is used only if its stamp is the stored one.
    if (!next) return;
    const isLarge = next.value !== undefined && next.value.size >= LARGE_VALUE_BYTES;
    if (isLarge && patches) this.#largeValues.set(name, next);
    else if (isLarge || head?.parts) this.#largeValues.delete(name);
  }

  #largeValueOf(name: string, head: Head, asker: Asker | undefined): RecordValue {
    const cached = this.#largeValues.get(name);
    if (cached?.stamp === head.stamp) return cached.value!;
    const work = this.#loading(name, head, head.parts > 1 || asker === 'transaction' || asker === 'retry');
    // If a transaction's values do not fit the cache together, it would wait for one or another of them for ever.
    const mayWait = asker !== undefined && asker !== 'retry';
    const value = mayWait && head.parts > 1 ? this.#loads.run(name, head.copyBytes, 0, work) : atOnce(work);
    // oxlint-disable-next-line typescript/only-throw-error -- A `RuleWait` is no failure.
    if (value instanceof RuleWait) throw value;
    return value;
  }

  /** Throws if the parts do not lead to the head's stamp, which is also so if the record is rewritten meanwhile. */
  *#loading(name: string, { stamp, parts }: Head, isCached: boolean): Work<RecordValue> {
    const entry = yield* readingParts(name, parts, (key) => (this.#closed ? undefined : this.#table.get(key)));
    if (entry?.stamp !== stamp) throw damaged();
    if (isCached) this.#largeValues.set(name, entry);
    if (parts > QUICK_PARTS) this.#slowToLoad.add(entry.value!);
    return entry.value!;
  }
}

function changesAnything({ next, lastWrites }: Update): boolean {
  return next !== undefined || lastWrites.length > 0;
}
