import { hash, randomInt } from 'node:crypto';
import {
  decodeWriteHeader,
  encodeConflict,
  encodeOk,
  encodeSkipped,
  encodeWriteResult,
  MessageType,
} from '../../../protocol/codec.generated.ts';
import { MillraceError, withTopic } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { checkTtl, Condition, type WriteType } from '../../../protocol/records.ts';
import { NO_REPLY, type User } from '../../../protocol/session.ts';
import { valueTooLarge } from '../../../protocol/values.ts';
import type { Access } from '../../access/access.ts';
import type { Limits } from '../../config/limits.ts';
import type { CheckedActor } from '../../connection/adapter-registration.ts';
import { compose, type Connection, type ConnectionState } from '../../connection/connection.ts';
import { hasDeclaredFields } from '../../connection/dispatcher.ts';
import { WriteBacklog, type WriteLoad } from '../../connection/write-backlog.ts';
import { pooledCopy } from '../../support/pooled-copy.ts';
import type { Wait } from '../../support/wait.ts';
import { ONE_OFF_WRITER, type RecordSnapshot, type Write, type Writer } from './adapter.ts';

/** A write as it came over a connection. */
export interface ReceivedWrite extends Write {
  /** The id to answer under: the write's own, or that of the edge's request which carried it. */
  readonly replyId: number;
}

/** The types of the messages that carry a write. */
export const WRITE_TYPES: readonly number[] = [
  MessageType.Put,
  MessageType.Patch,
  MessageType.Delete,
  MessageType.ExpiringPut,
  MessageType.ExpiringPatch,
];

/** The fields of an edge's `Request` that come before the write's own. */
const EDGE_FIELDS = 4;

/**
 * Reads and checks a message of `WRITE_TYPES`, from its header on. `requestId` is for a write that an edge relays.
 */
export function decodeWrite(
  writer: Writer,
  messageType: number,
  message: MessageReader,
  limits: Limits,
  requestId?: number,
): ReceivedWrite {
  const { id, name, previous, epoch, age, condition, expected } = decodeWriteHeader(message, limits);
  const hasRightFields = hasDeclaredFields(message, messageType, requestId === undefined ? 0 : EDGE_FIELDS);
  if (!hasRightFields || id === NO_REPLY || condition > Condition.Stamp) {
    throw new MillraceError('INVALID_MESSAGE', 'The fields of the write do not fit its type', { topic: name });
  }
  let type = messageType as WriteType;
  let ttl: number | undefined;
  if (messageType === MessageType.ExpiringPut || messageType === MessageType.ExpiringPatch) {
    type = messageType === MessageType.ExpiringPut ? MessageType.Put : MessageType.Patch;
    ttl = message.uint();
    if (ttl > 0) checkTtl(ttl);
  }
  if (type === MessageType.Put && message.end - message.position > limits.valueBytes)
    throw valueTooLarge(limits.valueBytes, name);
  const body = pooledCopy(message.bytes, message.position, message.end);
  return {
    writer,
    type,
    id,
    name,
    previous,
    epoch,
    age,
    condition: condition as Condition,
    expected,
    ttl,
    body,
    replyId: requestId ?? id,
  };
}

/** Sends the outcomes of one client's writes over a connection: the client's own, or that of its edge. */
export abstract class ConnectionWriter implements Writer {
  readonly writerId: string;
  readonly seed: number;
  readonly connection: Connection;

  readonly #client: CheckedActor;

  constructor(connection: Connection, client: CheckedActor, writerId: string, seed: number) {
    this.connection = connection;
    this.#client = client;
    this.writerId = writerId;
    this.seed = seed;
  }

  get user(): User {
    return this.#client.user;
  }

  get clientId(): string {
    return this.#client.clientId;
  }

  get access(): Access {
    return this.#client.access;
  }

  abstract onApplied(write: ReceivedWrite, version: number, isCovered: boolean): void;
  /** Called once for each write. */
  protected onAnswered(_write: Write): void {}

  onConflict(write: ReceivedWrite, { version, stamp, value }: RecordSnapshot): void {
    if (!this.connection.stateOf(ConflictBudget).spend(value?.length ?? 0)) return this.onSkipped(write);
    this.connection.send(encodeConflict(compose(), write.replyId, version, stamp, value));
    this.onAnswered(write);
  }

  onSkipped(write: ReceivedWrite): void {
    this.connection.send(encodeSkipped(compose(), write.replyId));
    this.onAnswered(write);
  }

  onRefused(write: ReceivedWrite, error: unknown): void {
    this.connection.fail(write.replyId, withTopic(write.name, error));
    this.onAnswered(write);
  }
}

/**
 * Answers the writes of a connection's own client, and stops reading from it while too many have no answer. A write
 * that has reached the node is applied even if the client leaves.
 */
export class ClientWriter extends ConnectionWriter implements ConnectionState {
  /** Called with the record's name after a write is confirmed, or after the last of several in a row. */
  onConfirmed: ((name: string) => void) | undefined;
  readonly backlog: WriteBacklog;

  /** `isSentOnce` says that nobody will send any of its writes again, so that the store need not remember them. */
  constructor(connection: Connection, load: WriteLoad, isSentOnce: boolean) {
    const { clientId, user, writerKey } = connection;
    const identity = writerKey ?? (isSentOnce ? undefined : clientId + user.id);
    const writerId = identity === undefined ? ONE_OFF_WRITER : hash('sha256', identity, 'base64url').slice(0, 16);
    // All writes with an idempotency key have the same id, so only their seeds make their stamps differ.
    super(connection, connection, writerId, writerKey === undefined ? seedOf(clientId) : randomInt(2 ** 31));
    this.backlog = new WriteBacklog(load);
  }

  /** Counts a write until it is answered. The connection's later messages must wait for any returned promise. */
  count(write: Write): Wait {
    return this.backlog.add(write.body.length);
  }

  onApplied(write: ReceivedWrite, version: number, isCovered: boolean): void {
    if (!isCovered) this.connection.send(encodeWriteResult(encodeOk(compose(), write.replyId), version));
    if (!isCovered) this.onConfirmed?.(write.name);
    this.onAnswered(write);
  }

  release(): void {}

  protected override onAnswered(write: Write): void {
    this.backlog.remove(write.body.length);
  }
}

/**
 * Each `Conflict` carries the record's value, so many at once could make a slow reader of any connection. Past this
 * budget, and until the socket has drained, a conflicting write is answered with `Skipped` and is sent again.
 */
export class ConflictBudget implements ConnectionState {
  readonly #connection: Connection;
  #spentBytes = 0;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  static createState(connection: Connection): ConflictBudget {
    return new ConflictBudget(connection);
  }

  /** Returns false if the budget is used up. */
  spend(bytes: number): boolean {
    const maxBytes = this.#connection.limits.unsentBytes / 4;
    if (this.#spentBytes > maxBytes) return false;
    this.#spentBytes += bytes;
    if (this.#spentBytes > maxBytes) this.#connection.notifyWhenDrained();
    return true;
  }

  onDrained(): void {
    this.#spentBytes = 0;
  }
}

/** The `seed` of a client's stamps. It is the same on every node, since the client's id is. */
export function seedOf(clientId: string): number {
  return Buffer.from(clientId, 'base64url').readUInt32BE() >>> 1;
}
