import { existsSync, statfsSync } from 'node:fs';
import { basename, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf, MillraceError } from '../../../protocol/errors.ts';
import { mergeKeys } from '../../support/sorted-map.ts';
import { INCIDENT_MS } from '../read-failures.ts';
import {
  damaged,
  journalName,
  journalNumbers,
  lockDataFolder,
  REPAIR_FOLDER,
  unusable,
  type DataFolder,
} from './data-folder.ts';
import { Journal } from './journal.ts';
import { LmdbTable } from './lmdb-table.ts';
import { isOutOfDescriptors } from './spare-descriptors.ts';
import type { Row, Table } from './table.ts';

export interface StoreLog {
  warn(message: string): void;
  error(message: string): void;
}

const MIB = 1024 * 1024;
/** A journal is full at the size of the LMDB file, within these bounds: a checkpoint may rewrite all of that file. */
const JOURNAL_BYTES = { min: 4 * MIB, max: 64 * MIB };
/** A journal is also full at this many keys, since its keys are kept on the heap. */
const JOURNAL_KEYS = 100_000;
/** A disk with less room than this counts as full. */
const FULL_BYTES = MIB;
const SYNC_MS = 1000;
/**
 * After a checkpoint fails, a later write starts it again, once this long has passed and the disk has this much room.
 */
const RETRY_MS = 2000;
const RETRY_BYTES = 4 * MIB;

/** The size of one transaction of a checkpoint, which bounds both its time on the event loop and its dirty pages. */
const SLICE_ROWS = 500;
const SLICE_BYTES = 1024 * 1024;
const PAUSE_MS = 20;

/**
 * A table in a data folder. A write is appended to a journal, because in LMDB it would copy a page or more for each
 * row. When a journal is full the next is begun, and a checkpoint moves the full one's rows to LMDB in the background.
 * A write that fails changes nothing, is logged, and gets `UNAVAILABLE`. A read that fails throws.
 */
export class DiskTable implements Table {
  readonly #folder: DataFolder;
  readonly #lmdb: LmdbTable;
  readonly #log: StoreLog;
  /** Newest first. Only the first is written to. A second stays until its checkpoint is done. */
  readonly #journals: Journal[];
  #lastNumber: number;
  /** The writes that wait for a new journal or for a checkpoint, oldest first. */
  readonly #waiting: { rows: readonly Row[]; done: (error?: MillraceError) => void }[] = [];
  #fullAt = JOURNAL_BYTES.min;
  /** The checkpoint under way. A failed one resolves to its error, and stays here until `#retryAt`. */
  #checkpoint: Promise<MillraceError | undefined> | undefined;
  #retryAt = Infinity;
  #syncTimer: NodeJS.Timeout | undefined;
  #failedAt = -Infinity;
  /** If the latest write failed, the free bytes from which the next should succeed: `Infinity` if room was not lacking. */
  #neededBytes = 0;
  #isClosing = false;

  private constructor(folder: DataFolder, journals: Journal[], lastNumber: number, lmdb: LmdbTable, log: StoreLog) {
    this.#folder = folder;
    this.#journals = journals;
    this.#lastNumber = lastNumber;
    this.#lmdb = lmdb;
    this.#log = log;
    this.#sizeJournal();
  }

  /**
   * Opening a folder that exists needs no free space on the disk. A damaged folder is refused, and left as it is.
   * `checksAll` has every page of `data.mdb` checked first. Call `endStart` after the reads that a start needs.
   */
  static async open(path: string, log: StoreLog, checksAll = false): Promise<DiskTable> {
    const folder = await lockDataFolder(path);
    const journals: Journal[] = [];
    let lmdb: LmdbTable | undefined;
    try {
      if (existsSync(join(folder.path, REPAIR_FOLDER))) throw damaged(folder.path, 'a repair was interrupted');
      const numbers = await journalNumbers(folder.path);
      for (const number of numbers)
        journals.unshift(await Journal.open(join(folder.path, journalName(number)), folder.descriptors));
      const unfinished = checkJournals(folder.path, journals);
      // Only a warning, since a crash during the very first start also leaves a folder without data.mdb.
      if (!folder.isNew && !LmdbTable.existsIn(folder.path)) {
        log.warn(`In ${folder.path}, data.mdb is missing or empty: if the folder had data, restore it from a backup`);
      }
      lmdb = new LmdbTable(folder.path, checksAll || folder.needsMigration);
      for (const { journal, bytes } of unfinished) {
        log.warn(`Ignored ${bytes} bytes of unfinished writes in ${journal.path}`);
        if (journal !== journals[0]) await journal.dropPartialFrame();
      }
      return new DiskTable(folder, journals, numbers.at(-1) ?? 0, lmdb, log);
    } catch (cause) {
      await Promise.all([lmdb?.close(), ...journals.map((journal) => journal.close())]);
      await folder.release();
      if (cause instanceof MillraceError) throw cause;
      throw unusable(folder.path, `cannot be opened: ${messageOf(cause)}`, cause);
    }
  }

  /** False if the disk is full, even before a write has found that out, or if the latest write failed otherwise. */
  get isWritable(): boolean {
    return this.#neededBytes < Infinity && freeBytes(this.#folder.path) >= Math.max(this.#neededBytes, FULL_BYTES);
  }

  /** The newest journal has filled up before the checkpoint of the last one is done. */
  get isBusy(): boolean {
    return this.#journals.length > 1 && this.#fill(JOURNAL_BYTES.max) >= 1;
  }

  /** Runs `migrate` if the folder has an earlier format, or the last migration was interrupted. */
  async migrateIfNeeded(migrate: () => Promise<void>): Promise<void> {
    if (!this.#folder.needsMigration) return;
    try {
      this.endStart();
      await this.#folder.beginMigration();
      await migrate();
      await Promise.all([...this.#journals.map((journal) => journal.sync()), this.#folder.sync()]);
      await this.#folder.endMigration();
    } catch (cause) {
      const problem = `could not be brought to this release's format (${messageOf(cause)}). Nothing is lost: start again`;
      throw unusable(this.#folder.path, problem, cause);
    }
  }

  /** Until this is called, reads check the pages of `data.mdb` that they need, and throw if one is damaged. */
  endStart(): void {
    this.#lmdb.endStart();
  }

  get(key: string): Buffer | undefined {
    for (const journal of this.#journals) {
      const row = journal.find(key);
      if (row) return row.bytes;
    }
    return this.#lmdb.get(key);
  }

  keys(start: string): Iterable<string> {
    return this.#journals.reduce((keys, journal) => mergeKeys(keys, journal.keys(start)), this.#lmdb.keys(start));
  }

  write(rows: readonly Row[], done: (error?: MillraceError) => void): void {
    if (this.#waiting.length === 0 && this.#hasRoom()) done(this.#append(rows));
    else if (this.#waiting.push({ rows, done }) === 1) void this.#writeWaiting();
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    clearTimeout(this.#syncTimer);
    await this.#checkpoint;
    // A journal that cannot be moved is kept, and read at the next start.
    if (await this.#moveJournals(0)) await this.#sync();
    await this.release();
  }

  /** While a checkpoint runs, the newest journal may grow to twice the largest size. */
  #hasRoom(): boolean {
    const { length } = this.#journals;
    return length > 1 ? this.#fill(JOURNAL_BYTES.max) < 2 : length === 1 && this.#fill() < 1;
  }

  async #writeWaiting(): Promise<void> {
    let failure: MillraceError | undefined;
    try {
      if (this.#journals.length > 1) failure = await this.#startCheckpoint();
      if (!failure && !this.#hasRoom()) await this.#beginJournal();
    } catch (cause) {
      failure = this.#report(cause);
    }
    if (failure) this.#noteFailure(failure);
    for (const { rows, done } of this.#waiting.splice(0)) done(failure ?? this.#append(rows));
  }

  #append(rows: readonly Row[]): MillraceError | undefined {
    if (this.#journals.length > 1) void this.#startCheckpoint();
    try {
      this.#journals[0]!.append(rows);
    } catch (cause) {
      return this.#noteFailure(this.#report(cause));
    }
    this.#neededBytes = 0;
    this.#syncTimer ??= setTimeout(() => void this.#sync(), SYNC_MS).unref();
    return undefined;
  }

  #noteFailure(error: MillraceError): MillraceError {
    const lacksRoom = (error.cause as NodeJS.ErrnoException | undefined)?.code === 'ENOSPC';
    this.#neededBytes = lacksRoom ? freeBytes(this.#folder.path) + FULL_BYTES : Infinity;
    return error;
  }

  /** How full the newest journal is, where 1 is full. */
  #fill(fullAt = this.#fullAt): number {
    const { bytes, keyCount } = this.#journals[0]!;
    return Math.max(bytes / fullAt, keyCount / JOURNAL_KEYS);
  }

  async #beginJournal(): Promise<void> {
    await this.#journals[0]?.dropPartialFrame();
    this.#sizeJournal();
    this.#journals.unshift(
      await Journal.open(join(this.#folder.path, journalName(this.#lastNumber + 1)), this.#folder.descriptors),
    );
    this.#lastNumber++;
  }

  #sizeJournal(): void {
    this.#fullAt = Math.min(Math.max(this.#lmdb.fileBytes(), JOURNAL_BYTES.min), JOURNAL_BYTES.max);
  }

  #startCheckpoint(): Promise<MillraceError | undefined> {
    if (this.#checkpoint && performance.now() < this.#retryAt) return this.#checkpoint;
    this.#retryAt = Infinity;
    return (this.#checkpoint = this.#moveJournals(1).then((failure) => {
      if (failure) this.#retryAt = performance.now() + RETRY_MS;
      else this.#checkpoint = undefined;
      return failure;
    }));
  }

  /** Moves the oldest journals to LMDB until `keep` are left. Resolves to the error if that fails. */
  async #moveJournals(keep: number): Promise<MillraceError | undefined> {
    try {
      // The lmdb package prints each of its failures, so a checkpoint is not tried again while the disk is plainly
      // full.
      if (this.#checkpoint && freeBytes(this.#folder.path) < RETRY_BYTES) throw new Error('the disk is full');
      while (this.#journals.length > keep) {
        const journal = this.#journals.at(-1)!;
        // Synced first, so that a power cut cannot leave part of this journal, or an older one, to hide newer rows in
        // LMDB.
        await Promise.all([journal.sync(), this.#folder.sync()]);
        await checkpoint(journal, this.#lmdb, () => (this.#isClosing ? 1 : this.#fill()));
        await journal.unlink();
        this.#journals.pop();
        await journal.close();
      }
      return undefined;
    } catch (cause) {
      return this.#report(cause);
    }
  }

  async #sync(): Promise<void> {
    this.#syncTimer = undefined;
    await Promise.all([this.#journals[0]?.sync(), this.#folder.sync()]).catch((cause: unknown) => this.#report(cause));
  }

  /** Logs a failed write once per incident, and returns an error without details, for clients. */
  #report(cause: unknown): MillraceError {
    const now = performance.now();
    const isNew = now - this.#failedAt > INCIDENT_MS;
    this.#failedAt = now;
    if (cause instanceof MillraceError) return cause;
    if (isNew) this.#log.error(`The data folder ${this.#folder.path} cannot be written to: ${messageOf(cause)}`);
    const message = isOutOfDescriptors(cause)
      ? 'The write was not stored, because the node has no file descriptors left: raise its limit (ulimit -n)'
      : 'The write was not stored, because the disk is full or failing: try again once it has room';
    return new MillraceError('UNAVAILABLE', message, { cause });
  }

  /** Closes the files without moving journals, so that a folder which is refused stays as it is. */
  async release(): Promise<void> {
    this.#isClosing = true;
    clearTimeout(this.#syncTimer);
    await this.#checkpoint;
    await Promise.all([this.#lmdb.close(), ...this.#journals.map((journal) => journal.close())]);
    await this.#folder.release();
  }
}

/** Throws if one of the journals, newest first, is damaged. Returns those that end in an unfinished write. */
function checkJournals(folder: string, journals: readonly Journal[]): { journal: Journal; bytes: number }[] {
  return journals.flatMap((journal, index) => {
    const remainder = journal.remainder();
    if (!remainder) return [];
    // A write is not the last, and so not unfinished, if a newer journal has writes.
    const isLast = journals.slice(0, index).every(({ bytes }) => bytes === 0);
    if (remainder.isUnfinished && isLast) return { journal, bytes: remainder.bytes };
    throw damaged(folder, `${basename(journal.path)}, at offset ${journal.bytes}`);
  });
}

/** The room on the folder's disk, which is none if it cannot be asked or can hold no more files. */
function freeBytes(path: string): number {
  try {
    const { blocks, bavail, bsize, files, ffree } = statfsSync(path);
    if (files > 0 && ffree === 0) return 0;
    // A file system without a fixed size reports no blocks.
    return blocks === 0 ? Infinity : bavail * bsize;
  } catch {
    return 0;
  }
}

/**
 * Copies the last row of each key in a full journal to LMDB. Keys go in order, so that a page is rewritten once however
 * many of its rows changed. `due` gives the share of the keys, from 0 to 1, that should be done by now, and the copy
 * pauses between transactions while it is ahead of that. Repeating or interrupting a checkpoint is harmless as long as
 * the journal is kept.
 */
async function checkpoint(journal: Journal, table: LmdbTable, due: () => number): Promise<void> {
  let slice: Row<Buffer>[] = [];
  let sliceBytes = 0;
  let copied = 0;
  for (const key of journal.keys('')) {
    const row = journal.find(key)!;
    slice.push(row);
    sliceBytes += row.bytes?.length ?? 0;
    if (++copied < journal.keyCount && slice.length < SLICE_ROWS && sliceBytes < SLICE_BYTES) continue;

    await table.write(slice);
    slice = [];
    sliceBytes = 0;
    if (copied < journal.keyCount && copied / journal.keyCount > due()) await sleep(PAUSE_MS);
  }
}
