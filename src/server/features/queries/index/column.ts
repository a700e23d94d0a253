import { keyOfPath } from '../../../../protocol/filter.ts';
import { isContainer, isList } from '../../../../protocol/immutable.ts';
import { applyPatch, Op, type Operation } from '../../../../protocol/operations.ts';
import { valueAt, type Steps } from '../../../../protocol/paths.ts';
import { compareValues } from '../../../../protocol/value-order.ts';
import type { Value } from '../../../../protocol/values.ts';
import { indexOf } from '../../records/value/steps.ts';
import { hashOfValue } from './hash.ts';
import { LONG_LIST, LongValue } from './long-value.ts';
import { Resource, type ResourcePool } from './resource.ts';
import { MISSING_KEY, sortKeyOf, UNIT } from './sort-key.ts';

/** A column keeps one copy of each of its first few short strings, since many records tend to have the same. */
const SHARED_STRINGS = { count: 1024, length: 32 };
/** The memory of a column without any values. */
const COLUMN_BYTES = 1024;

/** What a column keeps of a record. */
export type Kept = Value | LongValue | undefined;

export interface ColumnOwner {
  readonly pool: ResourcePool;
  /** Fills the columns that are not ready. */
  load(): void;
  removeColumn(column: Column): void;
}

/** The values at one path of all the records of a table, by slot. */
export class Column extends Resource {
  /** From `keyOfPath`. */
  readonly key: string;
  /**
   * The path of the part of each record that is kept. It ends before any step that may be an index, since a patch
   * that shifts a list can only be followed with the whole list at hand.
   */
  readonly keptPath: Steps;
  /** The rest of its path, if there is more than `keptPath`. */
  readonly pathInKept: Steps | undefined;
  /** Sort keys. An ordinary number takes no more memory than its key. */
  keys = new Float64Array(0);
  /** Whether the write that is being applied has changed it. */
  isChanged = false;
  /** The kept part as that write leaves it. */
  next: Kept;
  /** The memory of the largest value that it has kept. */
  largestBytes = 0;

  readonly #owner: ColumnOwner;
  /** The kept parts that their keys do not give. A column of numbers never has any. */
  #kept: Kept[] | undefined;
  /** The value that was hashed last, since each grouping asks for that of a changed record. */
  #hashed: Value | undefined;
  #hash = hashOfValue(undefined);
  /** The hashes of the items of the list that was searched last, since a filter may search one list many times. */
  #searched: { readonly list: readonly Value[]; readonly hashes: readonly number[] } | undefined;
  readonly #strings = new Map<string, string>();

  constructor(owner: ColumnOwner, path: Steps) {
    super(owner.pool);
    this.#owner = owner;
    this.key = keyOfPath(path);
    const firstIndex = path.findIndex((step) => indexOf(step) !== Infinity);
    this.keptPath = firstIndex < 0 ? path : path.slice(0, firstIndex);
    this.pathInKept = firstIndex < 0 ? undefined : path.slice(firstIndex);
    this.grow(COLUMN_BYTES + memoryOf(this.key) + memoryOf(path));
  }

  /** Gives `LONG_LIST` or `LONG_OBJECT` for a long value. Only their sort keys tell those from empty ones. */
  valueAt(slot: number): Value | undefined {
    return this.#valueIn(this.keptAt(slot));
  }

  hashAt(slot: number): number {
    const value = this.valueAt(slot);
    if (value !== this.#hashed) this.#hash = hashOfValue((this.#hashed = value));
    return this.#hash;
  }

  /** Whether the value in a slot is a list with an item equal to `operand`, whose hash is `hash`. */
  contains(slot: number, operand: Value, hash: number): boolean {
    const list = this.valueAt(slot);
    if (list === LONG_LIST) return (this.keptAt(slot) as LongValue).contains(operand, hash);
    if (!isList(list)) return false;
    if (typeof operand === 'string') return list.includes(operand);
    if (typeof operand !== 'object' || operand === null) return list.some((item) => compareValues(item, operand) === 0);
    if (this.#searched?.list !== list) this.#searched = { list, hashes: list.map(hashOfValue) };
    return this.#searched.hashes.some((each, index) => each === hash && compareValues(list[index], operand) === 0);
  }

  keptAt(slot: number): Kept {
    const kept = this.#kept?.[slot];
    if (kept !== undefined) return kept;
    const key = this.keys[slot]!;
    return key === MISSING_KEY ? undefined : key;
  }

  /** Compares the values in two slots. */
  compare(slot: number, other: number): number {
    const { keys } = this;
    if (keys[slot] !== keys[other]) return keys[slot]! < keys[other]! ? -1 : 1;
    return this.#kept ? compareValues(this.valueAt(slot), this.valueAt(other)) : 0;
  }

  /** Compares the value in a slot with `value`, whose sort key is `key`. */
  compareWith(slot: number, key: number, value: Value | undefined): number {
    const own = this.keys[slot]!;
    return own < key ? -1 : own > key ? 1 : compareValues(this.valueAt(slot), value);
  }

  /** Whether an operation at `path` can change the kept part. */
  isTouchedBy(path: Steps): boolean {
    const { keptPath } = this;
    const shared = Math.min(path.length, keptPath.length);
    for (let index = 0; index < shared; index++) if (path[index] !== keptPath[index]) return false;
    return true;
  }

  /** A decoded kept part after an operation that touches it. Throws if the operation does not fit. */
  patched(kept: Value | undefined, operation: Operation): Value | undefined {
    const { type, path, operand } = operation;
    const { keptPath } = this;
    if (path.length <= keptPath.length) {
      if (type.number === Op.Set) return valueAt(operand, keptPath.slice(path.length));
      // Any other operation above the kept part is on a list or a number, and neither has keys.
      if (type.number === Op.Remove || path.length < keptPath.length) return undefined;
    }
    return applyPatch(kept, [{ ...operation, path: path.slice(keptPath.length) }]);
  }

  set(slot: number, kept: Kept): void {
    const isNumber = typeof kept === 'number' && Math.abs(kept) < UNIT && !this.pathInKept;
    this.keys[slot] = isNumber ? kept : sortKeyOf(this.#valueIn(kept));
    const stored = isNumber ? undefined : typeof kept === 'string' ? this.#shared(kept) : kept;
    if (stored === undefined && !this.#kept) return;
    const all = (this.#kept ??= this.#allocateKept());
    const bytes = this.#bytesOf(stored);
    this.grow(bytes - this.#bytesOf(all[slot]));
    if (bytes > this.largestBytes) this.largestBytes = bytes;
    all[slot] = stored;
  }

  /** Copies a slot to one that is never `set`, and whose memory is not counted. */
  copy(slot: number, target: number): void {
    this.keys[target] = this.keys[slot]!;
    if (this.#kept) this.#kept[target] = this.#kept[slot];
  }

  resize(capacity: number): void {
    const added = capacity - this.keys.length;
    const keys = new Float64Array(capacity).fill(MISSING_KEY, this.keys.length);
    keys.set(this.keys);
    this.keys = keys;
    this.#kept &&= this.#kept.concat(emptySlots(added));
    this.grow(added * (this.#kept ? 16 : 8));
  }

  onLoaded(): void {
    this.setReady();
  }

  protected build(): void {
    this.#owner.load();
  }

  protected detach(): void {
    this.#owner.removeColumn(this);
  }

  #valueIn(kept: Kept): Value | undefined {
    if (kept instanceof LongValue) return kept.value;
    return this.pathInKept ? valueAt(kept, this.pathInKept) : kept;
  }

  #allocateKept(): undefined[] {
    this.grow(8 * this.keys.length);
    return emptySlots(this.keys.length);
  }

  #shared(text: string): string {
    if (text.length > SHARED_STRINGS.length) return text;
    const shared = this.#strings.get(text);
    if (shared !== undefined || this.#strings.size === SHARED_STRINGS.count) return shared ?? text;
    this.#strings.set(text, text);
    this.grow(2 * memoryOf(text));
    return text;
  }

  #bytesOf(kept: Kept): number {
    if (kept instanceof LongValue) {
      const { rope, list, value } = kept;
      return rope.size + rope.overhead + memoryOf(value) + (list ? 8 * list.count + 200 * list.chunks.length : 0);
    }
    return typeof kept === 'string' && this.#strings.has(kept) ? 0 : memoryOf(kept);
  }
}

/** An array of just that capacity, where one that grows by itself takes up to half as much again. */
export function emptySlots(length: number): undefined[] {
  // oxlint-disable-next-line unicorn/no-new-array -- `Array.from` takes ten times as long for a million slots.
  return new Array<undefined>(length);
}

/** About how much memory a decoded value takes. */
export function memoryOf(value: Value | undefined): number {
  if (typeof value === 'string') return 20 + value.length * (/[^\0-\xff]/.test(value) ? 2 : 1);
  if (typeof value !== 'object') return typeof value === 'number' || typeof value === 'bigint' ? 16 : 0;
  if (value instanceof Uint8Array) return 200 + value.length;
  if (!isContainer(value)) return value === null ? 0 : 112;
  let bytes = 56;
  if (Array.isArray(value)) for (const item of value) bytes += 8 + memoryOf(item);
  else for (const [key, item] of Object.entries(value)) bytes += 16 + key.length + memoryOf(item);
  return bytes;
}
