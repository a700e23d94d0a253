// A query's `select`, applied to MessagePack.

import type { Steps } from '../../../protocol/paths.ts';
import {
  countAt,
  endOf,
  headerBytes,
  headerBytesFor,
  LIST,
  MAP,
  shapeOf,
  stringAt,
  writeHeader,
} from '../../support/encoded.ts';

/** By key, what is selected of a map. `true` selects all of a value. */
export type Projection = true | Map<string, Projection>;

const EMPTY_MAP = Uint8Array.of(0x80);

export function projectionOf(select: readonly Steps[] | undefined): Projection {
  return select?.reduce(withPath, new Map()) ?? true;
}

function withPath(projection: Projection, [step, ...rest]: Steps): Projection {
  if (projection === true || step === undefined) return true;
  return projection.set(`${step}`, withPath(projection.get(`${step}`) ?? new Map(), rest));
}

/** A path that leads into a list selects the whole list. One that leads nowhere selects the maps on its way. */
export function project(value: Uint8Array, projection: Projection): Uint8Array {
  if (projection === true) return value;
  const parts: Uint8Array[] = [];
  return addSelected(parts, value, 0, projection) ? Buffer.concat(parts) : EMPTY_MAP;
}

/** Returns whether anything of the value at `start` is selected. */
function addSelected(parts: Uint8Array[], bytes: Uint8Array, start: number, projection: Projection): boolean {
  const shape = shapeOf(bytes[start]!);
  if (projection === true || shape === LIST) return parts.push(bytes.subarray(start, endOf(bytes, start))) > 0;
  if (shape !== MAP) return false;
  const header = parts.push(EMPTY_MAP) - 1;
  let count = 0;
  for (let at = start + headerBytes(bytes[start]!), left = countAt(bytes, start); left > 0; left--) {
    const value = endOf(bytes, at);
    const inner = projection.get(stringAt(bytes, at));
    if (inner) {
      parts.push(bytes.subarray(at, value));
      if (addSelected(parts, bytes, value, inner)) count++;
      else parts.pop();
    }
    at = endOf(bytes, value);
  }
  parts[header] = new Uint8Array(headerBytesFor(count));
  writeHeader(parts[header], 0, MAP, count, parts[header].length);
  return true;
}
