import { MillraceError } from '../../../protocol/errors.ts';
import type { Limits } from '../../config/limits.ts';
import type { HttpSession } from '../../node/http-session.ts';
import type { Node } from '../../node/node.ts';
import { inSlices, type Work } from '../../support/slices.ts';
import type { Holder, HttpBudget } from '../http-budget.ts';
import { HttpError } from '../replies.ts';
import type { HttpRequest, Reply } from '../request.ts';
import { runningNode, type RouteContext, type RouteHandler } from '../route.ts';
import { bearerOf, sourceOf } from './cors.ts';
import { Idempotency } from './idempotency.ts';
import { parseList, parseValue, type ListFormat, type ParsedValue } from './input.ts';

/** The sender of one HTTP request, who is logged in until the request is answered. */
export class HttpCaller {
  readonly request: HttpRequest;
  readonly node: Node;
  readonly session: HttpSession;
  readonly limits: Limits;
  /** Set if the request has an `Idempotency-Key`. Its write then takes its id and epoch from here. */
  idempotency: Idempotency | undefined;
  readonly #budget: HttpBudget;
  #bodyBytes = 0;
  #heldBytes = 0;

  constructor(request: HttpRequest, node: Node, session: HttpSession, budget: HttpBudget) {
    this.#budget = budget;
    this.request = request;
    this.node = node;
    this.session = session;
    this.limits = session.connection.limits;
  }

  get bodyBytes(): number {
    return this.#bodyBytes;
  }

  /** The body as the MessagePack of a value for `name`, or `undefined` if it is empty. */
  readValue(name: string): Promise<ParsedValue | undefined> {
    return this.#read((body) => parseValue(body, name, this.limits));
  }

  readList<T>(format: ListFormat<T>): Promise<T[]> {
    return this.#read((body) => parseList(body, format, this.limits));
  }

  /** Runs work on an input of `bytes`. The requests that one socket pipelines take turns with those of others. */
  inSlices<T>(bytes: number, work: Work<T>): T | Promise<T> {
    return inSlices(bytes, work, this.request.socket);
  }

  /** Counts memory against `limits.bufferedBytes` until the reply, as the body does. Returns whether it fits. */
  hold(bytes: number): boolean {
    const fits = this.#budget.reserve(this.session.connection.user.id, bytes);
    if (fits) this.#heldBytes += bytes;
    return fits;
  }

  /** Reads the body and parses it. It counts against `limits.bufferedBytes` until the reply. */
  async #read<T>(parse: (body: Buffer) => Work<T>): Promise<T> {
    const { request, limits } = this;
    if (Number(request.headers['content-length']) > limits.batchBytes) throw bodyTooLarge(limits);
    if ((request.headers['content-encoding'] ?? 'identity') !== 'identity') {
      throw new HttpError(415, 'INVALID_VALUE', 'The body must not be compressed');
    }
    let upload: Holder | undefined;
    let body;
    try {
      body = await request.readBody(limits.batchBytes, (bytes, holder) => {
        this.#bodyBytes += bytes;
        return this.#budget.addChunk((upload = holder), bytes);
      });
    } finally {
      if (upload) this.#budget.remove(upload);
    }
    if (body && this.hold(body.length)) {
      this.#bodyBytes = body.length;
      this.idempotency?.addBody(body);
      return this.inSlices(body.length, parse(body));
    }
    if (this.#bodyBytes > limits.batchBytes) throw bodyTooLarge(limits);
    throw new MillraceError('UNAVAILABLE', 'The node holds too many bodies (limits.bufferedBytes): try again');
  }

  /** From this call on, the session is cancelled if the caller disconnects. */
  cancelOnDisconnect(): void {
    this.request.onAbandoned(() => this.session.cancel(new MillraceError('ABORTED', 'The caller has gone')));
  }

  end(): void {
    if (this.#heldBytes > 0) this.#budget.release(this.session.connection.user.id, this.#heldBytes);
    this.session.end();
  }
}

/** Wraps `handle` with the origin check, the login and the rate limit, all of which come before any body is read. */
export function loggedIn(
  handle: (caller: HttpCaller, rest: string, context: RouteContext) => Reply | Promise<Reply>,
): RouteHandler {
  return async (request, context, rest) => {
    const source = sourceOf(request, context.config);
    const node = runningNode(context);
    const session = node.httpSessions.begin(source);
    const caller = new HttpCaller(request, node, session, context.budget);
    try {
      const admission = node.httpSessions.logIn(session, bearerOf(request));
      if (admission) await admission;
      session.check();
      const earlyMs = session.connection.rateLimiter?.msUntilDue ?? 0;
      if (earlyMs > 0) throw rateLimited(earlyMs);
      const { connection } = session;
      caller.idempotency = Idempotency.of(request);
      // Without `auth`, a caller's user differs from node to node, so all callers share their keys.
      connection.writerKey = caller.idempotency?.writerKeyFor(context.config.auth ? connection.user.id : undefined);
      return await handle(caller, rest, context);
    } finally {
      caller.end();
    }
  };
}

/** Like `loggedIn`, and lets only admins reach `handle`. */
export function adminOnly(handle: Parameters<typeof loggedIn>[0]): RouteHandler {
  return loggedIn((caller, rest, context) => {
    if (!caller.session.connection.isAdmin) throw new MillraceError('DENIED', 'Only admins may use this route');
    return handle(caller, rest, context);
  });
}

function bodyTooLarge({ batchBytes }: Limits): MillraceError {
  return new MillraceError('LIMIT_EXCEEDED', `The body is larger than ${batchBytes} bytes (limits.batchBytes)`);
}

function rateLimited(earlyMs: number): HttpError {
  const message = 'The user has sent too much (limits.messagesPerSecond, limits.bytesPerSecond): wait and try again';
  return new HttpError(429, 'LIMIT_EXCEEDED', message, { headers: { 'retry-after': `${Math.ceil(earlyMs / 1000)}` } });
}
