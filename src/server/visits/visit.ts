import { randomBytes } from 'node:crypto';
import { MillraceError } from '../../protocol/errors.ts';
import { MessageReader, type Span } from '../../protocol/message-reader.ts';
import { MessageWriter } from '../../protocol/message-writer.ts';
import { PresenceMessage } from '../../protocol/presence.ts';
import { RecordMessage } from '../../protocol/records.ts';
import { readFailure, SessionMessage, type Bye } from '../../protocol/session.ts';
import type { Connection, Outlet } from '../connection/connection.ts';
import type { Dispatcher } from '../connection/dispatcher.ts';
import { NO_HANDLE } from '../core/addon.ts';
import { pooledCopy } from '../support/pooled-copy.ts';
import type { Wait } from '../support/wait.ts';

const ANSWERS: ReadonlySet<number> = new Set([SessionMessage.Ok, RecordMessage.Conflict, RecordMessage.Skipped]);

const writer = new MessageWriter();

/**
 * The client that a visit passes for. A record remembers each client that has written to it, so visits that follow one
 * another use the same one, as if a client sent its writes in turn.
 */
export class Guise {
  readonly clientId = randomBytes(15).toString('base64url');
  lastId = 0;
}

/** A message to send, less its id. */
export interface Question {
  readonly type: number;
  /** With the id, for the types whose handlers count them. */
  readonly fieldCount?: number;
  /** Whether it only reads, so that asking again is harmless. */
  readonly isRead?: boolean;
  write?(fields: MessageWriter): void;
  /** Gets the pages that come before the answer. */
  onPage?(fields: MessageReader): void;
}

interface Pending {
  readonly question: Question;
  resolve(answer: MessageReader): void;
  reject(error: MillraceError): void;
}

/**
 * A connection for the length of one HTTP request. Its messages reach the features as any client's do, but without the
 * core: it can ask one thing at a time, and cannot subscribe. What it sends must be sound, since no scanner looks.
 */
export class Visit implements Outlet {
  readonly handle = NO_HANDLE;
  readonly connection: Connection;
  readonly guise: Guise;
  readonly #dispatcher: Dispatcher;
  readonly #onEnd: (visit: Visit, isSettled: boolean) => void;
  #pending: Pending | undefined;
  /** Why it can do nothing more. */
  #failure: MillraceError | undefined;

  constructor(
    connect: (outlet: Outlet) => Connection,
    guise: Guise,
    dispatcher: Dispatcher,
    onEnd: (visit: Visit, isSettled: boolean) => void,
  ) {
    this.connection = connect(this);
    this.guise = guise;
    this.#dispatcher = dispatcher;
    this.#onEnd = onEnd;
  }

  /** Resolves with the answer, at the field after its id. A `Fail` rejects. */
  ask(question: Question): Promise<MessageReader> {
    const due = this.connection.allowance?.due();
    if (due) return due.then(() => this.ask(question));
    return new Promise((resolve, reject) => {
      this.check();
      const fields = writer.clear().begin(question.type).uint(++this.guise.lastId);
      question.write?.(fields);
      this.#pending = { question, resolve, reject };
      void this.#dispatch(fields, question.fieldCount ?? 0);
    });
  }

  /** Sends a message that has no id. The next must wait for the result. If it fails, so does all that follows. */
  tell(type: number, fieldCount: number, write: (fields: MessageWriter) => void): Wait {
    const due = this.connection.allowance?.due();
    if (due) return due.then(() => this.tell(type, fieldCount, write));
    this.check();
    write(writer.clear().begin(type));
    return this.#dispatch(writer, fieldCount);
  }

  /** Throws if the visit was cut short. */
  check(): void {
    if (this.#failure) throw this.#failure;
  }

  /** Gives up what was asked, which fails with `error`. A call is cancelled. */
  cancel(error: MillraceError): void {
    this.#fail(error);
    this.connection.end('left');
  }

  /** Must be called exactly once. */
  end(): void {
    this.connection.end('left');
    this.#onEnd(this, !this.#failure && !this.#pending);
  }

  send({ bytes, start, end }: Span): void {
    const message = new MessageReader(pooledCopy(bytes, start, end)).moveTo(0);
    const pending = this.#pending;
    const isAwaited = pending && message.hasUint && message.uint() === this.guise.lastId;
    if (message.type === SessionMessage.Fail) {
      message.rewind().skip();
      const error = readFailure(message);
      if (!isAwaited) return this.#fail(error);
      this.#pending = undefined;
      pending.reject(error);
    } else if (isAwaited && ANSWERS.has(message.type)) {
      this.#pending = undefined;
      pending.resolve(message);
    } else if (isAwaited && message.type === PresenceMessage.Members) {
      pending.question.onPage?.(message);
    }
  }

  notifyWhenDrained(): void {
    setImmediate(() => this.connection.onDrained([]));
  }

  close(_status: number, _reason: string, farewell: Uint8Array): void {
    const { code, message } = new MessageReader(farewell).moveTo(0).trusted<Bye>();
    if (!this.#pending || this.#pending.question.isRead) return this.#fail(new MillraceError(code, message));
    this.#fail(new MillraceError('OUTCOME_UNKNOWN', `${message}. The request may or may not have taken effect`));
  }

  #fail(error: MillraceError): void {
    this.#failure ??= error;
    this.#pending?.reject(error);
    this.#pending = undefined;
  }

  #dispatch(fields: MessageWriter, fieldCount: number): Wait {
    const message = new MessageReader(fields.end().bytes).moveTo(0);
    this.connection.allowance?.spend(message.end);
    return this.#dispatcher.dispatch(this.connection, message, fieldCount);
  }
}
