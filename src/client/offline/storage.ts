import type { PatchOperation } from '../../protocol/operations.ts';

/**
 * Where an offline store keeps its entries: a map from strings to bytes. Calls must take effect in the order in which
 * they were made.
 */
export interface OfflineStorage {
  /** The entries whose keys start with any of `prefixes`, as they are at one moment. */
  read(prefixes: readonly string[]): Promise<ReadonlyMap<string, Uint8Array>>;
  /**
   * Reads like `read`, calls `change` once with the result, and stores all that it returns or nothing. `undefined`
   * deletes a key. No other write may come in between. Resolves when the changes would survive a crash.
   */
  write(
    prefixes: readonly string[],
    change: (found: ReadonlyMap<string, Uint8Array>) => ReadonlyMap<string, Uint8Array | undefined>,
  ): Promise<void>;
  /**
   * Takes a lock unless it is held, and resolves to the function that releases it, or else to `undefined`. A lock must
   * end with its holder's process. Without `lock` and `locks`, only one client at a time may use the storage.
   */
  lock?(name: string): Promise<(() => void) | undefined>;
  /** The names of the locks that are held. */
  locks?(): Promise<readonly string[]>;
}

/** When a write that a closed client left has failed, the error's `data` lists its parts in this form. */
export type UnappliedWrite =
  | { readonly type: 'set'; readonly name: string; readonly value: unknown }
  | { readonly type: 'patch'; readonly name: string; readonly operations: readonly PatchOperation[] }
  | { readonly type: 'delete'; readonly name: string }
  /** An `update` whose function never had a value to run on. */
  | { readonly type: 'update'; readonly name: string }
  | { readonly type: 'emit'; readonly name: string; readonly data: unknown };
