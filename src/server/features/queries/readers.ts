// The two ways of reading a window: as a live query, or once.

import { encodeFindResult, encodeOk, encodeRows } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import { keyOfConditions, type Condition } from '../../../protocol/filter.ts';
import type { Action } from '../../access/access.ts';
import { compose, type Connection, type Registration } from '../../connection/connection.ts';
import { checkMemoryBudget } from '../../connection/memory-budget.ts';
import type { PacedJob, Pacer } from '../../connection/pacing.ts';
import { planOf, type ParsedQuery } from './plan.ts';
import { WINDOW_PREFIX, type SharedWindow, type SharedWindows, type WindowReader } from './shared-window.ts';
import { NO_ROWS, type Frame } from './window/window.ts';

/** The memory of a parsed query, for each byte that it has on the wire. */
const PARSED_FACTOR = 16;
/** About the memory of a small row that no other window shows. A query counts it for each row that it may have. */
const ROW_BYTES = 512;

/** One connection's live queries and unanswered finds. */
export class ConnectionQueries {
  readonly connection: Connection;
  readonly windows: SharedWindows;
  readonly pacer: Pacer;
  readonly readers = new Set<QueryReader>();
  #skipped = new Set<string>();

  constructor(connection: Connection, windows: SharedWindows, pacer: Pacer) {
    this.connection = connection;
    this.windows = windows;
    this.pacer = pacer;
  }

  /** The core has left out changes under this name, because the connection was behind. */
  readonly onSkipped = (name: string): boolean => {
    if (!name.startsWith(WINDOW_PREFIX)) return false;
    if (this.#skipped.size === 0) queueMicrotask(() => this.#resendSkipped());
    this.#skipped.add(name);
    return true;
  };

  #resendSkipped(): void {
    const names = this.#skipped;
    this.#skipped = new Set();
    for (const reader of this.readers)
      if (reader instanceof LiveQuery && names.has(reader.shared.name)) reader.resend();
  }
}

/** Joins the window for its query, waits for a frame that is current, and has the connection's pacer send it. */
abstract class QueryReader implements Registration, WindowReader, PacedJob {
  readonly id: number;
  readonly connection: Connection;
  readonly action: Action;
  heldBytes: number;

  /** Set from `open` on. */
  shared!: SharedWindow;
  protected readonly owner: ConnectionQueries;
  protected query: ParsedQuery;
  /** What the rules require of this user's rows. */
  #restriction: readonly Condition[] = [];
  protected isOpen = false;
  /** Whether the node has all writes that were stored before the query came. */
  #hasEarlierWrites = false;
  /** The capture of the window that it waits for, if it does. */
  #awaited: number | undefined;

  constructor(owner: ConnectionQueries, id: number, selector: string, query: ParsedQuery) {
    this.id = id;
    this.connection = owner.connection;
    this.action = { verb: 'query', kind: 'record', name: selector, restrict: (each) => this.#restrict(each) };
    this.heldBytes = memoryOf(query);
    this.owner = owner;
    this.query = query;
  }

  /** Sends the window's latest frame, and returns the size of that. */
  protected abstract send(frame: Frame): number;
  /** Is called before it waits for a frame, of the present window or of `next`. */
  protected onRequest(_next: SharedWindow): void {}
  /** Is called if the connection has to drain before the frame can be sent. */
  protected onHeldBack(): void {}

  /** Throws `LIMIT_EXCEEDED`. */
  open(): this {
    const { queries } = this.connection.limits;
    if (this.owner.readers.size >= queries) {
      const message = `A connection can have ${queries} queries open (limits.queries): close some`;
      throw new MillraceError('LIMIT_EXCEEDED', message, { topic: this.action.name });
    }
    this.shared = this.#windowFor(this.query);
    this.shared.join(this);
    this.isOpen = true;
    this.owner.readers.add(this);
    this.shared.window.table.afterEarlierWrites((error) => {
      if (!this.isOpen) return;
      if (error) return this.fail(error);
      this.#hasEarlierWrites = true;
      this.request();
    });
    return this;
  }

  onFrame(isShared: boolean): void {
    const isWanted = this.#awaited === undefined ? isShared : this.#awaited <= this.shared.window.confirmedBy;
    if (!isWanted || !this.#hasEarlierWrites) return;
    this.owner.pacer.add(this);
    if (this.connection.awaitsDrain) this.onHeldBack();
  }

  run(): number {
    this.#awaited = undefined;
    try {
      return this.send(this.shared.window.latest!);
    } catch (error) {
      this.fail(error);
      return 0;
    }
  }

  onStale(): void {
    this.request();
  }

  fail(error: unknown): void {
    if (this.isOpen) this.connection.revoke(this.id, error);
  }

  release(): void {
    this.isOpen = false;
    this.owner.readers.delete(this);
    this.owner.pacer.remove(this);
    this.shared.leave(this);
  }

  /** Throws `LIMIT_EXCEEDED`, and then keeps the query that it has. `onAccepted` is called before anything is sent. */
  protected changeQuery(query: ParsedQuery, onAccepted?: () => void): void {
    const growth = memoryOf(query) - this.heldBytes;
    if (growth > 0) checkMemoryBudget(this.connection.heldBytes, this.connection.limits, this.action.name);
    const next = this.#windowFor(query);
    this.query = query;
    this.heldBytes += growth;
    this.connection.heldBytes += growth;
    onAccepted?.();
    this.request(next);
  }

  /** Asks for the rows of `next` as they are now. */
  protected request(next = this.shared): void {
    this.owner.pacer.remove(this);
    this.onRequest(next);
    if (next !== this.shared) {
      next.join(this);
      this.shared.leave(this);
      this.shared = next;
    }
    if (!this.#hasEarlierWrites) return;
    this.#awaited = next.window.request();
    this.onFrame(false);
  }

  #windowFor(query: ParsedQuery): SharedWindow {
    return this.owner.windows.get(planOf(this.action.name, query, this.#restriction), this.shared);
  }

  /** The rules are asked again when the login changes, and the user's rows then change with their answer. */
  #restrict(restriction: readonly Condition[]): void {
    const isChange = this.isOpen && keyOfConditions(restriction) !== keyOfConditions(this.#restriction);
    this.#restriction = restriction;
    try {
      if (isChange) this.changeQuery(this.query);
    } catch (error) {
      this.fail(error);
    }
  }
}

export class LiveQuery extends QueryReader {
  /** The frame that the client was last sent, while it has no seat. Without one, it gets all rows. */
  #base: Frame | undefined;
  /** The id of the `UpdateQuery` that is in force, or 0. */
  #updateId = 0;
  /** Whether the client has been sent `Ok` since the last `Stale`. */
  #isLive = false;
  /** The query that the client last got rows for, or else the first, and the id of its update. */
  #answered = { id: 0, query: this.query };

  /** Throws as `changeQuery` does. */
  update(id: number, query: ParsedQuery): void {
    this.changeQuery(query, () => (this.#updateId = id));
  }

  /** Sends all rows, since the client's are not those that it was last sent. */
  resend(): void {
    this.#forgetRows();
    this.request();
  }

  /** If the rows or the index of an update turn out too large, only the update fails, and the earlier query goes on. */
  override fail(error: unknown): void {
    const { id, query } = this.#answered;
    const { shared } = this;
    const failedId = this.#updateId;
    const isTooLarge = error instanceof MillraceError && error.code === 'LIMIT_EXCEEDED';
    if (!isTooLarge || failedId === id || !this.isOpen) return super.fail(error);
    try {
      this.changeQuery(query, () => {
        this.#updateId = id;
        this.connection.fail(failedId, error);
      });
    } catch {
      return super.fail(error);
    }
    // Both queries have the window that has failed.
    if (this.shared === shared) super.fail(error);
  }

  override onStale(): void {
    if (this.#isLive) this.connection.stale(this.id);
    this.#isLive = false;
    this.#forgetRows();
    super.onStale();
  }

  protected override onRequest(next: SharedWindow): void {
    if (this.shared.unseat(this)) this.#base = this.shared.shared;
    if (next.encoder.key !== this.shared.encoder.key) this.#base = undefined;
  }

  /** An old frame would keep its values in memory for as long as the connection is stalled. */
  protected override onHeldBack(): void {
    this.#base = undefined;
  }

  protected send(frame: Frame): number {
    const { connection, id, shared } = this;
    const base = this.#base;
    const message = encodeRows(
      compose(),
      id,
      this.#updateId,
      shared.name,
      base?.sequence ?? 0,
      frame.sequence,
      frame.count,
    );
    const bytes = connection.send(shared.encoder.writeEdits(message, base ?? NO_ROWS, frame));
    this.#base = frame === shared.shared ? undefined : frame;
    if (frame === shared.shared) shared.seat(this);
    this.#answered = { id: this.#updateId, query: this.query };
    if (!this.#isLive) connection.ok(id);
    this.#isLive = true;
    return bytes;
  }

  #forgetRows(): void {
    this.shared.unseat(this);
    this.#base = undefined;
  }
}

export class Find extends QueryReader {
  #deadline: NodeJS.Timeout | undefined;

  /** A live query waits for as long as the store is away, and this one no longer than any other read. */
  override open(): this {
    super.open();
    const { outageMs } = this.connection.limits;
    this.#deadline = setInterval(() => {
      if (this.shared.window.table.isLive && !this.owner.windows.engine.hasPartialCommit) return;
      const message = `The records were out of reach for ${outageMs} ms (limits.outageMs): try again later`;
      this.fail(new MillraceError('UNAVAILABLE', message, { topic: this.action.name }));
    }, outageMs);
    return this;
  }

  override release(): void {
    clearInterval(this.#deadline);
    super.release();
  }

  protected send({ count, rows }: Frame): number {
    const message = this.shared.encoder.writeRows(encodeFindResult(encodeOk(compose(), this.id), count), rows);
    const bytes = this.connection.send(message);
    this.connection.release(this.id, 'left');
    return bytes;
  }
}

function memoryOf({ bytes, limit }: ParsedQuery): number {
  return PARSED_FACTOR * bytes + ROW_BYTES * limit;
}
