// A deleted record's entry stays until its marks have expired. Each has a reminder in the same table, whose key sorts
// by that time and before every name: so the next one due is found at once, after a restart too.

import { decodeEntry } from '../ledger/entry-codec.ts';
import type { Entry } from '../ledger/store.ts';
import type { Row, Table } from './table.ts';

/** Names have no control characters, so none sorts before this. */
export const FIRST_NAME = ' ';

const REMINDER = '\u0001';
const TIME_DIGITS = 12;
const NAME_START = REMINDER.length + TIME_DIGITS;
const NOTHING = Buffer.alloc(0);
/** Bounds the time for which one sweep holds commits up. */
const SWEEP_NAMES = 500;

/** When the last write to a deleted record was made. */
export function buriedAt({ marks, forgottenAt }: Entry): number {
  return Math.ceil(marks.reduce((latest, mark) => Math.max(latest, mark.time), forgottenAt));
}

export function reminderFor(name: string, time: number): Row {
  return { key: REMINDER + time.toString(16).padStart(TIME_DIGITS, '0') + name, bytes: NOTHING };
}

/** The time of the earliest reminder, or `Infinity`. */
export function earliestReminder(table: Table): number {
  const [key] = table.keys(REMINDER);
  return key === undefined ? Infinity : timeOf(key);
}

/** The rows that remove some of the tombstones from before `time`, and their reminders. */
export function sweepRows(table: Table, time: number): Row[] {
  const rows: Row[] = [];
  for (const key of table.keys(REMINDER)) {
    if (timeOf(key) >= time || rows.length >= 2 * SWEEP_NAMES) break;
    rows.push({ key, bytes: undefined });

    // The record may have been made again since, or made and deleted again, which left a later reminder.
    const name = key.slice(NAME_START);
    const bytes = table.get(name);
    const entry = bytes && decodeEntry(bytes);
    if (entry && !entry.value && buriedAt(entry) < time) rows.push({ key: name, bytes: undefined });
  }
  return rows;
}

function timeOf(key: string): number {
  return key.startsWith(REMINDER) ? Number.parseInt(key.slice(REMINDER.length, NAME_START), 16) : Infinity;
}
