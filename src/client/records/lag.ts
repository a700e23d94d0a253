import { MARKER_PERIOD_MS } from '../../protocol/records.ts';
import type { SessionListener } from '../../session/session.ts';
import { inBackground, type Timer } from '../../session/timers.ts';
import type { HandlerLag } from './handler-lag.ts';

const MAX_LAG_MS = 2000;
/** The most by which the node's clock may run slower than this one. */
const DRIFT = 0.001;

/**
 * Tells whether what arrives from the node is old. A marker has the time at which the node sent it, by another clock.
 * The least difference between the clocks counts as no lag. A marker that was promised and does not come shows lag too.
 */
export class LagMonitor implements SessionListener {
  isBehind = false;
  readonly #handlerLag: HandlerLag;
  readonly #onChange: () => void;
  #leastOffset = Infinity;
  #arrivedAt = 0;
  #timer: Timer | undefined;

  constructor(handlerLag: HandlerLag, onChange: () => void) {
    this.#handlerLag = handlerLag;
    this.#onChange = onChange;
  }

  onMarker(time: number, isFollowed: boolean): void {
    const now = performance.now();
    this.#leastOffset = Math.min(this.#leastOffset + DRIFT * (now - this.#arrivedAt), now - time);
    this.#arrivedAt = now;
    const lagMs = now - time - this.#leastOffset;
    const spareMs = MAX_LAG_MS - lagMs;
    this.#handlerLag.reset(lagMs);
    clearTimeout(this.#timer);
    if (isFollowed) this.#setLater(true, spareMs + MARKER_PERIOD_MS);
    else if (spareMs < 0) this.#setLater(false, MAX_LAG_MS);
    this.#set(spareMs < 0);
  }

  /** The handles are told nothing, since they are about to become stale or closed anyway. */
  onLost(): void {
    clearTimeout(this.#timer);
    this.#leastOffset = Infinity;
    this.isBehind = false;
    this.#handlerLag.reset(NaN);
  }

  onClose(): void {
    this.onLost();
  }

  #setLater(isBehind: boolean, delayMs: number): void {
    this.#timer = inBackground(setTimeout(() => this.#set(isBehind), Math.max(0, delayMs)));
  }

  #set(isBehind: boolean): void {
    if (isBehind === this.isBehind) return;
    this.isBehind = isBehind;
    this.#onChange();
  }
}
