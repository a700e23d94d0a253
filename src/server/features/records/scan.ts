import type { MillraceError } from '../../../protocol/errors.ts';
import { matches, prefixOf } from '../../../protocol/names.ts';
import { StoreReadError, type ReadFailures } from '../../adapters/read-failures.ts';
import { compareKeys } from '../../support/sorted-map.ts';
import type { Scan, ScannedRecord, ScanPage } from './adapter.ts';

/** Records that can be listed in the order of their names. */
export interface NamedRecords {
  /** The names from `start` on that may have a record, in order. */
  names(start: string): Iterable<string>;
  /** Nothing if the record does not exist. Its value may be left out unless the scan wants it. */
  snapshotOf(name: string, scan: Scan): NamelessRecord | undefined;
}

/** If a wanted value is left out, `skippedBytes` is about its size. */
export type NamelessRecord = Omit<ScannedRecord, 'name'> & { readonly skippedBytes?: number };

/** Answers a scan, looking only at the names that start as its selector does. A failed read fails the whole page. */
export function readPage(source: NamedRecords, scan: Scan, failures?: ReadFailures): ScanPage | MillraceError {
  try {
    return collect(source, scan);
  } catch (cause) {
    failures?.report(cause, scan.selector);
    // Names the selector, since the reader may not be allowed to know the name of the record that failed.
    return new StoreReadError(cause, scan.selector);
  }
}

function collect(source: NamedRecords, scan: Scan): ScanPage {
  const { selector, after, withValues, names, bytes } = scan;
  const prefix = prefixOf(selector);
  const records: ScannedRecord[] = [];
  let seen = 0;
  let size = 0;

  for (const name of source.names(after !== undefined && compareKeys(after, prefix) > 0 ? after : prefix)) {
    if (prefix === selector ? name !== selector : !name.startsWith(prefix)) break;
    if (name === after) continue;
    const record = matches(selector, name) && source.snapshotOf(name, scan);
    if (record) {
      const value = withValues ? record.value : undefined;
      records.push({ name, version: record.version, stamp: record.stamp, value, expiresAt: record.expiresAt });
      size += Buffer.byteLength(name) + (value?.length ?? record.skippedBytes ?? 0);
    }
    if (++seen >= names || size > bytes) return { records, cursor: name };
  }
  return { records, cursor: undefined };
}
