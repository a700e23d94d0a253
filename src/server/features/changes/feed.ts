import { encodeChanges } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { Action } from '../../access/access.ts';
import { compose, type Connection, type ConnectionState, type Registration } from '../../connection/connection.ts';
import { PacedReads } from '../../connection/paced-reads.ts';
import { nextSlice } from '../../support/slices.ts';
import type { ChangeAdapter, ChangePage } from './adapter.ts';
import { ConsumerLease, type LeaseOwner } from './consumer-lease.ts';
import type { ConsumerStore, StoredConsumer } from './consumer-store.ts';

/** A feed is sent at most one page without changes in this time, to tell it that its position has moved on. */
const PROGRESS_MS = 100;
/** The most changes in a page, which bounds the time that it takes to make and to decode. */
export const MAX_PAGE_CHANGES = 10_000;
/** How many feeds a connection has, as a state of that connection. */
export const FEED_COUNT = { createState: (): ConnectionState & { count: number } => ({ count: 0 }) };

/** The checked options of a `Follow`. */
export interface FeedOptions {
  readonly from: string;
  readonly isResumed: boolean;
  readonly consumer: string | undefined;
  readonly resets: boolean;
}

/**
 * One handle of `records.changes`. It holds only a position. It reads a page from the log when the client has asked for
 * one and the connection has drained, so a client that stalls costs no memory.
 */
export class Feed implements Registration, LeaseOwner {
  readonly id: number;
  readonly action: Action;
  readonly secondAction: Action | undefined;
  readonly #connection: Connection;
  readonly #adapter: ChangeAdapter;
  readonly #options: FeedOptions;
  readonly #lease: ConsumerLease | undefined;
  /** Where the next page starts, once the feed is being fed. */
  #position: string | undefined;
  #isCaughtUp = false;
  #isPulled = false;
  /** Whether a page is being read, or waited for. */
  #isBusy = false;
  #stopWaiting: (() => void) | undefined;
  /** What the last page that was sent said, and when. */
  #told = { position: '', isCaughtUp: false, at: 0 };
  #progressTimer: NodeJS.Timeout | undefined;
  /** For a consumer: the position of the last page with changes, until the client has handled that page. */
  #unhandled: string | undefined;
  #isOpen = true;

  constructor(
    connection: Connection,
    adapter: ChangeAdapter,
    consumers: ConsumerStore,
    id: number,
    selector: string,
    options: FeedOptions,
  ) {
    this.id = id;
    this.action = { verb: 'read', kind: 'record', name: selector };
    this.#connection = connection;
    this.#adapter = adapter;
    this.#options = options;
    if (options.consumer === undefined) return;
    this.secondAction = { ...this.action, verb: 'listen' };
    this.#lease = new ConsumerLease(consumers, { name: options.consumer, selector }, this);
  }

  get handle(): string {
    return `${this.#connection.clientId}.${this.id}`;
  }

  start(): this {
    this.#connection.stateOf(FEED_COUNT).count++;
    const { from, isResumed } = this.#options;
    (this.#lease?.acquire() ?? this.#resolve(from, isResumed)).then(
      (position) => {
        if (!this.#isOpen) return;
        this.#position = position;
        this.#connection.ok(this.id, position);
        this.#advance();
      },
      (error: unknown) => this.onLost(error),
    );
    return this;
  }

  /** The client has room for one more page. */
  pull(): void {
    this.#isPulled = true;
    this.#advance();
  }

  /** A consumer's client has handled all changes up to `position`. */
  onHandled(position: string): void {
    if (this.#unhandled === undefined) return;
    if (position === this.#unhandled) this.#unhandled = undefined;
    this.#lease!.advance(this.#unhandled === undefined ? this.#position! : position);
  }

  /** A handle that comes back knows its position better than the record does, unless another has been fed since. */
  positionFrom(stored: StoredConsumer | undefined, hasStoodBy: boolean): Promise<string> {
    const { from, isResumed, resets } = this.#options;
    if (!stored || resets || (isResumed && stored.handle === this.handle)) return this.#resolve(from, isResumed);
    return this.#resolve(stored.position, isResumed || hasStoodBy);
  }

  onStandby(): void {
    this.#connection.ok(this.id);
  }

  /** A client opens the feed again after `UNAVAILABLE`, which is also right if a write of the lease is in doubt. */
  onLost(error: unknown): void {
    if (!this.#isOpen) return;
    const isInDoubt = error instanceof MillraceError && error.code === 'OUTCOME_UNKNOWN';
    const reason = isInDoubt ? new MillraceError('UNAVAILABLE', error.message, { topic: this.action.name }) : error;
    this.#connection.revoke(this.id, reason);
  }

  release(): void {
    this.#isOpen = false;
    this.#connection.stateOf(FEED_COUNT).count--;
    clearTimeout(this.#progressTimer);
    this.#stopWaiting?.();
    this.#lease?.release();
  }

  async #resolve(from: string, isResumed: boolean): Promise<string> {
    // Finding a place in the log means reading it. Only "now" must be fixed before the client's next write.
    if (from !== 'now') await nextSlice('feed', undefined, this.#connection);
    return (await this.#adapter.read({ selector: this.action.name, from, isResumed, limit: 0, bytes: 0 })).position;
  }

  #advance(): void {
    if (!this.#isPulled || this.#isBusy || this.#position === undefined) return;
    this.#isBusy = true;
    if (!this.#isCaughtUp) return this.#read();
    this.#stopWaiting = this.#adapter.wait(this.action.name, this.#position, (error) => {
      this.#stopWaiting = undefined;
      if (error) this.onLost(error);
      else this.#read();
    });
  }

  #read(): void {
    const { pacer, pageBytes: bytes } = this.#connection.stateOf(PacedReads);
    const query = {
      selector: this.action.name,
      from: this.#position!,
      isResumed: true,
      limit: MAX_PAGE_CHANGES,
      bytes,
    };
    const isOpen = (): boolean => this.#isOpen;
    pacer.add({
      get isWanted() {
        return isOpen();
      },
      fetch: (done) => void this.#adapter.read(query).then(done, done),
      send: (page: ChangePage) => this.#onPage(page),
      fail: (error) => this.onLost(error),
    });
  }

  #onPage({ changes, position, isCaughtUp }: ChangePage): number {
    this.#isBusy = false;
    // The client's request has gone to a page of progress meanwhile, or the lease's timer is about to end the feed.
    if ((changes.length > 0 && !this.#isPulled) || this.#lease?.isHeld === false) return 0;
    this.#position = position;
    this.#isCaughtUp = isCaughtUp;
    if (changes.length > 0 && this.#lease) this.#unhandled = position;
    if (this.#unhandled === undefined) this.#lease?.advance(position);
    const sent = changes.length > 0 ? this.#send(changes) : this.#sendProgress();
    this.#advance();
    return sent;
  }

  #sendProgress(): number {
    const told = this.#told;
    if (!this.#isPulled || (told.position === this.#position && told.isCaughtUp === this.#isCaughtUp)) return 0;
    const earlyMs = told.at + PROGRESS_MS - performance.now();
    if (earlyMs <= 0 || (this.#isCaughtUp && !told.isCaughtUp)) return this.#send(undefined);
    this.#progressTimer ??= setTimeout(() => {
      this.#progressTimer = undefined;
      this.#sendProgress();
    }, Math.ceil(earlyMs)).unref();
    return 0;
  }

  #send(changes: Uint8Array | undefined): number {
    this.#isPulled = false;
    this.#told = { position: this.#position!, isCaughtUp: this.#isCaughtUp, at: performance.now() };
    const message = encodeChanges(compose(), this.id, this.#position!, this.#isCaughtUp);
    return this.#connection.send(changes ? message.encoded(changes) : message);
  }
}
