import type { Work } from '../../../support/slices.ts';

/** What the parts of a change cost, in the unit of `Table.stepSize`, which is about one comparison of two records. */
export const COSTS = { cursor: 1, move: 16, filter: 16 };

/**
 * Splits the work that one change causes in a table's indexes, filters and cursors into steps. An ordinary change fits
 * into the first. The parts that do not are deferred, and the table keeps the change in its columns until they have run.
 */
export class ChangeSteps {
  #stepSize = 0;
  /** How much more the current step may cost. */
  #left = 0;
  #deferred: { readonly cost: number; readonly run: () => void }[] = [];

  get isUnfinished(): boolean {
    return this.#deferred.length > 0;
  }

  /** Starts the first step of a change. */
  begin(stepSize: number): void {
    this.#left = this.#stepSize = stepSize;
  }

  /** Counts a part, and returns whether it may run at once. If not, the caller must `defer` it. */
  admits(cost: number): boolean {
    if (this.#left <= 0) return false;
    this.#left -= cost;
    return true;
  }

  defer(cost: number, run: () => void): void {
    this.#deferred.push({ cost, run });
  }

  /** Runs the deferred parts, and any that they defer in turn. */
  *finish(): Work<void> {
    for (const { cost, run } of this.#deferred) {
      while (!this.admits(cost)) {
        yield;
        this.#left = this.#stepSize;
      }
      run();
    }
    this.#deferred = [];
  }
}
