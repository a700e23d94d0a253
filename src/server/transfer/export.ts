import { MillraceError, quote } from '../../protocol/errors.ts';
import { endLine, eventLine, HEADER_LINE, recordLine, type Counts } from './export-format.ts';
import { eventPagesOf } from './history-access.ts';
import { pagesOf, type Stores } from './store-access.ts';

/**
 * Passes the export of `source` to `write` in pieces, and waits for each. Rejects if anything stored cannot be read.
 * Records that have expired by `now` are left out.
 */
export async function exportStores(
  source: Stores,
  write: (text: string) => Promise<void>,
  now?: () => number,
): Promise<Counts> {
  const counts = { records: 0, events: 0 };
  await write(HEADER_LINE);
  for await (const records of pagesOf(source.records, now)) {
    await write(linesOf(records, recordLine));
    counts.records += records.length;
  }
  for await (const events of eventPagesOf(source.history)) {
    await write(linesOf(events, eventLine));
    counts.events += events.length;
  }
  await write(endLine(counts.records + counts.events));
  return counts;
}

/** Making a line decodes the stored value, which fails if the value is damaged. */
function linesOf<Item extends { name: string }>(items: readonly Item[], lineOf: (item: Item) => string): string {
  let text = '';
  for (const item of items) {
    try {
      text += lineOf(item);
    } catch (cause) {
      const message = `A value stored under ${quote(item.name)} is damaged, so the export is incomplete`;
      throw new MillraceError('UNAVAILABLE', message, { topic: item.name, cause });
    }
  }
  return text;
}
