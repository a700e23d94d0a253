import { createHash } from 'node:crypto';

/** Seeded choices. Each `stream` of a seed is independent, so one's choices never depend on when another rolls. */
export class Dice {
  #key;
  #rolls = 0;

  constructor(seed, stream) {
    this.#key = `${seed}/${stream}`;
  }

  /** A whole number from `least` to `most`. */
  between(least, most) {
    const roll = createHash('sha1').update(`${this.#key}/${this.#rolls++}`).digest().readUInt32LE();
    return least + (roll % (most - least + 1));
  }

  pick(items) {
    return items[this.between(0, items.length - 1)];
  }

  shuffle(items) {
    const left = [...items];
    return items.map(() => left.splice(this.between(0, left.length - 1), 1)[0]);
  }
}
