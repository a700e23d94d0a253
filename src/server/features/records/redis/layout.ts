// How records are laid out in Redis. This is a stored format. Each group of shards has these keys, after its prefix. On
// Redis Cluster that prefix ends with the group's hash tag, which so precedes any braces in a name.
//
//   entry:NAME       string: the record's head, and then its value if that is small
//   value:NAME       list, for a large value: a whole copy, and then one item for each commit that has patched it
//   names            sorted set, by name
//   writes:0 and 1   hash: writer and name -> last write, unless the record's head has that writer's
//   generations      string: see lua/generations.lua
//   expiry           sorted set: name, by when the record is due to be deleted
//   changes:…        see change-log.ts
//   turns:NAME       string: see lua/conflicts.lua
//
//   head             kind u8, stamp f64, version f64, expiresAt f64, the latest writer as 16 bytes or zeros, and its last
//                    write; for a large value also the count of items u32, the count of patches u32, their bytes u32,
//                    and the size of the value u32
//   item             the stamp that it builds on f64, and the operations of each patch as parts
//   last write       see ../last-write.ts
//
// Numbers are little-endian. The kind is "s" for a small value and "l" for a large one, and in upper case if the entry
// was kept from the append-only file and the replicas.

import { MessageWriter } from '../../../../protocol/message-writer.ts';
import { packParts, Parts, type InputWriter } from '../../../adapters/redis/parts.ts';
import { countValues } from '../../../support/encoded.ts';
import { atOnce, type Work } from '../../../support/slices.ts';
import { decodeLastWrite, encodeLastWrite, LAST_WRITE_BYTES, type LastWrite } from '../last-write.ts';
import { LARGE_VALUE_BYTES, NO_ENTRY, type Entry } from '../pipeline/store.ts';
import { RecordValue } from '../value/record-value.ts';

const [WRITER_AT, LAST_WRITE_AT] = [25, 41];
const HEAD_BYTES = 73;
const LARGE_HEAD_BYTES = 89;
const [SMALL, LARGE] = [0x53, 0x4c];
const LOWER_CASE = 0x20;

/**
 * Between nodes, the changes of a record that expires follow a message of this type, with the record's name and
 * its expiry time. No client or edge gets it.
 */
export const EXPIRY_MESSAGE = 0x5b;
const writer = new MessageWriter();

/** What the list of a large value holds. */
export interface ValueList {
  readonly items: number;
  readonly patches: number;
  readonly patchBytes: number;
}

const WHOLE_COPY: ValueList = { items: 1, patches: 0, patchBytes: 0 };

/** An entry as Redis has it. */
export interface StoredEntry extends Entry {
  /** Empty while the record does not exist. A commit succeeds only while Redis has the same bytes. */
  readonly head: Buffer;
}

export const ABSENT: StoredEntry = { ...NO_ENTRY, head: Buffer.alloc(0) };

/** The contents of `entry:NAME`, which may be part of Node's buffer pool. `list` is for a large value. */
export function encodeEntry(
  { version, stamp, value, expiresAt }: Entry,
  isDurable: boolean,
  lastWrite?: LastWrite,
  list = WHOLE_COPY,
): Buffer {
  const { size } = value!;
  const isSmall = size < LARGE_VALUE_BYTES;
  const bytes = isSmall ? Buffer.allocUnsafe(HEAD_BYTES + size) : Buffer.alloc(LARGE_HEAD_BYTES);
  bytes[0] = (isSmall ? SMALL : LARGE) | (isDurable ? LOWER_CASE : 0);
  bytes.writeDoubleLE(stamp, 1);
  bytes.writeDoubleLE(version, 9);
  bytes.writeDoubleLE(expiresAt, 17);
  if (lastWrite) {
    bytes.write(lastWrite.writerId, WRITER_AT, 'latin1');
    encodeLastWrite(lastWrite, bytes, LAST_WRITE_AT);
  } else {
    bytes.fill(0, WRITER_AT, HEAD_BYTES);
  }
  if (isSmall) bytes.set(value!.bytes, HEAD_BYTES);
  else
    [list.items, list.patches, list.patchBytes, size].forEach((n, at) => bytes.writeUInt32LE(n, HEAD_BYTES + 4 * at));
  return bytes;
}

export function withExpiryMessage(name: string, expiresAt: number, changes: Uint8Array): Buffer {
  const { bytes, length } = writer.clear().begin(EXPIRY_MESSAGE).string(name).uint(expiresAt).end();
  return Buffer.concat([bytes.subarray(0, length), changes]);
}

export function encodeItem(baseStamp: number, patches: readonly Uint8Array[]): Buffer {
  const stamp = Buffer.allocUnsafe(8);
  stamp.writeDoubleLE(baseStamp);
  return Buffer.concat([stamp, packParts(patches)]);
}

export function isLarge(head: Buffer): boolean {
  return (head[0]! & ~LOWER_CASE) === LARGE;
}

export function isVolatile(head: Buffer): boolean {
  return head.length > 0 && (head[0]! & LOWER_CASE) === 0;
}

/** The last write of the record's latest writer, if the head has one. */
export function lastWriteIn(head: Buffer): LastWrite | undefined {
  if (!head[WRITER_AT]) return undefined;
  return decodeLastWrite(head.toString('latin1', WRITER_AT, LAST_WRITE_AT), head, LAST_WRITE_AT);
}

export function listOf(head: Buffer): ValueList {
  const [items, patches] = [head.readUInt32LE(HEAD_BYTES), head.readUInt32LE(HEAD_BYTES + 4)];
  return { items, patches, patchBytes: head.readUInt32LE(HEAD_BYTES + 8) };
}

/** About how many bytes it takes to send a record whole, given the contents of `entry:NAME`. */
export function storedBytesOf(entry: Buffer): number {
  return isLarge(entry) ? listOf(entry).patchBytes + entry.readUInt32LE(HEAD_BYTES + 12) : entry.length;
}

/** The entry whose head `bytes` start with, and whose value is `value`. Throws if the head is damaged. */
export function decodeHead(bytes: Buffer, value?: RecordValue): StoredEntry {
  const isSmall = (bytes[0]! & ~LOWER_CASE) === SMALL && bytes.length > HEAD_BYTES;
  if (!isSmall && !(isLarge(bytes) && bytes.length === LARGE_HEAD_BYTES)) throw damaged();
  const [stamp, version] = [bytes.readDoubleLE(1), bytes.readDoubleLE(9)];
  if (!Number.isSafeInteger(stamp) || !Number.isSafeInteger(version) || version <= 0) throw damaged();
  const head = isSmall ? bytes.subarray(0, HEAD_BYTES) : bytes;
  return { version, stamp, value, expiresAt: bytes.readDoubleLE(17), head };
}

/** For bytes that are known to be whole. The result keeps them. */
export function decodeSmallEntry(bytes: Buffer): StoredEntry {
  return decodeHead(bytes, new RecordValue(bytes.subarray(HEAD_BYTES)));
}

/**
 * Decodes what Redis has sent, and keeps none of those bytes. `items` are a large value's whole list, or the part of it
 * that follows `base`. Throws if anything is damaged, since other programs can write to Redis too.
 */
export function decodeEntry(bytes: Buffer, items: Parts, base?: StoredEntry): StoredEntry {
  if (bytes.length === 0) return ABSENT;
  if (!isLarge(bytes)) {
    const entry = decodeSmallEntry(Buffer.from(bytes));
    checked(entry.value!.bytes);
    return entry;
  }
  return atOnce(decodingLarge(bytes, items, base));
}

/** Whether decoding the entry means applying patches. */
export function hasPatches(bytes: Buffer): boolean {
  return isLarge(bytes) && bytes.length === LARGE_HEAD_BYTES && listOf(bytes).items > 1;
}

/** `decodeEntry` for a large value, as work that can be interrupted. It copies the bytes before it returns. */
export function decodingLarge(bytes: Buffer, items: Parts, base?: StoredEntry): Work<StoredEntry> {
  if (!base && !items.hasMore) throw damaged();
  const copy = base ? undefined : new Uint8Array(items.bytes());
  const rest: Buffer[] = [];
  while (items.hasMore) rest.push(Buffer.from(items.bytes()));
  return joinItems(Buffer.alloc(bytes.length, bytes), copy, rest, base);
}

function* joinItems(
  head: Buffer,
  copy: Uint8Array | undefined,
  items: readonly Buffer[],
  base: StoredEntry | undefined,
): Work<StoredEntry> {
  const count = items.length + (base ? listOf(base.head).items : 1);
  let value = base?.value ?? new RecordValue(checked(copy!));
  for (const item of items) {
    for (const patches = new Parts(item.subarray(8)); patches.hasMore;) {
      yield;
      value = yield* value.patching(new Uint8Array(patches.bytes()));
    }
  }
  const entry = decodeHead(head, value);
  if (count !== listOf(head).items) throw damaged();
  return entry;
}

/** Writes each one's field and then its bytes, as parts. */
export function writeLastWrites(input: InputWriter, name: string, lastWrites: readonly LastWrite[]): void {
  for (const lastWrite of lastWrites) {
    input.text(lastWrite.writerId + name).bytes(encodeLastWrite(lastWrite, Buffer.allocUnsafe(LAST_WRITE_BYTES), 0));
  }
}

function checked(value: Uint8Array): Uint8Array {
  if (countValues(value) !== 1) throw damaged();
  return value;
}

function damaged(): Error {
  return new Error('the stored entry is damaged');
}
