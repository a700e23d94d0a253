import { atOnce, SLICE_BYTES, whileTurnLasts, type Work } from '../../../support/slices.ts';

/** Each window that waits to be refreshed adds this much to the rest that all take between two refreshes. */
const REST_MS_PER_WINDOW = 0.2;
const MAX_REST_MS = 1000;
/** This many windows are refreshed between two looks at the clock. */
const WINDOWS_PER_STEP = 4;
const FEW_WINDOWS = 16;

export interface Refreshable {
  /** Never throws. */
  refresh(): void;
}

/**
 * Refreshes windows after the commits that changed them, and never in the middle of one. It also bounds
 * their share of the node: when many windows change all the time, each rests between two refreshes, and sums up the
 * writes meanwhile. A window that was quiet is refreshed at once.
 */
export class Scheduler {
  /** The windows that have changed and have yet to be refreshed. A large one counts as several. */
  load = 0;
  readonly #together: (send: () => void) => void;
  #due: Refreshable[] = [];
  #isScheduled = false;

  constructor(together: (send: () => void) => void) {
    this.#together = together;
  }

  get restMs(): number {
    return Math.min(MAX_REST_MS, this.load * REST_MS_PER_WINDOW);
  }

  add(window: Refreshable): void {
    this.#due.push(window);
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    queueMicrotask(this.#run);
  }

  /** Refreshes the windows that are due in one step, without a look at the clock, unless they are many. */
  refreshIfFew(): void {
    const { length } = this.#due;
    if (length === 1) this.#due.pop()!.refresh();
    else if (length > 1 && length <= FEW_WINDOWS) this.#together(() => atOnce(this.#refreshDue()));
  }

  readonly #run = (): void => {
    this.refreshIfFew();
    while (this.#due.length > 0) {
      const job = whileTurnLasts(SLICE_BYTES, this.#refreshDue());
      if (job) return void job.then(this.#run);
    }
    this.#isScheduled = false;
  };

  *#refreshDue(): Work<void> {
    const windows = this.#due;
    this.#due = [];
    for (let index = 0; index < windows.length;) {
      windows[index]!.refresh();
      if (++index % WINDOWS_PER_STEP === 0) yield;
    }
  }
}
