import type { RecordStore } from '../backbone/ledger/store.ts';
import { endLine, HEADER_LINE, recordLine } from './export-format.ts';
import { pagesOf } from './store-access.ts';

/** Hands the export of `source` to `write`, in pieces and no faster than it takes them. Gives the number of records. */
export async function exportRecords(source: RecordStore, write: (text: string) => Promise<void>): Promise<number> {
  let count = 0;
  await write(HEADER_LINE);
  for await (const records of pagesOf(source)) {
    await write(records.map(recordLine).join(''));
    count += records.length;
  }
  await write(endLine(count));
  return count;
}
