// Values as trees that are never changed, so that versions can share all that they have in common.

import type { Value } from './values.ts';

export type Fields = { readonly [key: string]: Value };

export const isList = Array.isArray as (value: unknown) => value is readonly Value[];

export function isFields(value: unknown): value is Fields {
  return isContainer(value) && !isList(value);
}

export function isContainer(value: unknown): value is Fields | readonly Value[] {
  return typeof value === 'object' && value !== null && !(value instanceof Date || value instanceof Uint8Array);
}

/** What `value` holds under `key`. Nothing is inherited: a list has no `length`, and no object a `constructor`. */
export function childOf(value: Value | undefined, key: string | number): Value | undefined {
  if (!isContainer(value) || !Object.hasOwn(value, key) || (key === 'length' && isList(value))) return undefined;
  return (value as Fields)[key];
}

/** Compares by content. The order of keys does not count. `comparer` is given if `b` is its operand, or a part of that. */
export function isEqual(a: Value | undefined, b: Value | undefined, comparer?: ItemComparer): boolean {
  if (a === b) return true;
  if (typeof a !== 'object' || typeof b !== 'object') return Object.is(a, b);
  if (b instanceof Date) return a instanceof Date && +a === +b;
  let same = 0;
  if (isFields(b)) {
    if (!isFields(a)) return false;
    const keys = comparer?.keysOf(b) ?? Object.keys(b);
    while (same < keys.length && isEqual(childOf(a, keys[same]!), b[keys[same]!], comparer)) same++;
    const parts = same === keys.length ? Object.keys(a).length : same;
    comparer?.charge?.(parts);
    return same === keys.length && parts === same;
  }
  if (isList(b) ? !isList(a) : !(a instanceof Uint8Array && b instanceof Uint8Array)) return false;
  const [items, others] = [a as ArrayLike<Value>, b as ArrayLike<Value>];
  if (items.length !== others.length) return false;
  while (same < items.length && isEqual(items[same], others[same], comparer)) same++;
  comparer?.charge?.(same);
  return same === items.length;
}

/** Compares the items of a list with one operand. An item that differs from the operand in its first part costs nothing. */
export class ItemComparer {
  readonly operand: Value;
  /** Gets the number of parts that have been gone through, which can be as many as an item has. It may throw. */
  readonly charge: ((parts: number) => void) | undefined;
  #keys: Map<Fields, string[]> | undefined;

  constructor(operand: Value, charge?: (parts: number) => void) {
    this.operand = operand;
    this.charge = charge;
  }

  matches(item: Value): boolean {
    return isEqual(item, this.operand, this);
  }

  /** The keys of an object in the operand, which would otherwise be listed again for each item. */
  keysOf(fields: Fields): string[] {
    let keys = (this.#keys ??= new Map<Fields, string[]>()).get(fields);
    if (!keys) this.#keys.set(fields, (keys = Object.keys(fields)));
    return keys;
  }
}

/**
 * Freezes all objects and arrays in `value`. A frozen object is assumed to be deeply frozen. `earlier` is a frozen
 * previous version of `value`: the parts that both share are skipped.
 */
export function freeze<T extends Value | undefined>(value: T, earlier?: Value): T {
  if (value === earlier || !isContainer(value) || Object.isFrozen(value)) return value;
  if (isList(value)) {
    const known = isList(earlier) ? earlier : [];
    for (let index = 0; index < value.length; index++) freeze(value[index], known[index]);
  } else {
    for (const key in value as Fields) {
      const child = (value as Fields)[key];
      if (typeof child === 'object') freeze(child, childOf(earlier, key));
    }
  }
  return Object.freeze(value) as T;
}

/** A value equal to `next` that reuses every part of `old` which is equal to the part of `next` in its place. */
export function reuse(old: Value | undefined, next: Value | undefined): Value | undefined {
  if (old === next) return old;
  if (isList(old) && isList(next)) {
    // An item that has only moved keeps its identity. Only a frozen item can come from `old`, which saves most
    // look-ups.
    let moved: Set<Value> | undefined;
    const hasMoved = (item: Value): boolean =>
      isContainer(item) && Object.isFrozen(item) && (moved ??= new Set(old)).has(item);
    const items = next.map((item, index) => (item === old[index] || hasMoved(item) ? item : reuse(old[index], item)!));
    return items.length === old.length && items.every((item, index) => Object.is(item, old[index])) ? old : items;
  }
  if (!isFields(old) || !isFields(next)) return isEqual(old, next) ? old : next;

  const fields = { ...next };
  let kept = 0;
  let count = 0;
  for (const key in next) {
    if (!Object.hasOwn(next, key)) continue;
    const before = childOf(old, key);
    if (Object.is((fields[key] = reuse(before, next[key]) as Value), before)) kept++;
    count++;
  }
  return kept === count && count === Object.keys(old).length ? old : fields;
}
