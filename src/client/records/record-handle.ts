import type { Path } from '../../protocol/paths.ts';
import type { SubscriberHandle } from '../listen/provider-aware.ts';
import type { PatchOperation } from './edit.ts';
import type { Merge } from './merge.ts';

export interface OpenOptions<T> {
  /** What to do when a whole-value `set` meets another client's write. Default: `'fields'`. */
  readonly merge?: Merge<T>;
}

/**
 * An open record. Values are frozen, and share every part that a change leaves alone. A write shows at once, resolves to
 * its version when it is stored, and is taken back if it rejects.
 */
export interface RecordHandle<T = unknown> extends SubscriberHandle {
  /** The stored value with this client's pending writes on top; `undefined` while the record does not exist. */
  readonly value: T | undefined;
  /** The stored version beneath `value`; 0 while the record does not exist. */
  readonly version: number;

  get(): T | undefined;
  get(path: Path): unknown;

  /** Fires once the record is loaded, then on each change. Returns a function that stops it. */
  subscribe(listener: (value: T | undefined) => unknown): () => void;
  /** The same for one part, which fires only when that part changes. */
  // oxlint-disable-next-line typescript/no-unnecessary-type-parameters
  subscribe<Part = unknown>(
    path: Path,
    listener: (part: Part | undefined, value: T | undefined) => unknown,
  ): () => void;

  /** Replaces the value. If another write came first, `merge` decides. */
  set(value: T): Promise<number>;
  set(path: Path, value: unknown): Promise<number>;
  remove(path: Path): Promise<number>;
  increment(path: Path, by?: number): Promise<number>;
  /** Puts `item` into a list, at `index` or at the end. */
  insert(path: Path, item: unknown, index?: number): Promise<number>;
  /** Takes every item equal to `item` out of a list. */
  pull(path: Path, item: unknown): Promise<number>;
  /** Applies all of the operations or none. */
  patch(operations: readonly PatchOperation[]): Promise<number>;
  /** Stores what `change` makes of the value, and calls it again for as long as another write comes first. */
  update(change: (current: T | undefined) => T): Promise<number>;
  delete(): Promise<number>;
}
