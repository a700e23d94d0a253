import { resolve } from 'node:path';
import { messageOf, MillraceError } from '../../protocol/errors.ts';
import type { StoreLog } from '../adapters/local/disk-table.ts';
import { MemoryTable } from '../adapters/local/memory-table.ts';
import { ReadFailures } from '../adapters/read-failures.ts';
import type { Topics } from '../config/topics.ts';
import { LocalHistory } from '../features/history/local.ts';
import { TableChangeLog } from '../features/records/local/change-log.ts';
import { SplitStore } from '../features/records/local/split-store.ts';
import { TableStore } from '../features/records/local/table-store.ts';
import type { RecordStore } from '../features/records/pipeline/store.ts';

export interface StoreOptions {
  /** The data folder, which is made if it is missing, or `false` to keep everything in memory. */
  readonly data: string | false;
  readonly isPersistent: (name: string) => boolean;
  /** Says whose changes are logged. A command that only moves data gives none. */
  readonly topics?: Topics;
  /** How long last writes are kept, to recognise a write that is sent again. */
  readonly repeatMs: number;
  /** How long a name is remembered after the last event of its history has expired. */
  readonly graceMs: number;
  readonly log: StoreLog;
  /** Whether to check every page of the table first, which takes as long as reading it. */
  readonly checksAll?: boolean;
}

export interface LocalStore {
  /** Closing `records` releases the data folder, so close `history` first. */
  readonly records: RecordStore;
  readonly history: LocalHistory;
  readonly failures: ReadFailures;
  isWritable(): boolean;
}

/** Opens the store of a standalone node. Rejects with `UNAVAILABLE` if the data folder cannot be used. */
export async function openStore(options: StoreOptions): Promise<LocalStore> {
  const { data, isPersistent, topics, repeatMs, graceMs, log, checksAll } = options;
  const storeName = data === false ? 'The store in memory' : `The data folder ${resolve(data)}`;
  const failures = new ReadFailures(storeName, (message) => log.error(message));
  const memory = new MemoryTable();
  if (data === false) {
    const history = new LocalHistory(undefined, graceMs, failures, memory);
    const changeLog = new TableChangeLog(memory, memory, topics, failures);
    const records = new TableStore(memory, repeatMs, failures, changeLog, history.logFor(false));
    return { records, history, failures, isWritable: () => true };
  }
  // Loaded on demand, so that a node without a data folder does not pay for LMDB.
  const { DiskTable } = await import('../adapters/local/disk-table.ts');
  const disk = await DiskTable.open(data, log, checksAll);
  let history: LocalHistory | undefined;
  let changeLog: TableChangeLog | undefined;
  try {
    await disk.migrateIfNeeded(async () =>
      (await import('../features/records/local/migration.ts')).migrateRecords(disk, repeatMs),
    );
    history = new LocalHistory(disk, graceMs, failures, memory);
    changeLog = new TableChangeLog(disk, memory, topics, failures);
    const durable = new TableStore(disk, repeatMs, failures, changeLog, history.logFor(true));
    const volatile = new TableStore(memory, repeatMs, failures, changeLog, history.logFor(false));
    const records = new SplitStore(durable, volatile, isPersistent);
    disk.endStart();
    return { records, history, failures, isWritable: () => disk.isWritable };
  } catch (cause) {
    await history?.close();
    await changeLog?.close();
    await disk.release();
    if (cause instanceof MillraceError) throw cause;
    const message = `${storeName} cannot be read (${messageOf(cause)}): run "millrace repair" on it`;
    throw new MillraceError('UNAVAILABLE', message, { cause });
  }
}
