import { atOnce, SLICE_BYTES, whileTurnLasts, type Work } from '../../../support/slices.ts';

/** Each window that waits to be refreshed adds this much to the rest that all take between two refreshes. */
const REST_MS_PER_WINDOW = 0.3;
const MAX_REST_MS = 1000;
/** Between two looks at the clock, this many windows are refreshed, or fewer that have this many rows. */
const STEP = { windows: 4, rows: 1000 };
/** Windows that are within both of these are refreshed without a look at the clock. */
const FEW = { windows: 16, rows: 10_000 };
/** Rests end at multiples of this, so that the changes of many windows go out in one write to each socket. */
const TICK_MS = 16;
/** From this many refreshes in a tick on, every change waits for the next tick. */
const BUSY_REFRESHES = 16;

export interface Commits {
  /** What is sent during the call is shown by each client in one step. */
  together(send: () => void): void;
  /** Returns a promise while the node has only a part of a commit. It resolves once the node has the rest. */
  partial(): Promise<void> | undefined;
}

interface Due {
  /** How many rows a refresh may have to go over. */
  readonly rowCount: number;
  /** Never throws. */
  refresh(): void;
}

export interface Refreshable extends Due {
  onRested(): void;
}

/**
 * Refreshes windows after the commits that changed them, and never in the middle of one. It also bounds
 * their share of the node: when many windows change all the time, each rests between two refreshes, and sums up the
 * writes meanwhile. A window that was quiet is refreshed at once, or on a busy node at the next tick.
 */
export class Scheduler {
  /** The windows that have changed and have yet to be refreshed. A large one counts as several. */
  load = 0;
  readonly #commits: Commits;
  #due: Due[] = [];
  #isScheduled = false;
  #isInCommit = false;
  /** The tick of the last refresh, and how many it has had. */
  #tick = 0;
  #refreshes = 0;
  #busyUntil = 0;
  /** By the time at which their rest ends. */
  readonly #resting = new Map<number, { readonly windows: Set<Refreshable>; readonly timer: NodeJS.Timeout }>();

  constructor(commits: Commits) {
    this.#commits = commits;
  }

  /** Counts a refresh. */
  onRefresh(now: number): void {
    const tick = Math.floor(now / TICK_MS);
    this.#refreshes = tick === this.#tick ? this.#refreshes + 1 : 1;
    this.#tick = tick;
    if (this.#refreshes === BUSY_REFRESHES) this.#busyUntil = (tick + 2) * TICK_MS;
  }

  isBusy(now: number): boolean {
    return now < this.#busyUntil && !this.#isInCommit;
  }

  /** Refreshes a transaction's windows at once if they are few, so that they change together with its records. */
  afterCommit(): void {
    this.#isInCommit = true;
    this.#refreshIfFew();
    this.#isInCommit = false;
  }

  get restMs(): number {
    return Math.min(MAX_REST_MS, this.load * REST_MS_PER_WINDOW);
  }

  add(window: Due): void {
    this.#due.push(window);
    if (this.#isScheduled) return;
    this.#isScheduled = true;
    queueMicrotask(this.#run);
  }

  /** Calls the window's `onRested` after about `ms`. Returns the time of that, for `cancelRest`. */
  rest(window: Refreshable, now: number, ms: number): number {
    const step = this.isBusy(now) ? TICK_MS : 1;
    const until = step * Math.ceil((now + ms) / step);
    let group = this.#resting.get(until);
    if (!group) {
      const windows = new Set<Refreshable>();
      const end = (): void => {
        this.#resting.delete(until);
        for (const each of windows) each.onRested();
      };
      this.#resting.set(until, (group = { windows, timer: setTimeout(end, Math.ceil(until - now)) }));
    }
    group.windows.add(window);
    return until;
  }

  cancelRest(window: Refreshable, until: number): void {
    const { windows, timer } = this.#resting.get(until)!;
    if (!windows.delete(window) || windows.size > 0) return;
    clearTimeout(timer);
    this.#resting.delete(until);
  }

  /** Refreshes the windows that are due in one step, without a look at the clock, unless they are many. */
  #refreshIfFew(): void {
    const { length } = this.#due;
    if (length === 1) this.#due.pop()!.refresh();
    else if (
      length > 1 &&
      length <= FEW.windows &&
      this.#due.reduce((sum, { rowCount }) => sum + rowCount, 0) <= FEW.rows
    )
      this.#commits.together(() => atOnce(this.#refreshDue()));
  }

  readonly #run = (): void => {
    const partial = this.#commits.partial();
    if (partial) return void partial.then(this.#run);
    this.#refreshIfFew();
    while (this.#due.length > 0) {
      const job = whileTurnLasts(SLICE_BYTES, this.#refreshDue());
      if (job) return void job.then(this.#run);
    }
    this.#isScheduled = false;
  };

  *#refreshDue(): Work<void> {
    const windows = this.#due;
    this.#due = [];
    for (let index = 0, rows = 0; index < windows.length;) {
      if (this.#commits.partial()) return void (this.#due = windows.slice(index).concat(this.#due));
      windows[index]!.refresh();
      rows += windows[index]!.rowCount;
      if (++index % STEP.windows > 0 && rows < STEP.rows) continue;
      rows = 0;
      yield;
    }
  }
}
