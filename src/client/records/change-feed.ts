import { readChange, type Change } from '../../protocol/changes.ts';
import { decodeChanges, encodeFollow, encodeHandled, encodePull, MessageType } from '../../protocol/codec.generated.ts';
import { MillraceError } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import type { MessageWriter } from '../../protocol/message-writer.ts';
import { checkSelector } from '../../protocol/names.ts';
import { backoffMs, type Timer } from '../../session/timers.ts';
import { checkFunction } from '../callbacks.ts';
import type { ClientSession } from '../client-session.ts';
import { BaseHandle, type Handle } from '../handle.ts';
import { checkKeys } from '../options.ts';

/** The next page is asked for while fewer than this many wait, so that the node reads one while another is handled. */
const MAX_PAGES = 2;
/** Within a page, a consumer tells the node this often how far it has come. */
const REPORT_MS = 20;
/** How long a consumer that is closed waits for its running handler, before it lets another client repeat that change. */
const CLOSE_MS = 1000;

export type ChangeHandler<T> = (change: Change<T>) => unknown;

export interface ChangesOptions {
  /**
   * `'now'` (the default), `'start'` (the oldest change that is kept), `'snapshot'` (the current values first), or the
   * `position` of a change, after which to continue.
   */
  readonly from?: 'now' | 'start' | 'snapshot' | (string & {}) | undefined;
  /** The store keeps the position under this name, and one of the clients that use it is fed at a time. */
  readonly consumer?: string | undefined;
  /** Makes a consumer begin at `from` although it has a position, as after `POSITION_LOST`. */
  readonly reset?: boolean | undefined;
}

export interface FeedHandle extends Handle {
  /**
   * The position after all that has been handled. It moves on past other names' changes too, so it stays valid while the
   * selector is quiet. A consumer has none until it is fed.
   */
  readonly position: string | undefined;
  /** Whether every change that the node had at its last page has been handled. */
  readonly isCurrent: boolean;
}

interface Page {
  /** At the next change to be handled. */
  readonly changes: MessageReader;
  readonly end: string;
  readonly isAtHead: boolean;
}

const readValue = (fields: MessageReader): unknown => fields.value();

/** The handle of `records.changes`. It asks for pages no faster than its handler takes their changes. */
export class ChangeFeed extends BaseHandle implements FeedHandle {
  position: string | undefined;
  isCurrent = false;

  readonly #selector: string;
  readonly #handler: ChangeHandler<unknown>;
  readonly #options: ChangesOptions;
  #pages: Page[] = [];
  /** Whether the node feeds this handle, and whether it owes a page. */
  #isFed = false;
  #isPulling = false;
  #isHandling = false;
  #reportTimer: Timer | undefined;
  /** Ends the pause before a change is tried again. */
  #endPause: (() => void) | undefined;
  /** Set while a closed consumer waits for its handler. */
  #finishClose: (() => void) | undefined;

  constructor(session: ClientSession, selector: string, handler: ChangeHandler<unknown>, options: ChangesOptions) {
    super(session, selector);
    this.#selector = selector;
    this.#handler = handler;
    this.#options = options;
  }

  override onOk(result: MessageReader): void {
    // A consumer that stands by gets no position, and another `Ok` when it is its turn.
    this.#isFed = result.hasMore;
    if (this.#isFed && this.#pages.length === 0) this.position = result.string();
    this.#pull();
    super.onOk(result);
  }

  override onMessage(message: MessageReader): void {
    if (message.type !== MessageType.Changes) return super.onMessage(message);
    const { position: end, isCaughtUp: isAtHead } = decodeChanges(message);
    this.#pages.push({ changes: message.copy(), end, isAtHead });
    this.#isPulling = false;
    this.#pull();
    if (!this.#isHandling) void this.#handlePages();
  }

  protected attach(): void {
    checkSelector(this.#selector);
    checkFunction(this.#handler, 'handler');
    checkKeys(this.#options, ['from', 'consumer', 'reset']);
    if (this.#options.reset && this.#options.consumer === undefined) {
      throw new MillraceError('INVALID_OPTION', 'The option "reset" needs "consumer"');
    }
  }

  protected detach(): void {
    this.isCurrent = false;
    this.#dropPages();
  }

  protected encode(to: MessageWriter): MessageWriter {
    const { from, consumer, reset } = this.#options;
    const reached = this.#pages.at(-1)?.end ?? this.position;
    const options = reached ? { from: reached, consumer, resumed: true } : { from, consumer, reset };
    return encodeFollow(to, this.id, this.#selector, options);
  }

  /** A consumer drops the changes that it has not begun, since another client may be fed by now. */
  protected override onInterrupted(): void {
    this.#isFed = this.#isPulling = this.isCurrent = false;
    if (this.#options.consumer !== undefined) this.#dropPages();
  }

  /** A handler that closes its own consumer, or is about to finish, should not have its change repeated. */
  protected override sendRelease(): void {
    const finish = (): void => {
      clearTimeout(deadline);
      this.#finishClose = undefined;
      this.#report();
      super.sendRelease();
    };
    const mustWait = this.#isHandling && this.#isFed && this.#options.consumer !== undefined;
    const deadline = mustWait ? setTimeout((this.#finishClose = finish), CLOSE_MS) : undefined;
    if (!mustWait) finish();
    else this.#report();
  }

  #dropPages(): void {
    this.#pages = [];
    this.#endPause?.();
  }

  #pull(): void {
    if (!this.#isFed || this.#isPulling || this.#pages.length >= MAX_PAGES || this.status === 'closed') return;
    this.#isPulling = true;
    const { outgoing } = this.session;
    outgoing.sendNow(encodePull(outgoing.writer, this.id));
  }

  async #handlePages(): Promise<void> {
    this.#isHandling = true;
    // Lets the request for the next page leave first.
    await Promise.resolve();
    for (let page; (page = this.#pages[0]);) {
      const hasChanges = page.changes.hasMore;
      if (hasChanges) {
        this.isCurrent = false;
        await this.#handleChanges(page);
      }
      if (page !== this.#pages[0]) continue;
      this.#pages.shift();
      this.position = page.end;
      this.isCurrent = page.isAtHead && this.#isFed;
      if (hasChanges) this.#report();
      this.#pull();
    }
    this.#isHandling = false;
    this.#finishClose?.();
  }

  /** Stops early if the page is dropped. A change is decoded anew for each try, since the handler may have altered it. */
  async #handleChanges(page: Page): Promise<void> {
    const { changes } = page;
    const handler = this.#handler;
    const isConsumer = this.#options.consumer !== undefined;
    for (let failures = 0; changes.hasMore && page === this.#pages[0];) {
      const start = changes.position;
      const before = this.position;
      try {
        const change = readChange(changes, readValue);
        const { position } = change;
        const result = handler(change) as PromiseLike<unknown> | undefined;
        if (typeof result?.then === 'function') await result;
        // After a reconnect the node may have given a consumer another position meanwhile.
        if (this.position === before) this.position = position;
        if (isConsumer && page === this.#pages[0]) this.#reportTimer ??= setTimeout(() => this.#report(), REPORT_MS);
        failures = 0;
      } catch (error) {
        changes.position = start;
        this.session.report(error);
        if (page === this.#pages[0]) await this.#pause(backoffMs(failures++));
      }
    }
  }

  #pause(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, ms);
      this.#endPause = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }

  #report(): void {
    clearTimeout(this.#reportTimer);
    this.#reportTimer = undefined;
    if (!this.#isFed || this.#options.consumer === undefined) return;
    const { outgoing } = this.session;
    outgoing.sendNow(encodeHandled(outgoing.writer, this.id, this.position!));
  }
}
