import { MillraceError } from '../../../../protocol/errors.ts';
import { FairQueue } from '../../../support/fair-queue.ts';
import { nextSlice } from '../../../support/slices.ts';
import type { HistoryPageCallback, HistoryQuery } from '../adapter.ts';

/**
 * Reads wait their turn while those in flight ask for this many bytes. That bounds what Redis has to buffer, and how long
 * the node's other scripts wait behind them.
 */
const READ_WINDOW_BYTES = 2 * 1024 * 1024;
/** A read counts as at least this large, since a page can exceed its size by a whole event. */
const MIN_READ_BYTES = READ_WINDOW_BYTES / 16;
/** Fewer reads are in flight while pages are large, since all their answers may have to be handled in one loop turn. */
const TURN_BYTES = 256 * 1024;

type Send = (query: HistoryQuery, done: HistoryPageCallback) => void;

/** Limits the reads of history that one primary has in flight. Connections take turns. */
export class ReadQueue {
  readonly #send: Send;
  readonly #reads = new FairQueue<{ readonly query: HistoryQuery; readonly done: HistoryPageCallback }>();
  #readingBytes = 0;
  #windowBytes = 2 * MIN_READ_BYTES;

  constructor(send: Send) {
    this.#send = send;
  }

  add(query: HistoryQuery, done: HistoryPageCallback): void {
    this.#reads.push(query.connection, { query, done });
    this.#sendReads();
  }

  #sendReads(): void {
    while (!this.#reads.isEmpty && this.#readingBytes < this.#windowBytes) {
      const { query, done } = this.#reads.shift()!;
      const bytes = Math.max(query.bytes, MIN_READ_BYTES);
      this.#readingBytes += bytes;
      this.#send(query, (page) => {
        this.#readingBytes -= bytes;
        const size = page instanceof MillraceError ? 0 : page.events.reduce((sum, { body }) => sum + body.length, 0);
        this.#windowBytes = Math.min(READ_WINDOW_BYTES, this.#windowBytes + bytes, (bytes * TURN_BYTES) / size);
        // Redis may answer so fast that one turn of the loop would handle page after page.
        if (!this.#reads.isEmpty) void nextSlice('read', bytes).then(() => this.#sendReads());
        done(page);
      });
    }
  }
}
