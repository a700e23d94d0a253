import { MillraceError, quote } from '../../protocol/errors.ts';
import type { Limits } from '../config/limits.ts';
import { decodeBody } from '../features/history/stored-event.ts';
import { ExportReader, type Counts, type ExportedRecord } from './export-format.ts';
import { clearHistories, eventPagesOf, putEvents, resetEpochs, type PastEvent } from './history-access.ts';
import { deletionOf, pagesOf, putRecords, scanAll, type Stores } from './store-access.ts';

const UNLIMITED = Number.MAX_SAFE_INTEGER;

type Lines = AsyncIterable<readonly { readonly number: number; readonly text: string }[]>;

export interface ImportOptions {
  readonly target: Stores;
  /** Empty stores, which hold everything until the whole input is known to be good. */
  readonly staging: Stores;
  readonly limits: Limits;
  /**
   * Without this, the target must be empty. With either value, its records and histories under imported names are
   * replaced. `'replace'` also deletes all its others.
   */
  readonly mode: 'overwrite' | 'replace' | undefined;
}

/** Imports an export, given in groups of lines. Bad input changes nothing. */
export async function importStores(lines: Lines, { target, staging, limits, mode }: ImportOptions): Promise<Counts> {
  if (!mode) {
    await refuseUnlessEmpty(pagesOf(target.records), 'records');
    await refuseUnlessEmpty(eventPagesOf(target.history), 'history');
  }
  await stage(lines, staging, limits).catch(rethrowWith((message) => `${message}. Nothing was imported`));

  const counts = { records: 0, events: 0 };
  const unfinished = (message: string) =>
    `${message}. ${counts.records} records and ${counts.events} events were imported: use --${mode ?? 'overwrite'} to try again`;
  // An import logs no changes, so feeds must lose their positions, even if it stops halfway. `copy` does this again.
  await target.records.changeLog.reset();
  const logs = new Set<number>();
  if (mode === 'replace') await deleteOthers(staging, target, logs).catch(rethrowWith(unfinished));
  await copy(staging, target, counts, logs).catch(rethrowWith(unfinished));
  return counts;
}

async function refuseUnlessEmpty(pages: AsyncGenerator, what: string): Promise<void> {
  if ((await pages.next()).done) return;
  const advice = 'pass --overwrite to keep what it has under other names, or --replace to delete that';
  throw new MillraceError('CONFLICT', `The store already has ${what}: ${advice}`);
}

/** Deletes the records that `staging` lacks, and all history. Adds the history logs that it changes to `logs`. */
async function deleteOthers(staging: Stores, target: Stores, logs: Set<number>): Promise<void> {
  for await (const records of scanAll(target.records, false)) {
    const others = records.filter(({ name }) => !staging.records.peek(name).value);
    await putRecords(
      target.records,
      others.map(({ name }) => deletionOf(name)),
    );
  }
  let lastName: string | undefined;
  for await (const events of eventPagesOf(target.history)) {
    const names = [...new Set(events.map(({ name }) => name))].filter((name) => name !== lastName);
    lastName = events.at(-1)!.name;
    for (const name of names) logs.add(target.history.logsOf(name, true)[0]!);
    await clearHistories(target.history, names);
  }
}

async function copy(staging: Stores, target: Stores, counts: Counts, logs: Set<number>): Promise<void> {
  for await (const page of pagesOf(staging.records, () => 0)) {
    // A record that has expired since the export still replaces the target's, with nothing.
    const now = target.records.now();
    const records = page.map((record) =>
      record.expiresAt > 0 && record.expiresAt <= now ? deletionOf(record.name) : record,
    );
    await putRecords(target.records, records);
    counts.records += records.filter(({ value }) => value).length;
  }
  let lastName: string | undefined;
  for await (const events of eventPagesOf(staging.history)) {
    await putEvents(target.history, events, ({ name, body }) => {
      // A size of 1 for a name's first event drops all the events that the target had under that name.
      const size = name === lastName ? UNLIMITED : 1;
      lastName = name;
      logs.add(target.history.logsOf(name, true)[0]!);
      return { size, ttl: decodeBody(body).ttl };
    });
    counts.events += events.length;
  }
  await resetEpochs(target.history, logs);
  await target.records.changeLog.reset();
}

async function stage(lines: Lines, staging: Stores, limits: Limits): Promise<void> {
  const reader = new ExportReader(limits);
  for await (const group of lines) {
    const records = new Map<string, ExportedRecord>();
    const events: PastEvent[] = [];
    for (const { number, text } of group) {
      try {
        const item = reader.read(text);
        if (!item) continue;
        if ('body' in item) events.push(item);
        else if (!records.has(item.name) && !staging.records.peek(item.name).value) records.set(item.name, item);
        else throw new MillraceError('INVALID_NAME', `The name ${quote(item.name)} is on an earlier line too`);
      } catch (error) {
        rethrowWith((message) => `Line ${number}: ${message}`)(error);
      }
    }
    await putRecords(staging.records, [...records.values()]);
    await putEvents(staging.history, events, () => ({ size: UNLIMITED, ttl: undefined }));
  }
  reader.finish();
}

function rethrowWith(reword: (message: string) => string): (cause: unknown) => never {
  return (cause) => {
    throw cause instanceof MillraceError ? new MillraceError(cause.code, reword(cause.message), { cause }) : cause;
  };
}
