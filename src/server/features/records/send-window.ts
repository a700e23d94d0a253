/** Until a link has shown its speed, it is sent no more than one of 2 kB/s carries in 1.5 s. */
const INITIAL_BYTES = 3000;
/** About TCP's own window after a pause, so that an idle connection waits no longer than it would anyway. */
const IDLE_BYTES = 16 * 1024;
const MIN_BYTES = 2048;
const MAX_BYTES = 2 ** 30;
/** The window holds what the reader takes in this time and a round trip. */
const WINDOW_MS = 500;
/** A few bytes can pass much faster than many, so the window is at most this multiple of what was seen to pass. */
const GROWTH = 4;
/** What a reader has shown counts for between one and two of these periods. */
const MEMORY_MS = 5000;

/** How many bytes of changes a reader may be sent ahead of its echoes. Like TCP's window, it follows what was taken. */
export class SendWindow {
  bytes = INITIAL_BYTES;
  readonly #onShrunk: () => void;
  /** The largest window that the reader has earned in the current period. */
  #earnedBytes = 0;
  #timer: NodeJS.Timeout | undefined;

  /** `onShrunk` is called when a window that the reader no longer uses gets smaller. */
  constructor(onShrunk: () => void) {
    this.#onShrunk = onShrunk;
  }

  /** The reader took `bytes` in `elapsedMs`. Only if it `wasBehind` does that show that it can take no more. */
  onTaken(bytes: number, elapsedMs: number, roundTripMs: number, wasBehind: boolean): void {
    const factor = Math.min(GROWTH, (WINDOW_MS + roundTripMs) / Math.max(1, elapsedMs));
    const earned = Math.min(MAX_BYTES, Math.floor(bytes * factor));
    this.#earnedBytes = Math.max(earned, wasBehind ? 0 : this.#earnedBytes);
    this.bytes = Math.max(earned, wasBehind ? MIN_BYTES : this.bytes);
    this.#forgetLater();
  }

  stop(): void {
    clearTimeout(this.#timer);
  }

  #forgetLater(): void {
    if (this.bytes > IDLE_BYTES) this.#timer ??= setTimeout(() => this.#forget(), MEMORY_MS).unref();
  }

  #forget(): void {
    const before = this.bytes;
    this.bytes = Math.min(before, Math.max(IDLE_BYTES, this.#earnedBytes));
    this.#earnedBytes = 0;
    this.#timer = undefined;
    this.#forgetLater();
    if (this.bytes < before) this.#onShrunk();
  }
}
