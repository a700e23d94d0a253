import { MillraceError, quote } from '../../protocol/errors.ts';
import type { Limits } from '../config/limits.ts';
import { decodeBody } from '../features/history/stored-event.ts';
import { ExportReader, type Counts, type ExportedRecord } from './export-format.ts';
import { eventPagesOf, putEvents, resetEpochs, type PastEvent } from './history-access.ts';
import { pagesOf, putRecords, type Stores } from './store-access.ts';

const UNLIMITED = Number.MAX_SAFE_INTEGER;

type Lines = AsyncIterable<readonly { readonly number: number; readonly text: string }[]>;

export interface ImportOptions {
  readonly target: Stores;
  /** Empty stores, which hold everything until the whole input is known to be good. */
  readonly staging: Stores;
  readonly limits: Limits;
  /** Whether the target may hold data already. A record or a history under an imported name is then replaced. */
  readonly overwrite: boolean;
}

/** Imports an export, given in groups of lines. Bad input changes nothing. */
export async function importStores(
  lines: Lines,
  { target, staging, limits, overwrite }: ImportOptions,
): Promise<Counts> {
  if (!overwrite) {
    await refuseUnlessEmpty(pagesOf(target.records), 'records');
    await refuseUnlessEmpty(eventPagesOf(target.history), 'history');
  }
  await stage(lines, staging, limits).catch(rethrowWith((message) => `${message}. Nothing was imported`));

  const counts = { records: 0, events: 0 };
  const unfinished = (message: string) =>
    `${message}. ${counts.records} records and ${counts.events} events were imported: use --overwrite to try again`;
  await copy(staging, target, counts).catch(rethrowWith(unfinished));
  return counts;
}

async function refuseUnlessEmpty(pages: AsyncGenerator, what: string): Promise<void> {
  if ((await pages.next()).done) return;
  const advice = 'pass --overwrite to keep what it has under other names, and replace the rest';
  throw new MillraceError('CONFLICT', `The store already has ${what}: ${advice}`);
}

async function copy(staging: Stores, target: Stores, counts: Counts): Promise<void> {
  for await (const records of pagesOf(staging.records)) {
    await putRecords(target.records, records);
    counts.records += records.length;
  }
  const logs = new Set<number>();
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
  // An import logs no changes, so a feed that went on from an earlier position would miss them.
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
