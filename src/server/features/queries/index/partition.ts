// The indexes of a table. A query's equalities choose a group of records, and its order sorts them. Only the groups that
// some query asks for are sorted, so a write to any other costs one look-up.

import type { Value } from '../../../../protocol/values.ts';
import type { Work } from '../../../support/slices.ts';
import { COSTS } from './change-steps.ts';
import { memoryOf, type Column } from './column.ts';
import { hashOfValue } from './hash.ts';
import type { Bound, Order } from './order.ts';
import type { Range } from './predicate.ts';
import { Resource } from './resource.ts';
import { sortKeyOf } from './sort-key.ts';
import { SortedSlots } from './sorted-slots.ts';
import { FORMER, isChanged, type Table, type TableIndex } from './table.ts';

const GROUPING_BYTES = 1024;
const PARTITION_BYTES = 1024;
/** The hash of a slot that has no record. */
const NO_HASH = 0;

/** For each record of a table, a hash of its values in some columns. */
export class Grouping extends Resource implements TableIndex {
  readonly table: Table;
  hashes = new Int32Array(0);
  /** By the hash of their values. */
  readonly partitions = new Map<number, readonly Partition[]>();
  readonly columns: readonly Column[];
  readonly #onDropped: () => void;

  constructor(table: Table, columns: readonly Column[], onDropped: () => void) {
    super(table.pool);
    this.table = table;
    this.columns = columns;
    this.#onDropped = onDropped;
    this.grow(columns.reduce((bytes, { key }) => bytes + memoryOf(key), GROUPING_BYTES));
  }

  onChange(slot: number, existed: boolean, exists: boolean): void {
    const before = this.hashes[slot]!;
    const isRegrouped = existed !== exists || this.columns.some(isChanged);
    const after = isRegrouped ? (this.hashes[slot] = exists ? this.#hashAt(slot) : NO_HASH) : before;
    this.#notify(before, slot, existed, exists && after === before, isRegrouped);
    if (after !== before) this.#notify(after, slot, false, exists, true);
  }

  resize(capacity: number): void {
    const hashes = new Int32Array(capacity);
    hashes.set(this.hashes);
    this.grow(4 * (capacity - this.hashes.length));
    this.hashes = hashes;
  }

  protected build(): void {
    const { table } = this;
    this.resize(table.capacity);
    table.indexes = [...table.indexes, this];
    this.buildInSlices(table, this.#hashAll());
  }

  protected detach(): void {
    this.table.indexes = this.table.indexes.filter((other) => other !== this);
    this.#onDropped();
  }

  *#hashAll(): Work<void> {
    const { stepSize } = this.table;
    for (let slot = FORMER + 1; slot < this.table.slotCount; slot++) {
      if (this.table.has(slot)) this.hashes[slot] = this.#hashAt(slot);
      if (slot % stepSize === 0) yield;
    }
  }

  #hashAt(slot: number): number {
    let hash = EMPTY_HASH;
    for (const column of this.columns) hash = joinHashes(hash, column.hashAt(slot));
    return hash;
  }

  #notify(hash: number, slot: number, mayHaveBeenIn: boolean, mayBeIn: boolean, isRegrouped: boolean): void {
    const partitions = this.partitions.get(hash);
    if (!partitions) return;
    for (const partition of partitions) {
      if (partition.isStarted) partition.onChange(slot, mayHaveBeenIn, mayBeIn, isRegrouped);
    }
  }
}

const EMPTY_HASH = 1;

export function hashOfValues(values: readonly Value[]): number {
  return values.map(hashOfValue).reduce(joinHashes, EMPTY_HASH);
}

/** The result is never `NO_HASH`, and fits the small integers of V8. */
function joinHashes(hash: number, next: number): number {
  return ((Math.imul(hash, 0x9e3779b1) ^ next) >> 1) | 1;
}

export interface PartitionListener {
  /** The record has entered or left, or one of the table's columns has changed. `isMoved` is set if its place may have. */
  onChange(slot: number, wasIn: boolean, isIn: boolean, isMoved: boolean): void;
}

/** The records of one group, in one order. */
export class Partition extends Resource {
  readonly grouping: Grouping;
  readonly hash: number;
  /** Tells it from the other partitions with its hash. */
  readonly key: string;
  readonly order: Order;
  readonly slots: SortedSlots;
  /** By a key that they choose. */
  readonly listeners = new Map<string, PartitionListener>();
  /** The group's value for each of the grouping's columns. */
  readonly #values: readonly Value[];
  readonly #keys: readonly number[];
  /** Set while the table has a change that the partition has yet to take. */
  #deferredMove: (() => void) | undefined;

  constructor(grouping: Grouping, hash: number, key: string, values: readonly Value[], order: Order) {
    super(grouping.pool);
    this.grouping = grouping;
    this.hash = hash;
    this.key = key;
    this.#values = values;
    this.#keys = values.map(sortKeyOf);
    this.order = order;
    this.slots = new SortedSlots(order, (bytes) => this.grow(bytes));
    this.grow(PARTITION_BYTES + memoryOf(key) + memoryOf(values));
    grouping.partitions.set(hash, [...(grouping.partitions.get(hash) ?? []), this]);
  }

  /** Whether a slot has the values of the group. */
  has(slot: number): boolean {
    const { columns } = this.grouping;
    for (let index = 0; index < columns.length; index++) {
      if (columns[index]!.compareWith(slot, this.#keys[index]!, this.#values[index]) !== 0) return false;
    }
    return true;
  }

  /** A record has changed that had the partition's hash, or has it now. */
  onChange(slot: number, mayHaveBeenIn: boolean, mayBeIn: boolean, isRegrouped: boolean): void {
    const { steps } = this.grouping.table;
    if (steps.admits(COSTS.move)) return this.#move(slot, mayHaveBeenIn, mayBeIn, isRegrouped);
    this.#deferredMove = this.#move.bind(this, slot, mayHaveBeenIn, mayBeIn, isRegrouped);
    steps.defer(COSTS.move, this.catchUp);
  }

  /** Takes the deferred change, if there is one. A build must call it before it reads a record's values. */
  readonly catchUp = (): void => {
    const move = this.#deferredMove;
    this.#deferredMove = undefined;
    move?.();
  };

  rankOf(bound: Bound): number {
    return this.slots.rankOf(bound.key, (slot) => this.order.isBefore(slot, bound));
  }

  /** Where the records in a range of the order's first column start and end. */
  ranksOf(range: Range): [start: number, end: number] {
    const sign = this.order.signs[0]!;
    const [first, last] = sign > 0 ? [range.lowKey, range.highKey] : [-range.highKey, -range.lowKey];
    const start = this.slots.rankOf(first, (slot) => range.isBeyond(slot, -sign));
    const end = this.slots.rankOf(last, (slot) => !range.isBeyond(slot, sign));
    return [start, Math.max(start, end)];
  }

  protected build(): void {
    this.buildInSlices(this.grouping.table, this.#addAll());
  }

  protected detach(): void {
    const { partitions } = this.grouping;
    const others = partitions.get(this.hash)!.filter((other) => other !== this);
    if (others.length > 0) partitions.set(this.hash, others);
    else partitions.delete(this.hash);
  }

  /** Different values may have one hash, so it checks the values themselves. */
  #move(slot: number, mayHaveBeenIn: boolean, mayBeIn: boolean, isRegrouped: boolean): void {
    const wasIn = mayHaveBeenIn && this.has(FORMER);
    const isIn = isRegrouped ? mayBeIn && this.has(slot) : wasIn;
    if (!wasIn && !isIn) return;
    const isMoved = wasIn !== isIn || this.order.columns.some(isChanged);
    if (isMoved && wasIn) this.slots.delete(slot, FORMER);
    if (isMoved && isIn) this.slots.add(slot);
    for (const listener of this.listeners.values()) listener.onChange(slot, wasIn, isIn, isMoved);
  }

  /** Writes go on meanwhile, and add their records themselves. */
  *#addAll(): Work<void> {
    const { stepSize } = this.grouping.table;
    for (let slot = FORMER, count = 1; (slot = this.grouping.hashes.indexOf(this.hash, slot + 1)) > 0; count++) {
      this.catchUp();
      if (this.has(slot)) this.slots.add(slot);
      if (count % stepSize === 0) yield;
    }
  }
}
