// Decodes a large value a chunk at a time.

import { decodeValue, type Value } from '../../../../protocol/values.ts';
import { headerBytesFor, LIST, stringAt, writeHeader, type Shape } from '../../../support/encoded.ts';
import type { Work } from '../../../support/slices.ts';
import { Rope, type Chunk, type Part } from './rope.ts';

export function* decoding(part: Part): Work<Value> {
  if (!(part instanceof Rope)) return decodeValue(part.bytes, part.start, part.end);
  const items: Value[] = [];
  const fields: Record<string, Value> = {};
  for (const chunk of part.chunks) {
    const value = chunk.child ? yield* decoding(chunk.child) : decodeChunk(part.shape, chunk);
    if (part.shape === LIST) items.push(...(chunk.child ? [value] : (value as Value[])));
    else if (chunk.child) fields[stringAt(chunk.bytes, 0)] = value;
    else Object.assign(fields, value);
    yield;
  }
  return part.shape === LIST ? items : fields;
}

/** The entries of a chunk without a `child`, as a map or a list. */
export function decodeChunk(shape: Shape, { bytes, count }: Chunk): Value {
  const header = headerBytesFor(count);
  const whole = Buffer.allocUnsafe(header + bytes.length);
  whole.set(bytes, writeHeader(whole, 0, shape, count, header));
  return decodeValue(whole);
}
