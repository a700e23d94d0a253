import { encodeEdgeBarrier } from '../../../../protocol/codec.generated.ts';
import type { OriginRequests } from '../../../adapters/upstream/requests.ts';
import type { WriteShare } from '../../../adapters/write-share.ts';

const MIN_BYTES = 32 * 1024;
/**
 * A round trip shows a queue on the way to the origin's store if it is twice the shortest, but it must be longer by at least
 * the first of these, and need not be by more than the second.
 */
const QUEUE_MS = { least: 3, most: 10 };
/** The share's growth with each round trip, before and after the first that shows a queue. */
const GROWTH = { atFirst: 2, later: 1.25 };
/** After so long without a client that has filled its share, the share starts from its minimum again. */
const IDLE_MS = 1000;
/** While the share is at its minimum, the shortest round trip moves this part of the way to each new one. */
const DRIFT = 1 / 8;

/**
 * How many bytes of unanswered writes one client of an edge may have. All clients' requests reach the origin in one line,
 * so that line is kept short, as delay-based congestion control does: while a client waits for its share, empty requests
 * measure the round trip. The share grows while they show no queue, and otherwise halves.
 */
export class LinkShare implements WriteShare {
  bytes = MIN_BYTES;
  readonly #requests: OriginRequests;
  #shortestMs = Infinity;
  #growth = GROWTH.atFirst;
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
    if (queuedMs < Math.min(Math.max(this.#shortestMs, QUEUE_MS.least), QUEUE_MS.most)) {
      this.bytes *= this.#growth;
    } else {
      // So few bytes may not be the cause, which may be a move to an origin that is further away.
      if (this.bytes === MIN_BYTES) this.#shortestMs += DRIFT * queuedMs;
      this.bytes = Math.max(MIN_BYTES, this.bytes / 2);
      this.#growth = GROWTH.later;
    }
    this.#idleTimer ??= setTimeout(() => this.#reset(), IDLE_MS).unref();
    this.#idleTimer.refresh();
  }

  #reset(): void {
    this.bytes = MIN_BYTES;
    this.#growth = GROWTH.atFirst;
  }
}
