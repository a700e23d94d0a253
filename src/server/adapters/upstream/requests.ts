import { encodeDrop, MessageType } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { MessageWriter } from '../../../protocol/message-writer.ts';
import type { Exchange, Session } from '../../../session/session.ts';
import type { Wait } from '../../support/wait.ts';

/** How often the deadlines of waiting requests are checked while the edge is offline. */
const DEADLINE_CHECK_MS = 50;

/**
 * Why a request failed: the origin sent `Fail`, the request never left the edge, or the connection broke before the
 * answer came.
 */
export type FailureCause = 'refused' | 'unsent' | 'lost';

/** A request to the origin that has one answer. */
export interface OriginRequest {
  /**
   * What happens while the edge is offline. `'fail'` fails the request at once. `'wait'` queues it for up to
   * `limits.outageMs`, unless it has already been sent. `'repeat'` queues it even then, and sends it again. Only
   * `'fail'` may call back before `send` returns.
   */
  readonly whenOffline: 'fail' | 'wait' | 'repeat';
  /** Requests with the same name are sent in order, even if one has to wait for its `check`. */
  readonly name?: string;
  /** Runs before each send. If it returns a promise, it runs again after that. If it throws, the request fails. */
  check?(): Wait;
  encode(to: MessageWriter, id: number): MessageWriter;
  /** Gets a `Conflict`, a `Skipped`, or an `Ok` with the reader positioned at the result. */
  onAnswer(message: MessageReader): void;
  onProgress?(message: MessageReader): void;
  onFail(error: MillraceError, cause: FailureCause): void;
}

/**
 * Sends an edge's one-off requests to its origin. Requests that are queued during an outage are sent in order after the
 * reconnect, or fail with `UNAVAILABLE` after `limits.outageMs`.
 */
export class OriginRequests {
  readonly #session: Session;
  readonly #outageMs: number;
  #queued: RequestExchange[] = [];
  /** By name: a request whose check is under way, and the requests behind it. */
  readonly #awaitingCheck = new Map<string, RequestExchange[]>();
  #deadlineTimer: NodeJS.Timeout | undefined;

  constructor(session: Session, outageMs: number) {
    this.#session = session;
    this.#outageMs = outageMs;
  }

  /** Returns the request's id. */
  send(request: OriginRequest): number {
    const exchange = new RequestExchange(this.#session, request, this.#onLost);
    this.#dispatch(exchange);
    return exchange.id;
  }

  /** Stops waiting for the answer to a request that has been sent. Returns the request, unless it has ended already. */
  forget(id: number): OriginRequest | undefined {
    const { exchanges } = this.#session;
    const exchange = exchanges.get(id) as RequestExchange | undefined;
    exchanges.delete(id);
    return exchange?.request;
  }

  /** Also cancels the request on the origin. */
  cancel(id: number): void {
    const { outgoing } = this.#session;
    if (this.forget(id)) outgoing.sendNow(encodeDrop(outgoing.writer, id));
  }

  /** Sends the waiting requests, once the edge has attached again. */
  resume(): void {
    for (const exchange of this.#queued.splice(0)) this.#dispatch(exchange);
  }

  /** Discards the queued requests without answering them. */
  close(): void {
    clearTimeout(this.#deadlineTimer);
    this.#queued = [];
  }

  #dispatch(exchange: RequestExchange): void {
    const { request, id } = exchange;
    const { outgoing } = this.#session;
    const queue = this.#awaitingCheck.size > 0 && this.#awaitingCheck.get(request.name ?? '');
    if (queue) return void queue.push(exchange);
    if (!outgoing.isOnline) {
      if (request.whenOffline !== 'fail') return this.#enqueue(exchange);
      return request.onFail(new MillraceError('UNAVAILABLE', "The edge's origin is away"), 'unsent');
    }
    try {
      const checked = request.check?.();
      if (checked) return void this.#awaitCheck(exchange, checked);
      outgoing.sendNow(request.encode(outgoing.writer, id), request.name);
      this.#session.exchanges.set(id, exchange);
    } catch (error) {
      queueMicrotask(() => request.onFail(error as MillraceError, 'unsent'));
    }
  }

  async #awaitCheck(exchange: RequestExchange, checked: Promise<void>): Promise<void> {
    const exchanges = [exchange];
    const name = exchange.request.name!;
    this.#awaitingCheck.set(name, exchanges);
    await checked.catch(() => {});
    this.#awaitingCheck.delete(name);
    for (const each of exchanges) this.#dispatch(each);
  }

  readonly #onLost = (exchange: RequestExchange): void => {
    if (exchange.request.whenOffline === 'repeat') return this.#enqueue(exchange);
    const message = 'The edge lost its origin before the answer came, so the outcome is not known';
    exchange.request.onFail(new MillraceError('OUTCOME_UNKNOWN', message), 'lost');
  };

  #enqueue(exchange: RequestExchange): void {
    exchange.deadline ||= performance.now() + this.#outageMs;
    this.#queued.push(exchange);
    this.#deadlineTimer ??= setTimeout(this.#failOverdue, DEADLINE_CHECK_MS).unref();
  }

  readonly #failOverdue = (): void => {
    const now = performance.now();
    const overdue = this.#queued.filter(({ deadline }) => deadline <= now);
    if (overdue.length > 0) this.#queued = this.#queued.filter(({ deadline }) => deadline > now);
    this.#deadlineTimer = this.#queued.length > 0 ? this.#deadlineTimer!.refresh() : undefined;
    const message = `The edge's origin could not be reached for ${this.#outageMs} ms (limits.outageMs)`;
    for (const { request } of overdue) {
      request.onFail(new MillraceError('UNAVAILABLE', message, { topic: request.name }), 'unsent');
    }
  };
}

/** Routes the origin's replies to a request, and removes itself from the session after the final one. */
class RequestExchange implements Exchange {
  readonly id: number;
  readonly request: OriginRequest;
  /** When the request times out, as a time of `performance.now()`. It is 0 until the request is first queued. */
  deadline = 0;

  readonly #session: Session;
  readonly #onLost: (exchange: RequestExchange) => void;

  constructor(session: Session, request: OriginRequest, onLost: (exchange: RequestExchange) => void) {
    this.id = session.nextId();
    this.request = request;
    this.#session = session;
    this.#onLost = onLost;
  }

  onOk(result: MessageReader): void {
    this.#end().onAnswer(result);
  }

  onMessage(message: MessageReader): void {
    if (message.type === MessageType.Progress) this.request.onProgress?.(message);
    else this.#end().onAnswer(message);
  }

  onFail(error: MillraceError): void {
    this.#end().onFail(error, 'refused');
  }

  onLost(): void {
    this.#end();
    this.#onLost(this);
  }

  #end(): OriginRequest {
    this.#session.exchanges.delete(this.id);
    return this.request;
  }
}
