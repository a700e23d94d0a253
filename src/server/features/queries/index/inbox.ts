// Keeps the work on queries from holding up the writes that cause it. However costly the filters of one selector are,
// only its own queries fall behind.

import { asJob, SLICE_BYTES, type Work } from '../../../support/slices.ts';

/** For how long tables may take in changes without a break. */
const DIRECT_MS = 4;
/** For how long a table works off its inbox before it lets other tables go first. */
const TURN_MS = 3;
/** The clock is not read for so many steps, so that a small commit reaches its windows whole whatever else pauses. */
const UNTIMED_STEPS = 8;
/** The memory of a waiting task, beyond the bytes that it names. */
const TASK_BYTES = 256;
/** Past this much, the waiting changes are dropped, since reading the records again is then likely to be faster. */
const MAX_BYTES = 16 * 2 ** 20;
/** A table whose next task has waited this long is stale. */
const MAX_LAG_MS = 2000;

/** The steps that all tables have taken since the last microtask, and when the first began. */
const stretch = { steps: 0, startedAt: 0 };
const endStretch = (): void => void (stretch.steps = 0);

export interface InboxOwner {
  grow(bytes: number): void;
  /** Calls `callback` between two commits, once the windows that have changed so far have been refreshed. */
  afterWindows(callback: () => void): void;
  /** The table is a state that the records really had, until the call of `afterWindows` that follows is answered. */
  onRoundEnd(): void;
  onLagging(): void;
  /** Changes were dropped. */
  onGap(): void;
}

interface Task {
  readonly work: Work<void>;
  readonly bytes: number;
  readonly isChange: boolean;
}

/**
 * What a table has been given by the adapter and has not had time for, in order. It is worked off as a job, in rounds.
 * A round has all that waited at the end of some commit, and windows are refreshed between rounds.
 */
export class Inbox {
  /** Whether anything new has to wait for its turn. */
  isBusy = false;
  /** Whether the table may have only a part of a commit. */
  isInRound = false;
  readonly #owner: InboxOwner;
  #tasks: Task[] = [];
  #bytes = 0;
  #waitingSince = 0;
  #hasGap = false;
  #isClosed = false;

  constructor(owner: InboxOwner) {
    this.#owner = owner;
  }

  /** Counts a step of work, and returns whether it may be done at once. */
  admitsStep(): boolean {
    if (this.isBusy) return false;
    if (stretch.steps++ === 0) {
      stretch.startedAt = performance.now();
      queueMicrotask(endStretch);
    }
    return stretch.steps <= UNTIMED_STEPS || performance.now() - stretch.startedAt < DIRECT_MS;
  }

  /** Does as much of `work` at once as there is time for. It holds `bytes` while it waits. */
  run(work: Work<void>, bytes = 0): void {
    while (this.admitsStep()) {
      if (work.next().done) return;
      // The steps of work on data may each be long.
      if (bytes > 0) stretch.steps += UNTIMED_STEPS;
    }
    this.#add({ work, bytes: TASK_BYTES + bytes, isChange: false });
  }

  /** Calls `callback` after all that is waiting. */
  inOrder(callback: () => void, bytes = 0): void {
    if (this.isBusy) this.run(oneStep(callback), bytes);
    else callback();
  }

  /** Queues a change that has not begun. It may be dropped. */
  addChange(work: Work<void>, bytes: number): void {
    if (this.#hasGap) return;
    this.#add({ work, bytes: TASK_BYTES + bytes, isChange: true });
    if (this.#bytes <= MAX_BYTES) return;
    this.#hasGap = true;
    for (const task of this.#tasks) if (task.isChange) this.#count(-task.bytes);
    this.#tasks = this.#tasks.filter(({ isChange }) => !isChange);
  }

  close(): void {
    this.#isClosed = true;
  }

  #add(task: Task): void {
    if (this.#tasks.push(task) === 1) this.#waitingSince = performance.now();
    this.#count(task.bytes);
    if (this.isBusy) return;
    this.isBusy = this.isInRound = true;
    this.#owner.afterWindows(this.#startRound);
  }

  readonly #startRound = (): void => {
    this.isBusy = this.isInRound = this.#tasks.length > 0 || this.#hasGap;
    if (this.isBusy) void this.#takeTurns(this.#round(this.#tasks.splice(0), this.#hasGap, this.#waitingSince));
    this.#hasGap = false;
  };

  /** A job keeps those behind it waiting, so a long round is many jobs. */
  async #takeTurns(round: Work<void>): Promise<void> {
    while (!(await asJob(SLICE_BYTES, partOf(round), 'index')));
  }

  *#round(tasks: readonly Task[], hasGap: boolean, since: number): Work<void> {
    if (hasGap) this.#owner.onGap();
    let staleAt = since + MAX_LAG_MS;
    let isSkipping = false;
    for (const { work, bytes, isChange } of tasks) {
      if (this.#hasGap && !isSkipping && !this.#isClosed) {
        // Later changes have been dropped, so the records are going to be read again, and these need not be taken in.
        isSkipping = true;
        this.#owner.onGap();
      }
      for (let isDone = isChange && isSkipping; !isDone; yield) {
        if (this.#isClosed) return;
        if (performance.now() > staleAt) {
          staleAt = Infinity;
          this.#owner.onLagging();
        }
        isDone = work.next().done!;
      }
      this.#count(-bytes);
    }
    this.isInRound = false;
    this.#owner.onRoundEnd();
    this.#owner.afterWindows(this.#startRound);
  }

  #count(bytes: number): void {
    this.#bytes += bytes;
    this.#owner.grow(bytes);
  }
}

/** Advances `work` for `TURN_MS`, and returns whether it has ended. */
function* partOf(work: Work<void>): Work<boolean> {
  for (const until = performance.now() + TURN_MS; performance.now() < until; yield) if (work.next().done) return true;
  return false;
}

function* oneStep(callback: () => void): Work<void> {
  yield callback();
}
