import { LRUCache } from 'lru-cache';
import { BaseEntry, type KnownWrites } from './base-entry.ts';
import { ABSENT, decodeSmallEntry, isLarge, type StoredEntry } from './layout.ts';

const SMALL_BYTES = 16 * 1024 * 1024;
const MIN_LARGE_BYTES = 64 * 1024 * 1024;
/** A transaction is tried only once all its records are cached, and a patched value takes over twice its size. */
const COMMIT_FACTOR = 3;
/** The memory of a cached entry beyond its value: the name, and the cache's own bookkeeping. */
const ENTRY_BYTES = 200;
const LAST_WRITE_BYTES = 160;

interface Cached {
  /**
   * A small entry is cached encoded, as a string with a character for each byte. That is one object for the garbage
   * collector to trace, and keeps no part of Node's buffer pool alive.
   */
  readonly entry: StoredEntry | string;
  readonly known: KnownWrites | undefined;
}

/** The entries that this node has lately read or written. If one is still current, a write takes one round trip. */
export class EntryCache {
  readonly #small = new LRUCache<string, Cached | string>({ maxSize: SMALL_BYTES, sizeCalculation: sizeOf });
  readonly #large: LRUCache<string, Cached>;
  /** The last entry that was too large for the cache. */
  #oversize: { readonly name: string; readonly cached: Cached } | undefined;

  /** `commitBytes` is the most that the values of one transaction may have. */
  constructor(commitBytes: number) {
    const maxSize = Math.max(MIN_LARGE_BYTES, COMMIT_FACTOR * commitBytes);
    this.#large = new LRUCache<string, Cached>({ maxSize, sizeCalculation: sizeOf });
  }

  get(name: string): BaseEntry | undefined {
    const cached = this.#small.get(name);
    if (cached === undefined) return this.getLarge(name);
    return typeof cached === 'string'
      ? new BaseEntry(decoded(cached))
      : new BaseEntry(decoded(cached.entry), cached.known);
  }

  getLarge(name: string): BaseEntry | undefined {
    const cached = this.#large.get(name) ?? (this.#oversize?.name === name ? this.#oversize.cached : undefined);
    return cached && new BaseEntry(decoded(cached.entry), cached.known);
  }

  /** `bytes` are the contents of a small record's key, or empty if the record does not exist. */
  setSmall(name: string, bytes: Buffer): void {
    this.#setSmall(name, bytes.toString('latin1'));
  }

  set(name: string, { version, stamp, value, expiresAt, head }: StoredEntry, known?: KnownWrites): void {
    if (isLarge(head)) return this.#setLarge(name, { entry: { version, stamp, value, expiresAt, head }, known });
    const text = value ? Buffer.concat([head, value.bytes]).toString('latin1') : '';
    this.#setSmall(name, known ? { entry: text, known } : text);
  }

  clear(): void {
    this.#small.clear();
    this.#large.clear();
    this.#oversize = undefined;
  }

  #setSmall(name: string, cached: Cached | string): void {
    this.#small.set(name, cached);
    if (this.#large.size > 0) this.#large.delete(name);
    if (this.#oversize?.name === name) this.#oversize = undefined;
  }

  #setLarge(name: string, cached: Cached): void {
    this.#small.delete(name);
    this.#large.set(name, cached);
    if (sizeOf(cached) > this.#large.maxSize) this.#oversize = { name, cached };
    else if (this.#oversize?.name === name) this.#oversize = undefined;
  }
}

function decoded(entry: StoredEntry | string): StoredEntry {
  if (typeof entry !== 'string') return entry;
  return entry === '' ? ABSENT : decodeSmallEntry(Buffer.from(entry, 'latin1'));
}

function sizeOf(cached: Cached | string): number {
  if (typeof cached === 'string') return ENTRY_BYTES + cached.length;
  const { entry, known } = cached;
  const valueBytes = typeof entry === 'string' ? entry.length : entry.value!.memoryBytes;
  return ENTRY_BYTES + valueBytes + LAST_WRITE_BYTES * (known?.size ?? 0);
}
