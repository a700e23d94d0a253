import type { SessionListener } from '../../session/session.ts';
import { inBackground, type Timer } from '../../session/timers.ts';
import type { HandlerLag } from './handler-lag.ts';
import type { Notifier } from './notifier.ts';

const MAX_LAG_MS = 2000;
/** The most by which the node's clock may run slower than this one. */
const DRIFT = 0.001;

/**
 * Tells whether what the application is shown may be old. A marker has the time at which the node sent it, by another
 * clock. The least difference between the clocks counts as no lag. A marker counts once the changes before it have been
 * shown, and one that was promised and does not come shows lag too.
 */
export class LagMonitor implements SessionListener {
  isBehind = false;
  readonly #handlerLag: HandlerLag;
  readonly #notifier: Notifier;
  readonly #onChange: () => void;
  #leastOffset = Infinity;
  #arrivedAt = 0;
  /** The latest marker, until it counts. `sentAt` is by this clock. */
  #marker: { readonly sentAt: number; readonly isFollowed: boolean } | undefined;
  #timer: Timer | undefined;

  constructor(handlerLag: HandlerLag, notifier: Notifier, onChange: () => void) {
    this.#handlerLag = handlerLag;
    this.#notifier = notifier;
    this.#onChange = onChange;
  }

  onMarker(time: number, isFollowed: boolean): void {
    const now = performance.now();
    this.#leastOffset = Math.min(this.#leastOffset + DRIFT * (now - this.#arrivedAt), now - time);
    this.#arrivedAt = now;
    this.#marker = { sentAt: time + this.#leastOffset, isFollowed };
    this.#handlerLag.reset(now - this.#marker.sentAt);
    // The microtask comes after all deferred calls, also those that are added later.
    if (this.#notifier.defersLoads) this.#notifier.defer(() => queueMicrotask(this.#onShown));
    else this.#onShown();
  }

  /** The handles are told nothing, since they are about to become stale or closed anyway. */
  onLost(): void {
    clearTimeout(this.#timer);
    this.#leastOffset = Infinity;
    this.#marker = undefined;
    this.isBehind = false;
    this.#handlerLag.reset(NaN);
  }

  onClose(): void {
    this.onLost();
  }

  readonly #onShown = (): void => {
    if (!this.#marker) return;
    const { sentAt, isFollowed } = this.#marker;
    const spareMs = sentAt + MAX_LAG_MS - performance.now();
    this.#marker = undefined;
    clearTimeout(this.#timer);
    if (isFollowed) this.#setLater(true, spareMs);
    else if (spareMs < 0) this.#setLater(false, MAX_LAG_MS);
    this.#set(spareMs < 0);
  };

  #setLater(isBehind: boolean, delayMs: number): void {
    this.#timer = inBackground(setTimeout(() => this.#set(isBehind), Math.max(0, delayMs)));
  }

  #set(isBehind: boolean): void {
    if (isBehind === this.isBehind) return;
    this.isBehind = isBehind;
    this.#onChange();
  }
}
