import { MessageType } from '../../protocol/codec.generated.ts';
import { MillraceError, quote, type ErrorCode } from '../../protocol/errors.ts';
import { MessageReader } from '../../protocol/message-reader.ts';
import { decodeUpdate } from '../../protocol/record-copy.ts';
import { NO_ENTRY, type CommitOutcome, type Entry } from '../features/records/pipeline/store.ts';
import { RecordValue } from '../features/records/value/record-value.ts';
import { BACKUP_HEADER, EntryType } from './backup-format.ts';
import { putEvents, type PastEvent } from './history-access.ts';
import type { Stores, TransferStore } from './store-access.ts';

/** Changed records are stored once they take about this much memory. */
const PENDING_BYTES = 8 * 1024 * 1024;

type Lines = AsyncIterable<readonly { readonly text: string }[]>;

/**
 * Applies a node's backup to empty stores, and returns the time as of which they then hold the node's data. `open` gives
 * the lines of backup-format.ts from their start, and is called twice if events were stored during the backup.
 */
export async function applyBackup(open: () => Lines, staging: Stores): Promise<number> {
  const records = new StagedRecords(staging.records);
  let time: number | undefined;
  let hasLaterEvents = false;
  for await (const entry of runsIn(open())) {
    const events: PastEvent[] = [];
    while (entry.next()) {
      if (entry.type === EntryType.Record) records.add(entry);
      else if (entry.type === EntryType.Changes) records.change(entry);
      else if (entry.type === EntryType.Event) events.push(eventIn(entry));
      else if (entry.type === EntryType.LaterEvent) hasLaterEvents = true;
      else if (entry.type === EntryType.End) time = entry.uint();
      else throw new MillraceError(entry.string() as ErrorCode, entry.string());
      if (records.isFull) await records.store();
    }
    await putEvents(staging.history, events, () => ({ size: Number.MAX_SAFE_INTEGER, ttl: undefined }));
  }
  if (time === undefined) throw new MillraceError('UNAVAILABLE', 'The backup was cut short: run it again');
  await records.store();

  for await (const entry of hasLaterEvents ? runsIn(open()) : []) {
    const sizes = new Map<PastEvent, number>();
    while (entry.next()) if (entry.type === EntryType.LaterEvent) sizes.set(eventIn(entry), entry.uint());
    await putEvents(staging.history, [...sizes.keys()], (event) => ({ size: sizes.get(event)!, ttl: undefined }));
  }
  return time;
}

/** A reader for the entries of each line. */
async function* runsIn(lines: Lines): AsyncGenerator<MessageReader> {
  let hasHeader = false;
  for await (const group of lines) {
    for (const { text } of group) {
      if (text.startsWith(':')) continue;
      if (hasHeader) yield new MessageReader(new Uint8Array(Buffer.from(text, 'base64')));
      else if (text === BACKUP_HEADER) hasHeader = true;
      else
        throw new MillraceError(
          'INVALID_MESSAGE',
          "The reply is no backup that this release reads: use the node's release",
        );
    }
  }
}

function eventIn(entry: MessageReader): PastEvent {
  return { name: entry.string(), time: entry.trusted(), body: entry.trusted() };
}

/** The records of a backup. Those that have lately changed are in memory, so that a busy one is stored seldom. */
class StagedRecords {
  readonly #store: TransferStore;
  readonly #pending = new Map<string, Entry>();
  #bytes = 0;

  constructor(store: TransferStore) {
    this.#store = store;
  }

  get isFull(): boolean {
    return this.#bytes >= PENDING_BYTES;
  }

  add(entry: MessageReader): void {
    const [name, version, stamp, expiresAt] = [entry.string(), entry.uint(), entry.uint(), entry.uint()];
    this.#set(name, { version, stamp, expiresAt, value: new RecordValue(restOf(entry)) });
  }

  change(entry: MessageReader): void {
    const [name, expiresAt] = [entry.string(), entry.uint()];
    let state = this.#pending.get(name) ?? this.#store.peek(name);
    for (const message = new MessageReader(entry.trusted()); message.next();) {
      const { version, stamp, base } = decodeUpdate(message);
      let value: RecordValue | undefined;
      if (message.type !== MessageType.Patched) value = message.hasMore ? new RecordValue(restOf(message)) : undefined;
      else if (base === state.stamp) value = state.value!.patched(restOf(message));
      else throw new MillraceError('UNAVAILABLE', `The backup lacks a change of ${quote(name)}: run it again`);
      state = value ? { version, stamp, expiresAt, value } : NO_ENTRY;
    }
    this.#set(name, state);
  }

  async store(): Promise<void> {
    const commits = Array.from(this.#pending, ([name, next]) => [
      { name, base: this.#store.peek(name), next, patches: undefined, writes: [], lastWrites: [], changes: undefined },
    ]);
    this.#pending.clear();
    this.#bytes = 0;
    const outcomes = await new Promise<readonly CommitOutcome[]>((done) => this.#store.commit(commits, done));
    for (const outcome of outcomes) if (outcome instanceof MillraceError) throw outcome;
  }

  #set(name: string, state: Entry): void {
    const bytesOf = (entry: Entry | undefined): number => (entry ? 256 + (entry.value?.memoryBytes ?? 0) : 0);
    this.#bytes += bytesOf(state) - bytesOf(this.#pending.get(name));
    this.#pending.set(name, state);
  }
}

/** A copy, so that a record does not keep its whole line in memory. */
function restOf({ bytes, position, end }: MessageReader): Uint8Array {
  return Buffer.from(bytes.subarray(position, end));
}
