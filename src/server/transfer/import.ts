import { MillraceError, quote } from '../../protocol/errors.ts';
import type { RecordStore } from '../backbone/ledger/store.ts';
import type { Limits } from '../config/limits.ts';
import { ExportReader, type ExportedRecord } from './export-format.ts';
import { pagesOf, putRecords } from './store-access.ts';

type Lines = AsyncIterable<readonly { readonly number: number; readonly text: string }[]>;

export interface ImportOptions {
  readonly target: RecordStore;
  /** An empty store, which holds the records until the whole input is known to be good. */
  readonly staging: RecordStore;
  readonly limits: Limits;
  /** Whether the target may have records. Those with the name of an imported one are replaced. */
  readonly overwrite: boolean;
}

/** Imports an export, given in groups of lines, and gives the number of records. Bad input changes nothing. */
export async function importRecords(
  lines: Lines,
  { target, staging, limits, overwrite }: ImportOptions,
): Promise<number> {
  if (!overwrite && !(await pagesOf(target).next()).done) {
    const advice = 'pass --overwrite to add to them, replacing those of the same name';
    throw new MillraceError('CONFLICT', `The store already has records: ${advice}`);
  }
  await stage(lines, staging, limits).catch(rethrowWith((message) => `${message}. Nothing was imported`));

  let count = 0;
  const unfinished = (message: string) => `${message}. ${count} records were imported: use --overwrite to try again`;
  for await (const records of pagesOf(staging)) {
    await putRecords(target, records).catch(rethrowWith(unfinished));
    count += records.length;
  }
  return count;
}

async function stage(lines: Lines, staging: RecordStore, limits: Limits): Promise<void> {
  const reader = new ExportReader(limits);
  for await (const group of lines) {
    const records = new Map<string, ExportedRecord>();
    for (const { number, text } of group) {
      try {
        const record = reader.read(text);
        if (!record) continue;
        if (records.has(record.name) || staging.peek(record.name).value) {
          throw new MillraceError('INVALID_NAME', `The name ${quote(record.name)} is on an earlier line too`);
        }
        records.set(record.name, record);
      } catch (error) {
        rethrowWith((message) => `Line ${number}: ${message}`)(error);
      }
    }
    await putRecords(staging, [...records.values()]);
  }
  reader.finish();
}

function rethrowWith(reword: (message: string) => string): (cause: unknown) => never {
  return (cause) => {
    throw cause instanceof MillraceError ? new MillraceError(cause.code, reword(cause.message), { cause }) : cause;
  };
}
