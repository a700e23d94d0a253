import { messageOf } from '../../src/protocol/errors.ts';
import { Model } from './model.ts';

/** A slow fetch is followed by a longer pause, so that an open page costs the node little. */
const PAUSE_FACTOR = 4;
const MAX_PAUSE_MS = 5000;

/** A value that is fetched again a while after each answer, as long as the tab is visible. */
export class Polled<Value> extends Model {
  value: Value | undefined;
  /** Why the latest fetch failed, if it did. */
  problem: string | undefined;
  readonly #fetch: () => Promise<Value>;
  readonly #pauseMs: number;
  #timer: ReturnType<typeof setTimeout> | undefined;
  /** Counts the fetches, so that the answer to an overtaken one is ignored. */
  #latest = 0;
  #isClosed = false;

  constructor(fetch: () => Promise<Value>, pauseMs: number) {
    super();
    this.#fetch = fetch;
    this.#pauseMs = pauseMs;
    void this.refresh();
  }

  async refresh(): Promise<void> {
    if (this.#isClosed) return;
    const number = ++this.#latest;
    const startedAt = performance.now();
    clearTimeout(this.#timer);
    const outcome = await this.#fetch().then(
      (value) => ({ value, problem: undefined }),
      (error: unknown) => ({ value: this.value, problem: messageOf(error) }),
    );
    if (number !== this.#latest || this.#isClosed) return;
    ({ value: this.value, problem: this.problem } = outcome);
    this.changed();
    const tookMs = performance.now() - startedAt;
    const pauseMs = Math.max(this.#pauseMs, Math.min(MAX_PAUSE_MS, tookMs * PAUSE_FACTOR));
    // A hidden tab gets no animation frames.
    this.#timer = setTimeout(() => requestAnimationFrame(() => void this.refresh()), pauseMs);
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#timer);
  }
}
