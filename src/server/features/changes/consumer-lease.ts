import { setTimeout as sleep } from 'node:timers/promises';
import { MillraceError, quote } from '../../../protocol/errors.ts';
import type { ConsumerKey, ConsumerStore, StoredConsumer } from './consumer-store.ts';

/** How often the holder writes the consumer's record: at least, and when its position moves. */
const WRITE_MS = { renewal: 1000, progress: 50 };
/** The holder stops feeding once its last write is this old, and another takes over after `TAKEOVER_MS`. */
const LEASE_MS = 4000;
export const TAKEOVER_MS = 5000;
/** How often a handle that stands by reads the record. */
const STANDBY_MS = 200;

/** What a lease needs from the feed that wants it. */
export interface LeaseOwner {
  /** Identifies the client's handle, across its reconnects. */
  readonly handle: string;
  /** The position from which to feed. It may reject, and the lease is then not taken. */
  positionFrom(stored: StoredConsumer | undefined, hasStoodBy: boolean): Promise<string>;
  /** Another handle is being fed. Called once at most. */
  onStandby(): void;
  /** The lease is gone for good. */
  onLost(error: unknown): void;
}

/**
 * One handle's claim to be the one of its consumer that is fed. The holder names itself in the consumer's record, and
 * keeps writing the record. Others take over when it has let go, or when they have seen no write for `TAKEOVER_MS`. No
 * two clocks are compared.
 */
export class ConsumerLease {
  readonly #store: ConsumerStore;
  readonly #key: ConsumerKey;
  readonly #owner: LeaseOwner;
  readonly #id: string;
  /** What the record is to say. It is set from the first attempt to take the lease on. */
  #position: string | undefined;
  #storedPosition: string | undefined;
  /** When the last write that succeeded was begun, by `performance.now`. */
  #writtenAt = -Infinity;
  #writeTimer: NodeJS.Timeout | undefined;
  #expiryTimer: NodeJS.Timeout | undefined;
  #isWriting = false;
  #isReleased = false;

  constructor(store: ConsumerStore, key: ConsumerKey, owner: LeaseOwner) {
    this.#store = store;
    this.#key = key;
    this.#owner = owner;
    this.#id = store.newLeaseId();
  }

  /** Whether no other handle can have taken over. Timers alone cannot tell, since the process may have been paused. */
  get isHeld(): boolean {
    return performance.now() - this.#writtenAt < LEASE_MS;
  }

  /** Resolves to the position from which to feed, once it is this handle's turn. Resolves to nothing if it is released. */
  async acquire(): Promise<string | undefined> {
    let seen: { readonly stamp: number; readonly at: number } | undefined;
    while (!this.#isReleased) {
      const hasStoodBy = seen !== undefined;
      let writtenAt = 0;
      const taken = await this.#store.update(this.#key, async (stored, stamp) => {
        if (hasStoodBy && !stored) throw this.#removed();
        if (stamp !== seen?.stamp) seen = { stamp, at: performance.now() };
        if (stored && !this.#isFree(stored, hasStoodBy) && performance.now() - seen.at < TAKEOVER_MS) return undefined;
        this.#position = await this.#owner.positionFrom(stored, hasStoodBy);
        writtenAt = performance.now();
        return this.#isReleased ? undefined : this.#recordWith(this.#id);
      });
      if (this.#isReleased) break;
      if (taken) {
        this.#onWritten(taken.position, writtenAt);
        return taken.position;
      }
      if (!hasStoodBy) this.#owner.onStandby();
      await sleep(STANDBY_MS, undefined, { ref: false });
    }
    return undefined;
  }

  /** Notes that all changes up to `position` have been handled, and stores that soon. */
  advance(position: string): void {
    const wasStored = this.#position === this.#storedPosition;
    this.#position = position;
    if (wasStored && !this.#isWriting) this.#planWrite();
  }

  /** Stores the last position, and lets another handle take over at once. */
  release(): void {
    this.#isReleased = true;
    clearTimeout(this.#writeTimer);
    clearTimeout(this.#expiryTimer);
    if (this.#position === undefined) return;
    // If this fails, the lease runs out, and the next handle repeats the changes since the last write.
    this.#store
      .update(this.#key, (stored) => (stored?.lease === this.#id ? this.#recordWith(null) : undefined))
      .catch(() => {});
  }

  /** A handle that reconnects need not wait for its own lease, nor anybody for one from before this node's restart. */
  #isFree({ lease, handle }: StoredConsumer, hasStoodBy: boolean): boolean {
    return (
      typeof lease !== 'string' || (handle === this.#owner.handle && !hasStoodBy) || this.#store.isFromEarlierRun(lease)
    );
  }

  #recordWith(lease: string | null): StoredConsumer {
    return { ...this.#key, position: this.#position!, handle: this.#owner.handle, lease, time: Date.now() };
  }

  #onWritten(position: string, writtenAt: number): void {
    this.#storedPosition = position;
    this.#writtenAt = writtenAt;
    clearTimeout(this.#expiryTimer);
    const expire = (): void => this.#owner.onLost(this.#interrupted('could not be stored in time'));
    this.#expiryTimer = setTimeout(expire, writtenAt + LEASE_MS - performance.now()).unref();
    this.#planWrite();
  }

  #planWrite(): void {
    const pauseMs = this.#position === this.#storedPosition ? WRITE_MS.renewal : WRITE_MS.progress;
    clearTimeout(this.#writeTimer);
    this.#writeTimer = setTimeout(
      () => void this.#write(),
      Math.max(0, this.#writtenAt + pauseMs - performance.now()),
    ).unref();
  }

  async #write(): Promise<void> {
    const writtenAt = performance.now();
    this.#isWriting = true;
    try {
      const written = await this.#store.update(this.#key, (stored) => {
        if (stored?.lease === this.#id) return this.#recordWith(this.#id);
        throw stored ? this.#interrupted('has passed to another client') : this.#removed();
      });
      this.#isWriting = false;
      if (!this.#isReleased) this.#onWritten(written!.position, writtenAt);
    } catch (error) {
      if (!this.#isReleased) this.#owner.onLost(error);
    }
  }

  #interrupted(problem: string): MillraceError {
    const { name, selector } = this.#key;
    return new MillraceError('UNAVAILABLE', `The consumer ${quote(name)} ${problem}`, { topic: selector });
  }

  #removed(): MillraceError {
    const { name, selector } = this.#key;
    return new MillraceError('NOT_FOUND', `The consumer ${quote(name)} has been removed`, { topic: selector });
  }
}
