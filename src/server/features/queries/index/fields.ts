// Reads the fields that columns keep out of values and patches, and leaves all the rest undecoded.

import { textAt } from '../../../../protocol/bytes.ts';
import type { MessageReader, Span } from '../../../../protocol/message-reader.ts';
import { uintAt } from '../../../../protocol/msgpack.ts';
import { OPERATIONS, type Operation } from '../../../../protocol/operations.ts';
import type { Steps } from '../../../../protocol/paths.ts';
import { decodeValue, type Value } from '../../../../protocol/values.ts';
import { textStart } from '../../../support/encoded.ts';
import { Place } from '../../records/value/flat.ts';
import type { Column } from './column.ts';

const place = new Place();
const float = new DataView(new ArrayBuffer(8));

/** The part of an encoded value that a column keeps. */
export function keptPartOf(value: Span, { keptPath }: Column): Value | undefined {
  const { depth, start, end } = place.find(value, keptPath, 0);
  if (depth < keptPath.length) return undefined;
  const { bytes } = value;
  const tag = bytes[start]!;
  if (tag < 0x80) return tag;
  if (tag >= 0xcc && tag <= 0xce) return uintAt(bytes, start + 1, end - start - 1);
  if ((tag >= 0xa0 && tag < 0xc0) || (tag >= 0xd9 && tag <= 0xdb)) return textAt(bytes, textStart(bytes, start), end);
  if (tag !== 0xcb) return decodeValue(bytes, start, end);
  for (let index = 0; index < 8; index++) float.setUint8(index, bytes[start + 1 + index]!);
  return float.getFloat64(0);
}

/** Sets `next` and `isChanged` of the columns that a whole value changes in a slot. */
export function prepareValue(columns: readonly Column[], slot: number, value: Span): void {
  for (const column of columns) {
    column.next = keptPartOf(value, column);
    column.isChanged = column.next !== column.keptAt(slot);
  }
}

/** Like `prepareValue`, for the operations that make up the rest of a message. Throws if one is unknown, or does not fit. */
export function preparePatch(columns: readonly Column[], slot: number, message: MessageReader): void {
  while (message.hasMore) {
    const type = OPERATIONS[message.uint()];
    if (!type) throw new Error('The patch has an unknown operation');
    const path = message.path() as Steps;
    let operation: Operation | undefined;
    for (const column of columns) {
      if (!column.isTouchedBy(path)) continue;
      operation ??= { type, path, operand: message.value(), index: type.hasIndex ? message.trusted() : null };
      try {
        column.next = column.patched(column.isChanged ? column.next : column.keptAt(slot), operation);
        column.isChanged = true;
      } catch (error) {
        // A column that is being loaded may lack the value still, and gets the patched one from the scan.
        if (column.isReady) throw error;
      }
    }
    if (operation) continue;
    message.skip();
    if (type.hasIndex) message.skip();
  }
}
