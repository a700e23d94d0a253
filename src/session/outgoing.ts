import { unsupported } from '../protocol/capabilities.ts';
import { MillraceError } from '../protocol/errors.ts';
import { MessageWriter } from '../protocol/message-writer.ts';
import { ENVELOPE_BYTES, type Welcome } from '../protocol/session.ts';
import { valueTooLarge } from '../protocol/values.ts';
import { readClock } from './clock.ts';
import type { ClientSocket } from './socket.ts';

/** A batch goes out at this size without waiting for the end of the task, so that it fits any `limits.batchBytes`. */
const BATCH_BYTES = ENVELOPE_BYTES;
/** The memory of one queued message, beyond its bytes. */
const ENTRY_BYTES = 128;

/**
 * A session's output. With a connection, all messages of one task go out as one batch. Without one, they queue in
 * order. A new message is refused if `queueBytes` are already waiting, if it is too large for the node, or if it needs
 * a capability that the node lacks.
 */
export class Outgoing {
  readonly #queueBytes: number;
  readonly #batch = new MessageWriter();
  readonly #queue = new Set<QueuedMessage>();
  #queuedBytes = 0;
  #reservedBytes = 0;
  #socket: ClientSocket | undefined;
  #valueBytes = Infinity;
  #capabilities: readonly string[] = [];
  /** The bytes that the socket had not yet sent when the current batch began. */
  #socketBytes = 0;
  #batchTime: number | undefined;

  constructor(queueBytes: number) {
    this.#queueBytes = queueBytes;
  }

  get isOnline(): boolean {
    return this.#socket !== undefined;
  }

  /** One reading of `readClock` for the whole batch. Get it between `writer` and sending the message. */
  get batchTime(): number {
    return (this.#batchTime ??= readClock());
  }

  /** Encode one message into this writer, and pass the writer to `send` or `sendNow`. */
  get writer(): MessageWriter {
    if (this.#batch.length === 0) {
      this.#socketBytes = this.#socket?.unsentBytes ?? 0;
      this.#batchTime = undefined;
    }
    return this.#batch;
  }

  /** Sends the message, or queues it and returns its entry. Throws if the queue is full, or as `sendNow` does. */
  send(message: MessageWriter, topic: string | undefined, listener: QueueListener): QueuedMessage | undefined {
    const { messageBytes, capability } = message;
    this.#checkSize(messageBytes, topic);
    // The session's own messages have no topic. They are let through, since `flush` is the way out of a full queue.
    if (topic !== undefined) this.#checkQueueSpace(messageBytes, topic);
    if (this.#socket) {
      this.sendNow(message, topic);
      return undefined;
    }
    const queued = { capability, bytes: message.end().take(), topic, listener };
    this.#queue.add(queued);
    this.#queuedBytes += queued.bytes.length + ENTRY_BYTES;
    return queued;
  }

  /**
   * Sends the message however full the queue is, or drops it if there is no connection. Throws if it is too large, or
   * needs a capability that the node lacks.
   */
  sendNow(message: MessageWriter, topic?: string): void {
    if (!this.#socket) return;
    this.#checkSendable(message.capability, message.messageBytes, topic);
    const wasEmpty = message.length === 0;
    message.end();
    this.#scheduleFlush(wasEmpty);
  }

  /** Throws if a capability is given and the connected node lacks it. */
  require(capability: string | undefined, topic: string | undefined): void {
    if (capability && !this.#capabilities.includes(capability)) throw unsupported(capability, topic);
  }

  /**
   * Counts memory that a feature holds for sending against the queue, until `unreserve`. Throws if the queue is full.
   */
  reserve(bytes: number, topic: string | undefined): void {
    this.#checkQueueSpace(bytes, topic);
    this.#reservedBytes += bytes;
  }

  unreserve(bytes: number): void {
    this.#reservedBytes -= bytes;
  }

  withdraw(queued: QueuedMessage): void {
    if (this.#queue.delete(queued)) this.#queuedBytes -= queued.bytes.length + ENTRY_BYTES;
  }

  /** Starts using `socket`. What `restore` sends goes ahead of the queued messages. */
  open(socket: ClientSocket, { limits, capabilities = [] }: Welcome, restore: () => void): void {
    this.#socket = socket;
    this.#valueBytes = limits.valueBytes;
    this.#capabilities = capabilities;
    restore();
    for (const queued of this.#queue) {
      this.withdraw(queued);
      try {
        if (queued.listener.encodeAgain) this.sendNow(queued.listener.encodeAgain(this.writer), queued.topic);
        else this.#sendQueued(queued);
        queued.listener.onSent();
      } catch (error) {
        // Deferred, so that what the application sends in response cannot overtake the rest of the queue.
        queueMicrotask(() => queued.listener.onRefused(error));
      }
    }
  }

  /** Sends the current batch now. */
  readonly flush = (): void => {
    if (this.#batch.length > 0) this.#socket?.send(this.#batch.take());
  };

  dropSocket(): void {
    this.#socket = undefined;
    this.#batch.clear();
  }

  dropQueue(): void {
    for (const queued of this.#queue) this.withdraw(queued);
  }

  #sendQueued({ capability, bytes, topic }: QueuedMessage): void {
    this.#checkSendable(capability, bytes.length, topic);
    const wasEmpty = this.#batch.length === 0;
    this.#batch.append(bytes);
    this.#scheduleFlush(wasEmpty);
  }

  #scheduleFlush(wasEmpty: boolean): void {
    if (this.#batch.length >= BATCH_BYTES) this.flush();
    else if (wasEmpty) queueMicrotask(this.flush);
  }

  #checkSendable(capability: string | undefined, size: number, topic: string | undefined): void {
    this.#checkSize(size, topic);
    this.require(capability, topic);
  }

  /** The node would close the connection over a larger message. */
  #checkSize(size: number, topic: string | undefined): void {
    if (size > this.#valueBytes + ENVELOPE_BYTES) throw valueTooLarge(this.#valueBytes, topic);
  }

  #checkQueueSpace(size: number, topic: string | undefined): void {
    // Reserved bytes are also in the socket while they are being sent, and must not count twice.
    const queued = this.#queuedBytes + Math.max(this.#socketBytes + this.#batch.length, this.#reservedBytes);
    if (queued + size <= this.#queueBytes) return;
    const message = `${this.#queueBytes} bytes are waiting to be sent (queueBytes): await client.flush() to keep pace`;
    throw new MillraceError('LIMIT_EXCEEDED', message, { topic });
  }
}

/** Is notified when a queued message is sent or refused. */
export interface QueueListener {
  /** For a message whose form depends on the node. The result is sent in place of what was queued. */
  encodeAgain?(to: MessageWriter): MessageWriter;
  onSent(): void;
  onRefused(error: unknown): void;
}

/** A message that waits for a connection. */
export interface QueuedMessage {
  readonly capability: string | undefined;
  readonly bytes: Uint8Array;
  readonly topic: string | undefined;
  readonly listener: QueueListener;
}
