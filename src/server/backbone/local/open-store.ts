import type { RecordStore } from '../ledger/store.ts';
import type { StoreLog } from './disk-table.ts';
import { LocalHistory } from './history/local-history.ts';
import { MemoryTable } from './memory-table.ts';
import { SplitStore } from './split-store.ts';
import { TableStore } from './table-store.ts';

export interface StoreOptions {
  /** The data folder, which is made if it is missing, or `false` to keep everything in memory. */
  readonly data: string | false;
  readonly isPersistent: (name: string) => boolean;
  /** How long a deleted record's marks are kept. */
  readonly markMs: number;
  /** How long a name is remembered after the last event of its history has expired. */
  readonly graceMs: number;
  readonly log: StoreLog;
}

export interface LocalStore {
  /** Closing it releases the data folder, so `history` is closed first. */
  readonly records: RecordStore;
  readonly history: LocalHistory;
  isWritable(): boolean;
}

/** Opens the store of a node that stands alone. */
export async function openStore({ data, isPersistent, markMs, graceMs, log }: StoreOptions): Promise<LocalStore> {
  const memory = new TableStore(new MemoryTable(), markMs);
  if (data === false) return { records: memory, history: new LocalHistory(undefined, graceMs), isWritable: () => true };
  // Loaded on demand, so that a node without a data folder does not pay for LMDB.
  const { DiskTable } = await import('./disk-table.ts');
  const disk = await DiskTable.open(data, log);
  return {
    records: new SplitStore(new TableStore(disk, markMs), memory, isPersistent),
    history: new LocalHistory(disk, graceMs),
    isWritable: () => disk.isWritable,
  };
}
