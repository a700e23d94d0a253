// Finds, replaces, adds and removes the entries of one rope. An edit returns a new map or list, which is flat again if
// it has become small. A header is kept while its count is, and is otherwise the shortest possible.

import { copyBytes } from '../../../../protocol/bytes.ts';
import type { Span } from '../../../../protocol/message-reader.ts';
import { encodeData } from '../../../../protocol/values.ts';
import { endOf, endOfValues, headerBytesFor, MAP } from '../../../support/encoded.ts';
import type { Work } from '../../../support/slices.ts';
import { Chunk, FLAT_BYTES, ownCopy, Rope, sizeOf, spanOf, totalsOf, wholeSpan, writePart, type Part } from './rope.ts';
import { bitsOf, hashOf, indexOf, isKeyAt, KeyFilter, keyOf, placeForKey, rankOf, type Step } from './steps.ts';

/** A chunk that grows past the first size is halved. Neighbours that together fit the second are joined. */
const MAX_CHUNK_BYTES = 1.5 * FLAT_BYTES;
const JOINED_BYTES = FLAT_BYTES / 2;
const FILTERS_PER_STEP = 8;

const NO_KEY = wholeSpan(Buffer.alloc(0));

/** The index of an entry's chunk, and where the entry and its value lie in the chunk's bytes. */
export interface Entry {
  readonly index: number;
  readonly start: number;
  readonly valueStart: number;
  readonly end: number;
}

/** If a key occurs twice, the last entry counts. */
export function findEntry(rope: Rope, step: Step): Entry | undefined {
  return rope.shape === MAP ? findKey(rope, keyOf(step)) : findItem(rope, indexOf(step));
}

export function valueOf({ chunks }: Rope, { index, valueStart, end }: Entry): Part {
  const { bytes, child } = chunks[index]!;
  return child ?? { bytes, start: valueStart, end };
}

function findItem({ chunks, count }: Rope, position: number): Entry | undefined {
  if (position >= count) return undefined;
  let index = 0;
  let skipped = position;
  while (skipped >= chunks[index]!.count) skipped -= chunks[index++]!.count;
  const { bytes, child } = chunks[index]!;
  const start = endOfValues(bytes, 0, skipped);
  return { index, start, valueStart: start, end: child ? 0 : endOf(bytes, start) };
}

/** Searches the chunks before `below`. */
function findKey({ chunks }: Rope, key: string, below = chunks.length): Entry | undefined {
  const hash = hashOf(key);
  const bits = bitsOf(hash);
  for (let index = below - 1; index >= 0; index--) {
    const chunk = chunks[index]!;
    if (chunk.filter?.mayHold(hash, bits) === false) continue;
    const { bytes, child } = chunk;
    if (chunk.wasSearched) chunk.filter ??= new KeyFilter(bytes, chunk.count);
    chunk.wasSearched = true;
    let found: Entry | undefined;
    for (let start = 0; start < bytes.length;) {
      const valueStart = endOf(bytes, start);
      const end = child ? valueStart : endOf(bytes, valueStart);
      if (isKeyAt(bytes, start, valueStart, key)) found = { index, start, valueStart, end };
      start = end;
    }
    if (found) return found;
  }
  return undefined;
}

/** Makes the filters that searches of the maps in `rope` would make, with a pause after every few. */
export function* makeFilters({ shape, chunks }: Rope): Work<void> {
  for (let index = 0, made = 0; index < chunks.length; index++) {
    const chunk = chunks[index]!;
    if (chunk.child instanceof Rope) yield* makeFilters(chunk.child);
    if (shape !== MAP || chunk.filter) continue;
    chunk.filter = new KeyFilter(chunk.bytes, chunk.count);
    if (++made % FILTERS_PER_STEP === 0) yield;
  }
}

export function replaceValue(rope: Rope, { index, start, valueStart, end }: Entry, value: Part): Part {
  const chunk = rope.chunks[index]!;
  const key = { bytes: chunk.bytes, start, end: valueStart };
  const chunks = putEntry(rope, chunk, start, end, key, value);
  if (chunks.length === 1) chunks[0]!.filter = chunk.filter;
  return replaceChunk(rope, index, chunks);
}

/** Adds a key that the map lacks, or an item before the one at the index `step`, which may be the list's length. */
export function addEntry(rope: Rope, step: Step, value: Part): Part {
  const key = rope.shape === MAP ? wholeSpan(encodeData(`${step}`)) : NO_KEY;
  if (rope.count === 0) return withChunks(rope, [chunkOf(key, value)]);
  const next = rope.shape === MAP ? entryAbove(rope, rankOf(step)) : findItem(rope, indexOf(step));
  const index = next?.index ?? rope.chunks.length - 1;
  const chunk = rope.chunks[index]!;
  if (chunk.child) return replaceChunk(rope, index, next ? [chunkOf(key, value), chunk] : [chunk, chunkOf(key, value)]);
  const at = next?.start ?? chunk.bytes.length;
  return replaceChunk(rope, index, putEntry(rope, chunk, at, at, key, value));
}

function entryAbove({ chunks }: Rope, rank: number): Pick<Entry, 'index' | 'start'> | undefined {
  if (rank === Infinity) return undefined;
  for (let index = 0; index < chunks.length; index++) {
    const { bytes, filter } = chunks[index]!;
    if (filter && filter.highestRank <= rank) continue;
    const start = placeForKey(bytes, 0, bytes.length, rank);
    if (start < bytes.length) return { index, start };
  }
  return undefined;
}

/** Removes `entry`, which `step` has found, and any earlier entries with the same key. */
export function removeEntry(rope: Rope, step: Step, entry: Entry): Part {
  const key = keyOf(step);
  const without = (chunk: Chunk): Chunk =>
    filterChunk(rope, chunk, (start) =>
      rope.shape === MAP ? !isKeyAt(chunk.bytes, start, endOf(chunk.bytes, start), key) : start !== entry.start,
    );
  if (rope.shape === MAP && findKey(rope, key, entry.index)) return withChunks(rope, rope.chunks.map(without));
  return replaceChunk(rope, entry.index, [without(rope.chunks[entry.index]!)]);
}

/** The entries of `chunk` that `isKept` accepts, given where each starts and how many come before it. */
export function filterChunk(rope: Rope, chunk: Chunk, isKept: (start: number, position: number) => boolean): Chunk {
  const { bytes } = chunk;
  if (chunk.child) return isKept(0, 0) ? chunk : new Chunk(NO_KEY.bytes, 0);
  const kept = Buffer.allocUnsafe(bytes.length);
  let size = 0;
  let count = 0;
  let runStart = 0;
  for (let start = 0, position = 0; start < bytes.length; position++) {
    const end = endOfEntry(rope, bytes, start);
    if (isKept(start, position)) {
      count++;
    } else {
      if (runStart < start) copyBytes(bytes, runStart, start, kept, size);
      size += start - runStart;
      runStart = end;
    }
    start = end;
  }
  if (count === chunk.count) return chunk;
  copyBytes(bytes, runStart, bytes.length, kept, size);
  return new Chunk(ownCopy(kept, 0, size + bytes.length - runStart), count);
}

/** A map or list like `rope` that holds `chunks`, of which some may be empty. */
export function withChunks(rope: Rope, chunks: readonly Chunk[]): Part {
  const joined = joinSmall(chunks);
  return finish(rope, joined, totalsOf(joined));
}

function replaceChunk(rope: Rope, index: number, replacements: readonly Chunk[]): Part {
  const { chunks } = rope;
  const first = Math.max(0, index - 1);
  const old = chunks.slice(first, index + 2);
  const next = joinSmall(old.toSpliced(index - first, 1, ...replacements));
  const removed = totalsOf(old);
  const totals = totalsOf(next);
  totals.count += rope.count - removed.count;
  totals.size += rope.size - rope.headerBytes - removed.size;
  totals.overhead += rope.overhead - removed.overhead;
  const all = chunks.slice();
  if (next.length === old.length) next.forEach((chunk, offset) => (all[first + offset] = chunk));
  else all.splice(first, old.length, ...next);
  return finish(rope, all, totals);
}

function finish(old: Rope, chunks: readonly Chunk[], totals: ReturnType<typeof totalsOf>): Part {
  const header = totals.count === old.count ? old.headerBytes : headerBytesFor(totals.count);
  const rope = new Rope(old.shape, header, chunks, totals);
  return rope.size > FLAT_BYTES ? rope : spanOf(rope);
}

/** The chunks that `chunk` becomes when an entry takes the place of its bytes from `start` to `end`. */
function putEntry(rope: Rope, chunk: Chunk, start: number, end: number, key: Span, value: Part): Chunk[] {
  const { bytes } = chunk;
  if (chunk.child) return [chunkOf(key, value, bytes)];
  const entryBytes = sizeOf(key) + sizeOf(value);
  if (entryBytes > FLAT_BYTES) {
    return [cut(rope, bytes, 0, start), chunkOf(key, value), cut(rope, bytes, end, bytes.length)];
  }
  const edited = Buffer.allocUnsafeSlow(bytes.length - (end - start) + entryBytes);
  copyBytes(bytes, 0, start, edited, 0);
  copyBytes(bytes, end, bytes.length, edited, writePart(edited, writePart(edited, start, key), value));
  if (edited.length <= MAX_CHUNK_BYTES) return [new Chunk(edited, chunk.count + (start === end ? 1 : 0))];
  let middle = endOfEntry(rope, edited, 0);
  for (let next; (next = endOfEntry(rope, edited, middle)) <= edited.length / 2;) middle = next;
  return [cut(rope, edited, 0, middle), cut(rope, edited, middle, edited.length)];
}

/** A chunk of one entry. `ownKey` is the key in memory of its own, if that exists already. */
function chunkOf(key: Span, value: Part, ownKey?: Uint8Array): Chunk {
  if (sizeOf(key) + sizeOf(value) <= FLAT_BYTES) return new Chunk(join([key, value]), 1);
  return new Chunk(ownKey ?? join([key]), 1, sizeOf(value) > FLAT_BYTES ? value : wholeSpan(join([value])));
}

function cut(rope: Rope, bytes: Uint8Array, start: number, end: number): Chunk {
  let count = 0;
  for (let at = start; at < end; at = endOfEntry(rope, bytes, at)) count++;
  return new Chunk(ownCopy(bytes, start, end), count);
}

function joinSmall(chunks: readonly Chunk[]): Chunk[] {
  const joined: Chunk[] = [];
  for (const chunk of chunks) {
    if (chunk.count === 0) continue;
    const last = joined.at(-1);
    if (!last || last.size + chunk.size > JOINED_BYTES) joined.push(chunk);
    else
      joined[joined.length - 1] = new Chunk(join([last.bytes, chunk.bytes].map(wholeSpan)), last.count + chunk.count);
  }
  return joined;
}

function join(parts: readonly Part[]): Uint8Array {
  const bytes = Buffer.allocUnsafeSlow(parts.reduce((size, part) => size + sizeOf(part), 0));
  let at = 0;
  for (const part of parts) at = writePart(bytes, at, part);
  return bytes;
}

function endOfEntry({ shape }: Rope, bytes: Uint8Array, start: number): number {
  return endOf(bytes, shape === MAP ? endOf(bytes, start) : start);
}
