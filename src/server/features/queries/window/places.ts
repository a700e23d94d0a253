/** In a longer list, a map finds a slot faster than a search does. */
const SHORT_LIST = 128;

/**
 * Finds where the slots of a window's new rows were among its old ones. It looks at numbers only, since the rows
 * themselves are seldom in the processor's cache.
 */
export class Places {
  readonly #slots: readonly number[];
  /** Most rows follow the same row as before. */
  #expected = 0;
  #bySlot: Map<number, number> | undefined;

  constructor(slots: readonly number[]) {
    this.#slots = slots;
  }

  /** Returns -1 if the slot is not there. */
  of(slot: number): number {
    const slots = this.#slots;
    let place = this.#expected;
    if (place >= slots.length || slots[place] !== slot) {
      if (slots.length > SHORT_LIST) this.#bySlot ??= new Map(slots.map((each, index) => [each, index]));
      place = this.#bySlot ? (this.#bySlot.get(slot) ?? -1) : slots.indexOf(slot);
    }
    if (place >= 0) this.#expected = place + 1;
    return place;
  }
}
