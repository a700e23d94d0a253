// Outside Node this is msgpackr's decoder alone, since bundlers cannot leave out its encoder.
import { isNativeAccelerationEnabled, Unpackr } from '#msgpackr';
import { textAt } from './bytes.ts';
import { messageOf, MillraceError } from './errors.ts';
import { skipHead, uintAt } from './msgpack.ts';
import { ValueEncoder } from './value-encoder.ts';

/** A decoded value. Whatever an application sends arrives as one of these. */
export type Value =
  null | boolean | number | bigint | string | Uint8Array | Date | readonly Value[] | { readonly [key: string]: Value };

const unpackr = new Unpackr({
  useRecords: false,
  // msgpackr documents 'auto' (a number where that is exact, else a bigint), but its types omit it.
  int64AsType: 'auto' as 'number',
  structuredClone: false,
  copyBuffers: true,
});
/** msgpackr gives a longer string to a `TextDecoder` that drops a leading U+FEFF, unless its native part has loaded. */
const SAFE_STRING_BYTES = 64;

/** Missing while it is in use, since a getter or a `toJSON` may encode another value. */
let idleEncoder: ValueEncoder | undefined;

/** Encodes `value`. Results share one large buffer, so copy the bytes before keeping them. */
export function encodeValue(value: unknown): Uint8Array {
  const encoder = idleEncoder ?? new ValueEncoder();
  idleEncoder = undefined;
  try {
    return encoder.encode(value);
  } catch (cause) {
    const problem = cause instanceof RangeError ? `it is circular or too large (${cause.message})` : messageOf(cause);
    throw new MillraceError('INVALID_VALUE', `The value cannot be sent: ${problem}`, { cause });
  } finally {
    idleEncoder = encoder;
  }
}

/** `encodeValue` for a value built from decoded values, for which it cannot fail. */
export const encodeData: (value: Value) => Uint8Array = encodeValue;

/** Decodes the one value between `start` and `end`. The result shares no memory with `bytes`. */
export function decodeValue(bytes: Uint8Array, start = 0, end = bytes.length): Value {
  if (!isNativeAccelerationEnabled && end - start > SAFE_STRING_BYTES && hasByteOrderMark(bytes, start, end)) {
    return decodeKeepingMarks(bytes, { at: start });
  }
  const value: Value = unpackr.unpack(bytes, { start, end });
  return value;
}

/** Whether any string of 32 bytes or more starts with U+FEFF. */
function hasByteOrderMark(bytes: Uint8Array, start: number, end: number): boolean {
  for (let at = start; at < end; at = skipHead(bytes, at)) {
    const tag = bytes[at]!;
    if (tag >= 0xd9 && tag <= 0xdb && uintAt(bytes, at + 1 + (1 << (tag - 0xd9)), 3) === 0xefbbbf) return true;
  }
  return false;
}

/** Decodes the value at the cursor and moves past it. Only values without parts or long text are left to msgpackr. */
function decodeKeepingMarks(bytes: Uint8Array, cursor: { at: number }): Value {
  const start = cursor.at;
  const tag = bytes[start]!;
  const end = (cursor.at = skipHead(bytes, start));
  if (tag >= 0xd9 && tag <= 0xdb) return textAt(bytes, start + 1 + (1 << (tag - 0xd9)), end);
  const isMap = tag >> 4 === 8 || tag === 0xde || tag === 0xdf;
  if (!isMap && tag >> 4 !== 9 && tag !== 0xdc && tag !== 0xdd) return unpackr.unpack(bytes, { start, end }) as Value;

  const length = tag < 0xa0 ? tag & 0x0f : uintAt(bytes, start + 1, end - start - 1);
  const next = (): Value => decodeKeepingMarks(bytes, cursor);
  if (!isMap) return Array.from({ length }, next);
  return Object.fromEntries(Array.from({ length }, () => [next() as string, next()]));
}

export function valueTooLarge(limit: number, topic?: string): MillraceError {
  const message = `The value is larger than ${limit} bytes (limits.valueBytes): split it, or raise the limit`;
  return new MillraceError('LIMIT_EXCEEDED', message, { topic });
}
