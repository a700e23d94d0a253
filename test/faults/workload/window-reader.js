import { flawOf } from '../checker/windows.js';

/** One is found by its ranks, and the other has a filter that tests each write. */
const QUERIES = [
  { where: { count: { $gte: 2 } }, orderBy: [['count', 'desc']], limit: 3 },
  { where: { count: { $ne: 1 } }, orderBy: ['count'], offset: 1, limit: 4, select: ['count'] },
];

/** One user's live queries of a round's records, which scroll now and then. It checks each state that they show. */
export class WindowReader {
  #name;
  #random;
  #windows;

  constructor(user, round, random) {
    this.#name = user.name;
    this.#random = random;
    this.#windows = QUERIES.map((query) => {
      const window = { handle: user.client.records.query(`records/${round}/*`, query), flaws: new Set(), updates: 0 };
      window.handle.subscribe(() => {
        const flaw = flawOf(window.handle);
        if (flaw) window.flaws.add(flaw);
      });
      return window;
    });
  }

  get isLive() {
    return this.#windows.every(({ handle }) => handle.status === 'live');
  }

  /** For the checker. `updates` counts those that have not settled. */
  get views() {
    return this.#windows.map(({ handle: { status, query, rows, count }, flaws, updates }) => {
      return { holder: `${this.#name}'s query`, status, query, rows, count, flaws: [...flaws], updates };
    });
  }

  step() {
    if (this.#random.between(0, 4) > 0) return;
    const window = this.#random.pick(this.#windows);
    window.updates++;
    window.handle.update({ offset: this.#random.between(0, 6) }).then(
      () => window.updates--,
      ({ code }) => window.flaws.add(`an update failed with ${code}`),
    );
  }

  close() {
    for (const { handle } of this.#windows) handle.close();
  }
}
