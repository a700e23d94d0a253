// A cursor knows which records of a partition a window shows, and notices the writes that change them.

import { COSTS, type ChangeSteps } from '../index/change-steps.ts';
import { END, START, type Bound } from '../index/order.ts';
import type { Partition } from '../index/partition.ts';
import type { Predicate, Range } from '../index/predicate.ts';
import { FORMER } from '../index/table.ts';
import type { CursorTree, TreeMember } from './cursor-tree.ts';

/** A scanning cursor keeps up to this many matches on either side of its rows, so that small shifts need no scan. */
const SPARE_ROWS = 16;
/** It scans in runs that grow from the first size, and pauses after one of the last. Both are in steps of its table. */
const RUN = { first: 1 / 8, last: 8 };

export interface CursorSettings {
  readonly partition: Partition;
  readonly tree: CursorTree;
  readonly range: Range | undefined;
  readonly offset: number;
  readonly limit: number;
  /** Its `onChange` is called when the rows or the count may have changed. */
  readonly window: { onChange(): void };
}

export abstract class Cursor implements TreeMember {
  readonly lowKey: number;
  readonly highKey: number;
  readonly offset: number;
  firstKey = Infinity;
  lastKey = -Infinity;
  reachKey = -Infinity;
  leaf = 0;
  /** How many records matched at the last `locate`. */
  count = 0;

  protected readonly partition: Partition;
  protected readonly steps: ChangeSteps;
  protected readonly range: Range | undefined;
  protected readonly limit: number;
  protected readonly window: CursorSettings['window'];
  /** The part of the order that holds the rows. */
  protected from: Bound = START;
  protected to: Bound = START;
  readonly #tree: CursorTree;
  #isClosed = false;

  constructor({ partition, tree, range, offset, limit, window }: CursorSettings) {
    this.lowKey = range?.lowKey ?? -Infinity;
    this.highKey = range?.highKey ?? Infinity;
    this.offset = offset;
    this.partition = partition;
    this.steps = partition.grouping.table.steps;
    this.range = range;
    this.limit = limit;
    this.window = window;
    this.#tree = tree;
    tree.add(this);
  }

  /** The slots of the rows, or nothing if it has to be called again to finish. */
  abstract locate(): readonly number[] | undefined;
  /** A record that matches, or did, has moved, or has entered or left the filter. */
  protected abstract onMatchChanged(slot: number, matched: boolean, matches: boolean): void;

  onChange(slot: number, wasIn: boolean, isIn: boolean, isMoved: boolean): void {
    if (this.steps.admits(COSTS.cursor)) this.#take(slot, wasIn, isIn, isMoved);
    else this.steps.defer(COSTS.cursor, this.#take.bind(this, slot, wasIn, isIn, isMoved));
  }

  close(): void {
    this.#isClosed = true;
    this.#tree.delete(this);
  }

  /** -1 for a record before `from`, 1 for one after `to`, and 0 for one between them. */
  protected sideOf(slot: number): number {
    const { order } = this.partition;
    return order.isBefore(slot, this.to) ? (order.isBefore(slot, this.from) ? -1 : 0) : 1;
  }

  protected setKeys(firstKey: number, lastKey: number, reachKey: number): void {
    if (firstKey === this.firstKey && lastKey === this.lastKey && reachKey === this.reachKey) return;
    this.firstKey = firstKey;
    this.lastKey = lastKey;
    this.reachKey = reachKey;
    this.#tree.update(this);
  }

  #take(slot: number, wasIn: boolean, isIn: boolean, isMoved: boolean): void {
    if (this.#isClosed) return;
    const matched = wasIn && (this.range?.has(FORMER) ?? true);
    const matches = isIn && (this.range?.has(slot) ?? true);
    if (matched !== matches || (matches && isMoved)) this.onMatchChanged(slot, matched, matches);
  }
}

/**
 * For a filter whose records lie next to one another in the partition: it has no range, or one on the first column of
 * the order. The rows are found by their ranks, so after one change it need not hear of others until the next `locate`.
 */
export class RankedCursor extends Cursor {
  #isCurrent = false;

  locate(): readonly number[] {
    const { partition, range, offset } = this;
    const [start, end] = range ? partition.ranksOf(range) : [0, partition.slots.size];
    const first = Math.min(start + offset, end);
    const last = Math.min(first + this.limit, end);
    const slots = partition.slots.slice(first, last);
    this.count = end - start;
    this.from = first === last ? END : offset === 0 ? START : partition.order.boundAt(slots[0]!, false);
    this.to = first === last || last === end ? END : partition.order.boundAt(slots.at(-1)!, true);
    this.#isCurrent = true;
    this.setKeys(this.from.key, this.to.key, Infinity);
    return slots;
  }

  protected onMatchChanged(slot: number, matched: boolean, matches: boolean): void {
    if (!this.#isCurrent) return;
    if (matched && matches && this.sideOf(FORMER) * this.sideOf(slot) > 0) return;
    this.#isCurrent = false;
    this.setKeys(Infinity, -Infinity, -Infinity);
    this.window.onChange();
  }
}

/** The records that a scanning cursor shows some of. */
export interface Matches {
  readonly test: Predicate;
  count(): number;
}

/**
 * For a filter whose records are spread over the partition. It keeps all matches between its two bounds, and the number
 * of those before them, up to date with each write. To fill the window it scans outwards from the bounds.
 */
export class ScanningCursor extends Cursor {
  readonly #matches: Matches;
  #before = 0;
  #held: number[] = [];

  /** `near` is a cursor on the same partition and filter, from whose place this one starts. */
  constructor(settings: CursorSettings, matches: Matches, near: Cursor | undefined) {
    super(settings);
    this.#matches = matches;
    // In the middle of a change, `near` may be due to take it still, which this cursor would not.
    if (!(near instanceof ScanningCursor) || this.steps.isUnfinished) return;
    this.from = near.from;
    this.to = near.to;
    this.#before = near.#before;
    this.#held = [...near.#held];
    this.#followBounds();
  }

  locate(): readonly number[] | undefined {
    const count = (this.count = this.#matches.count());
    const start = Math.min(this.offset, count);
    const end = Math.min(start + this.limit, count);
    const distance = Math.max(this.#before - end, start - this.#before - this.#held.length);
    if (Math.min(start, count - end) < distance) this.#restart(start <= count - end ? START : END);

    const { stepSize } = this.partition.grouping.table;
    for (let run = Math.ceil(RUN.first * stepSize); start < end; run *= 4) {
      const [lacksFirst, lacksLast] = [this.#before > start, this.#before + this.#held.length < end];
      if (!lacksFirst && !lacksLast) break;
      if (run > RUN.last * stepSize) {
        this.#followBounds();
        return undefined;
      }
      if (lacksFirst) this.#scanBack(run, this.#before - start);
      else this.#scanOn(run, end - this.#before - this.#held.length);
      this.#dropFirst(start - SPARE_ROWS - this.#before);
      this.#keepFirst(end + SPARE_ROWS - this.#before);
    }
    this.#keepFirst(end + SPARE_ROWS - this.#before);
    this.setKeys(this.from.key, this.to.key, Infinity);
    return start < end ? this.#held.slice(start - this.#before, end - this.#before) : [];
  }

  protected onMatchChanged(slot: number, matched: boolean, matches: boolean): void {
    const held = this.#held;
    const sideBefore = matched ? this.sideOf(FORMER) : NaN;
    const side = matches ? this.sideOf(slot) : NaN;
    if (side === sideBefore && side !== 0) return;
    this.#before += Number(side < 0) - Number(sideBefore < 0);
    if (sideBefore === 0) held.splice(held.indexOf(slot), 1);
    if (side === 0) {
      held.splice(this.#placeFor(slot), 0, slot);
      this.#keepFirst(this.limit + 4 * SPARE_ROWS);
    }
    this.#followBounds();
    this.window.onChange();
  }

  /** While the window is due anyway, a change after the bounds would only tell it that its count has changed. */
  #followBounds(): void {
    this.setKeys(this.from.key, this.to.key, this.to.key);
  }

  #restart(bound: Bound): void {
    this.from = this.to = bound;
    this.#before = bound === START ? 0 : this.count;
    this.#held = [];
  }

  /** Tests up to `run` records after the bounds, until it has found the `wanted` number of matches. */
  #scanOn(run: number, wanted: number): void {
    const { partition } = this;
    const rank = partition.rankOf(this.to);
    const slots = partition.slots.slice(rank, Math.min(rank + run, partition.slots.size));
    this.#held.push(...this.#matchesAmong(slots, wanted));
    this.to = partition.order.boundAt(slots.at(-1)!, true);
  }

  #scanBack(run: number, wanted: number): void {
    const { partition } = this;
    const rank = partition.rankOf(this.from);
    const slots = partition.slots.slice(Math.max(0, rank - run), rank).reverse();
    const found = this.#matchesAmong(slots, wanted);
    this.#before -= found.length;
    this.#held = found.reverse().concat(this.#held);
    this.from = partition.order.boundAt(slots.at(-1)!, false);
  }

  /** Cuts `slots` off after the last one that it has tested. */
  #matchesAmong(slots: number[], wanted: number): number[] {
    if (slots.length === 0) throw new Error('A query counts more records than its index has');
    const found: number[] = [];
    let index = 0;
    for (; index < slots.length && found.length < wanted; index++) {
      if (this.#matches.test(slots[index]!)) found.push(slots[index]!);
    }
    slots.length = index;
    return found;
  }

  #dropFirst(count: number): void {
    if (count <= 0 || this.#held.length === 0) return;
    const dropped = this.#held.splice(0, count);
    this.#before += dropped.length;
    this.from = this.partition.order.boundAt(dropped.at(-1)!, true);
  }

  #keepFirst(count: number): void {
    const kept = Math.max(0, count);
    if (kept >= this.#held.length) return;
    this.to = this.partition.order.boundAt(this.#held[kept]!, false);
    this.#held.length = kept;
  }

  #placeFor(slot: number): number {
    let low = 0;
    for (let high = this.#held.length; low < high;) {
      const middle = (low + high) >> 1;
      if (this.partition.order.compare(this.#held[middle]!, slot) < 0) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
