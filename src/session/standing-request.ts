import type { MillraceError } from '../protocol/errors.ts';
import type { MessageReader } from '../protocol/message-reader.ts';
import type { MessageWriter } from '../protocol/message-writer.ts';
import type { Exchange, Session } from './session.ts';
import { backoffMs, type Timer } from './timers.ts';

/**
 * A request that stays in force, such as a subscription. It is sent again over every new connection, and after a while
 * if the node cannot serve it just now. Clients' handles and edges' registrations both build on it.
 */
export abstract class StandingRequest<S extends Session> implements Exchange {
  readonly id: number;

  /** The name or selector. */
  readonly topic: string | undefined;

  protected readonly session: S;

  #retryTimer: Timer | undefined;
  #failures = 0;

  constructor(session: S, topic?: string) {
    this.session = session;
    this.id = session.nextId();
    this.topic = topic;
  }

  /** Encodes the request, each time that it is sent. */
  protected abstract encode(to: MessageWriter): MessageWriter;
  /** Must call either `retryLater` or `unregister`. */
  abstract onFail(error: MillraceError): void;

  onOpen(): void {
    const { outgoing } = this.session;
    if (!outgoing.isOnline) return;
    try {
      outgoing.sendNow(this.encode(outgoing.writer), this.topic);
    } catch (error) {
      this.onFail(error as MillraceError);
    }
  }

  onOk(_result: MessageReader): void {
    this.#failures = 0;
  }

  onLost(): void {
    clearTimeout(this.#retryTimer);
  }

  /** Sends the request now if there is a connection, and otherwise when there is one. */
  protected register(): void {
    this.session.exchanges.set(this.id, this);
    this.onOpen();
  }

  protected retryLater(): void {
    this.#retryTimer = setTimeout(() => this.onOpen(), backoffMs(this.#failures++));
  }

  /** Stops sending the request, without notifying the node. Returns whether the request was registered. */
  protected unregister(): boolean {
    clearTimeout(this.#retryTimer);
    return this.session.exchanges.delete(this.id);
  }
}
