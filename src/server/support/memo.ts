const CAPACITY = 16_384;
/** How many newcomers a full memo turns away before it starts afresh. */
const PATIENCE = 32 * CAPACITY;

/**
 * What has been worked out for some names, in bounded memory. A full memo keeps what it has for a good while: with more
 * names in use than fit, making room for each would fill the old heap with entries that never get a second look-up.
 */
export class Memo<V> extends Map<string, V> {
  #refusals = 0;

  /** Returns `value`, whether it was kept or not. */
  offer(name: string, value: V): V {
    if (this.size < CAPACITY) this.set(name, value);
    else if (++this.#refusals === PATIENCE) this.clear();
    return value;
  }

  override clear(): void {
    this.#refusals = 0;
    super.clear();
  }
}
