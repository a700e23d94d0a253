const NONE: never[] = [];

/**
 * Appends an item, and returns the list to use from now on. An empty list is left as it is, so it may be a shared one.
 * It is for lists that mostly hold one item, since V8 allocates 17 slots on the first `push` to an empty array.
 */
export function withItem<T>(items: T[], item: T): T[] {
  if (items.length === 0) return [item];
  items.push(item);
  return items;
}

/** Removes an item that is in the list, and returns the list to use from now on, which may be a shared empty one. */
export function withoutItem<T>(items: T[], item: T): T[] {
  if (items.length === 1) return NONE;
  items.splice(items.indexOf(item), 1);
  return items;
}
