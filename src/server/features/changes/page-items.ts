// The changes of a page, and their encoding for the wire.

import { ChangeFlag } from '../../../protocol/changes.ts';
import { MessageWriter } from '../../../protocol/message-writer.ts';
import { NIL } from '../../adapters/watched-map.ts';
import type { ScanPage } from '../records/adapter.ts';
import { ChangeKind, type StoredChange } from '../records/log/block.ts';
import type { Cursor } from './cursor.ts';

/** A change or a snapshot's record on its way into a page, with the position that follows it. */
export interface Item {
  readonly source: StoredChange | ScanPage['records'][number];
  readonly cursor: Cursor;
  readonly number: number;
  /** Whether it stands for the record's current value, and so has no user and no time. */
  readonly isCurrent: boolean;
  isLast: boolean;
  /** The value of a change that is stored as a patch. */
  value: Uint8Array | undefined;
}

const writer = new MessageWriter();

export function itemOf(source: StoredChange, cursor: Cursor, isLast: boolean): Item {
  return { source, cursor, number: source.number, isCurrent: false, isLast, value: undefined };
}

/** The first `count` items, in memory of their own. */
export function encodeItems(items: readonly Item[], count: number): Uint8Array {
  writer.clear();
  for (let index = 0; index < count; index++) writeItem(items[index]!);
  return writer.takeFields();
}

/** Writes a `Change` and its value. A stored change has its name, version and user in the same form, and is copied. */
function writeItem({ source, cursor, number, isCurrent, isLast, value }: Item): void {
  const isStored = 'kind' in source;
  const flags =
    (isLast ? ChangeFlag.Last : 0) | (isStored && source.kind === ChangeKind.Expiry ? ChangeFlag.Expired : 0);
  cursor.write(writer, number);
  writer.uint(isStored && !isCurrent ? source.block.time : 0).uint(flags);
  if (!isStored) return void writer.string(source.name).uint(source.version).encoded(NIL).encoded(source.value!);
  const { block, start, userAt, contentAt, end } = source;
  if (!isCurrent && !value) return void writer.encoded(block.bytes, start, end);
  writer.encoded(block.bytes, start, isCurrent ? userAt : contentAt);
  if (isCurrent) writer.encoded(NIL);
  if (value) writer.encoded(value);
  else writer.encoded(block.bytes, contentAt, end);
}
