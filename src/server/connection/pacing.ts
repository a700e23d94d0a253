import type { Connection, ConnectionState } from './connection.ts';

/** How many bytes all pacers of one `Pacing` may send before they yield to the event loop. */
const TURN_BYTES = 512 * 1024;
/** Output that is slow to make, such as many small rows, counts as more: so much work uses up a turn. */
const TURN_MS = 3;

/** Output that is already in memory and waits for its connection to drain. Output to be fetched uses `ReadPacer`. */
export interface PacedJob {
  /** Sends a part, and returns its size in bytes. A job that has more to send adds itself again. */
  run(): number;
}

/**
 * Flow control for output that the node initiates, which could otherwise pile up. Each connection has a `Pacer`, which
 * sends one window and then waits for the socket to drain. All pacers together send about `TURN_BYTES` per turn of the
 * event loop.
 */
export class Pacing {
  readonly #windowBytes: number;
  readonly #waiting = new Set<Pacer>();
  #turnBytes = 0;

  /** `windowBytes` is what a connection may be sent before it has to drain. */
  constructor(windowBytes: number) {
    this.#windowBytes = windowBytes;
  }

  createState(connection: Connection): Pacer {
    return new Pacer(this, connection, Math.min(this.#windowBytes, connection.limits.unsentBytes / 8));
  }

  /** Whether this turn's budget allows more output. If not, `pacer` is resumed in a later turn. */
  allows(pacer: Pacer): boolean {
    if (this.#turnBytes < TURN_BYTES) return true;
    this.#waiting.add(pacer);
    return false;
  }

  /**
   * The count is reset only when it reaches the budget. That saves a callback in each quiet turn, and at worst causes
   * one early pause.
   */
  count(bytes: number): void {
    const hadBudget = this.#turnBytes < TURN_BYTES;
    this.#turnBytes += bytes;
    if (hadBudget && this.#turnBytes >= TURN_BYTES) setImmediate(this.#nextTurn);
  }

  /** This may run before any input has been read, so output that went far past the budget uses up the next turn's too. */
  readonly #nextTurn = (): void => {
    const wasFarPast = this.#turnBytes >= 2 * TURN_BYTES;
    this.#turnBytes = 0;
    if (wasFarPast) return this.count(TURN_BYTES);
    for (const pacer of this.#waiting) {
      if (this.#turnBytes >= TURN_BYTES) return;
      this.#waiting.delete(pacer);
      pacer.resume();
    }
  };
}

/** The jobs of one connection, in order. Their owners remove them when they are released. */
export class Pacer implements ConnectionState {
  readonly #pacing: Pacing;
  readonly #connection: Connection;
  readonly #windowBytes: number;
  readonly #jobs = new Set<PacedJob>();
  #sentBytes = 0;
  #isRunning = false;

  constructor(pacing: Pacing, connection: Connection, windowBytes: number) {
    this.#pacing = pacing;
    this.#connection = connection;
    this.#windowBytes = windowBytes;
  }

  /** Queues the job, and runs it at once if the window and the turn's budget allow. */
  add(job: PacedJob): void {
    this.#jobs.add(job);
    this.resume();
  }

  /** Returns whether the job was still waiting. */
  remove(job: PacedJob): boolean {
    return this.#jobs.delete(job);
  }

  onDrained(): void {
    this.#sentBytes = 0;
    this.resume();
  }

  resume(): void {
    if (this.#isRunning || !this.#canSend) return;
    this.#isRunning = true;
    for (const job of this.#jobs) {
      if (!this.#canSend || !this.#pacing.allows(this)) break;
      this.#jobs.delete(job);
      const startedAt = performance.now();
      const bytes = job.run();
      this.#sentBytes += bytes;
      this.#pacing.count(Math.max(bytes, (TURN_BYTES * (performance.now() - startedAt)) / TURN_MS));
    }
    this.#isRunning = false;
    if (this.#sentBytes >= this.#windowBytes) this.#connection.notifyWhenDrained();
  }

  get #canSend(): boolean {
    return this.#sentBytes < this.#windowBytes && this.#connection.isOpen;
  }
}
