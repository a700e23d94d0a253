import { endLine, eventLine, HEADER_LINE, recordLine, type Counts } from './export-format.ts';
import { eventPagesOf } from './history-access.ts';
import { pagesOf, type Stores } from './store-access.ts';

/** Hands the export of `source` to `write`, in pieces and no faster than it takes them. */
export async function exportStores(source: Stores, write: (text: string) => Promise<void>): Promise<Counts> {
  const counts = { records: 0, events: 0 };
  await write(HEADER_LINE);
  for await (const records of pagesOf(source.records)) {
    await write(records.map(recordLine).join(''));
    counts.records += records.length;
  }
  for await (const events of eventPagesOf(source.history)) {
    await write(events.map(eventLine).join(''));
    counts.events += events.length;
  }
  await write(endLine(counts.records + counts.events));
  return counts;
}
