import type { SessionListener } from '../../session/session.ts';
import { inBackground, type Timer } from '../../session/timers.ts';

/** The longest that changes are kept from the application. */
const MAX_DEFERRAL_MS = 2000;

/**
 * Decides when the application sees the node's changes, so that it never sees part of a commit. That is at once, unless
 * the client's copies may disagree with one another: between `Begin` and `End`, and while some have yet to catch up, as
 * after a reconnect. Meanwhile handles go on showing their old state. Then all change, and only then do listeners run.
 *
 * What takes too long is overdue, and is no longer waited for. Handles that it concerns are stale from then until they
 * show what was missing, which may be later than its arrival.
 */
export class Notifier implements SessionListener {
  /** The handles and copies that may lack changes which others show. */
  readonly overdue = new Set<object>();
  /** Whether only part of a group may be showing, which concerns every handle. */
  showsPartOfGroup = false;

  readonly #onOverdueChange: () => void;
  /** Called when the copies agree with one another again, before any listener runs. */
  readonly #onWhole: () => void;
  #openGroups = 0;
  /** How many of the open groups have taken too long, and are no longer waited for. */
  #overdueGroups = 0;
  /** The handles and copies that have yet to catch up. */
  readonly #awaited = new Set<object>();
  /** Those of `overdue` that have caught up, and leave it when the deferred changes are shown. */
  readonly #caughtUp = new Set<object>();
  #reveals: (() => void)[] = [];
  #calls: (() => void)[] = [];
  #isOnline = false;
  #timer: Timer | undefined;

  constructor(onOverdueChange: () => void, onWhole: () => void) {
    this.#onWhole = onWhole;
    this.#onOverdueChange = onOverdueChange;
  }

  /** Whether a change must go through `defer`. */
  get defersChanges(): boolean {
    return this.#awaited.size > 0 || this.defersLoads;
  }

  /** The same for a handle's first state and for its status, which do not wait for stale handles alone. */
  get defersLoads(): boolean {
    return this.#openGroups > this.#overdueGroups || this.#calls.length > 0;
  }

  /** Whether any of the copies may disagree with the others, although no change is deferred. */
  get isOverdue(): boolean {
    return this.showsPartOfGroup || this.overdue.size > 0;
  }

  /** Keeps `call`, which runs listeners, for later. `reveal` only changes what a handle shows, and runs before any call. */
  defer(call: () => void, reveal?: () => void): void {
    if (reveal) this.#reveals.push(reveal);
    // Most deferrals end in the same task, and are not worth a timer.
    if (this.#calls.push(call) === 1) queueMicrotask(this.#check);
  }

  waitFor(laggard: object): void {
    this.#awaited.add(laggard);
  }

  /** `laggard` could not apply a change. That is part of a commit only while changes are deferred or overdue. */
  onMissedChange(laggard: object): void {
    if (this.defersChanges) this.waitFor(laggard);
    else if (this.isOverdue) this.#setOverdue(laggard);
  }

  stopWaitingFor(laggard: object): void {
    if (this.overdue.size > 0 && this.overdue.has(laggard) && this.#caughtUp.add(laggard).size === 1)
      queueMicrotask(this.#check);
    if (this.#awaited.size > 0 && this.#awaited.delete(laggard) && this.#awaited.size === 0)
      queueMicrotask(this.#check);
  }

  onGroupBegin(): void {
    this.#openGroups++;
  }

  onGroupEnd(): void {
    this.#openGroups = Math.max(0, this.#openGroups - 1);
    this.#overdueGroups = Math.min(this.#overdueGroups, this.#openGroups);
    if (this.showsPartOfGroup) this.#check();
    else this.#flushIfWhole();
  }

  onOpen(): void {
    this.#isOnline = true;
    queueMicrotask(this.#check);
  }

  /** What is deferred stays so, since the handles are about to ask for a wait until they are served again. */
  onLost(): void {
    this.#isOnline = false;
    this.#openGroups = this.#overdueGroups = 0;
    this.#stopTimer();
  }

  onClose(): void {
    this.onLost();
  }

  readonly #check = (): void => {
    this.#flushIfWhole();
    if ((this.#calls.length === 0 && !this.#hasCaughtUp) || !this.#isOnline) return;
    this.#timer ??= inBackground(setTimeout(this.#giveUp, MAX_DEFERRAL_MS));
  };

  readonly #giveUp = (): void => {
    for (const laggard of this.#awaited) this.#setOverdue(laggard);
    this.#awaited.clear();
    this.#overdueGroups = this.#openGroups;
    this.showsPartOfGroup ||= this.#openGroups > 0;
    this.#onOverdueChange();
    this.#flushIfWhole();
  };

  /** Whether something that was overdue is complete, but not shown yet. */
  get #hasCaughtUp(): boolean {
    return this.#caughtUp.size > 0 || (this.showsPartOfGroup && this.#overdueGroups === 0);
  }

  #flushIfWhole(): void {
    if (this.#openGroups > this.#overdueGroups || this.#awaited.size > 0) return;
    const [reveals, calls] = [this.#reveals, this.#calls];
    [this.#reveals, this.#calls] = [[], []];
    this.#stopTimer();
    const hasCaughtUp = this.#hasCaughtUp;
    if (hasCaughtUp) {
      for (const laggard of this.#caughtUp) this.overdue.delete(laggard);
      this.#caughtUp.clear();
      this.showsPartOfGroup = this.#overdueGroups > 0;
    }
    for (const reveal of reveals) reveal();
    this.#onWhole();
    for (const call of calls) call();
    if (hasCaughtUp) this.#onOverdueChange();
  }

  #setOverdue(laggard: object): void {
    this.overdue.add(laggard);
    this.#caughtUp.delete(laggard);
  }

  #stopTimer(): void {
    if (this.#timer !== undefined) clearTimeout(this.#timer);
    this.#timer = undefined;
  }
}
