// A log of history as rows of a table. This is a stored format. Keys start with U+0002, which keeps them apart from
// records, and have their numbers in hexadecimal of a fixed width.
//
//   h                 the number of the last event, as JSON
//   l                 `LogMetadata` as JSON
//   n name            `NameState` as JSON
//   e name TAB index  an event, as in ../stored-event.ts
//   o number          `[name, index]` as JSON: the order of the log
//   k key             `KeyState` as JSON, for an emit's key
//   r time name       empty: an expiry key, which says when the name is next due to be swept. The name may also be the
//                     key of a `k` row

import type { Table } from '../../../adapters/local/table.ts';
import type { StoredEvent } from '../adapter.ts';
import type { StoredRange } from '../emit-key.ts';
import type { Epochs } from '../epochs.ts';
import { decodeStoredEvent } from '../stored-event.ts';

export const HEAD_KEY = '\u0002h';
export const METADATA_KEY = '\u0002l';
export const NAMES = '\u0002n';
export const EMIT_KEYS = '\u0002k';
export const ORDER = '\u0002o';
export const EXPIRIES = '\u0002r';

const DIGITS = 14;

/** What a log keeps besides its events, to tell whether a reader has missed any. */
export interface LogMetadata {
  readonly epochs: Epochs;
  /** For each topic pattern, the highest number of an event whose name has expired and left no rows. */
  readonly forgotten: readonly (readonly [pattern: string, number: number])[];
}

export interface NameState {
  /** The name's events have the indexes from `first` up to but not including `end`. */
  first: number;
  end: number;
  /** The number of the name's last dropped event, or 0. That event's `o` row stays, so that readers notice the loss. */
  floor: number;
  pattern: string;
  ttl: number | undefined;
  /** The time in the name's expiry key. */
  due: number | undefined;
}

export interface KeyState extends StoredRange {
  /** When the last of the range was stored. */
  readonly time: number;
}

export type Rows = Pick<Table, 'get'>;

export const eventKey = (name: string, index: number): string => `\u0002e${name}\t${hex(index)}`;
export const orderKey = (number: number): string => ORDER + hex(number);
export const expiryKey = (time: number, name: string): string => EXPIRIES + hex(time) + name;

/** The event's number in an order key, or the time in an expiry key. */
export const numberIn = (key: string): number => Number.parseInt(key.slice(ORDER.length, ORDER.length + DIGITS), 16);
export const nameInExpiryKey = (key: string): string => key.slice(EXPIRIES.length + DIGITS);

export function toJson(value: unknown): Buffer {
  return Buffer.from(JSON.stringify(value));
}

// oxlint-disable-next-line typescript/no-unnecessary-type-parameters
export function readJson<T>(rows: Rows, key: string): T | undefined {
  const bytes = rows.get(key);
  return bytes && (JSON.parse(bytes.toString()) as T);
}

export function readEvent(rows: Rows, name: string, index: number): StoredEvent | undefined {
  const bytes = rows.get(eventKey(name, index));
  const event = bytes && decodeStoredEvent(name, bytes);
  if (event && !(Number.isSafeInteger(event.number) && event.number > 0)) throw new Error('a stored event is damaged');
  return event;
}

/** The keys from `start` on that begin with `prefix`. Some may have been removed lately. */
export function* keysUnder(table: Table, prefix: string, start: string): Generator<string> {
  for (const key of table.keys(start)) {
    if (!key.startsWith(prefix)) return;
    yield key;
  }
}

function hex(number: number): string {
  return number.toString(16).padStart(DIGITS, '0');
}
