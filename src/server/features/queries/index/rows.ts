// The whole values of the few records that windows show. They are read when a record enters a window, and then follow
// its changes.

import { MillraceError } from '../../../../protocol/errors.ts';
import type { Span } from '../../../../protocol/message-reader.ts';
import { withItem } from '../../../support/with-item.ts';
import type { RecordSnapshot, StateCallback } from '../../records/adapter.ts';
import { RecordValue } from '../../records/value/record-value.ts';

const MAX_READS = 512;
/** A row is kept for one to two of these after it has left its last window, since scrolling often brings it back. */
const IDLE_MS = 1000;
/** The memory of a row, and of each patch that waits to be applied, beyond their bytes. */
const ROW_BYTES = 240;
const PATCH_BYTES = 112;
/** Patches are applied once they take this much memory, and more than the value. */
const MIN_PATCHES_BYTES = 512;
/** How long to wait for the change that a read has overtaken, before the table counts as having missed it. */
const OVERTAKEN = { retryMs: 50, tries: 20 };

/** What a row cache needs of its table. */
export interface RowSource {
  read(name: string, done: StateCallback): void;
  nameOf(slot: number): string;
  stampOf(slot: number): number;
  grow(bytes: number): void;
  onGap(): void;
}

/** A window, as its rows see it. The calls may come in the middle of a commit, so they must only schedule work. */
export interface RowHolder {
  onRowChanged(slot: number): void;
  /** A row that lacked its value has one now, or is gone. */
  onRowSettled(): void;
  fail(error: MillraceError): void;
}

/**
 * One version of a row. Most versions are only passed on as the operations that made them, so those are applied when
 * somebody needs the value. Bytes are kept as Latin-1 strings, which take a fraction of the memory of small buffers.
 */
export class RowState {
  readonly row: CachedRow;
  readonly stamp: number;
  /** 0 until the value is known. If the record changes before it has been read, this version's never is. */
  version = 0;
  /** About the size of the value. */
  size = 0;
  /** The memory of the patches that `value` would have to apply. */
  patchesBytes = 0;
  #value: string | undefined;
  /** If a patch made this version: its operations, and the stamp of the version before. */
  #operations: string | undefined;
  #baseStamp = 0;
  /** The version before, until the patch is applied. */
  #base: RowState | undefined;

  constructor(row: CachedRow, stamp: number) {
    this.row = row;
    this.stamp = stamp;
  }

  get isLoaded(): boolean {
    return this.version > 0;
  }

  /** MessagePack. */
  get value(): Uint8Array {
    return this.#value === undefined ? this.#applyPatches() : Buffer.from(this.#value, 'latin1');
  }

  /** The operations that lead here from `earlier`, if one patch does. */
  operationsSince(earlier: RowState): Uint8Array | undefined {
    return earlier.stamp === this.#baseStamp ? Buffer.from(this.#operations!, 'latin1') : undefined;
  }

  load(version: number, value: Span): this {
    this.version = version;
    this.#value = latin1Of(value);
    this.size = this.#value.length;
    this.patchesBytes = 0;
    this.#base = undefined;
    return this;
  }

  patched(version: number, stamp: number, operations: Span): RowState {
    const next = new RowState(this.row, stamp);
    if (!this.isLoaded) return next;
    if (this.patchesBytes > Math.max(MIN_PATCHES_BYTES, this.size)) this.#applyPatches();
    next.version = version;
    next.size = this.size;
    next.#operations = latin1Of(operations);
    next.patchesBytes = this.patchesBytes + PATCH_BYTES + next.#operations.length;
    next.#baseStamp = this.stamp;
    next.#base = this;
    return next;
  }

  #applyPatches(): Uint8Array {
    let operations = this.#operations!;
    let base = this.#base!;
    for (; base.#base; base = base.#base) operations = base.#operations! + operations;
    const { bytes } = new RecordValue(base.value).patched(Buffer.from(operations, 'latin1'));
    this.load(this.version, { bytes, start: 0, end: bytes.length });
    return bytes;
  }
}

export class CachedRow {
  readonly slot: number;
  readonly name: string;
  state: RowState;
  holders: RowHolder[] = [];
  countedBytes = 0;
  /** False once it has been evicted, or its record deleted. The slot may then be another record's. */
  isCached = true;
  isBeingRead = false;
  /** The sweep during which it last lost its last holder. */
  idleSince = -1;

  constructor(slot: number, name: string, stamp: number) {
    this.slot = slot;
    this.name = name;
    this.state = new RowState(this, stamp);
  }
}

export class RowCache {
  readonly #table: RowSource;
  readonly #rows = new Map<number, CachedRow>();
  /** The rows that wait for their turn to be read. */
  readonly #unread = new Set<CachedRow>();
  #reads = 0;
  /** The rows that lost their last holder since the last sweep, and between the two sweeps before. */
  #idle: CachedRow[] = [];
  #longIdle: CachedRow[] = [];
  #sweeps = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(table: RowSource) {
    this.#table = table;
  }

  /** The caller must `hold` the row, unless it does already. */
  get(slot: number): CachedRow {
    let row = this.#rows.get(slot);
    if (row) return row;
    this.#rows.set(slot, (row = new CachedRow(slot, this.#table.nameOf(slot), this.#table.stampOf(slot))));
    this.#count(row);
    return row;
  }

  /** Reads the value, if it is not known. */
  hold(row: CachedRow, holder: RowHolder): void {
    row.holders = withItem(row.holders, holder);
    if (row.state.isLoaded || row.isBeingRead) return;
    row.isBeingRead = true;
    if (this.#reads < MAX_READS) this.#read(row, 1);
    else this.#unread.add(row);
  }

  release(row: CachedRow, holder: RowHolder): void {
    const { holders } = row;
    holders[holders.indexOf(holder)] = holders.at(-1)!;
    holders.pop();
    if (holders.length > 0 || row.idleSince === this.#sweeps) return;
    row.idleSince = this.#sweeps;
    this.#idle.push(row);
    this.#timer ??= setTimeout(() => this.#sweep(), IDLE_MS).unref();
  }

  /** Throws if earlier operations turn out not to fit. */
  onPatched(slot: number, version: number, stamp: number, operations: Span): void {
    const row = this.#rows.get(slot);
    if (row) this.#setState(row, row.state.patched(version, stamp, operations));
  }

  onReplaced(slot: number, version: number, stamp: number, value: Span): void {
    const row = this.#rows.get(slot);
    if (row) this.#setState(row, new RowState(row, stamp).load(version, value));
  }

  onDeleted(slot: number): void {
    const row = this.#rows.get(slot);
    if (!row) return;
    this.#evict(row);
    for (const holder of row.holders) {
      holder.onRowChanged(row.slot);
      if (!row.state.isLoaded) holder.onRowSettled();
    }
  }

  /** Frees all rows that no window shows. */
  dropIdle(): void {
    this.#sweep();
    this.#sweep();
  }

  close(): void {
    clearTimeout(this.#timer);
  }

  #setState(row: CachedRow, state: RowState): void {
    const isSettled = state.isLoaded && !row.state.isLoaded;
    row.state = state;
    this.#count(row);
    for (const holder of row.holders) {
      holder.onRowChanged(row.slot);
      if (isSettled) holder.onRowSettled();
    }
  }

  #read(row: CachedRow, tries: number): void {
    if (row.holders.length === 0 || !this.#lacksValue(row)) return void (row.isBeingRead = false);
    this.#reads++;
    this.#table.read(row.name, (result) => {
      this.#reads--;
      row.isBeingRead = false;
      if (this.#lacksValue(row)) this.#onRead(row, result, tries);
      for (const next of this.#unread) {
        if (this.#reads >= MAX_READS) break;
        this.#unread.delete(next);
        this.#read(next, 1);
      }
    });
  }

  #onRead(row: CachedRow, result: RecordSnapshot | MillraceError, tries: number): void {
    if (result instanceof MillraceError) {
      for (const holder of row.holders.slice()) holder.fail(result);
    } else if (result.stamp === row.state.stamp) {
      row.state.load(result.version, { bytes: result.value!, start: 0, end: result.value!.length });
      this.#count(row);
      for (const holder of row.holders) holder.onRowSettled();
    } else {
      // The node has missed a change, which the adapter is about to make up for. Taking this record's new state ahead of
      // the others' could show a part of a commit.
      if (tries % OVERTAKEN.tries === 0) this.#table.onGap();
      row.isBeingRead = true;
      setTimeout(() => this.#read(row, tries + 1), OVERTAKEN.retryMs).unref();
    }
  }

  #lacksValue(row: CachedRow): boolean {
    return !row.state.isLoaded && row.isCached;
  }

  #count(row: CachedRow): void {
    const bytes = ROW_BYTES + row.state.size + row.state.patchesBytes;
    this.#table.grow(bytes - row.countedBytes);
    row.countedBytes = bytes;
  }

  #evict(row: CachedRow): void {
    if (!row.isCached) return;
    row.isCached = false;
    this.#rows.delete(row.slot);
    this.#table.grow(-row.countedBytes);
  }

  #sweep(): void {
    for (const row of this.#longIdle) if (row.holders.length === 0 && row.idleSince < this.#sweeps) this.#evict(row);
    this.#longIdle = this.#idle;
    this.#idle = [];
    this.#sweeps++;
    clearTimeout(this.#timer);
    this.#timer = this.#longIdle.length > 0 ? setTimeout(() => this.#sweep(), IDLE_MS).unref() : undefined;
  }
}

function latin1Of({ bytes, start, end }: Span): string {
  return Buffer.from(bytes.buffer, bytes.byteOffset + start, end - start).toString('latin1');
}
