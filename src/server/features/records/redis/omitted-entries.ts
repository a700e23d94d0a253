import { LRUCache } from 'lru-cache';
import type { Commit } from '../pipeline/store.ts';

/** The replies to one batch hold about this many bytes of entries, and as many again of those that were omitted before. */
export const REPLY_BYTES = 4 * 1024 * 1024;

interface Omission {
  readonly name: string;
  readonly bytes: number;
  /** Its place in line, which it keeps if it is omitted again. */
  readonly order: number;
}

/**
 * The commits whose entries a reply had no room for, each known by its first name. Later replies make room for them,
 * oldest first, so that none waits for ever behind records that keep being fetched.
 */
export class OmittedEntries {
  /** With `maxSize` instead of `max`, the cache allocates nothing in advance. Redis Cluster needs one for each slot in use. */
  readonly #omissions = new LRUCache<string, Omission>({ maxSize: 10_000, sizeCalculation: () => 1 });
  #count = 0;

  add(name: string, bytes: number): void {
    this.#omissions.set(name, { name, bytes, order: this.#omissions.get(name)?.order ?? this.#count++ });
  }

  delete(name: string): void {
    this.#omissions.delete(name);
  }

  /** The bytes of the next replies that are reserved for some of these commits, by name. */
  budgetsFor(commits: readonly Commit[]): Map<string, number> | undefined {
    if (this.#omissions.size === 0) return undefined;
    const waiting = commits.flatMap((commit) => this.#omissions.get(commit[0]!.name) ?? []);
    const budgets = new Map<string, number>();
    let spareBytes = REPLY_BYTES;
    for (const { name, bytes } of waiting.sort((one, other) => one.order - other.order)) {
      if (spareBytes <= 0) break;
      // Twice the size leaves room for the records to grow.
      budgets.set(name, 2 * bytes);
      spareBytes -= 2 * bytes;
    }
    return budgets;
  }
}
