import { encodePosition, encodeReplayed } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { Position, ResumeOptions } from '../../../protocol/events.ts';
import { Subscription } from '../../connection/audiences.ts';
import { compose, type Connection, type ConnectionState, type EndReason } from '../../connection/connection.ts';
import { ReadPacer, type PacedRead } from '../../connection/read-pacer.ts';
import type { FanOut } from '../../core/fan-out.ts';
import { isSamePosition, type HistoryAdapter, type HistoryPage, type StoredEvent } from './adapter.ts';
import type { Coverage } from './coverage.ts';
import { decodeBody, metadataOf } from './stored-event.ts';

/** The memory of one `Cursor`. */
const CURSOR_BYTES = 192;

/**
 * A subscription to names of which some or all have history. It is confirmed with `Ok` once it has caught up with each
 * of its logs.
 */
export class HistorySubscription extends Subscription {
  readonly subscriber: HistoryConnection;
  readonly coverage: Coverage;
  readonly replay: number;
  /** Whether the node's broker subscription for the selector is live. */
  isBrokerLive = false;
  /** Whether the subscription continues after an interruption, as opposed to being new. */
  isResumed: boolean;
  readonly #cursors: readonly Cursor[];
  /** Whether events may have been missed that no log holds, so that a `Gap` is due at the next `onLive`. */
  #hasPendingGap: boolean;
  #hasReportedGap = false;
  #wasConfirmed = false;

  constructor(
    subscriber: HistoryConnection,
    id: number,
    coverage: Coverage,
    tails: readonly LogTail[],
    { replay, from, resumed, given }: Required<ResumeOptions>,
  ) {
    super(subscriber.connection, id);
    this.subscriber = subscriber;
    this.coverage = coverage;
    this.replay = replay;
    this.isResumed = from.length > 0;
    const positions = new Map(from.map((position) => [position[0], position]));
    this.#cursors = tails.map((tail) => new Cursor(this, tail, positions.get(tail.log)));
    const lacksLog = tails.some(({ log }) => !positions.has(log));
    this.#hasPendingGap = (resumed && !coverage.isComplete) || ((resumed || given) && lacksLog);
  }

  get heldBytes(): number {
    return this.#cursors.length * CURSOR_BYTES;
  }

  override onLive(): void {
    if (this.isBrokerLive) return;
    this.isBrokerLive = true;
    this.#hasReportedGap = false;
    if (this.#hasPendingGap) this.reportGap(true);
    this.#hasPendingGap = false;
    // Events without history do not wait for the replay, and the client accepts them from this `Stale` on.
    if (!this.coverage.isComplete && !this.#wasConfirmed) super.onStale();
    for (const cursor of this.#cursors) if (this.audience) cursor.start();
  }

  override onStale(): void {
    if (this.isBrokerLive || !this.coverage.isComplete) super.onStale();
    this.#hasPendingGap ||= this.isBrokerLive && !this.coverage.isComplete;
    this.isResumed ||= this.isBrokerLive;
    this.isBrokerLive = false;
    for (const cursor of this.#cursors) cursor.stop();
  }

  override onGap(): void {
    if (!this.coverage.isComplete) super.onGap();
    for (const cursor of this.#cursors) if (cursor.isCaughtUp) cursor.tail.verify();
  }

  onCaughtUp(): void {
    if (!this.#cursors.every((cursor) => cursor.isCaughtUp)) return;
    this.#wasConfirmed = true;
    this.connection.ok(this.id, true);
  }

  /**
   * Sends one `Gap` for all that was lost before a recovery began, and another for a loss that `isLater`. Returns
   * whether it sent one.
   */
  reportGap(isLater: boolean): boolean {
    if (this.#hasReportedGap && !isLater) return false;
    this.#hasReportedGap = true;
    super.onGap();
    return true;
  }

  /** Returns the bytes that it sent. */
  sendStored({ name, time, body }: StoredEvent, at: Position, isReplayed: boolean): number {
    const { sender, except, data } = decodeBody(body);
    if (except === this.connection.clientId || !this.coverage.hasHistory(name)) return 0;
    const metadata = metadataOf(sender, time, at);
    return this.connection.send(
      encodeReplayed(compose(), this.id, name, isReplayed ? { replayed: true, ...metadata } : metadata, data),
    );
  }

  fail(error: MillraceError): void {
    this.connection.revoke(this.id, error);
  }

  override release(reason: EndReason): void {
    for (const cursor of this.#cursors) cursor.release();
    super.release(reason);
  }
}

/**
 * The position of one subscription in one log. The cursor reads pages until it reaches the head, and is then caught up:
 * live events take over. The client ignores live events until then, so neither side has to buffer them.
 */
class Cursor {
  readonly subscription: HistorySubscription;
  readonly tail: LogTail;
  /** Out of date while the cursor is caught up, when `tail.head` is its position. */
  #position: Position | undefined;
  /** Events up to this number are flagged `replayed`. Later ones count as live, even if they come in a page. */
  #lastReplayed = 0;
  /** Losses up to this number need no further `Gap` if the subscription has already sent one. */
  #gapReportedUpTo = 0;
  #reading: PacedRead<HistoryPage> | undefined;
  #isCaughtUp = false;

  constructor(subscription: HistorySubscription, tail: LogTail, position: Position | undefined) {
    this.subscription = subscription;
    this.tail = tail;
    this.#position = position;
  }

  get isCaughtUp(): boolean {
    return this.#isCaughtUp;
  }

  start(): void {
    const { head } = this.tail;
    const hasNothingToRead =
      head && (this.#position ? isSamePosition(this.#position, head) : this.subscription.replay === 0);
    if (hasNothingToRead) this.onHead(head);
    else this.tail.requestHead(this);
  }

  /** Stops reading. A new cursor still fixes its start position, so that it covers the events its client emits next. */
  stop(): void {
    this.#position = this.tail.remove(this) ?? this.#position;
    this.#isCaughtUp = false;
    this.#reading = undefined;
    if (!this.#position) this.tail.requestHead(this);
  }

  release(): void {
    this.#reading = undefined;
    this.tail.remove(this);
  }

  onHead(head: Position | MillraceError): void {
    const { subscription } = this;
    // The cursor may have requested the head twice, or have been released since.
    if (this.#isCaughtUp || this.#reading || !subscription.audience) return;
    if (head instanceof MillraceError) {
      if (subscription.isBrokerLive) subscription.fail(head);
      return;
    }
    const [log, epoch, number] = head;
    const isNew = !this.#position;
    this.#gapReportedUpTo = number;
    if (isNew || subscription.isResumed) this.#lastReplayed = number;
    this.#position ??= subscription.replay > 0 && number > 0 ? [log, epoch, number, '', 0] : head;
    if (subscription.isBrokerLive && isSamePosition(this.#position, head)) return this.#joinTail(head);
    if (isNew) this.#sendPosition(this.#position, false);
    if (subscription.isBrokerLive) this.#read(subscription.subscriber.pacer.creditBytes / 2, Infinity);
  }

  /** `behind` is how many of the log's events were left after the last page. */
  #read(bytes: number, behind: number): void {
    const { subscription } = this;
    const { subscriber, replay: count } = subscription;
    const query = {
      selector: subscription.action.name,
      from: this.#position!,
      count,
      bytes,
      connection: subscriber.connection,
    };
    const isWanted = (): boolean => this.#reading === read;
    const read: PacedRead<HistoryPage> = {
      get isWanted() {
        return isWanted();
      },
      pageBytes: bytes,
      fetch: (done) => subscriber.adapter.read(query, done),
      send: (page) => this.#onPage(page, bytes, behind),
      fail: (error) => subscription.fail(error),
    };
    subscriber.pacer.add((this.#reading = read));
  }

  #onPage(page: HistoryPage, bytes: number, wasBehind: number): number {
    const { subscription } = this;
    const { events, next, head } = page;
    const [log, , from, backfilledName] = this.#position!;
    const isBackfill = backfilledName !== undefined;
    this.#reading = undefined;

    const forgotten = subscription.coverage.lastForgotten(page.forgotten);
    const lost = forgotten > from ? Math.max(forgotten, page.lost ?? 0) : page.lost;
    if (lost !== undefined && subscription.reportGap(lost > this.#gapReportedUpTo)) this.#gapReportedUpTo = head[2];

    let sent = 0;
    for (const event of events) {
      const { name, number } = event;
      const at: Position = isBackfill ? [log, head[1], from, name, number] : [log, head[1], number];
      sent += subscription.sendStored(event, at, number <= this.#lastReplayed);
    }

    this.#position = next;
    this.tail.checkHead(head);
    if (isSamePosition(next, head)) {
      this.#joinTail(head);
    } else {
      // Pages grow while the publishers outrun them, or a reader that could keep up would never catch up.
      const behind = isBackfill ? Infinity : head[2] - next[2];
      const isFallingBehind = !isBackfill && behind >= wasBehind;
      this.#read(isFallingBehind ? Math.min(2 * bytes, subscription.connection.limits.unsentBytes / 4) : bytes, behind);
    }
    return sent;
  }

  #joinTail(head: Position): void {
    this.#isCaughtUp = true;
    this.tail.add(this, head);
    this.#sendPosition(head, true);
    this.subscription.onCaughtUp();
  }

  #sendPosition(at: Position, isLive: boolean): void {
    const { connection, id } = this.subscription;
    connection.send(encodePosition(compose(), id, at, isLive));
  }
}

/**
 * The end of one log, as this node sees it. The cursors that have caught up share its position, so a live event costs
 * nothing per subscription. That position is known only while there is such a cursor.
 */
export class LogTail {
  readonly log: number;
  readonly #adapter: HistoryAdapter;
  readonly #caughtUp = new Set<Cursor>();
  /**
   * The cursors that share this turn's request for the head. The answer to an older request could leave out an event
   * that has been confirmed since.
   */
  #requesters: Cursor[] | undefined;
  #head: Position | undefined;

  constructor(log: number, adapter: HistoryAdapter) {
    this.log = log;
    this.#adapter = adapter;
  }

  /** The position of the caught-up cursors, if there are any. */
  get head(): Position | undefined {
    return this.#head;
  }

  /** Fetches the store's head and passes it to `cursor.onHead`, possibly at once. */
  requestHead(cursor: Cursor): void {
    if (this.#requesters) this.#requesters.push(cursor);
    else this.#request([cursor]);
  }

  /** Fetches the store's head, to find out whether the caught-up cursors have missed anything. */
  verify(): void {
    if (!this.#requesters) this.#request([]);
  }

  /**
   * `head` is the store's at this point of the stream. If the caught-up cursors are elsewhere, they resume reading from
   * their own position.
   */
  checkHead(head: Position): void {
    if (this.#head && !isSamePosition(this.#head, head)) this.#restartCursors();
  }

  /** Notes that all events up to `head` have been sent to the caught-up cursors. */
  advance(head: Position): void {
    if (this.#head) this.#head = head;
  }

  add(cursor: Cursor, head: Position): void {
    this.#head = head;
    this.#caughtUp.add(cursor);
  }

  /** Returns the cursor's position, if it was caught up. */
  remove(cursor: Cursor): Position | undefined {
    const head = this.#head;
    if (!this.#caughtUp.delete(cursor)) return undefined;
    if (this.#caughtUp.size === 0) this.#head = undefined;
    return head;
  }

  #request(requesters: Cursor[]): void {
    const stopSharing = (): void => {
      if (this.#requesters === requesters) this.#requesters = undefined;
    };
    this.#requesters = requesters;
    queueMicrotask(stopSharing);
    this.#adapter.head(this.log, (head) => {
      stopSharing();
      if (head instanceof MillraceError) this.#restartCursors();
      else this.checkHead(head);
      for (const cursor of requesters) cursor.onHead(head);
    });
  }

  #restartCursors(): void {
    const subscriptions = Array.from(this.#caughtUp, (cursor) => cursor.subscription);
    // All cursors stop before any restarts, or a restarting one would find the old head still here.
    for (const subscription of subscriptions) subscription.onStale();
    for (const subscription of subscriptions) subscription.onLive();
  }
}

/** A connection that has subscribed to history. It paces the replays. */
export class HistoryConnection implements ConnectionState {
  readonly connection: Connection;
  readonly adapter: HistoryAdapter;
  readonly pacer: ReadPacer;
  readonly #shared: HistoryConnections;
  readonly #seat: number;

  constructor(connection: Connection, adapter: HistoryAdapter, shared: HistoryConnections) {
    this.connection = connection;
    this.adapter = adapter;
    this.pacer = new ReadPacer(connection);
    this.#shared = shared;
    this.#seat = shared.fanOut.join(shared.audience, connection.handle);
    shared.byClient.set(connection.clientId, connection);
  }

  onDrained(): void {
    this.pacer.onDrained();
  }

  release(): void {
    const { fanOut, byClient } = this.#shared;
    this.pacer.stop();
    fanOut.leave(this.#seat);
    if (byClient.get(this.connection.clientId) === this.connection) byClient.delete(this.connection.clientId);
  }
}

/** What all `HistoryConnection`s of a node share, including an audience that holds them all. */
export interface HistoryConnections {
  readonly fanOut: FanOut;
  readonly audience: number;
  /** Each client's latest connection, which need not be the one that emitted the client's events. */
  readonly byClient: Map<string, Connection>;
}
