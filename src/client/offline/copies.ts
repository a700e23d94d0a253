import { freeze } from '../../protocol/immutable.ts';
import { matches } from '../../protocol/names.ts';
import { INVALID_STAMP } from '../../protocol/records.ts';
import type { Value } from '../../protocol/values.ts';
import {
  entriesUnder,
  INDEX,
  keyOf,
  pack,
  REVISION,
  unpack,
  unpackList,
  type Changes,
  type Found,
  type StoredWrite,
} from './format.ts';

const MAX_COPIES = 10_000;
const MAX_BYTES = 16 * 1024 * 1024;
/** Eviction leaves this share of the bounds free. A client also checks the bounds whenever it has added that much. */
const SLACK = 0.1;
/** For more names than this, reading the whole index is faster than reading each entry. */
const MAX_SINGLE_READS = 100;

/** Starts the name of a copy that is not a record's. No record's name has a tab. */
const NOT_A_RECORD = '\t';
const WATCH = `${NOT_A_RECORD}watch `;

/** The name of the copy which says that the store has all the records that a watch was given. */
export const watchNameOf = (selector: string): string => WATCH + selector;
/** The name of the copy that holds a query's rows. */
export const queryNameOf = (selector: string, query: unknown): string =>
  `${NOT_A_RECORD}query ${selector} ${pack(query).join()}`;

type IndexEntry = [version: number, stamp: number, heardAt: number, heardBy: string, usedAt: number, size: number];

export interface Copy {
  readonly version: number;
  /** `INVALID_STAMP` if the value was worked out by a client, and so must be fetched again. */
  readonly stamp: number;
  /** When the node sent this state, by `Date.now`, and the key of the client that got it. */
  readonly heardAt: number;
  readonly heardBy: string;
  /** Since when this client has seen the record's version only rise. It starts again when a record is deleted. */
  readonly risingSince: number;
  /** A copy from the storage has `bytes` until its value is needed. */
  value?: Value | undefined;
  bytes?: Uint8Array | undefined;
}

/** Whether `copy` may already include `write`. A client's own copies never include a write that it has as pending. */
export function mayInclude(copy: Copy, { tab, sentAt }: StoredWrite): boolean {
  return sentAt !== undefined && copy.heardBy !== tab && copy.heardAt >= sentAt;
}

/** The store's copies, all in memory too, so that handles which open at different times show one state of the store. */
export class Copies {
  /** That of the storage when the copies were read. */
  #revision = '';
  #copies = new Map<string, Copy>();
  /** The names whose copy, or its absence, has yet to be saved. */
  readonly #changed = new Set<string>();
  readonly #used = new Set<string>();
  #saving: readonly string[] = [];
  /** The share of the bounds that the storage had free when last seen, or `SLACK` if less, minus what was added since. */
  #room = 0;

  get isOverBounds(): boolean {
    return this.#room < 0;
  }

  /** Takes the storage's copies, except where this client has a change to save. */
  load(found: Found): void {
    const copies = new Map<string, Copy>();
    const index = indexOf(found);
    for (const [name, [version, stamp, heardAt, heardBy]] of index) {
      const bytes = found.get(keyOf('value', name));
      if (bytes || version === 0) copies.set(name, { version, stamp, heardAt, heardBy, risingSince: heardAt, bytes });
    }
    for (const name of [...this.#changed, ...this.#saving]) {
      const copy = this.#copies.get(name);
      if (copy) copies.set(name, copy);
      else copies.delete(name);
    }
    this.#copies = copies;
    this.#room = Math.min(SLACK, 1 - shareOf(index));
    this.#revision = String(found.get(REVISION));
  }

  /** Whether the storage's copies have changed since `load`. */
  differFrom(found: Found): boolean {
    return String(found.get(REVISION)) !== this.#revision;
  }

  clear(): void {
    this.#changed.clear();
    this.#used.clear();
    this.#copies.clear();
  }

  /** The copy, whose `value` may not be decoded. */
  peek(name: string): Copy | undefined {
    return this.#copies.get(name);
  }

  /** The copy with its `value`. A damaged one is dropped. */
  get(name: string): Copy | undefined {
    const copy = this.#copies.get(name);
    if (!copy?.bytes) return copy;
    try {
      copy.value = freeze(unpack<Value>(copy.bytes));
      copy.bytes = undefined;
      return copy;
    } catch {
      this.set(name, undefined);
      return undefined;
    }
  }

  set(name: string, copy: Copy | undefined): void {
    if (copy) this.#copies.set(name, copy);
    else this.#copies.delete(name);
    this.#changed.add(name);
  }

  markUsed(name: string): void {
    if (this.#copies.has(name)) this.#used.add(name);
  }

  /** The names of the copies of existing records that match `selector`. */
  matching(selector: string): string[] {
    const isMatch = (name: string) => !name.startsWith(NOT_A_RECORD) && matches(selector, name);
    return [...this.#copies].flatMap(([name, { version, value }]) =>
      (version > 0 || value !== undefined) && isMatch(name) ? name : [],
    );
  }

  /**
   * Applies a confirmed write to the copies of its records, since it is about to leave the store. The node's own change
   * comes later, or never if nobody has the record open.
   */
  apply(write: StoredWrite): void {
    for (const { name, edit } of write.parts) {
      const copy = this.get(name);
      if (!copy || !edit || mayInclude(copy, write)) continue;
      this.set(name, { ...copy, stamp: INVALID_STAMP, value: freeze(edit.applyTo(copy.value), copy.value) });
    }
  }

  /** Takes what there is to save. `addTo` needs the entries under `prefixes`, and `finish` whether all was stored. */
  collect():
    { prefixes: string[]; addTo(changes: Changes, found: Found): void; finish(isStored: boolean): void } | undefined {
    const changed = new Map([...this.#changed].map((name) => [name, this.#copies.get(name)]));
    const names = [...new Set([...this.#changed, ...this.#used])];
    if (names.length === 0) return undefined;
    this.#saving = [...this.#changed];
    this.#changed.clear();
    this.#used.clear();
    const addTo = (changes: Changes, found: Found): void => {
      const index = indexOf(found);
      for (const name of names) {
        const [copy, stored] = [changed.get(name), index.get(name)];
        if (changed.has(name) && !(copy && stored && isAhead(stored, copy))) this.#write(changes, name, copy, stored);
        else if (stored) changes.set(keyOf('index', name), pack([...stored.slice(0, 4), Date.now(), stored[5]]));
      }
      if (changed.size > 0) changes.set(REVISION, pack(Math.random()));
    };
    const finish = (isStored: boolean): void => {
      if (!isStored) for (const name of this.#saving) this.#changed.add(name);
      this.#saving = [];
    };
    return {
      prefixes: names.length > MAX_SINGLE_READS ? [INDEX] : names.map((name) => keyOf('index', name)),
      addTo,
      finish,
    };
  }

  /**
   * Deletes the least used copies, and those in `inUse` last. `found` has the whole index. If the storage `isFull`, half
   * of the copies go.
   */
  evict(changes: Changes, found: Found, inUse: ReadonlySet<string>, isFull: boolean): void {
    const index = indexOf(found);
    let bytes = bytesOf(index);
    const share = shareOf(index);
    const target = isFull ? Math.min(share, 1) / 2 : share > 1 ? 1 - SLACK : 1;
    const byUse = [...index].sort(([a, one], [b, other]) => +inUse.has(a) - +inUse.has(b) || one[4] - other[4]);
    const watches = [...index.keys()].filter((name) => name.startsWith(WATCH));
    const drop = (name: string): void => {
      bytes -= index.get(name)?.[5] ?? 0;
      if (!index.delete(name)) return;
      changes.set(keyOf('index', name), undefined).set(keyOf('value', name), undefined);
      changes.set(REVISION, pack(Math.random()));
    };
    for (const [name, [version]] of byUse) {
      if (index.size <= target * MAX_COPIES && bytes <= target * MAX_BYTES) break;
      drop(name);
      // A watch that lacks a record is not shown at all.
      if (version > 0) for (const watch of watches) if (matches(watch.slice(WATCH.length), name)) drop(watch);
    }
    for (const name of this.#copies.keys()) if (!index.has(name) && !this.#changed.has(name)) this.#copies.delete(name);
    this.#room = Math.min(SLACK, 1 - shareOf(index));
  }

  #write(changes: Changes, name: string, copy: Copy | undefined, stored: IndexEntry | undefined): void {
    const bytes = copy?.bytes ?? (copy?.value === undefined ? undefined : pack(copy.value));
    const size = name.length + (bytes?.length ?? 0);
    const entry = copy && pack([copy.version, copy.stamp, copy.heardAt, copy.heardBy, Date.now(), size]);
    changes.set(keyOf('index', name), entry).set(keyOf('value', name), bytes);
    if (copy) this.#room -= Math.max(stored ? 0 : 1 / MAX_COPIES, (size - (stored?.[5] ?? 0)) / MAX_BYTES);
  }
}

/** Whether another client has stored a later state, as it may have while this one was frozen. */
function isAhead([version, , heardAt]: IndexEntry, copy: Copy): boolean {
  return version > copy.version && heardAt > copy.risingSince;
}

/** A damaged entry counts as missing. */
function indexOf(found: Found): Map<string, IndexEntry> {
  const index = new Map<string, IndexEntry>();
  for (const [name, bytes] of entriesUnder(found, INDEX)) {
    const entry = unpackList(bytes);
    if (typeof entry[5] === 'number') index.set(name, entry as IndexEntry);
  }
  return index;
}

function bytesOf(index: ReadonlyMap<string, IndexEntry>): number {
  return [...index.values()].reduce((sum, entry) => sum + entry[5], 0);
}

/** How much of the nearer bound the copies take. */
function shareOf(index: ReadonlyMap<string, IndexEntry>): number {
  return Math.max(index.size / MAX_COPIES, bytesOf(index) / MAX_BYTES);
}
