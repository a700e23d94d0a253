import { MillraceError } from '../../protocol/errors.ts';
import { isTurnOver, nextSlice, SLICE_BYTES, waitIfBusy } from '../support/slices.ts';
import type { Wait } from '../support/wait.ts';
import type { Connection } from './connection.ts';

/** How many bytes may be sent before the connection has to drain. */
const CREDIT_BYTES = 256 * 1024;
const MAX_CONCURRENT_READS = 512;
/** With this many reads queued, the connection's input is paused until fewer than half are left. */
const MAX_QUEUED_READS = 4096;
/** A small read takes about as long as handling this many bytes. */
const READ_COST = 4096;

/** Something to read from the adapter and send. It may be fetched more than once. */
export interface PacedRead<T = unknown> {
  /** Checked before fetching, and again before sending. */
  readonly isWanted: boolean;
  /** For a read of a page, the size that it asks for. */
  readonly pageBytes?: number;
  fetch(done: (result: T | MillraceError) => void): void;
  /** The size of a result that may be large, so that the node can put off sending it while it is busy. */
  sizeOf?(result: T): number;
  /** Returns about how many bytes it sent. */
  send(result: T): number;
  fail(error: MillraceError): void;
}

/**
 * Runs a connection's reads no faster than it drains, so that a client which requests much is not closed as a slow
 * reader. A result is either sent at once, or dropped and fetched again later: a buffered one would be overtaken by
 * updates. While the node is busy, each group of reads waits for a slice before it starts, so that many connections
 * together cannot flood the adapter.
 */
export class ReadPacer {
  readonly creditBytes: number;
  /** Called when no read is left. */
  onIdle: (() => void) | undefined;
  readonly #connection: Connection;
  readonly #moreReads: (count: number) => PacedRead[];
  #reads: PacedRead[] = [];
  #credit: number;
  #running = 0;
  /** How many reads to run together: the credit divided by the size of the largest recent result. */
  #concurrency = 16;
  #largestBytes = 0;
  /** `'waiting'` after a large result was put off, and then `'due'` until one has been sent. */
  #slice: 'waiting' | 'due' | undefined;
  #isWaitingToStart = false;
  readonly #backpressureWaiters: (() => void)[] = [];

  /** `moreReads` returns up to `count` further reads that the node itself initiates. */
  constructor(connection: Connection, moreReads: (count: number) => PacedRead[] = () => []) {
    this.#connection = connection;
    this.#moreReads = moreReads;
    this.#credit = this.creditBytes = Math.min(CREDIT_BYTES, connection.limits.unsentBytes / 4);
  }

  add(read: PacedRead): void {
    this.#reads.push(read);
    this.run();
  }

  /** Call it after adding a read. The connection's next message must wait for the returned promise, if there is one. */
  backpressure(): Wait {
    if (this.#reads.length >= MAX_QUEUED_READS)
      return new Promise((resolve) => this.#backpressureWaiters.push(resolve));
  }

  onDrained(): void {
    this.#credit = this.creditBytes;
    this.run();
  }

  stop(): void {
    this.#reads = [];
    this.#resume();
  }

  run(): void {
    while (this.#mayStart) {
      const reads = [...this.#reads.splice(0, this.#concurrency), ...this.#moreReads(this.#concurrency)];
      if (reads.length === 0) return this.onIdle?.();
      if (this.#reads.length < MAX_QUEUED_READS / 2) this.#resume();
      const cost = reads.reduce((sum, { pageBytes = READ_COST }) => sum + pageBytes, 0);
      const turn = waitIfBusy('read', cost);
      if (turn) void this.#startAfter(turn, reads);
      else this.#start(reads);
    }
  }

  get #mayStart(): boolean {
    const isBusy = this.#running > 0 || this.#isWaitingToStart || this.#slice === 'waiting';
    return !isBusy && this.#credit > 0 && this.#connection.isOpen;
  }

  async #startAfter(turn: Promise<void>, reads: readonly PacedRead[]): Promise<void> {
    this.#isWaitingToStart = true;
    await turn;
    this.#isWaitingToStart = false;
    if (this.#connection.isOpen) this.#start(reads);
    this.run();
  }

  #start(reads: readonly PacedRead[]): void {
    this.#largestBytes = 1;
    for (const read of reads) {
      if (!read.isWanted) continue;
      this.#running++;
      read.fetch((result) => this.#onResult(read, result));
    }
  }

  #onResult(read: PacedRead, result: unknown): void {
    if (read.isWanted && this.#connection.isOpen) {
      if (result instanceof MillraceError) read.fail(result);
      else if (this.#credit <= 0 || this.#putsOff(read.sizeOf?.(result) ?? 0)) this.#reads.push(read);
      else this.#spend(read.send(result));
    }
    if (--this.#running > 0) return;
    this.#concurrency = Math.min(
      MAX_CONCURRENT_READS,
      4 * this.#concurrency,
      Math.ceil(this.creditBytes / this.#largestBytes),
    );
    this.run();
  }

  /** Many connections may have asked for one large value, and would otherwise all be sent a copy in the same turn. */
  #putsOff(bytes: number): boolean {
    if (bytes <= SLICE_BYTES) return false;
    if (this.#slice === 'due') {
      this.#slice = undefined;
      return false;
    }
    if (!this.#slice && isTurnOver()) {
      this.#slice = 'waiting';
      void nextSlice('result', bytes).then(() => {
        this.#slice = 'due';
        this.run();
      });
    }
    return this.#slice === 'waiting';
  }

  #spend(bytes: number): void {
    this.#largestBytes = Math.max(this.#largestBytes, bytes);
    this.#credit -= bytes;
    if (this.#credit <= 0) this.#connection.notifyWhenDrained();
  }

  #resume(): void {
    for (const resolve of this.#backpressureWaiters.splice(0)) resolve();
  }
}
