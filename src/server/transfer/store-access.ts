// Reads and writes all records of a store a page at a time, for export and import. A failure of the store rejects.

import { randomInt } from 'node:crypto';
import { encodeReplaced } from '../../protocol/codec.generated.ts';
import { MillraceError } from '../../protocol/errors.ts';
import { MessageWriter } from '../../protocol/message-writer.ts';
import { BANS, MULTI_WILDCARD } from '../../protocol/names.ts';
import type { HistoryAdapter } from '../features/history/adapter.ts';
import type { ScanPage } from '../features/records/adapter.ts';
import {
  NO_ENTRY,
  UNKNOWN_ENTRY,
  type Commit,
  type CommitOutcome,
  type Entry,
  type RecordStore,
} from '../features/records/pipeline/store.ts';
import { RecordValue } from '../features/records/value/record-value.ts';
import type { ExportedRecord } from './export-format.ts';

const PAGE = { names: 1000, bytes: 1024 * 1024 };
/** An import gives up when a shared store has stored nothing for this long. */
const STALL_MS = 10_000;

const writer = new MessageWriter();

/** What export and import need of a store. Redis Cluster has many stores, which can only offer this much as one. */
export interface TransferStore extends Pick<RecordStore, 'now' | 'peek' | 'commit' | 'scan'> {
  readonly changeLog: Pick<RecordStore['changeLog'], 'reset'>;
}

/** All that an export is made from, or an import goes to. */
export interface Stores {
  readonly records: TransferStore;
  readonly history: HistoryAdapter;
}

/** The selectors that between them match all that is exported. */
export const EXPORTED_SELECTORS = [MULTI_WILDCARD, BANS + MULTI_WILDCARD];

/** A record to store, or without a value one to delete. */
export type RecordState = Omit<ExportedRecord, 'value'> & { readonly value: Uint8Array | undefined };

export function deletionOf(name: string): RecordState {
  return { name, version: 0, value: undefined, expiresAt: 0 };
}

/** Every record that has not expired by `now`, in the order of their names, and then the bans. No page is empty. */
export async function* pagesOf(store: TransferStore, now = () => store.now()): AsyncGenerator<ExportedRecord[]> {
  for await (const page of scanAll(store, true)) {
    const time = now();
    const records = page.flatMap(({ name, version, value, expiresAt = 0 }) =>
      expiresAt > 0 && expiresAt <= time ? [] : { name, version, value: value!, expiresAt },
    );
    if (records.length > 0) yield records;
  }
}

/** Like `pagesOf`, with expired records and empty pages. */
export async function* scanAll(store: TransferStore, withValues: boolean): AsyncGenerator<ScanPage['records']> {
  for (const selector of EXPORTED_SELECTORS) {
    let after: string | undefined;
    do {
      const scan = { ...PAGE, withValues, selector, after };
      const page = await new Promise<ScanPage | MillraceError>((done) => store.scan(scan, done));
      if (page instanceof MillraceError) throw page;
      yield page.records;
      after = page.cursor;
    } while (after !== undefined);
  }
}

/** Stores records over whatever is there. Their names must be distinct. */
export async function putRecords(store: TransferStore, records: readonly RecordState[]): Promise<void> {
  let pending = records.map((record) => ({ record, current: store.peek(record.name) }));
  let progressAt = performance.now();
  while (pending.length > 0) {
    if (performance.now() - progressAt > STALL_MS) throw new MillraceError('UNAVAILABLE', 'The store is out of reach');
    const commits = pending.map(({ record, current }) => replacement(record, current));
    const outcomes = await new Promise<readonly CommitOutcome[]>((done) => store.commit(commits, done));
    pending = pending.flatMap(({ record }, index) => {
      const outcome = outcomes[index];
      if (outcome instanceof MillraceError) throw outcome;
      if (typeof outcome === 'string') return { record, current: store.peek(record.name) };
      return outcome ? { record, current: outcome[0]! } : [];
    });
    if (pending.length < commits.length) progressAt = performance.now();
  }
}

// A new stamp makes every client fetch the record again, even one that holds the same version. The record's last writes
// stay, so that a write which was applied before is still not applied again.
function replacement({ name, version, value, expiresAt }: RecordState, known: Entry): Commit {
  // Assume that an uncached name is new, as most are. If it is not, the commit's outcome is its entry.
  const current = known === UNKNOWN_ENTRY ? NO_ENTRY : known;
  const next = value ? { version, stamp: randomInt(2, 2 ** 48), value: new RecordValue(value), expiresAt } : NO_ENTRY;
  // If the cluster's nodes are running, this message reaches their subscribers.
  encodeReplaced(writer, name, version, next.stamp, current.stamp, value);
  return [{ name, base: current, next, patches: undefined, writes: [], lastWrites: [], changes: writer.end().take() }];
}
