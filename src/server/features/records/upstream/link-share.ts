import { encodeEdgeBarrier } from '../../../../protocol/codec.generated.ts';
import type { OriginRequests } from '../../../adapters/upstream/requests.ts';
import type { WriteShare } from '../../../adapters/write-share.ts';

/**
 * The minimum of a share is so many bytes for each millisecond of the shortest round trip, within these. It is small for an
 * origin nearby, since a few costly writes can keep that busy. A long link's jitter must not slow its writers as much.
 */
const MIN_BYTES = { perMs: 3 * 1024, least: 6 * 1024, most: 32 * 1024 };
/** The delay that a share may add to the round trip to the origin's store: as much as the shortest takes, within these. */
const TARGET_MS = { least: 3, most: 10 };
/** After so long without a client that has filled its share, the share starts from its minimum again. */
const IDLE_MS = 1000;
/**
 * While the share is at its minimum, the shortest round trip moves this part of the way to each new one. A larger part would
 * soon take the time of costly writes for that of the link.
 */
const DRIFT = 1 / 64;

/**
 * How many bytes of unanswered writes one client of an edge may have. All clients' requests reach the origin in one line,
 * so that line is kept short, as delay-based congestion control does: while a client waits for its share, empty requests
 * measure the round trip. The share moves towards the size at which they wait for `TARGET_MS`.
 */
export class LinkShare implements WriteShare {
  bytes = MIN_BYTES.least;
  readonly #requests: OriginRequests;
  #shortestMs = Infinity;
  #measuring: Promise<boolean> | undefined;
  #idleTimer: NodeJS.Timeout | undefined;

  constructor(requests: OriginRequests) {
    this.#requests = requests;
  }

  adjust(): Promise<boolean> {
    return (this.#measuring ??= this.#roundTripMs().then((ms) => {
      this.#measuring = undefined;
      if (ms !== undefined) this.#onRoundTrip(ms);
      return ms !== undefined;
    }));
  }

  get #minBytes(): number {
    return clamp(this.#shortestMs * MIN_BYTES.perMs, MIN_BYTES.least, MIN_BYTES.most);
  }

  /** Resolves to nothing if the origin or its store is away. */
  #roundTripMs(): Promise<number | undefined> {
    const sentAt = performance.now();
    return new Promise((resolve) =>
      this.#requests.send({
        whenOffline: 'fail',
        encode: encodeEdgeBarrier,
        onAnswer: () => resolve(performance.now() - sentAt),
        onFail: () => resolve(undefined),
      }),
    );
  }

  #onRoundTrip(ms: number): void {
    this.#shortestMs = Math.min(this.#shortestMs, ms);
    const queuedMs = ms - this.#shortestMs;
    const targetMs = clamp(this.#shortestMs, TARGET_MS.least, TARGET_MS.most);
    // So few bytes may not be the cause, which may be a move to an origin that is further away.
    if (this.bytes <= this.#minBytes && queuedMs > targetMs) this.#shortestMs += DRIFT * queuedMs;
    // The root takes only a part of the step, since one round trip may be an outlier.
    this.bytes = Math.max(this.#minBytes, this.bytes * clamp(Math.sqrt(targetMs / queuedMs), 1 / 2, 2));
    this.#idleTimer ??= setTimeout(() => (this.bytes = this.#minBytes), IDLE_MS).unref();
    this.#idleTimer.refresh();
  }
}

function clamp(value: number, least: number, most: number): number {
  return Math.min(Math.max(value, least), most);
}
