import { asJob, atOnce, type Work } from '../../../support/slices.ts';

/** How long an index outlives its last query, so that a reload or a reconnect finds it built. */
const GRACE_MS = 30_000;
/** Beyond this many unused resources the oldest goes early, since each table among them still follows its records. */
const MAX_UNUSED = 8192;
/** A build goes over this many records between two pauses, if their values are small. */
export const BUILD_STEP = 512;
/** The size that a record counts as among other jobs. */
const JOB_BYTES_PER_RECORD = 64;

export interface Waiter {
  /** Is called once, when what it waited for is ready. It must only schedule work. */
  wake(): void;
}

/**
 * Something that queries share, such as an index. It is built when the first needs it, and dropped a while after the last
 * has gone. Whoever uses one also uses all that it is built on: acquiring those first, and releasing them last.
 */
export abstract class Resource {
  readonly pool: ResourcePool;
  readonly waiters = new Set<Waiter>();
  users = 0;
  /** About how much memory it takes. */
  bytes = 0;
  isStarted = false;
  isReady = false;
  isDropped = false;

  constructor(pool: ResourcePool) {
    this.pool = pool;
  }

  /** Begins the work that ends in `setReady`. All that it is built on is ready. */
  protected abstract build(): void;
  /** Removes it from its owner. */
  protected abstract detach(): void;

  /** Builds it if nobody has, and returns whether it is ready. If not, `waiter` is woken when it is. */
  await(waiter: Waiter): boolean {
    if (!this.isStarted) {
      this.isStarted = true;
      this.build();
    }
    if (!this.isReady) this.waiters.add(waiter);
    return this.isReady;
  }

  acquire(): this {
    if (this.users++ === 0) this.pool.unused.delete(this);
    return this;
  }

  release(): void {
    if (--this.users > 0) return;
    if (this.isReady) this.pool.keepForGrace(this);
    else this.drop();
  }

  drop(): void {
    this.grow(-this.bytes);
    this.isDropped = true;
    this.pool.unused.delete(this);
    this.detach();
  }

  /** Counts more memory, or less. */
  grow(bytes: number): void {
    if (this.isDropped) return;
    this.bytes += bytes;
    this.pool.grow(bytes);
  }

  protected setReady(): void {
    this.isReady = true;
    this.wakeWaiters();
  }

  protected wakeWaiters(): void {
    for (const waiter of this.waiters) waiter.wake();
    this.waiters.clear();
  }

  /** Runs a build that goes over a table's records, in slices unless it takes only one step. */
  protected buildInSlices({ slotCount, stepSize }: { slotCount: number; stepSize: number }, work: Work<void>): void {
    const build = this.#untilDropped(work);
    if (slotCount <= stepSize) atOnce(build);
    else void asJob((slotCount * JOB_BYTES_PER_RECORD * BUILD_STEP) / stepSize, build);
  }

  *#untilDropped(work: Work<void>): Work<void> {
    while (!this.isDropped) {
      if (work.next().done) return this.setReady();
      yield;
    }
  }
}

/** Counts the memory of a node's resources, and drops those that have been unused for their grace. */
export class ResourcePool {
  bytes = 0;
  /** With the time of their release, oldest first. That puts each before all that it is built on. */
  readonly unused = new Map<Resource, number>();
  readonly #maxBytes: number;
  readonly #onFull: () => void;
  #isFullReported = false;
  #timer: NodeJS.Timeout | undefined;

  /** `onFull` is called in a microtask once the memory is past `maxBytes`. */
  constructor(maxBytes: number, onFull: () => void) {
    this.#maxBytes = maxBytes;
    this.#onFull = onFull;
  }

  get isFull(): boolean {
    return this.bytes > this.#maxBytes;
  }

  grow(bytes: number): void {
    this.bytes += bytes;
    if (this.isFull && !this.#isFullReported) this.#reportFull();
  }

  keepForGrace(resource: Resource): void {
    this.unused.set(resource, performance.now());
    if (this.unused.size > MAX_UNUSED) this.makeRoom(() => this.unused.size > MAX_UNUSED);
    this.#timer ??= setTimeout(this.#endGraces, GRACE_MS).unref();
  }

  /** Drops unused resources, oldest first, for as long as `isNeeded`. Returns whether that was enough. */
  makeRoom(isNeeded: () => boolean): boolean {
    for (const resource of this.unused.keys()) {
      if (!isNeeded()) return true;
      resource.drop();
    }
    return !isNeeded();
  }

  close(): void {
    clearTimeout(this.#timer);
    this.makeRoom(() => true);
  }

  #reportFull(): void {
    this.#isFullReported = true;
    queueMicrotask(() => {
      this.#onFull();
      this.#isFullReported = false;
    });
  }

  readonly #endGraces = (): void => {
    this.#timer = undefined;
    for (const [resource, releasedAt] of this.unused) {
      const leftMs = releasedAt + GRACE_MS - performance.now();
      if (leftMs > 0) return void (this.#timer = setTimeout(this.#endGraces, leftMs).unref());
      resource.drop();
    }
  };
}
