import { MessageType } from '../../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../../protocol/errors.ts';
import { keyOfPath } from '../../../../protocol/filter.ts';
import { MessageReader, type Span } from '../../../../protocol/message-reader.ts';
import type { Steps } from '../../../../protocol/paths.ts';
import { decodeUpdate, type RecordUpdate } from '../../../../protocol/record-copy.ts';
import { ABSENT_STAMP } from '../../../../protocol/records.ts';
import { compareTexts } from '../../../../protocol/value-order.ts';
import type { BrokerListener } from '../../../adapters/broker.ts';
import { pooledCopy } from '../../../support/pooled-copy.ts';
import { atOnce, type Work } from '../../../support/slices.ts';
import type { RecordAdapter, RecordSnapshot, ScanPage, StateCallback } from '../../records/adapter.ts';
import { ChangeSteps } from './change-steps.ts';
import { Column, emptySlots, type ColumnOwner } from './column.ts';
import { preparePatch, prepareValue } from './fields.ts';
import { Inbox, type InboxOwner } from './inbox.ts';
import { BUILD_STEP, Resource, type ResourcePool, type Waiter } from './resource.ts';
import { RowCache, type RowSource } from './rows.ts';

/** While a change is applied, this slot has the record's name and its values from before the change. */
export const FORMER = 0;

const PAGE = { withValues: true, names: 2048, bytes: 256 * 1024 };
const FIRST_NAME = { after: undefined, withValues: false, names: 1, bytes: 1, awaitsExpiry: true };
/** Arrays grow by this factor, which bounds the memory that lies unused. */
const GROWTH = 1.125;
/** So many records of a page are taken in between two pauses. */
const RECORDS_PER_STEP = 32;
/** A change is read in one step if its size times the number of columns, and each value that they keep, is at most this. */
const SMALL_CHANGE_BYTES = 4096;
const TABLE_BYTES = 2048;
/** A name's string and its entry in a map, beyond its characters. */
const NAME_BYTES = 56;
/** Comparing a value of this much memory costs about as much as the rest of the work on its record. */
const SMALL_VALUE_BYTES = 256;

/** Something that is built on a table's columns. */
export interface TableIndex {
  /**
   * The columns have the new values. Those that changed have `isChanged` set, and `FORMER` has the old ones. That stays
   * so for whatever is deferred to the table's `steps`.
   */
  onChange(slot: number, existed: boolean, exists: boolean): void;
  resize(capacity: number): void;
}

export interface TableObserver {
  /** The table is far behind. Or it may have missed changes, and is going to be loaded again. */
  onStale(): void;
  onLoadFailed(error: MillraceError): void;
}

/** One scan of all the records. */
interface Pass {
  /** The columns that it fills for the first time. */
  readonly columns: readonly Column[];
  /** If changes may have been missed: by slot, whether the record is known to exist still. */
  readonly seen: Uint8Array | undefined;
  /** The last name that it has reached. */
  after: string;
  isAtEnd: boolean;
}

/**
 * The records under one selector, as far as queries need them: each has a slot, with its name, its stamp and a value
 * in each column. Like a watch, the table subscribes first and scans afterwards, and then follows the changes.
 */
export class Table extends Resource implements ColumnOwner, RowSource, InboxOwner {
  readonly selector: string;
  readonly afterWindows: InboxOwner['afterWindows'];
  readonly rows: RowCache = new RowCache(this);
  readonly steps = new ChangeSteps();
  readonly observers = new Set<TableObserver>();
  /** Each is listed from the start of its build. */
  indexes: readonly TableIndex[] = [];
  columns: readonly Column[] = [];
  /** All slots in use are below this. */
  slotCount = FORMER + 1;
  /** Whether the node is getting the changes of the selector. */
  isLive = false;

  readonly #adapter: RecordAdapter;
  readonly #inbox = new Inbox(this);
  readonly #onDropped: () => void;
  readonly #slots = new Map<string, number>();
  readonly #freeSlots: number[] = [];
  #names: (string | undefined)[] = [];
  #stamps = new Float64Array(0);
  #unsubscribe: (() => void) | undefined;

  /** Whether it has been scanned since the subscription last became live. */
  #isComplete = false;
  #pass: Pass | undefined;
  /** The records of which a change was missed, and which are being read. */
  readonly #behind = new Set<string>();
  /** The callers of `afterEarlierWrites` in this task, who share one scan. */
  #barrier: ((error?: MillraceError) => void)[] | undefined;

  constructor(
    pool: ResourcePool,
    adapter: RecordAdapter,
    selector: string,
    afterWindows: InboxOwner['afterWindows'],
    onDropped: () => void,
  ) {
    super(pool);
    this.#adapter = adapter;
    this.afterWindows = afterWindows;
    this.selector = selector;
    this.#onDropped = onDropped;
    this.grow(TABLE_BYTES);
    this.#resize(16);
  }

  get capacity(): number {
    return this.#stamps.length;
  }

  /** How many records to compare or test between two pauses. The larger the columns' values are, the fewer. */
  get stepSize(): number {
    let largest = SMALL_VALUE_BYTES;
    for (const { largestBytes } of this.columns) largest = Math.max(largest, largestBytes);
    return Math.ceil((BUILD_STEP * SMALL_VALUE_BYTES) / largest);
  }

  /** Whether it has every change that the node had been given at the end of some commit. */
  get isCurrent(): boolean {
    return this.#isComplete && this.#behind.size === 0 && !this.#inbox.isInRound;
  }

  /** Like `await`, for `isCurrent`. */
  awaitCurrent(waiter: Waiter): boolean {
    if (this.isCurrent) return true;
    this.waiters.add(waiter);
    this.load();
    return false;
  }

  has(slot: number): boolean {
    return this.#stamps[slot] !== ABSENT_STAMP;
  }

  nameOf(slot: number): string {
    return this.#names[slot]!;
  }

  stampOf(slot: number): number {
    return this.#stamps[slot]!;
  }

  findColumn(path: Steps): Column | undefined {
    const key = keyOfPath(path);
    return this.columns.find((column) => column.key === key);
  }

  addColumn(path: Steps): Column {
    const column = new Column(this, path);
    column.resize(this.capacity);
    this.columns = [...this.columns, column];
    return column;
  }

  removeColumn(column: Column): void {
    this.columns = this.columns.filter((other) => other !== column);
  }

  /**
   * Calls `done` once the node has been given all changes that were stored before this call, on whichever node. A scan's
   * result comes after those, so the shortest scan serves as a barrier.
   */
  afterEarlierWrites(done: (error?: MillraceError) => void): void {
    if (this.#barrier) return void this.#barrier.push(done);
    const waiting = (this.#barrier = [done]);
    queueMicrotask(() => {
      this.#barrier = undefined;
      this.#adapter.scan({ ...FIRST_NAME, selector: this.selector }, (page) =>
        this.#inbox.inOrder(() => {
          for (const each of waiting) each(page instanceof MillraceError ? page : undefined);
        }),
      );
    });
  }

  /** The result comes in its order among the changes that the table takes in. */
  read(name: string, done: StateCallback): void {
    this.#adapter.read(name, (state) =>
      this.#inbox.inOrder(() => done(state), state instanceof MillraceError ? 0 : state.value?.length),
    );
  }

  /** Takes the change that `message` is at. */
  receive(message: MessageReader): void {
    const inbox = this.#inbox;
    const { bytes, start, end } = message;
    const { columns } = this;
    if ((end - start) * columns.length > SMALL_CHANGE_BYTES || columns.some(hasLargeValues)) {
      const work = this.#applyLater(pooledCopy(bytes, start, end));
      if (inbox.isBusy) inbox.addChange(work, end - start);
      else inbox.run(work, end - start);
    } else if (inbox.admitsStep()) {
      atOnce(this.#applyChange(decodeUpdate(message), message));
      if (this.steps.isUnfinished) inbox.run(this.#finishChange());
    } else {
      inbox.addChange(this.#applyLater(pooledCopy(bytes, start, end)), end - start);
    }
  }

  onRoundEnd(): void {
    if (this.isCurrent) this.wakeWaiters();
  }

  onLagging(): void {
    if (this.#isComplete) for (const observer of this.observers) observer.onStale();
  }

  *#applyLater(change: Uint8Array): Work<void> {
    const message = new MessageReader(change).moveTo(0);
    yield* this.#applyChange(decodeUpdate(message), message);
    yield* this.#finishChange();
  }

  /** Must follow each change, before the next. */
  *#finishChange(): Work<void> {
    if (!this.steps.isUnfinished) return;
    yield* this.steps.finish();
    this.#forgetChange();
  }

  #forgetChange(): void {
    for (const column of this.columns) column.isChanged = false;
  }

  /** `message` is positioned at the change's value or its operations. Nothing changes before the last step. */
  *#applyChange({ name, version, stamp, base }: RecordUpdate, message: MessageReader): Work<void> {
    if (!this.isLive) return;
    const { type, bytes, position, end } = message;
    const fields = { bytes, start: position, end };
    if (type === MessageType.Replaced || type === MessageType.Snapshot) {
      return yield* this.#replace(name, version, stamp, message.hasMore ? fields : undefined);
    }
    const slot = this.#slots.get(name);
    if (slot === undefined || this.#stamps[slot] !== base) return this.#onMissedChange(name);
    if (type !== MessageType.Patched) return;
    try {
      yield* preparePatch(this.columns, slot, message);
      this.rows.onPatched(slot, version, stamp, fields);
    } catch {
      this.#forgetChange();
      return this.#onMissedChange(name);
    }
    this.#apply(slot, true, stamp);
  }

  /** Starts a scan if the table or a column needs one, and none is under way. */
  load(): void {
    if (this.#pass || !this.isLive || this.users === 0) return;
    const columns = this.columns.filter(({ isReady }) => !isReady);
    if (this.#isComplete && columns.length === 0) return;
    const seen = this.#isComplete ? undefined : new Uint8Array(this.slotCount);
    this.#scan((this.#pass = { columns, seen, after: '', isAtEnd: false }));
  }

  #onLive(): void {
    this.#onStale();
    this.isLive = true;
    this.load();
  }

  onGap(): void {
    if (this.isLive) this.#onLive();
  }

  #onStale(): void {
    const wasComplete = this.#isComplete;
    this.isLive = this.#isComplete = false;
    this.#pass = undefined;
    this.#behind.clear();
    if (wasComplete) for (const observer of this.observers) observer.onStale();
  }

  protected build(): void {
    const inbox = this.#inbox;
    const listener: BrokerListener = {
      onLive: () => inbox.inOrder(() => this.#onLive()),
      onStale: () => inbox.inOrder(() => this.#onStale()),
      onGap: () => inbox.inOrder(() => this.onGap()),
    };
    this.#unsubscribe = this.#adapter.subscribe(this.selector, listener);
  }

  protected detach(): void {
    this.#onStale();
    this.#inbox.close();
    this.rows.close();
    this.#unsubscribe?.();
    this.#onDropped();
  }

  #scan(pass: Pass): void {
    this.#adapter.scan({ ...PAGE, selector: this.selector, after: pass.after || undefined }, (page) =>
      this.#inbox.run(this.#takePage(pass, page), PAGE.bytes),
    );
  }

  *#takePage(pass: Pass, page: ScanPage | MillraceError): Work<void> {
    if (this.#pass !== pass) return;
    if (page instanceof MillraceError) {
      this.#pass = undefined;
      for (const observer of this.observers) observer.onLoadFailed(page);
      return;
    }
    const { records, cursor } = page;
    const liveColumns = (): Column[] => pass.columns.filter(({ isDropped }) => !isDropped);
    let columns = liveColumns();
    for (const [index, { name, version, stamp, value }] of records.entries()) {
      const whole = spanOf(value)!;
      const slot = this.#slots.get(name);
      if (slot === undefined || this.#stamps[slot] !== stamp) {
        yield* this.#replace(name, version, stamp, whole);
      } else {
        yield* prepareValue(columns, slot, whole);
        for (const column of columns) {
          if (column.isChanged) column.set(slot, column.next);
          column.isChanged = false;
        }
        if (pass.seen) pass.seen[slot] = 1;
      }
      if (!this.steps.isUnfinished && (index + 1) % RECORDS_PER_STEP > 0) continue;
      yield* this.#finishChange();
      yield;
      if (this.#pass !== pass) return;
      columns = liveColumns();
    }
    pass.isAtEnd = cursor === undefined || (this.#isComplete && columns.length === 0);
    pass.after = cursor ?? '';
    if (pass.isAtEnd) yield* this.#finish(pass);
    else this.#scan(pass);
  }

  *#finish(pass: Pass): Work<void> {
    const { columns, seen = [] } = pass;
    for (let slot = FORMER + 1; slot < seen.length && this.#pass === pass; slot++) {
      const isGone = !seen[slot] && this.has(slot);
      if (isGone) this.#delete(slot);
      if (isGone) yield* this.#finishChange();
      if (isGone || slot % BUILD_STEP === 0) yield;
    }
    if (this.#pass !== pass) return;
    this.#pass = undefined;
    this.#isComplete = true;
    for (const column of columns) column.onLoaded();
    this.setReady();
    this.load();
  }

  /** A change does not fit the table, as when a slow edge has skipped one. Reads the record, unless a scan is going to. */
  #onMissedChange(name: string): void {
    const pass = this.#pass;
    const isScannedLater = !this.#isComplete && (!pass || (!pass.isAtEnd && compareTexts(name, pass.after) > 0));
    if (isScannedLater || this.#behind.has(name)) return;
    this.#behind.add(name);
    this.#adapter.read(name, (state) =>
      this.#inbox.run(this.#catchUp(name, state), state instanceof MillraceError ? 0 : state.value?.length),
    );
  }

  *#catchUp(name: string, state: RecordSnapshot | MillraceError): Work<void> {
    if (!this.#behind.has(name)) return;
    if (state instanceof MillraceError) return this.onGap();
    yield* this.#replace(name, state.version, state.stamp, spanOf(state.value));
    yield* this.#finishChange();
  }

  *#replace(name: string, version: number, stamp: number, value: Span | undefined): Work<void> {
    if (this.#behind.size > 0 && this.#behind.delete(name) && this.isCurrent) this.wakeWaiters();
    const known = this.#slots.get(name);
    if (!value) return known === undefined ? undefined : this.#delete(known);
    const slot = known ?? this.#allocate(name);
    yield* prepareValue(this.columns, slot, value);
    if (this.#stamps[slot] !== stamp) this.rows.onReplaced(slot, version, stamp, value);
    this.#apply(slot, known !== undefined, stamp);
  }

  #delete(slot: number): void {
    const name = this.nameOf(slot);
    this.rows.onDeleted(slot);
    for (const column of this.columns) {
      column.next = undefined;
      column.isChanged = true;
    }
    this.#apply(slot, true, ABSENT_STAMP);
    this.#slots.delete(name);
    this.#names[slot] = undefined;
    this.#freeSlots.push(slot);
    this.grow(-NAME_BYTES - name.length);
  }

  /** Gives the columns that have `isChanged` set their `next` values, and tells the indexes. */
  #apply(slot: number, existed: boolean, stamp: number): void {
    const { columns } = this;
    const exists = stamp !== ABSENT_STAMP;
    this.#stamps[slot] = stamp;
    if (this.#pass?.seen) this.#pass.seen[slot] = 1;
    if (existed === exists && !columns.some(isChanged)) return;
    this.#names[FORMER] = this.#names[slot];
    for (const column of columns) {
      column.copy(slot, FORMER);
      if (column.isChanged) column.set(slot, column.next);
    }
    this.steps.begin(this.stepSize);
    for (const index of this.indexes) index.onChange(slot, existed, exists);
    if (!this.steps.isUnfinished) this.#forgetChange();
  }

  #allocate(name: string): number {
    const slot = this.#freeSlots.pop() ?? this.slotCount++;
    if (slot === this.capacity) this.#resize(Math.ceil(GROWTH * slot) + 16);
    this.#slots.set(name, slot);
    this.#names[slot] = name;
    this.grow(NAME_BYTES + name.length);
    return slot;
  }

  #resize(capacity: number): void {
    const added = capacity - this.capacity;
    const stamps = new Float64Array(capacity);
    stamps.set(this.#stamps);
    this.#stamps = stamps;
    this.#names = this.#names.concat(emptySlots(added));
    this.grow(16 * added);
    for (const each of [...this.columns, ...this.indexes]) each.resize(capacity);
  }
}

export function isChanged(column: Column): boolean {
  return column.isChanged;
}

function hasLargeValues(column: Column): boolean {
  return column.largestBytes > SMALL_CHANGE_BYTES;
}

function spanOf(value: Uint8Array | undefined): Span | undefined {
  return value && { bytes: value, start: 0, end: value.length };
}
