import type { WriteShare } from '../adapters/write-share.ts';
import type { Wait } from '../support/wait.ts';

/** A connection whose unanswered writes hold this much is not read from until half of that is answered. */
const CONNECTION_BYTES = 2 * 1024 * 1024;
/** Above this many bytes on the whole node, a connection is not read from until all its writes are answered. */
const NODE_BYTES = 32 * 1024 * 1024;
/** The memory of one waiting write, beyond its body. */
const WRITE_BYTES = 512;

/** The memory that the unanswered writes of all connections hold. */
export interface WriteLoad {
  bytes: number;
  /** Set where the writes of all connections wait in one line, as on an edge. */
  readonly share?: WriteShare | undefined;
}

/** Backpressure for one connection's writes, by the bytes that are unanswered. Only one wait may be open at a time. */
export class WriteBacklog {
  readonly #load: WriteLoad;
  #bytes = 0;
  #resume: { atBytes: number; resolve: () => void } | undefined;

  constructor(load: WriteLoad) {
    this.#load = load;
  }

  /** Counts a write. The connection's later messages must wait for the returned promise, if there is one. */
  add(bodyBytes: number): Wait {
    this.#count(WRITE_BYTES + bodyBytes);
    if (this.#load.bytes > NODE_BYTES) return this.emptied();
    if (this.#bytes > CONNECTION_BYTES) return this.#downTo(CONNECTION_BYTES / 2);
    const { share } = this.#load;
    if (share && this.#bytes > share.bytes) return this.#within(share);
  }

  remove(bodyBytes: number): void {
    this.#count(-WRITE_BYTES - bodyBytes);
    if (!this.#resume || this.#bytes > this.#resume.atBytes) return;
    this.#resume.resolve();
    this.#resume = undefined;
  }

  emptied(): Wait {
    if (this.#bytes > 0) return this.#downTo(0);
  }

  /** Waits until answers have freed half of the share, or it has grown enough, or cannot be adjusted. */
  async #within(share: WriteShare): Promise<void> {
    while (this.#bytes > share.bytes) {
      if ((await Promise.race([share.adjust(), this.#downTo(share.bytes / 2)])) === false) return;
    }
  }

  #downTo(atBytes: number): Promise<void> {
    return new Promise((resolve) => (this.#resume = { atBytes, resolve }));
  }

  #count(bytes: number): void {
    this.#bytes += bytes;
    this.#load.bytes += bytes;
  }
}
