import { FIELD_COUNTS, MessageType } from '../../protocol/codec.generated.ts';
import { MillraceError } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { NO_REPLY } from '../../protocol/session.ts';
import type { Wait } from '../support/wait.ts';
import type { Connection } from './connection.ts';

/** The messages with options, which are decoded in one go. No client needs nearly as many bytes for them. */
const DECODED_TYPES: ReadonlySet<number> = new Set([
  MessageType.Hello,
  MessageType.Renew,
  MessageType.Subscribe,
  MessageType.Watch,
  MessageType.Follow,
]);
const MAX_DECODED_BYTES = 128 * 1024;

/**
 * Handles one type of message. The message is valid until the handler returns. If it returns a promise, the
 * connection's later messages wait for that. What it throws or rejects with goes to the client, under the message's id.
 */
export type MessageHandler = (connection: Connection, message: MessageReader) => Wait;

/** Replaces `Connection.refuse` for one type of message. `number` is the message's first field. */
export type RefusalHandler = (connection: Connection, number: number, error: unknown) => Wait;

/** Routes each message to the handler of its type. If a handler fails, the client gets the error as a `Fail`. */
export class Dispatcher {
  /** If set, sees each message before its handler does. If it throws, the message is refused. */
  onMessage: ((message: MessageReader) => void) | undefined;
  readonly #handlers: MessageHandler[] = Array.from({ length: 256 }, () => refuseUnknown);
  readonly #refusalHandlers = new Map<number, RefusalHandler>();
  readonly #registrationTypes = new Set<number>();

  on(type: number, handler: MessageHandler): void {
    this.#handlers[type] = handler;
  }

  /** Needed for a message whose first field is not an id of the client's, so that no `Fail` may be sent under it. */
  onRefusal(type: number, handler: RefusalHandler): void {
    this.#refusalHandlers.set(type, handler);
  }

  /** Answers a message of `type` that could not be handled. */
  refuse(connection: Connection, type: number, id: number, error: unknown): Wait {
    const handler = this.#refusalHandlers.get(type);
    return handler ? handler(connection, id, error) : connection.refuse(id, error);
  }

  /**
   * Like `on`, for a handler that only decodes its message and calls `connection.register`. Since `register` keeps the
   * order itself, consecutive messages of such types may wait for async rules concurrently.
   */
  onRegistration(type: number, handler: MessageHandler): void {
    this.on(type, handler);
    this.#registrationTypes.add(type);
  }

  isRegistration(type: number): boolean {
    return this.#registrationTypes.has(type);
  }

  /** Never throws or rejects. */
  dispatch(connection: Connection, message: MessageReader): Wait {
    if (!connection.isLoggedIn && message.type !== MessageType.Hello) return connection.close('noHello');
    connection.messagesIn++;
    const bytes = message.end - message.start;
    connection.bytesIn += bytes;
    try {
      if (bytes > MAX_DECODED_BYTES || this.onMessage) this.#inspect(message, bytes);
      const wait = this.#handlers[message.type]!(connection, message);
      if (wait) return this.#refuseIfRejected(wait, connection, message.type, idOf(message));
    } catch (error) {
      return this.refuse(connection, message.type, idOf(message), error);
    }
  }

  #inspect(message: MessageReader, bytes: number): void {
    if (bytes > MAX_DECODED_BYTES && DECODED_TYPES.has(message.type)) throw tooLargeToDecode();
    this.onMessage?.(message);
    message.rewind();
  }

  #refuseIfRejected(wait: Promise<void>, connection: Connection, type: number, id: number): Promise<void> {
    return wait.catch((error: unknown) => this.refuse(connection, type, id, error));
  }
}

/** The id of a message whose first field is valid MessagePack, or `NO_REPLY` if that field is no id. */
export function idOf(message: MessageReader): number {
  return message.rewind().hasUint ? message.uint() : NO_REPLY;
}

function tooLargeToDecode(): MillraceError {
  return new MillraceError('LIMIT_EXCEEDED', `A message with options can have ${MAX_DECODED_BYTES} bytes`);
}

function refuseUnknown(_connection: Connection, { type }: MessageReader): never {
  throw new MillraceError('UNKNOWN_MESSAGE', `This node does not know messages of type 0x${type.toString(16)}`);
}

/** Whether a message has exactly the fields that are declared for `type`, after the first `skipped`. */
export function hasDeclaredFields(message: MessageReader, type = message.type, skipped = 0): boolean {
  const declared = FIELD_COUNTS[type];
  return declared == null || message.fieldCount === skipped + declared;
}
