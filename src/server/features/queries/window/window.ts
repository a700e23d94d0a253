import type { MillraceError } from '../../../../protocol/errors.ts';
import type { Resource, Waiter } from '../index/resource.ts';
import type { RowHolder, RowState } from '../index/rows.ts';
import type { Table, TableObserver } from '../index/table.ts';
import type { Plan } from '../plan.ts';
import type { Cursor } from './cursors.ts';
import { Places } from './places.ts';
import type { Refreshable, Scheduler } from './scheduler.ts';

const WINDOW_BYTES = 2048;
const BYTES_PER_ROW = 40;
/** A window counts as one more towards the node's load for this many rows, or this many that entered it last time. */
const ROWS_PER_LOAD = { shown: 250, entered: 4 };
/** A window whose `everyMs` is longer than this counts for that much less. */
const LOAD_PERIOD_MS = 200;
/** A window that could not make a frame for this long, since its new rows kept changing as they were read, is stale. */
const MAX_RETRY_MS = 2000;

// What becomes of a row from one capture to the next.
const UNCHANGED = 0;
const CHANGED = 1;
const KEPT = 2;

/** A window's rows and count at one moment. */
export interface Frame extends RowList {
  /** From 1, and one more for each frame that differs from the one before. */
  readonly sequence: number;
  readonly count: number;
}

export interface RowList {
  readonly rows: readonly RowState[];
  /** The slot of each row. */
  readonly slots: readonly number[];
}

export const NO_ROWS: RowList = { rows: [], slots: [] };

export interface WindowListener {
  /**
   * `latest` is current, whether or not it has changed. `isDue` is false if it was made on request, within `everyMs` of
   * the last one that was sent. Returns whether it has sent it to those who have the last one.
   */
  onFrame(latest: Frame, isDue: boolean): boolean;
  /** Frames may be late from here on, until the next one. */
  onStale(): void;
  /** The listener must close the window. */
  onFail(error: unknown): void;
}

/** What a window is made from. */
export interface WindowSource {
  readonly table: Table;
  /** Acquired for the window. Each comes after those that it is built on. */
  readonly resources: readonly Resource[];
  /** The same for windows that differ only in which part of the same records they show. */
  readonly key: string;
  /** Call it once the resources are ready. */
  openCursor(window: Window, near: Cursor | undefined): Cursor;
  /** Releases the resources. */
  release(): void;
}

/** A frame whose rows are being read. */
interface Capture {
  readonly number: number;
  readonly count: number;
  readonly isDue: boolean;
  /** The rows that lacked their values, and how many of those reads have yet to end. */
  readonly unloaded: readonly RowState[];
  missing: number;
}

/**
 * Turns the changes of one query's rows into frames. A frame is captured in one step, as the stamps of its rows, and is
 * complete once the values of its new rows have been read. If one of those has changed meanwhile, the frame is dropped
 * and another is captured. So every frame is a state that the records really had.
 */
export class Window implements Waiter, Refreshable, RowHolder, TableObserver {
  readonly plan: Plan;
  readonly table: Table;
  latest: Frame | undefined;
  /** The number of the capture that last showed `latest` to be current. */
  confirmedBy = 0;

  readonly #source: WindowSource;
  readonly #scheduler: Scheduler;
  readonly #listener: WindowListener;
  #cursor: Cursor | undefined;
  /** The rows of the last capture. */
  #held: RowList = NO_ROWS;
  /** The slots of those that have changed since. If they are too many to list, all count as changed. */
  #changedSlots: number[] | undefined;
  #enteredRows = 0;
  #captures = 0;
  #capture: Capture | undefined;
  /** The window takes no rest until this capture, or a later one, is complete. */
  #requested = 1;
  #isChanged = true;
  #isQueued = false;
  #isClosed = false;
  /** What it has added to the scheduler's load. */
  #load = 0;
  /** When the scheduler is going to wake it. */
  #restsUntil: number | undefined;
  #hasRested = false;
  #capturedAt = -Infinity;
  #sentAt = -Infinity;
  /** When it dropped the first of the frames that it has dropped in a row. */
  #retriesSince: number | undefined;

  /** `near` is a window that the same reader has shown until now. */
  constructor(plan: Plan, source: WindowSource, scheduler: Scheduler, listener: WindowListener, near?: Window) {
    this.plan = plan;
    this.table = source.table;
    this.#source = source;
    this.#scheduler = scheduler;
    this.#listener = listener;
    this.table.observers.add(this);
    this.table.grow(WINDOW_BYTES);
    if (near && near.#cursor && near.#source.key === source.key) this.#cursor = source.openCursor(this, near.#cursor);
    this.wake();
  }

  get rowCount(): number {
    return Math.min(this.plan.limit, this.table.slotCount);
  }

  /** About the memory of its indexes and rows, each divided among the windows that use it. */
  get shareOfBytes(): number {
    let bytes = 0;
    for (const resource of this.#source.resources) bytes += resource.bytes / resource.users;
    for (const { row } of this.#held.rows) bytes += row.countedBytes / row.holders.length;
    return bytes;
  }

  /** Asks for the rows as they are now, or later. `latest` has them once `confirmedBy` reaches the result. */
  request(): number {
    this.#requested = this.#captures + Number(this.#isChanged);
    if (this.#isChanged) this.wake();
    return this.#requested;
  }

  onChange(): void {
    if (this.#isChanged) return;
    this.#isChanged = true;
    const share = LOAD_PERIOD_MS / Math.max(LOAD_PERIOD_MS, this.plan.everyMs);
    const { shown, entered } = ROWS_PER_LOAD;
    this.#setLoad(share * (1 + this.#held.slots.length / shown + this.#enteredRows / entered));
    this.wake();
  }

  onRowChanged(slot: number): void {
    if (this.#changedSlots && this.#changedSlots.push(slot) > this.#held.slots.length) this.#changedSlots = undefined;
    this.onChange();
  }

  onRested(): void {
    this.#hasRested = true;
    this.#restsUntil = undefined;
    this.wake();
  }

  onRowSettled(): void {
    if (this.#capture && --this.#capture.missing === 0) this.wake();
  }

  onStale(): void {
    this.#capture = this.#changedSlots = undefined;
    this.#isChanged = true;
    this.wake();
    this.#listener.onStale();
  }

  onLoadFailed(error: MillraceError): void {
    if (!this.table.isCurrent || !this.#cursor) this.fail(error);
  }

  fail(error: unknown): void {
    if (!this.#isClosed) this.#listener.onFail(error);
  }

  wake(): void {
    if (this.#isQueued) return;
    this.#isQueued = true;
    this.#scheduler.add(this);
  }

  refresh(): void {
    this.#isQueued = false;
    if (this.#isClosed) return;
    try {
      if (this.#capture?.missing === 0) this.#complete(this.#capture);
      if (this.#isChanged && !this.#capture && !this.#isClosed && this.#isReady()) this.#captureIfDue();
    } catch (error) {
      this.fail(error);
    }
  }

  close(): void {
    this.#isClosed = true;
    this.#cancelRest();
    this.#setLoad(0);
    this.#setRows([]);
    this.#cursor?.close();
    this.table.observers.delete(this);
    this.table.grow(-WINDOW_BYTES);
    for (const resource of this.#source.resources) resource.waiters.delete(this);
    this.#source.release();
  }

  #isReady(): boolean {
    if (!this.#cursor && !this.#source.resources.every((resource) => resource.await(this))) return false;
    this.#cursor ??= this.#source.openCursor(this, undefined);
    return this.table.awaitCurrent(this);
  }

  #captureIfDue(): void {
    const now = performance.now();
    const periodLeftMs = this.#sentAt + this.plan.everyMs - now;
    const restLeftMs = this.#capturedAt + this.#scheduler.restMs - now;
    // A timer cannot wait for less than a millisecond.
    const waits = periodLeftMs > 0 || restLeftMs >= 1 || (!this.#hasRested && this.#scheduler.isBusy(now));
    if (waits && this.confirmedBy >= this.#requested) {
      this.#restsUntil ??= this.#scheduler.rest(this, now, Math.max(0, periodLeftMs, restLeftMs));
      return;
    }
    const slots = this.#cursor!.locate();
    if (!slots) return this.wake();

    this.#isChanged = this.#hasRested = false;
    this.#scheduler.onRefresh(now);
    this.#capturedAt = now;
    this.#setLoad(0);
    this.#cancelRest();
    const unloaded = this.#setRows(slots);
    const { count } = this.#cursor!;
    this.#capture = { number: ++this.#captures, count, isDue: periodLeftMs <= 0, unloaded, missing: unloaded.length };
    if (unloaded.length === 0) this.#complete(this.#capture);
  }

  #cancelRest(): void {
    if (this.#restsUntil !== undefined) this.#scheduler.cancelRest(this, this.#restsUntil);
    this.#restsUntil = undefined;
  }

  #complete({ number, count, isDue, unloaded }: Capture): void {
    this.#capture = undefined;
    if (!unloaded.every((state) => state.isLoaded)) return this.#onFrameDropped();
    this.#retriesSince = undefined;
    const { rows, slots } = this.#held;
    let { latest } = this;
    if (latest?.count !== count || !areSame(latest.rows, rows)) {
      latest = this.latest = { sequence: (latest?.sequence ?? 0) + 1, count, rows, slots };
    }
    this.confirmedBy = number;
    // Those who were not sent this frame get theirs when the period ends.
    if (!isDue) this.onChange();
    if (this.#listener.onFrame(latest, isDue)) this.#sentAt = performance.now();
  }

  #onFrameDropped(): void {
    const now = performance.now();
    if (now - (this.#retriesSince ??= now) < MAX_RETRY_MS) return;
    this.#retriesSince = Infinity;
    this.#listener.onStale();
  }

  /** Holds the rows that enter, and releases those that leave. Returns the rows that lack their values. */
  #setRows(slots: readonly number[]): RowState[] {
    const cache = this.table.rows;
    const former = this.#held;
    const unloaded: RowState[] = [];
    const changed = this.#changedSlots;
    this.#enteredRows = 0;
    if (changed?.length === 0 && areSame(slots, former.slots)) return unloaded;

    const places = new Places(former.slots);
    const fates = former.slots.map((): number => (changed ? UNCHANGED : CHANGED));
    for (const slot of changed ?? []) fates[places.of(slot)] = CHANGED;
    let entered = 0;
    const rows = slots.map((slot) => {
      const place = places.of(slot);
      if (place >= 0 && fates[place] === UNCHANGED) {
        fates[place] = KEPT;
        return former.rows[place]!;
      }
      const row = cache.get(slot);
      if (place >= 0 && former.rows[place]!.row === row) {
        fates[place] = KEPT;
      } else {
        cache.hold(row, this);
        entered++;
      }
      if (!row.state.isLoaded) unloaded.push(row.state);
      return row.state;
    });
    for (let place = 0; place < fates.length; place++) {
      if (fates[place] !== KEPT) cache.release(former.rows[place]!.row, this);
    }

    this.table.grow(BYTES_PER_ROW * (slots.length - former.slots.length));
    this.#held = { rows, slots };
    this.#changedSlots = [];
    // A window that opens takes in all its rows, which says nothing of how it changes.
    if (former !== NO_ROWS) this.#enteredRows = entered;
    return unloaded;
  }

  #setLoad(load: number): void {
    this.#scheduler.load += load - this.#load;
    this.#load = load;
  }
}

function areSame<T>(some: readonly T[], others: readonly T[]): boolean {
  return some === others || (some.length === others.length && some.every((item, index) => item === others[index]));
}
