// Finds the operations that turn one encoded value into another, without decoding either. They let a whole-value write
// reach subscribers as a small patch.

import { viewOf } from '../../../../protocol/bytes.ts';
import type { MessageWriter } from '../../../../protocol/message-writer.ts';
import { Op } from '../../../../protocol/operations.ts';
import {
  bitOf,
  countAt,
  endOf,
  endOfValues,
  headerBytes,
  listHeader,
  MAP,
  SCALAR,
  shapeOf,
  stringAt,
} from '../../../support/encoded.ts';
import { KeyIndex } from './key-index.ts';
import { writeScalarDiff } from './scalar-diff.ts';
import { rankAt } from './steps.ts';

/** Estimates of encoded sizes: an operation without its path's steps and its operand, and a list index. */
const EDIT_BYTES = 3;
const INDEX_BYTES = 2;
/** A map or list is set whole once its edits are this much larger than the part of it that has been compared. */
const MAX_EXCESS_BYTES = 1024;
/** A map or list that takes the edits past this many is set whole, which bounds the time to find and to apply them. */
const MAX_EDITS = 10_000;
/**
 * Unchanged maps and lists are skipped only down to this depth. Finding their end is much faster than comparing their
 * contents, but is repeated at each level.
 */
const SKIPPED_DEPTH = 6;

interface DiffOperation {
  readonly op: typeof Op.Set | typeof Op.Remove | typeof Op.Insert;
  /** Each step is a list index, a key, or a negative number `~p` for the key at byte position `p` of the new value. */
  readonly path: readonly (string | number)[];
  /** The operand is the bytes of the new value from `start` to `end`. */
  readonly start: number;
  readonly end: number;
  readonly index: number;
}

/**
 * Adds the operations to the message being built. Returns false if sending `after` whole takes no more bytes, and the
 * message must then be dropped.
 */
export function writeDiff(to: MessageWriter, before: Uint8Array, after: Uint8Array): boolean {
  if (writeScalarDiff(to, before, after)) return true;
  const differ = new Differ(before, after);
  differ.value();
  if (differ.editBytes >= after.length) return false;
  writeEdits(to, differ.edits, after);
  return true;
}

function writeEdits(fields: MessageWriter, edits: readonly DiffOperation[], after: Uint8Array): void {
  for (const { op, path, start, end, index } of edits) {
    fields.uint(op).encoded(listHeader(path.length));
    for (const step of path) {
      if (typeof step === 'string') fields.string(step);
      else if (step < 0) fields.encoded(after, ~step, endOf(after, ~step));
      else fields.uint(step);
    }
    if (op === Op.Remove) fields.value(null);
    else fields.encoded(after, start, end);
    if (op === Op.Insert) fields.uint(index);
  }
}

/** Walks both values side by side. While their shapes agree, which is the usual case, the walk takes linear time. */
class Differ {
  readonly edits: DiffOperation[] = [];
  editBytes = 0;
  readonly #before: Uint8Array;
  readonly #after: Uint8Array;
  /**
   * The lengths of the two values' common prefix and common suffix, in bytes, rounded down to a multiple of 4. Most of
   * a value's bytes usually lie there.
   */
  readonly #prefixBytes: number;
  readonly #suffixBytes: number;
  /** The current byte positions in `#before` and `#after`. */
  #old = 0;
  #new = 0;
  /** The path from the root to the current positions, in the form of `DiffOperation.path`. */
  readonly #steps: number[] = [];

  constructor(before: Uint8Array, after: Uint8Array) {
    this.#before = before;
    this.#after = after;
    const [old, next] = [viewOf(before), viewOf(after)];
    const max = Math.min(before.length, after.length);
    this.#prefixBytes = sameBytes(old, 0, next, 0, 4, max);
    this.#suffixBytes = sameBytes(old, before.length - 4, next, after.length - 4, -4, max);
  }

  /** Adds the edits for the values at the two positions, and moves past them. */
  value(): void {
    const oldStart = this.#old;
    const newStart = this.#new;
    const shape = shapeOf(this.#before[oldStart]!);
    const editCount = this.edits.length;
    const editBytes = this.editBytes;

    if (shape === SCALAR ? this.#skipIfSame() : this.#skipIfUntouched()) return;
    if (shape !== SCALAR && shape === shapeOf(this.#after[newStart]!)) {
      const oldCount = countAt(this.#before, oldStart);
      const newCount = countAt(this.#after, newStart);
      this.#old += headerBytes(this.#before[oldStart]!);
      this.#new += headerBytes(this.#after[newStart]!);
      const isDone = shape === MAP ? this.#map(newStart, oldCount, newCount) : this.#list(oldCount, newCount);
      if (isDone && this.edits.length === editCount) return;
      if (isDone && this.editBytes - editBytes < this.#pathBytes() + this.#new - newStart) return;
    }

    if (this.edits.length > editCount) this.edits.length = editCount;
    this.editBytes = editBytes;
    this.#old = endOf(this.#before, oldStart);
    this.#new = endOf(this.#after, newStart);
    this.#add(Op.Set, undefined, newStart, this.#new);
  }

  /** Adds the edits for two maps. Returns false if replacing the whole map is smaller, or patching it is not safe. */
  #map(newStart: number, oldCount: number, newCount: number): boolean {
    const limit = this.editBytes - this.#new + MAX_EXCESS_BYTES;
    let changedKeyBits = 0;
    let areKeysDistinct = false;
    let done = 0;
    for (; done < oldCount && done < newCount; done++) {
      const key = this.#new;
      if (!this.#skipIfSame()) break;
      // If a key occurs twice, the later entry counts, so an edit made for the earlier one would be wrong.
      const keyBit = bitOf(this.#after, key, this.#new);
      if (changedKeyBits & keyBit && !(areKeysDistinct ||= this.#hasDistinctKeys(newStart))) return false;
      const editCount = this.edits.length;
      this.#child(~key);
      if (this.edits.length === editCount) continue;
      if (this.editBytes - this.#new > limit) return false;
      changedKeyBits |= keyBit;
    }
    return (done === oldCount && done === newCount) || this.#mapByKeys(newStart, oldCount - done, done);
  }

  #hasDistinctKeys(newStart: number): boolean {
    return !new KeyIndex(this.#after, newStart).hasDuplicate;
  }

  /**
   * Goes on after the `done` keys that came in the same order in both maps. Returns false to have the map set whole.
   *
   * The patched map must have the new map's order of keys, since an edge serves and hashes its patched copy. Setting a
   * key leaves an existing one in place and puts a new one last. So from the first key that is new or out of order,
   * each key is set, after being removed if it exists. Integer keys are exempt: JavaScript keeps them first, sorted.
   */
  #mapByKeys(newStart: number, oldLeft: number, done: number): boolean {
    const keys = new KeyIndex(this.#after, newStart);
    if (keys.hasDuplicate) return false;
    const newEnd = endOfValues(this.#after, this.#new, 2 * (keys.positions.length - done));
    const limit = this.editBytes + this.#pathBytes() + newEnd - newStart;
    const oldPositions = this.#removeOrLocate(keys, oldLeft, done, limit);
    if (!oldPositions) return false;
    const oldEnd = this.#old;

    // The old position of the last key that stays in place, or `Infinity` once a key has had to go last.
    let lastInPlace = -1;
    for (let index = done; index < oldPositions.length; index++) {
      const position = keys.positions[index]!;
      const oldPosition = oldPositions[index]!;
      this.#new = endOf(this.#after, position);
      const isOrdered = rankAt(this.#after, position, this.#new) === Infinity;
      const staysInPlace = oldPosition > 0 && (!isOrdered || oldPosition > lastInPlace);
      if (isOrdered) lastInPlace = staysInPlace ? oldPosition : Infinity;
      if (!staysInPlace) {
        const key = stringAt(this.#after, position);
        if (oldPosition > 0) this.#add(Op.Remove, key, 0, 0);
        this.#add(Op.Set, key, this.#new, endOf(this.#after, this.#new));
      } else {
        this.#old = endOf(this.#before, oldPosition);
        this.#child(~position);
      }
      if (this.editBytes > limit) return false;
    }
    this.#old = oldEnd;
    this.#new = newEnd;
    return true;
  }

  /**
   * Moves past the `oldLeft` entries of the old map, and removes those that the new map lacks. Returns where each of
   * `keys` was among them, or 0. Returns nothing if the old map has a key twice, or the edits pass `limit`.
   */
  #removeOrLocate(keys: KeyIndex, oldLeft: number, done: number, limit: number): Int32Array | undefined {
    const oldPositions = new Int32Array(keys.positions.length);
    const removed = new Set<string>();
    for (let left = oldLeft, next = done; left > 0; left--, this.#old = endOfValues(this.#before, this.#old, 2)) {
      const index = keys.indexOf(this.#before, this.#old, next);
      if (index >= 0) {
        if (index < done || oldPositions[index]! > 0) return undefined;
        oldPositions[index] = this.#old;
        next = index + 1;
      } else {
        const key = stringAt(this.#before, this.#old);
        this.#add(Op.Remove, key, 0, 0);
        if (removed.has(key) || this.editBytes > limit) return undefined;
        removed.add(key);
      }
    }
    return oldPositions;
  }

  /**
   * Adds the edits for two lists. Returns false if replacing the whole list is smaller. A change of length is taken as
   * one run of items inserted or removed, just before the items that both lists end with.
   */
  #list(oldCount: number, newCount: number): boolean {
    const limit = this.editBytes - this.#new + MAX_EXCESS_BYTES;
    const tail = oldCount === newCount ? 0 : this.#commonTail(oldCount, newCount);
    const paired = Math.min(oldCount, newCount) - tail;
    for (let index = 0; index < Math.max(oldCount, newCount) - tail; index++) {
      if (index < paired) {
        this.#child(index);
      } else if (newCount > oldCount) {
        const start = this.#new;
        this.#new = endOf(this.#after, start);
        this.#add(Op.Insert, undefined, start, this.#new, index);
      } else {
        this.#old = endOf(this.#before, this.#old);
        this.#add(Op.Remove, paired, 0, 0);
      }
      if (this.editBytes - this.#new > limit) return false;
    }
    for (let left = tail; left > 0; left--) this.#skipIfSame();
    return true;
  }

  #commonTail(oldCount: number, newCount: number): number {
    const oldStart = this.#old;
    const newStart = this.#new;
    for (let extra = oldCount - newCount; extra > 0; extra--) this.#old = endOf(this.#before, this.#old);
    for (let extra = newCount - oldCount; extra > 0; extra--) this.#new = endOf(this.#after, this.#new);
    let tail = 0;
    for (let left = Math.min(oldCount, newCount); left > 0; left--) {
      if (this.#skipIfSame()) {
        tail++;
      } else {
        tail = 0;
        this.#old = endOf(this.#before, this.#old);
        this.#new = endOf(this.#after, this.#new);
      }
    }
    this.#old = oldStart;
    this.#new = newStart;
    return tail;
  }

  #child(step: number): void {
    this.#steps.push(step);
    this.value();
    this.#steps.pop();
  }

  /** Moves past the two values if they are the same bytes, and returns whether they are. */
  #skipIfSame(): boolean {
    const before = this.#before;
    const after = this.#after;
    const end = endOf(before, this.#old);
    if (!this.#isUntouched(end)) {
      for (let old = this.#old, at = this.#new; old < end; old++, at++) if (before[old] !== after[at]) return false;
    }
    this.#moveTo(end);
    return true;
  }

  /** Like `#skipIfSame`, but only for values in the common prefix or suffix, which need no comparing. */
  #skipIfUntouched(): boolean {
    if (this.#steps.length === 0 || this.#steps.length > SKIPPED_DEPTH) return false;
    const end = endOf(this.#before, this.#old);
    if (!this.#isUntouched(end)) return false;
    this.#moveTo(end);
    return true;
  }

  /** Whether the bytes from the current positions up to `oldEnd` lie in the common prefix or the common suffix. */
  #isUntouched(oldEnd: number): boolean {
    const left = this.#before.length - this.#old;
    if (left <= this.#suffixBytes && left === this.#after.length - this.#new) return true;
    return oldEnd <= this.#prefixBytes && this.#old === this.#new;
  }

  #moveTo(oldEnd: number): void {
    this.#new += oldEnd - this.#old;
    this.#old = oldEnd;
  }

  #add(op: DiffOperation['op'], last: string | number | undefined, start: number, end: number, index = 0): void {
    const path = last === undefined ? this.#steps.slice() : [...this.#steps, last];
    this.edits.push({ op, path, start, end, index });
    if (this.edits.length > MAX_EDITS) this.editBytes = Infinity;
    this.editBytes += this.#pathBytes() + (typeof last === 'string' ? last.length : 0) + INDEX_BYTES + end - start;
  }

  #pathBytes(): number {
    let bytes = EDIT_BYTES;
    for (const step of this.#steps) bytes += step < 0 ? endOf(this.#after, ~step) - ~step : INDEX_BYTES;
    return bytes;
  }
}

/** Compares 4 bytes at a time, moving by `step`, and returns how many bytes were the same, up to `max`. */
function sameBytes(a: DataView, aStart: number, b: DataView, bStart: number, step: number, max: number): number {
  let same = 0;
  for (let at = 0; same + 4 <= max && a.getInt32(aStart + at, true) === b.getInt32(bStart + at, true); at += step)
    same += 4;
  return same;
}
