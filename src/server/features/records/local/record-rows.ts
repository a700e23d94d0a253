// A record as rows of a table. This is a stored format: a change to it needs a new format of the data folder.
//
//   <name>                    head, then the value, or for a large one: parts u32, copy bytes u32, patch bytes u32
//   \4<name>\t<index>         a part of a large value: the stamp before f64, stamp f64, version f64, then in part 0 a
//                             whole copy, and in each later part the operations that patch it
//   \5<time><name>            nothing. It orders the records that expire
//
//   head                      stamp u56, kind u8, version f64, expiresAt f64, writer 16 bytes or zeros, last write
//   last write                see ../last-write.ts
//
// Numbers are little-endian, and hexadecimal in keys. The head has the last write of the record's latest writer, so that
// a record with one writer is one row. Those of other writers are in last-write-rows.ts.

import type { Row, RowBytes } from '../../../adapters/local/table.ts';
import type { Work } from '../../../support/slices.ts';
import { decodeLastWrite, encodeLastWrite, type LastWrite } from '../last-write.ts';
import { LARGE_VALUE_BYTES, shouldAppend, type Entry } from '../pipeline/store.ts';
import { RecordValue } from '../value/record-value.ts';

export const PARTS = '\u0004';
export const EXPIRY = '\u0005';
const TIME_DIGITS = 12;

/** The kinds of head. Format 1 has the top byte of a version in this place, which is never one of these. */
const [WHOLE, IN_PARTS] = [2, 3];
const AT = { kind: 7, version: 8, expiresAt: 16, writer: 24, lastWrite: 40, parts: 72 } as const;
const HEAD_BYTES = 72;
const PARTS_HEAD_BYTES = HEAD_BYTES + 12;
/** So much of a first row is enough to make its `Head`, and to tell if the row is longer than it should be. */
export const BYTES_FOR_HEAD = PARTS_HEAD_BYTES + 1;
const PART_HEAD_BYTES = 24;
const WRITER_BYTES = 16;
const NOTHING = Buffer.alloc(0);

/** What a record's first row says. */
export class Head {
  readonly version: number;
  readonly stamp: number;
  readonly expiresAt: number;
  /** 0 if the value is in the row itself. */
  readonly parts: number;
  protected readonly row: Buffer;

  /** Throws if the row is damaged. */
  constructor(row: Buffer) {
    const kind = row[AT.kind];
    if (kind === WHOLE ? row.length <= HEAD_BYTES : kind !== IN_PARTS || row.length !== PARTS_HEAD_BYTES)
      throw damaged();
    this.row = row;
    this.stamp = row.readUInt32LE(0) + row.readUIntLE(4, 3) * 2 ** 32;
    this.version = row.readDoubleLE(AT.version);
    this.expiresAt = row.readDoubleLE(AT.expiresAt);
    this.parts = kind === WHOLE ? 0 : row.readUInt32LE(AT.parts);
    if (!Number.isSafeInteger(this.version) || this.version <= 0) throw damaged();
  }

  /** The id of the record's latest writer, if it has one. */
  get writerId(): string | undefined {
    return this.row[AT.writer] ? this.row.toString('latin1', AT.writer, AT.writer + WRITER_BYTES) : undefined;
  }

  isWrittenBy(writerId: string): boolean {
    const { row } = this;
    for (let index = 0; index < WRITER_BYTES; index++) {
      if (row[AT.writer + index] !== writerId.charCodeAt(index)) return false;
    }
    return true;
  }

  /** The last write of the latest writer, whose id the caller knows already. */
  lastWrite(writerId: string): LastWrite {
    return decodeLastWrite(writerId, this.row, AT.lastWrite);
  }

  /** The size of the whole copy of a value in parts. */
  get copyBytes(): number {
    return this.row.readUInt32LE(AT.parts + 4);
  }

  /** The size of all the patches after that copy. */
  get patchBytes(): number {
    return this.row.readUInt32LE(AT.parts + 8);
  }
}

/** A record that exists. */
export class StoredEntry extends Head implements Entry {
  readonly value: RecordValue;

  /** `valueOf` is called only for a value in parts. */
  constructor(row: Buffer, valueOf: (head: Head) => RecordValue) {
    super(row);
    this.value = this.parts > 0 ? valueOf(this) : new RecordValue(row.subarray(HEAD_BYTES));
  }
}

export function hasCurrentFormat(row: Buffer): boolean {
  return row[AT.kind] === WHOLE || row[AT.kind] === IN_PARTS;
}

/**
 * Puts a large value together from up to `count` parts. It stops early at a part that is missing or follows another
 * state, which only damage causes.
 */
export function* readingParts(
  name: string,
  count: number,
  get: (key: string) => Buffer | undefined,
): Work<Entry | undefined> {
  let entry: Entry | undefined;
  for (let index = 0; index < count; index++) {
    if (index > 0) yield;
    const part = get(partKey(name, index));
    if (!part || part.length < PART_HEAD_BYTES || part.readDoubleLE(0) !== (entry?.stamp ?? 0)) break;
    const bytes = part.subarray(PART_HEAD_BYTES);
    let value = entry?.value ?? new RecordValue(bytes);
    if (entry && bytes.length > 0) value = yield* value.patching(bytes);
    entry = { stamp: part.readDoubleLE(8), version: part.readDoubleLE(16), value, expiresAt: 0 };
  }
  return entry;
}

/**
 * Adds the rows that take a record from `base` to `next`, with its head last. `patches` may be stored in place of a large
 * value.
 */
export function addRecordRows(
  rows: Row[],
  name: string,
  base: Head | undefined,
  next: Entry,
  patches: readonly Uint8Array[] | undefined,
  lastWrite: LastWrite | undefined,
): void {
  const { value, expiresAt } = next;
  if (expiresAt !== (base?.expiresAt ?? 0)) {
    if (base?.expiresAt) rows.push({ key: expiryKey(name, base.expiresAt), bytes: undefined });
    if (expiresAt) rows.push({ key: expiryKey(name, expiresAt), bytes: NOTHING });
  }

  const parts = base?.parts ?? 0;
  if (value && patches && base && parts > 0) {
    const patchBytes = patches.reduce((sum, { length }) => sum + length, base.patchBytes);
    if (shouldAppend(Math.min(base.copyBytes, value.size), parts, patchBytes)) {
      rows.push(partRow(name, parts, base.stamp, next, Buffer.concat(patches)));
      return void rows.push({
        key: name,
        bytes: new HeadRow(next, lastWrite, [parts + 1, base.copyBytes, patchBytes]),
      });
    }
  }

  const isLarge = value !== undefined && value.size >= LARGE_VALUE_BYTES;
  for (let index = isLarge ? 1 : 0; index < parts; index++) rows.push({ key: partKey(name, index), bytes: undefined });
  if (isLarge) {
    rows.push(partRow(name, 0, 0, next, { length: value.size, copy: (to, at) => value.copy(to, at) }));
    rows.push({ key: name, bytes: new HeadRow(next, lastWrite, [1, value.size, 0]) });
  } else {
    rows.push({ key: name, bytes: value && new HeadRow(next, lastWrite) });
  }
}

export function damaged(): Error {
  return new Error('the stored entry is damaged');
}

/** A record's first row. `parts` has the three counts of a value in parts. */
class HeadRow implements RowBytes {
  readonly length: number;
  readonly #entry: Entry;
  readonly #lastWrite: LastWrite | undefined;
  readonly #parts: readonly number[] | undefined;

  constructor(entry: Entry, lastWrite: LastWrite | undefined, parts?: readonly number[]) {
    this.length = parts ? PARTS_HEAD_BYTES : HEAD_BYTES + entry.value!.size;
    this.#entry = entry;
    this.#lastWrite = lastWrite;
    this.#parts = parts;
  }

  copy(to: Buffer, at: number): void {
    const { stamp, version, expiresAt, value } = this.#entry;
    const lastWrite = this.#lastWrite;
    to.writeUInt32LE(stamp >>> 0, at);
    to.writeUInt32LE(Math.floor(stamp / 2 ** 32) + ((this.#parts ? IN_PARTS : WHOLE) << 24), at + 4);
    to.writeDoubleLE(version, at + AT.version);
    to.writeDoubleLE(expiresAt, at + AT.expiresAt);
    if (lastWrite) {
      const { writerId } = lastWrite;
      for (let index = 0; index < WRITER_BYTES; index++) to[at + AT.writer + index] = writerId.charCodeAt(index);
      encodeLastWrite(lastWrite, to, at + AT.lastWrite);
    } else {
      to.fill(0, at + AT.writer, at + HEAD_BYTES);
    }
    if (this.#parts) this.#parts.forEach((count, index) => to.writeUInt32LE(count, at + AT.parts + 4 * index));
    else to.set(value!.bytes, at + HEAD_BYTES);
  }
}

function partRow(name: string, index: number, baseStamp: number, next: Entry, content: RowBytes): Row {
  const copy = (to: Buffer, start: number): void => {
    let at = start;
    for (const number of [baseStamp, next.stamp, next.version]) at = to.writeDoubleLE(number, at);
    content.copy(to, at);
  };
  const length = PART_HEAD_BYTES + content.length;
  return { key: partKey(name, index), bytes: { length, copy } };
}

function partKey(name: string, index: number): string {
  return `${PARTS}${name}\t${index.toString(16)}`;
}

export function expiryKey(name: string, time: number): string {
  return EXPIRY + time.toString(16).padStart(TIME_DIGITS, '0') + name;
}

export function decodeExpiryKey(key: string): { name: string; time: number } {
  const end = EXPIRY.length + TIME_DIGITS;
  return { name: key.slice(end), time: Number.parseInt(key.slice(EXPIRY.length, end), 16) };
}
