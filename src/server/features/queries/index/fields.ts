// Reads the fields that columns keep out of values and patches, and leaves all the rest undecoded.

import { textAt } from '../../../../protocol/bytes.ts';
import type { MessageReader, Span } from '../../../../protocol/message-reader.ts';
import { uintAt } from '../../../../protocol/msgpack.ts';
import { Op, OPERATIONS } from '../../../../protocol/operations.ts';
import type { Steps } from '../../../../protocol/paths.ts';
import { encodeData } from '../../../../protocol/values.ts';
import { textStart } from '../../../support/encoded.ts';
import { SLICE_BYTES, type Work } from '../../../support/slices.ts';
import { BytePatcher, readOperand, type EncodedOperation } from '../../records/value/byte-patcher.ts';
import { Place } from '../../records/value/flat.ts';
import { FLAT_BYTES, wholeSpan, type Part } from '../../records/value/rope.ts';
import type { Column, Kept } from './column.ts';
import { decodePart, isLong, isLongPart, LongValue } from './long-value.ts';

/** So many operations that touch no list or object of a column are taken in between two pauses. */
const STEP_OPERATIONS = 256;
/** And so many that do, counted once for each column, unless its values or the patch are large. */
const STEP_CONTAINERS = 16;
const LONG_SEARCH_BYTES = 8 * SLICE_BYTES;

const place = new Place();
const float = new DataView(new ArrayBuffer(8));

/** The part of an encoded value at `path`. A `LongValue` has yet to be loaded. */
function keptPartOf(value: Span, path: Steps): Kept {
  const { depth, start, end } = place.find(value, path, 0);
  if (depth < path.length) return undefined;
  const { bytes } = value;
  const tag = bytes[start]!;
  if (tag < 0x80) return tag;
  if (tag >= 0xcc && tag <= 0xce) return uintAt(bytes, start + 1, end - start - 1);
  if ((tag >= 0xa0 && tag < 0xc0) || (tag >= 0xd9 && tag <= 0xdb)) return textAt(bytes, textStart(bytes, start), end);
  if (tag !== 0xcb) return keptOf({ bytes, start, end });
  for (let index = 0; index < 8; index++) float.setUint8(index, bytes[start + 1 + index]!);
  return float.getFloat64(0);
}

function keptOf(part: Part): Kept {
  return isLongPart(part) ? new LongValue(part) : decodePart(part);
}

/** Sets `next` and `isChanged` of the columns that a whole value changes in a slot. */
export function* prepareValue(columns: readonly Column[], slot: number, value: Span): Work<void> {
  for (let index = 0, bytes = 0; index < columns.length; index++) {
    const column = columns[index]!;
    if (value.end - value.start > LONG_SEARCH_BYTES) {
      // The place is remembered, so finding the part and splitting it are two steps.
      place.find(value, column.keptPath, 0);
      yield;
    }
    const next = keptPartOf(value, column.keptPath);
    if (next instanceof LongValue) yield* next.load(column.pathInKept ?? []);
    column.next = next;
    column.isChanged = next !== column.keptAt(slot);
    if ((bytes += value.end - value.start) <= SLICE_BYTES) continue;
    bytes = 0;
    yield;
  }
}

/** Like `prepareValue`, for the operations that make up the rest of a message. Throws if one is unknown, or does not fit. */
export function* preparePatch(columns: readonly Column[], slot: number, message: MessageReader): Work<void> {
  for (let operations = 1, containers = 0; message.hasMore; operations++) {
    if (operations % STEP_OPERATIONS === 0) yield;
    const type = OPERATIONS[message.uint()];
    if (!type) throw new Error('The patch has an unknown operation');
    const path = message.path() as Steps;
    let encoded: EncodedOperation | undefined;
    for (let index = 0; index < columns.length; index++) {
      const column = columns[index]!;
      if (!column.isTouchedBy(path)) continue;
      if (!encoded) {
        const { bytes, position: start } = message;
        const operand = message.end - start > FLAT_BYTES ? readOperand(message) : message.value();
        const end = message.position;
        encoded = {
          operation: { type, path, operand, index: type.hasIndex ? message.trusted() : null },
          bytes,
          start,
          end,
        };
      }
      const kept = column.isChanged ? column.next : column.keptAt(slot);
      try {
        if (kept instanceof LongValue || encoded.end - encoded.start > FLAT_BYTES) {
          column.next = yield* patchedAsBytes(column, kept, encoded);
        } else {
          const next = column.patched(kept, encoded.operation);
          column.next = isLong(next) ? new LongValue(wholeSpan(encodeData(next!))) : next;
        }
        column.isChanged = true;
      } catch (error) {
        // A column that is being loaded may lack the value still, and gets the patched one from the scan.
        if (column.isReady) throw error;
      }
      if (typeof column.next !== 'object') continue;
      // An operation may encode or decode all of the kept part, which earlier operations may have made larger.
      const isLarge = column.largestBytes + message.position - message.start > SLICE_BYTES;
      if (isLarge || ++containers % STEP_CONTAINERS === 0) yield;
    }
    if (encoded) continue;
    message.skip();
    if (type.hasIndex) message.skip();
  }
  for (let index = 0; index < columns.length; index++) {
    const { isChanged, next, pathInKept } = columns[index]!;
    if (isChanged && next instanceof LongValue) yield* next.load(pathInKept ?? []);
  }
}

/** Like `Column.patched`, where the kept part is long or the operand is not decoded. */
function* patchedAsBytes({ keptPath }: Column, kept: Kept, encoded: EncodedOperation): Work<Kept> {
  const { operation } = encoded;
  const { type, path } = operation;
  if (encoded.end - encoded.start > SLICE_BYTES) yield;
  if (path.length <= keptPath.length) {
    if (type.number === Op.Set) return keptPartOf(encoded, keptPath.slice(path.length));
    if (type.number === Op.Remove || path.length < keptPath.length) return undefined;
  }
  const part =
    kept instanceof LongValue ? kept.rope : kept === undefined ? kept : wholeSpan(Buffer.from(encodeData(kept)));
  const patcher = new BytePatcher(part, Infinity);
  yield* patcher.running({ ...encoded, operation: { ...operation, path: path.slice(keptPath.length) } });
  return patcher.root && keptOf(patcher.root);
}
