import { MillraceError } from './errors.ts';
import { childOf, isContainer, isEqual, isList, ItemComparer } from './immutable.ts';
import { describePath, valueAt, type Steps } from './paths.ts';
import type { Value } from './values.ts';

type Container = Value[] & Record<string | number, Value>;

/** A list index that a path gives as a string. */
export const LIST_INDEX = /^(?:0|[1-9]\d*)$/;

/**
 * What operations are written in terms of. Clients implement it on decoded values, and nodes on MessagePack, with equal
 * results and errors. An impossible edit throws `INVALID_VALUE`.
 */
export interface PatchTarget {
  /** For reading numbers and other small values. A node returns an empty list in place of a large one. */
  get(path: Steps): Value | undefined;
  has(path: Steps): boolean;
  equals(path: Steps, value: Value): boolean;
  /** Whether there is a list at `path` with an item equal to `item`. */
  includes(path: Steps, item: Value): boolean;
  /** Creates any missing parents. */
  set(path: Steps, value: Value): void;
  /** Later items of a list move up. Does nothing if nothing is there. `path` must not be empty. */
  remove(path: Steps): void;
  /** Puts `item` into the list at `path`, before `index` or else at the end. Creates the list if it is missing. */
  insert(path: Steps, item: Value, index: number | null): void;
  /** Removes the items equal to `item` from the list at `path`. Does nothing if the list is missing. */
  pull(path: Steps, item: Value): void;
}

/** Edits a decoded value without changing the original. The result shares every part that the edits leave alone. */
export class Patcher implements PatchTarget {
  /** A list whose one item is the value, so that the empty path has a parent like any other. */
  readonly #root: Container;
  /**
   * The containers that this patcher has copied, and may therefore change in place. Most patches copy only one, which
   * needs no set.
   */
  #firstCopy: unknown;
  #laterCopies: Set<unknown> | undefined;

  constructor(value: Value | undefined) {
    this.#root = [value] as unknown as Container;
  }

  get value(): Value | undefined {
    return this.#root[0];
  }

  get(path: Steps): Value | undefined {
    return valueAt(this.value, path);
  }

  has(path: Steps): boolean {
    return this.get(path) !== undefined;
  }

  equals(path: Steps, value: Value): boolean {
    return isEqual(this.get(path), value);
  }

  includes(path: Steps, item: Value): boolean {
    const list = this.get(path);
    const comparer = new ItemComparer(item);
    return isList(list) && list.some((each) => comparer.matches(each));
  }

  set(path: Steps, value: Value): void {
    this.#parentOf(path)[path.at(-1) ?? 0] = value;
  }

  remove(path: Steps): void {
    if (!this.has(path)) return;
    const parent = this.#parentOf(path);
    const last = path.at(-1)!;
    if (Array.isArray(parent)) parent.splice(Number(last), 1);
    else delete parent[last];
  }

  insert(path: Steps, item: Value, index: number | null): void {
    const list = this.#writable(this.#listAt(path));
    list.splice(Math.max(0, index ?? list.length), 0, item);
    this.set(path, list);
  }

  pull(path: Steps, item: Value): void {
    const list = this.#listAt(path);
    const comparer = new ItemComparer(item);
    const kept = list.filter((each) => !comparer.matches(each));
    if (kept.length < list.length) this.set(path, kept);
  }

  /** The list at `path`, or an empty one if nothing is there. Throws if something else is. */
  #listAt(path: Steps): readonly Value[] {
    const list = this.get(path);
    if (list === undefined || isList(list)) return list ?? [];
    throw cannotApply(path, 'is not a list');
  }

  /** The container that holds the end of `path`, created or copied, as are all its ancestors. */
  #parentOf(path: Steps): Container {
    let parent = this.#root;
    let key: string | number = 0;
    for (let depth = 0; depth < path.length; depth++) {
      const step = path[depth]!;
      const found = childOf(parent, key);
      const child = found !== undefined ? found : typeof step === 'number' ? [] : {};
      if (!isContainer(child)) throw cannotApply(path.slice(0, depth), 'is neither an object nor a list');
      if (isList(child) && !((typeof step === 'number' || LIST_INDEX.test(step)) && Number(step) <= child.length)) {
        throw cannotApply(path.slice(0, depth + 1), `is not a place in a list of ${child.length}`);
      }
      parent = parent[key] = this.#writable(child);
      key = step;
    }
    return parent;
  }

  #writable(container: object): Container {
    if (container === this.#firstCopy || this.#laterCopies?.has(container)) return container as Container;
    const copy = isList(container) ? [...container] : { ...container };
    if (this.#firstCopy) (this.#laterCopies ??= new Set()).add(copy);
    else this.#firstCopy = copy;
    return copy as Container;
  }
}

/** The error for an edit that the value at `path` does not allow. */
export function cannotApply(path: Steps, problem: string): MillraceError {
  return new MillraceError('INVALID_VALUE', `Nothing was changed, because ${describePath(path)} ${problem}`);
}
