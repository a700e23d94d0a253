import { MillraceError } from '../../../../protocol/errors.ts';
import { isEqual, isFields, isList, ItemComparer } from '../../../../protocol/immutable.ts';
import type { MessageReader, Span } from '../../../../protocol/message-reader.ts';
import { uintAt } from '../../../../protocol/msgpack.ts';
import { decodeOperation, type Operation } from '../../../../protocol/operations.ts';
import { cannotApply, type PatchTarget } from '../../../../protocol/patcher.ts';
import type { Steps } from '../../../../protocol/paths.ts';
import { decodeValue, encodeData, type Value } from '../../../../protocol/values.ts';
import type { Limits } from '../../../config/limits.ts';
import {
  countAt,
  endOf,
  endOfValues,
  headerBytes,
  LIST,
  MAP,
  SCALAR,
  shapeOf,
  stringAt,
} from '../../../support/encoded.ts';
import { atOnce, SLICE_BYTES, type Work } from '../../../support/slices.ts';
import { ByteComparer } from './byte-comparer.ts';
import { decodeChunk, decoding } from './decoding.ts';
import { Place, replaceBytes, spliceEntry } from './flat.ts';
import {
  addEntry,
  filterChunk,
  findEntry,
  removeEntry,
  replaceValue,
  valueOf,
  withChunks,
  type Entry,
} from './rope-entries.ts';
import {
  countOf,
  FLAT_BYTES,
  partOf,
  Rope,
  ropeOf,
  shapeOfPart,
  sizeOf,
  spanOf,
  wholeSpan,
  type Chunk,
  type Part,
} from './rope.ts';
import { indexOf, placeForKey, rankOf, type Step } from './steps.ts';

/** How many times over one patch may go through a value of the largest size. */
export const PASSES = 16;
/** A part up to this size is copied into a flat value. For a larger one, the maps and lists above it become ropes. */
const COPIED_BYTES = 4 * FLAT_BYTES;
/** A rope with fewer chunks is quick to search again. */
const REMEMBERED_CHUNKS = 8;

/** So many searches of a patch go over the bytes of their lists. For more, it pays to decode the items. */
const BYTE_SEARCHES = 4;
/** So many chunks are searched between two pauses. */
const STEP_CHUNKS = 8;

const EMPTY_MAP = wholeSpan(Buffer.of(0x80));
const EMPTY_LIST = wholeSpan(Buffer.of(0x90));

/** Stands for a large value, which is stored and compared as bytes. */
const UNDECODED: Value = Object.freeze([]);

/** What to do at the end of a path. For `insert`, its last step is the index. */
type Edit = 'set' | 'insert' | 'remove';

/** An operation for a `BytePatcher`, with the bytes in which its operand came. */
export interface EncodedOperation extends Span {
  readonly operation: Operation;
}

/** Reads the next operation. Throws `INVALID_VALUE` if it is malformed. */
export function readOperation(from: MessageReader): EncodedOperation {
  const { bytes, position } = from;
  const operation = decodeOperation(from, from.end - position > FLAT_BYTES ? readOperand : undefined);
  const start = endOfValues(bytes, position, 2);
  return { operation, bytes, start, end: operation.type.hasIndex ? endOf(bytes, start) : from.position };
}

/** Decodes the next field, unless it is larger than `FLAT_BYTES`. */
export function readOperand(from: MessageReader): Value {
  const start = from.skip();
  if (from.position - start > FLAT_BYTES) return UNDECODED;
  from.position = start;
  return from.value();
}

/** The operation as one that can be applied to a decoded value. */
export function withDecodedOperand({ operation, bytes, start, end }: EncodedOperation): Operation {
  return operation.operand === UNDECODED ? { ...operation, operand: decodeValue(bytes, start, end) } : operation;
}

/** How many list items one patch may search, and how much work it may spend on comparing values. */
export function workLimitOf({ valueBytes }: Limits): number {
  return PASSES * Math.max(valueBytes, 2 ** 20);
}

/**
 * Edits a value as MessagePack, and leaves the original as it is. Whatever an edit does not touch keeps its bytes, and
 * an operand is stored as it came. The resulting bytes do not depend on which parts are flat and which are ropes.
 */
export class BytePatcher implements PatchTarget {
  /** The value after the edits so far. If it is small, it may lie in the bytes of an operand. */
  root: Part | undefined;

  readonly #place = new Place();
  #found: { readonly rope: Rope; readonly step: Step; readonly entry: Entry | undefined } | undefined;
  #current: EncodedOperation | undefined;
  #workLeft: number;
  /** The result of the current operation's comparison or search, if `running` has worked it out. */
  #ahead: boolean | Part | undefined;
  #searches = 0;
  /** The decoded items of the chunks that have been searched, so that a patch decodes each once. */
  #items: WeakMap<Chunk, Value[]> | undefined;

  /**
   * Throws `LIMIT_EXCEEDED` once its comparisons have cost over `workLimit`. Each byte of a large part that is tested or
   * decoded costs 1, and so does each part of a list item that an `ItemComparer` goes through.
   */
  constructor(root: Part | undefined, workLimit: number) {
    this.root = root;
    this.#workLeft = workLimit;
  }

  run(encoded: EncodedOperation): void {
    this.#current = encoded;
    this.#ahead = undefined;
    encoded.operation.type.apply(this, encoded.operation);
  }

  /** The same, as work that can be interrupted while it compares or searches. */
  *running(encoded: EncodedOperation): Work<void> {
    const { type, path, operand } = (this.#current = encoded).operation;
    const part =
      type.listWork === 'search' || (type.isTest && type.operandKey === 'value') ? this.partAt(path) : undefined;
    this.#ahead = undefined;
    if (part && !type.listWork) this.#ahead = yield* this.#equals(part, operand);
    else if (part && shapeOfPart(part) === LIST) this.#ahead = yield* this.#search(ropeOf(part), operand, !type.isTest);
    type.apply(this, encoded.operation);
  }

  partAt(path: Steps): Part | undefined {
    let part = this.root;
    for (let depth = 0; part && depth < path.length; depth++) {
      if (!(part instanceof Rope)) {
        const { depth: reached, start, end } = this.#place.find(part, path, depth);
        return reached === path.length ? { bytes: part.bytes, start, end } : undefined;
      }
      const entry = this.#findEntry(part, path[depth]!);
      part = entry && valueOf(part, entry);
    }
    return part;
  }

  get(path: Steps): Value | undefined {
    const part = this.partAt(path);
    return part && (sizeOf(part) > FLAT_BYTES ? UNDECODED : this.#decode(part));
  }

  has(path: Steps): boolean {
    return this.partAt(path) !== undefined;
  }

  equals(path: Steps, value: Value): boolean {
    const part = this.partAt(path);
    if (!part) return false;
    if (sizeOf(part) <= FLAT_BYTES && value !== UNDECODED) return isEqual(this.#decode(part), value);
    return (this.#ahead ?? atOnce(this.#equals(part, value))) !== false;
  }

  includes(path: Steps, item: Value): boolean {
    const list = this.partAt(path);
    if (!list || shapeOfPart(list) !== LIST) return false;
    return (this.#ahead ?? atOnce(this.#search(ropeOf(list), item, false))) !== false;
  }

  set(path: Steps, value: Value): void {
    this.setPart(path, this.#encode(value));
  }

  setPart(path: Steps, part: Part): void {
    this.root = this.#edit(this.root, path, 0, 'set', part);
  }

  remove(path: Steps): void {
    if (this.has(path)) this.root = this.#edit(this.root, path, 0, 'remove', EMPTY_LIST);
  }

  insert(path: Steps, item: Value, index: number | null): void {
    this.insertPart(path, this.#encode(item), index);
  }

  insertPart(path: Steps, part: Part, index: number | null): void {
    const list = this.#listAt(path);
    const length = list ? countOf(list) : 0;
    this.root = this.#edit(this.root, [...path, Math.min(Math.max(0, index ?? length), length)], 0, 'insert', part);
  }

  pull(path: Steps, item: Value): void {
    const list = this.#listAt(path) ?? EMPTY_LIST;
    const rest = this.#ahead ?? atOnce(this.#search(ropeOf(list), item, true));
    if (typeof rest === 'object') this.setPart(path, rest);
  }

  /** An operation often reads a place and then writes it, so the search of a long rope is remembered. */
  #findEntry(rope: Rope, step: Step): Entry | undefined {
    if (rope.chunks.length < REMEMBERED_CHUNKS) return findEntry(rope, step);
    if (this.#found?.rope !== rope || this.#found.step !== step)
      this.#found = { rope, step, entry: findEntry(rope, step) };
    return this.#found.entry;
  }

  /** Throws if something other than a list is at `path`. */
  #listAt(path: Steps): Part | undefined {
    const list = this.partAt(path);
    if (list && shapeOfPart(list) !== LIST) throw cannotApply(path, 'is not a list');
    return list;
  }

  /** Returns what `part`, which the first `depth` steps of `path` lead to, becomes. It is created if it is missing. */
  #edit(part: Part | undefined, path: Steps, depth: number, edit: Edit, operand: Part): Part {
    if (depth === path.length) return operand;
    const step = path[depth]!;
    const container = part ?? (typeof step === 'number' ? EMPTY_LIST : EMPTY_MAP);
    if (!(container instanceof Rope) && (sizeOf(operand) <= COPIED_BYTES || shapeOfPart(container) === SCALAR)) {
      return partOf(this.#editFlat(container, path, depth, edit, operand));
    }

    const rope = ropeOf(container);
    const entry = this.#findEntry(rope, step);
    if (!entry && rope.shape === LIST) checkIsEnd(path, depth, rope.count);
    const editHere = depth === path.length - 1 ? edit : 'set';
    if (editHere === 'remove') return removeEntry(rope, step, entry!);
    const value = this.#edit(entry && valueOf(rope, entry), path, depth + 1, edit, operand);
    return entry && editHere === 'set' ? replaceValue(rope, entry, value) : addEntry(rope, step, value);
  }

  #editFlat(flat: Span, path: Steps, firstDepth: number, edit: Edit, operand: Part): Uint8Array {
    const { bytes } = flat;
    const { depth, start, end, parent, entry, hasDuplicate } = this.#place.find(flat, path, firstDepth);
    if (depth === path.length) {
      if (edit === 'set') return replaceBytes(flat, start, end, operand);
      if (edit === 'insert') return spliceEntry(flat, parent, start, start, [operand]);
      if (!hasDuplicate) return spliceEntry(flat, parent, entry, end);
      const map = { bytes, start: parent, end: endOf(bytes, parent) };
      return replaceBytes(flat, map.start, map.end, this.#edit(ropeOf(map), path, depth - 1, edit, operand));
    }

    const shape = shapeOf(bytes[start]!);
    if (shape === SCALAR) throw cannotApply(path.slice(0, depth), 'is neither an object nor a list');
    if (shape === LIST) checkIsEnd(path, depth, countAt(bytes, start));
    const value = this.#edit(undefined, path, depth + 1, edit, operand);
    if (shape === LIST) return spliceEntry(flat, start, end, end, [value]);
    const step = path[depth]!;
    const at = placeForKey(bytes, start + headerBytes(bytes[start]!), end, rankOf(step));
    return spliceEntry(flat, start, at, at, [wholeSpan(encodeData(`${step}`)), value]);
  }

  #encode(value: Value): Part {
    const { bytes, start, end } = this.#spanOf(value);
    return partOf(bytes, start, end);
  }

  #spanOf(value: Value): Span {
    const current = this.#current;
    return current && Object.is(value, current.operation.operand) ? current : wholeSpan(encodeData(value));
  }

  #decode(part: Part): Value {
    const { bytes, start, end } = spanOf(part);
    // Counters are the commonest values to be read, and not worth setting up the decoder for.
    const tag = bytes[start]!;
    if (tag < 0x80) return tag;
    return tag >= 0xcc && tag <= 0xce ? uintAt(bytes, start + 1, end - start - 1) : decodeValue(bytes, start, end);
  }

  #charge(work: number): void {
    if ((this.#workLeft -= work) >= 0) return;
    throw new MillraceError('LIMIT_EXCEEDED', 'The patch compares large values too often: split it');
  }

  *#equals(part: Part, value: Value): Work<boolean> {
    if (sizeOf(part) > FLAT_BYTES) this.#charge(sizeOf(part));
    return (yield* new ByteComparer(this.#spanOf(value)).search(spanOf(part))).length > 0;
  }

  /** Returns false if no item of the list equals `item`. Otherwise it returns true, or for a pull the list without them. */
  *#search(list: Rope, item: Value, isPull: boolean): Work<boolean | Part> {
    const operand = this.#spanOf(item);
    const isSmall = sizeOf(list) <= FLAT_BYTES && item !== UNDECODED;
    const isDecoded = isSmall || (this.#searches++ >= BYTE_SEARCHES && sizeOf(operand) <= SLICE_BYTES);
    const value = isDecoded && item === UNDECODED ? decodeValue(operand.bytes, operand.start, operand.end) : item;
    const comparer = new ItemComparer(value, (parts) => this.#charge(parts));
    let byteComparer: ByteComparer | undefined;
    let chunks: Chunk[] | undefined;
    for (let index = 0; index < list.chunks.length; index++) {
      if (index % STEP_CHUNKS === STEP_CHUNKS - 1) yield;
      const chunk = list.chunks[index]!;
      const { bytes, child } = chunk;
      let items = isDecoded ? this.#items?.get(chunk) : undefined;
      if (!items && child instanceof Rope && value !== UNDECODED && !this.#mayEqual(child, value)) continue;
      if (!items && isDecoded) {
        if (child && sizeOf(child) > FLAT_BYTES) this.#charge(sizeOf(child));
        items = child ? [yield* decoding(child)] : (decodeChunk(LIST, chunk) as Value[]);
        if (!isSmall) (this.#items ??= new WeakMap()).set(chunk, items);
      }
      const found = items
        ? positionsOf(items, comparer, isPull ? Infinity : 1)
        : yield* (byteComparer ??= new ByteComparer(operand)).search(child ? spanOf(child) : wholeSpan(bytes));
      if (found.length === 0) continue;
      if (!isPull) return true;
      const kept = filterChunk(list, chunk, isNotAmong(found));
      if (items && !isSmall) this.#items!.set(kept, items.filter(isNotAmong(found)));
      (chunks ??= [...list.chunks])[index] = kept;
    }
    return chunks ? withChunks(list, chunks) : false;
  }

  /** Rules out most values without decoding the rope, which each edit inside it would make necessary again. */
  #mayEqual(rope: Rope, value: Value): boolean {
    if (rope.shape !== MAP) return isList(value) && value.length === rope.count;
    if (!isFields(value)) return false;
    return rope.chunks.every(({ bytes }) => endOf(bytes, 0) > FLAT_BYTES || Object.hasOwn(value, stringAt(bytes, 0)));
  }
}

function positionsOf(items: readonly Value[], comparer: ItemComparer, most: number): number[] {
  const found = [];
  for (let index = 0; index < items.length && found.length < most; index++) {
    if (comparer.matches(items[index]!)) found.push(index);
  }
  return found;
}

/** A filter that has to be called for each position in turn. `positions` ascend. */
function isNotAmong(positions: readonly number[]): (_: unknown, position: number) => boolean {
  let next = 0;
  return (_, position) => {
    if (positions[next] !== position) return true;
    next++;
    return false;
  };
}

/** A list can be extended only at its end. */
function checkIsEnd(path: Steps, depth: number, length: number): void {
  if (indexOf(path[depth]!) === length) return;
  throw cannotApply(path.slice(0, depth + 1), `is not a place in a list of ${length}`);
}
