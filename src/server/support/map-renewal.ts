/** A map is replaced after so many additions, and so many more for each entry that has to be copied. */
const ADDITIONS = { least: 128, perEntry: 4 };

/**
 * For a long-lived map of short-lived entries, such as unanswered requests. In V8, each hash table that a Map outgrows
 * points to the next. Once one of them is in the old generation, all later ones and their entries survive every
 * collection of the young generation, which makes those pauses several times longer. A new Map cuts that chain.
 */
export class MapRenewal {
  #additions = 0;

  /** Call it before each addition to `map`. Returns the map to use from now on. */
  of<K, V>(map: Map<K, V>): Map<K, V> {
    if (++this.#additions < ADDITIONS.least + ADDITIONS.perEntry * map.size) return map;
    this.#additions = 0;
    return new Map(map);
  }
}
