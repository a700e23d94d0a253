import type { RecordStore } from '../ledger/store.ts';
import type { StoreLog } from './disk-table.ts';
import { MemoryTable } from './memory-table.ts';
import { SplitStore } from './split-store.ts';
import { TableStore } from './table-store.ts';

export interface StoreOptions {
  /** The data folder, which is made if it is missing, or `false` to keep everything in memory. */
  readonly data: string | false;
  readonly isPersistent: (name: string) => boolean;
  /** How long a deleted record's marks are kept. */
  readonly markMs: number;
  readonly log: StoreLog;
}

/** Opens the record store of a node that stands alone. */
export async function openStore({ data, isPersistent, markMs, log }: StoreOptions): Promise<RecordStore> {
  const memory = new TableStore(new MemoryTable(), markMs);
  if (data === false) return memory;
  // Loaded on demand, so that a node without a data folder does not pay for LMDB.
  const { DiskTable } = await import('./disk-table.ts');
  return new SplitStore(new TableStore(await DiskTable.open(data, log), markMs), memory, isPersistent);
}
