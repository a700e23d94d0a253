import type { MillraceError } from '../../../protocol/errors.ts';

/** A `Buffer`, or anything else that can write itself into one, which saves making a buffer only to copy it. */
export interface RowBytes {
  readonly length: number;
  copy(target: Buffer, at: number): unknown;
}

/** One change to a table: puts `bytes` under `key`, or removes the key if there are no bytes. */
export interface Row<Bytes = RowBytes> {
  readonly key: string;
  readonly bytes: Bytes | undefined;
}

/** An ordered map from text to bytes that one node has to itself. Keys take up to 1,500 bytes. */
export interface Table {
  /** Whether writes come faster than it can take them for long, so that background work should slow down. */
  readonly isBusy?: boolean;
  /**
   * The caller may keep the bytes. Those past `neededBytes` may be left out. Throws if they cannot be read, as iterating
   * over `keys` does.
   */
  get(key: string, neededBytes?: number): Buffer | undefined;
  /**
   * The keys from `start` on, in the order of `compareKeys`. Use the result only in the same turn of the event loop.
   * Keys that were lately removed may be among them.
   */
  keys(start: string): Iterable<string>;
  /**
   * Writes all rows or none. Writes take effect in the order of their calls. `done` may be called before this
   * returns.
   */
  write(rows: readonly Row[], done: (error?: MillraceError) => void): void;
  /** No write may be under way. */
  close(): Promise<void>;
}
