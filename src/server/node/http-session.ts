import { randomBytes } from 'node:crypto';
import { decodeBye, decodeFail, MessageType } from '../../protocol/codec.generated.ts';
import { errorOf, MillraceError } from '../../protocol/errors.ts';
import { MessageReader, type Span } from '../../protocol/message-reader.ts';
import { MessageWriter } from '../../protocol/message-writer.ts';
import type { Config } from '../config/config.ts';
import { Connection, type ConnectionOutput, type ConnectionSource } from '../connection/connection.ts';
import type { Dispatcher } from '../connection/dispatcher.ts';
import type { NodeParts } from '../connection/node-parts.ts';
import { NO_HANDLE } from '../core/addon.ts';
import type { Logins } from '../features/logins/handler.ts';
import { IndexedSet, type Indexed } from '../support/indexed-set.ts';
import { pooledCopy } from '../support/pooled-copy.ts';
import { SLICE_BYTES } from '../support/slices.ts';
import { waitAtMost } from '../support/timers.ts';
import type { Wait } from '../support/wait.ts';

const ANSWERS: ReadonlySet<number> = new Set([MessageType.Ok, MessageType.Conflict, MessageType.Skipped]);

const writer = new MessageWriter();
/** Kept for as long as the writer keeps its memory, since a new reader has to make a `DataView`. */
let reader = new MessageReader(writer.bytes);

/** How long a shutdown waits for requests that are under way. */
const FINISH_MS = 1000;
/** Ids are mixed into stamps as 32-bit words. */
const MAX_IDS = 2 ** 31;
/** How many sessions may hold a large result of a read, which has yet to become a reply. */
const MAX_LARGE_READS = 4;

/** A message that has an answer. */
export interface SessionRequest {
  encode(to: MessageWriter, id: number): MessageWriter;
  /** For a write whose id must be the same in every request. Otherwise the session chooses one. */
  readonly id?: number | undefined;
  /** Whether it only reads, so that sending it again is harmless. */
  readonly isRead?: boolean;
  /** Gets each `Members` that comes before the answer. */
  onPage?(page: MessageReader): void;
}

interface PendingRequest {
  readonly id: number;
  readonly request: SessionRequest;
  readonly resolve: (answer: MessageReader) => void;
  readonly reject: (error: MillraceError) => void;
}

/**
 * A connection for the length of one HTTP request. Its messages reach the features as any client's do, but bypass the
 * core. So it makes one request at a time, cannot subscribe, and must send only values that have been checked already.
 */
export class HttpSession implements ConnectionOutput, Indexed {
  readonly handle = NO_HANDLE;
  readonly connection: Connection;
  readonly identity: HttpIdentity;
  index = -1;
  readonly #dispatcher: Dispatcher;
  readonly #onEnd: (session: HttpSession, isSettled: boolean) => void;
  readonly #largeReads: LargeReads;
  #pending: PendingRequest | undefined;
  /** Set once the session has failed. All later requests fail with this error. */
  #failure: MillraceError | undefined;

  constructor(
    connect: (output: ConnectionOutput) => Connection,
    identity: HttpIdentity,
    dispatcher: Dispatcher,
    largeReads: LargeReads,
    onEnd: (session: HttpSession, isSettled: boolean) => void,
  ) {
    this.connection = connect(this);
    this.identity = identity;
    this.#dispatcher = dispatcher;
    this.#largeReads = largeReads;
    this.#onEnd = onEnd;
  }

  /** Resolves with the answer, with the reader positioned after the id. Rejects if the answer is a `Fail`. */
  request(request: SessionRequest): Promise<MessageReader> {
    const due = this.connection.rateLimiter?.due();
    if (due) return due.then(() => this.request(request));
    return new Promise((resolve, reject) => {
      this.check();
      const id = request.id ?? ++this.identity.lastId;
      const message = request.encode(writer.clear(), id);
      this.#pending = { id, request, resolve, reject };
      void this.#dispatch(message);
    });
  }

  /**
   * Sends a message that has no answer. Wait for any returned promise before sending more. If the message fails, so do
   * all later ones.
   */
  notify(encode: (to: MessageWriter) => MessageWriter): Wait {
    const due = this.connection.rateLimiter?.due();
    if (due) return due.then(() => this.notify(encode));
    this.check();
    return this.#dispatch(encode(writer.clear()));
  }

  /** Throws if the session was cut short. */
  check(): void {
    if (this.#failure) throw this.#failure;
  }

  /** Fails the pending request with `error` and ends the connection, which cancels any call. */
  cancel(error: MillraceError): void {
    this.#fail(error);
    this.connection.end('left');
  }

  /** Lets another session have a large result. `end` does this too. */
  endLargeRead(): void {
    this.#largeReads.leave(this);
  }

  /** Must be called exactly once. */
  end(): void {
    this.endLargeRead();
    this.connection.end('left');
    this.#onEnd(this, !this.#failure && !this.#pending);
  }

  send({ bytes, start, end }: Span): void {
    const pending = this.#pending;
    const view = new MessageReader(bytes).moveTo(start);
    const isAwaited = pending && view.hasUint && view.uint() === pending.id;
    if (isAwaited && pending.request.isRead && view.type === MessageType.Ok && end - start > SLICE_BYTES) {
      // The result is dropped, and read again in the session's turn.
      const turn = this.#largeReads.enter(this);
      if (turn) return void turn.then(() => this.#repeat(pending));
    }
    const message = new MessageReader(pooledCopy(bytes, start, end)).moveTo(0);
    if (isAwaited) message.uint();
    if (message.type === MessageType.Fail) {
      const error = errorOf(decodeFail(message));
      if (!isAwaited) return this.#fail(error);
      this.#pending = undefined;
      pending.reject(error);
    } else if (isAwaited && ANSWERS.has(message.type)) {
      this.#pending = undefined;
      pending.resolve(message);
    } else if (isAwaited && message.type === MessageType.Members) {
      pending.request.onPage?.(message);
    }
  }

  /** A list of several pages is a large result too, so its later pages wait for the session's turn. */
  notifyWhenDrained(): void {
    const turn = this.#pending?.request.onPage && this.#largeReads.enter(this);
    const onDrained = (): void => this.connection.onDrained([]);
    if (turn) void turn.then(onDrained);
    else setImmediate(onDrained);
  }

  close(_status: number, _reason: string, bye: Uint8Array): void {
    const { code, message } = decodeBye(new MessageReader(bye).moveTo(0)).bye;
    if (!this.#pending || this.#pending.request.isRead) return this.#fail(new MillraceError(code, message));
    this.#fail(new MillraceError('OUTCOME_UNKNOWN', `${message}. The request may or may not have taken effect`));
  }

  #repeat(pending: PendingRequest): void {
    if (this.#pending === pending) this.request(pending.request).then(pending.resolve, pending.reject);
  }

  #fail(error: MillraceError): void {
    this.#failure ??= error;
    this.#pending?.reject(error);
    this.#pending = undefined;
  }

  #dispatch(fields: MessageWriter): Wait {
    if (reader.bytes !== fields.end().bytes) reader = new MessageReader(fields.bytes);
    const message = reader.moveTo(0);
    this.connection.rateLimiter?.spend(message.end);
    return this.#dispatcher.dispatch(this.connection, message);
  }
}

/** Admits `MAX_LARGE_READS` sessions at a time, in the order in which they ask. */
class LargeReads {
  readonly #admitted = new Set<HttpSession>();
  readonly #waiting = new Map<HttpSession, () => void>();

  /** Returns a promise if the session has to wait. It never settles if the session leaves or asks again first. */
  enter(session: HttpSession): Wait {
    if (this.#admitted.size < MAX_LARGE_READS) this.#admitted.add(session);
    if (!this.#admitted.has(session)) return new Promise((resolve) => this.#waiting.set(session, resolve));
  }

  leave(session: HttpSession): void {
    if (this.#admitted.size === 0) return;
    if (!this.#admitted.delete(session)) return void this.#waiting.delete(session);
    const [next, admit] = this.#waiting.entries().next().value ?? [];
    if (!next) return;
    this.#waiting.delete(next);
    this.#admitted.add(next);
    // In a later turn, or a chain of reads that are answered from memory would run without a break.
    setImmediate(admit!);
  }
}

/** The HTTP requests that a node is working on. */
export class HttpSessions {
  readonly #parts: NodeParts;
  readonly #logins: Logins;
  readonly #open = new IndexedSet<HttpSession>();
  readonly #largeReads = new LargeReads();
  readonly #spareIdentities: HttpIdentity[] = [];
  /** By key: resolves when the last step queued by `runExclusive` has finished. Never rejects. */
  readonly #lastSteps = new Map<string, Promise<void>>();
  #onEmpty: (() => void) | undefined;

  constructor(parts: NodeParts, logins: Logins) {
    this.#logins = logins;
    this.#parts = parts;
  }

  /** The node's settings. On an edge, their `topics` are the origin's. */
  get config(): Config {
    return this.#parts.config;
  }

  /** Opens a session, which must then `logIn`. */
  begin(source: ConnectionSource): HttpSession {
    const { config, log, dispatcher } = this.#parts;
    const session = new HttpSession(
      (output) => new Connection(output, source, config.limits, log, [this.#logins]),
      this.#spareIdentities.pop() ?? new HttpIdentity(),
      dispatcher,
      this.#largeReads,
      this.#remove,
    );
    this.#open.add(session);
    return session;
  }

  /** Fails with a `LoginError`. */
  logIn({ connection, identity }: HttpSession, token: string | undefined): Wait {
    const admission = this.#logins.admit(connection, identity.clientId, token);
    if (!connection.isLoggedIn) connection.expectLogin();
    return admission;
  }

  /** Runs `step` once the earlier steps with the same key are over. */
  runExclusive<T>(key: string, step: () => Promise<T>): Promise<T> {
    const result = this.#lastSteps.get(key)?.then(step) ?? step();
    const onFinished = (): void => {
      if (this.#lastSteps.get(key) === finished) this.#lastSteps.delete(key);
    };
    const finished = result.then(onFinished, onFinished);
    this.#lastSteps.set(key, finished);
    return result;
  }

  /** Gives the sessions a moment to finish, and fails those that do not. */
  async close(): Promise<void> {
    if (this.#open.items.length === 0) return;
    await waitAtMost(FINISH_MS, (done) => (this.#onEmpty = done));
    for (const { connection } of this.#open.items.slice()) connection.close('shutdown');
  }

  readonly #remove = (session: HttpSession, isSettled: boolean): void => {
    this.#open.delete(session);
    // An identity with a write under way is not reused. Once a later write id was applied, the pending write would be
    // taken for a duplicate.
    if (isSettled && session.identity.lastId < MAX_IDS) this.#spareIdentities.push(session.identity);
    if (this.#open.items.length === 0) this.#onEmpty?.();
  };
}

/**
 * The client id and the write ids that an HTTP session uses. A record remembers each client that has written to it, so
 * sessions that follow one another reuse an identity, and look like one client that sends its writes in turn.
 */
export class HttpIdentity {
  readonly clientId = randomBytes(15).toString('base64url');
  lastId = 0;
}
