import { encodeMarker } from '../../../protocol/codec.generated.ts';
import { FRESHNESS } from '../../../protocol/messages.ts';
import { MARKER_PERIOD_MS } from '../../../protocol/records.ts';
import { compose, type Connection } from '../../connection/connection.ts';
import type { NodeParts } from '../../connection/node-parts.ts';
import { SendWindow } from './send-window.ts';

/** A marker follows this many bytes of changes, but there is at most one for each tick unless the window is full. */
const MARKER_BYTES = 8 * 1024;
const TICK_MS = 100;
/** A marker that is unanswered for this long, beyond the link's own round trip, shows that the reader is behind. */
const LATE_MS = 250;
/** So does output that has been waiting for the window for this long without a break. */
const QUEUE_MS = 750;
const ROUND_TRIP_MS = { assumed: 250, max: 1000 };
/** Traffic is steady if it takes a marker at least this often. The reader is then promised further ones. */
const STEADY_MS = 1000;
/** A slow reader catches up and falls behind in turns, so operators are shown its last lag for this long. */
const LAG_SHOWN_MS = 1000;

interface SentMarker {
  readonly time: number;
  /** The core's count of the bytes of changes that were sent before it, modulo 2^32. */
  readonly position: number;
  /** Its echo shows that the reader has taken this many bytes since that time. */
  readonly bytes: number;
  readonly since: number;
}

/**
 * Keeps a slow reader's records current, by keeping the queue in front of it short. That queue may be anywhere: in the
 * kernel, in a proxy, or in a busy tab. So now and then a marker joins the changes, and the reader echoes it.
 *
 * The changes that are sent but not echoed must fit a window. Further ones wait in the core, so a fast reader loses
 * nothing while its window grows. If a marker is late or that wait is long, the core skips changes, the waiting ones
 * included, until all markers are echoed. The reader then gets snapshots.
 *
 * A reader that cannot echo has no window, and its markers count as echoed once the kernel has nothing left to send.
 */
export class FlowControl {
  readonly #connection: Connection;
  readonly #core: NodeParts['core'];
  readonly #window: SendWindow | undefined;
  /** Oldest first. */
  #unanswered: SentMarker[] = [];
  #markedAt = 0;
  #markedPosition = 0;
  #echoedAt = performance.now();
  #echoedPosition = 0;
  /** The time of the last marker that followed changes, and did not merely keep a promise. */
  #changesMarkedAt = 0;
  #isMarkerPromised = false;
  /** The markers sent less the echoes received, including echoes that are no longer waited for. */
  #echoesOwed = 0;
  #roundTripMs: number | undefined;
  #queuingSince = Infinity;
  #isSkipping = false;
  #skippedAt = 0;
  #windowOverride: number | undefined;
  /** Whether the core is to say when the next marker is due. If not, it is asked to at the next tick. */
  #wantsNotice = true;
  #timer: NodeJS.Timeout | undefined;
  #tickDueAt = 0;
  #wasTickDelayed = false;

  constructor(connection: Connection, core: NodeParts['core']) {
    this.#connection = connection;
    this.#core = core;
    if (!connection.source.isHttp && connection.capabilities.includes(FRESHNESS)) {
      this.#window = new SendWindow(() => this.#isSkipping || this.#meter());
      // This one goes ahead of all records, so it measures the round trip itself.
      this.#mark(false);
    }
    this.#meter();
  }

  get hasMarkers(): boolean {
    return this.#window !== undefined;
  }

  onMetered(position: number, isQueuing: boolean): void {
    const now = performance.now();
    const quietMs = now - this.#markedAt;
    this.#queuingSince = isQueuing && !this.#isSkipping ? Math.min(this.#queuingSince, now) : Infinity;
    this.#wantsNotice = false;
    this.#scheduleTick();
    if (position === this.#markedPosition && !this.#isSkipping) return;
    this.#markedPosition = position;
    this.#mark(quietMs < STEADY_MS || isQueuing || this.#isSkipping);
    this.#changesMarkedAt = this.#markedAt;
    if (quietMs > TICK_MS && !this.#isSkipping) this.#askForNotice();
  }

  onEcho(time: number, bytes: number): void {
    if (this.#echoesOwed > 0) {
      // The node asked for this message, so it must not use up what the user may send.
      this.#echoesOwed--;
      this.#connection.rateLimiter?.spend(-bytes, -1);
    }
    const index = this.#unanswered.findIndex((marker) => marker.time === time);
    if (index < 0) return;
    this.#roundTripMs = Math.min(this.#roundTripMs ?? ROUND_TRIP_MS.max, Math.max(0, performance.now() - time));
    this.#onTaken(index + 1);
  }

  /** Has all changes skipped (0) or sent (`Infinity`), whatever the echoes say, until it is called with `undefined`. */
  overrideWindow(bytes: number | undefined): void {
    this.#windowOverride = bytes;
    if (!this.#isSkipping) this.#meter();
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#window?.stop();
  }

  #mark(isFollowed: boolean): void {
    const time = (this.#markedAt = Math.max(Math.floor(performance.now()), this.#markedAt + 1));
    const position = this.#markedPosition;
    const bytes = (position - this.#echoedPosition) >>> 0;
    // A window is filled by a burst, so the quiet time before that says nothing about the reader.
    const burstAt = bytes >= this.#windowBytes ? (this.#unanswered[0]?.time ?? time) : 0;
    this.#unanswered.push({ time, position, bytes, since: Math.max(this.#echoedAt, burstAt) });
    if (this.hasMarkers) {
      this.#isMarkerPromised = isFollowed;
      this.#echoesOwed++;
      this.#core.sendAhead(this.#connection.handle, encodeMarker(compose(), time, isFollowed).end().span());
    }
    this.#scheduleTick();
  }

  /** The reader has handled all that came before the oldest `count` unanswered markers. */
  #onTaken(count: number): void {
    const { position, bytes, since } = this.#unanswered.splice(0, count).at(-1)!;
    const wasSkipping = this.#isSkipping;
    this.#echoedAt = performance.now();
    this.#echoedPosition = position;
    if (wasSkipping && this.#unanswered.length > 0) return;
    this.#isSkipping = false;
    this.#window?.onTaken(bytes, this.#echoedAt - since, this.#expectedMs, wasSkipping);
    if (wasSkipping) this.#askForNotice();
    else if (this.#window) this.#meter();
  }

  #askForNotice(): void {
    this.#wantsNotice = true;
    this.#meter();
  }

  #meter(): void {
    const noticeBytes = this.#wantsNotice ? Math.min(MARKER_BYTES, this.#windowBytes / 2) : 0;
    const windowBytes = this.#windowOverride ?? this.#windowBytes;
    this.#core.meter(this.#connection.handle, noticeBytes, windowBytes, this.#echoedPosition);
  }

  /** The core answers with its position, and the marker for that is the last one before the snapshots. */
  #beginSkipping(): void {
    this.#isSkipping = true;
    this.#core.meter(this.#connection.handle, 0, 0, this.#echoedPosition);
  }

  #scheduleTick(): void {
    if (this.#timer) return;
    this.#tickDueAt = performance.now() + TICK_MS;
    this.#timer = setTimeout(() => this.#tick(), TICK_MS).unref();
  }

  #tick(): void {
    const connection = this.#connection;
    const now = performance.now();
    this.#timer = undefined;
    // An echo may be waiting unread if the node itself has been busy, or is holding the connection's input.
    this.#wasTickDelayed = !this.#wasTickDelayed && now - this.#tickDueAt > TICK_MS / 2;
    const [oldest] = this.#unanswered;
    if (oldest) {
      const isBlind = !this.hasMarkers || connection.isInputHeld;
      const isBehind = now - oldest.time > LATE_MS + this.#expectedMs || now - this.#queuingSince > QUEUE_MS;
      const mayBeginSkipping = !this.#isSkipping && this.#windowOverride === undefined && !this.#wasTickDelayed;
      if (isBlind && this.#core.unsentBytes(connection.handle) === 0) this.#onTaken(this.#unanswered.length);
      else if (isBehind && mayBeginSkipping) this.#beginSkipping();
    }
    if (this.#isSkipping) {
      connection.lagMs = Math.max(1, Math.round(now - (oldest?.time ?? now) - this.#expectedMs));
      this.#skippedAt = now;
    } else {
      if (now - this.#skippedAt > LAG_SHOWN_MS) connection.lagMs = 0;
      if (!this.#wantsNotice) this.#askForNotice();
      if (this.#isMarkerPromised && now - this.#markedAt >= MARKER_PERIOD_MS - TICK_MS) {
        // On a long round trip some marker is always unanswered, so only those that followed changes count.
        this.#mark((this.#unanswered[0]?.time ?? Infinity) <= this.#changesMarkedAt);
      }
    }
    if (this.#unanswered.length > 0 || this.#isMarkerPromised || connection.lagMs > 0) this.#scheduleTick();
  }

  get #windowBytes(): number {
    return this.#window?.bytes ?? Infinity;
  }

  /** How long an echo takes when nothing is queued. */
  get #expectedMs(): number {
    return this.hasMarkers ? (this.#roundTripMs ?? ROUND_TRIP_MS.assumed) : 0;
  }
}
