import { MessageType } from '../../protocol/codec.generated.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { NO_REPLY } from '../../protocol/session.ts';
import { NO_HANDLE } from '../core/addon.ts';
import type { Channel, ChannelListener } from '../core/channel.ts';
import { errorForFlaw, type Fault, type Flaw } from '../core/faults.ts';
import type { UnreadableMessage } from '../json/json-messages.ts';
import { isTurnOver } from '../support/slices.ts';
import type { Wait } from '../support/wait.ts';
import type { Connection } from './connection.ts';
import { idOf, type Dispatcher } from './dispatcher.ts';
import { InputQueue, MESSAGE_COST, UNCHECKED_COST, type MessageConsumer } from './input-queue.ts';

/** How long queued messages may still wait after their socket has closed, when no limit counts their memory. */
const QUEUE_AFTER_CLOSE_MS = 3000;

/** The cost of a run of messages that is cheaper to handle than to queue. */
const SHORT_RUN_COST = 8 * MESSAGE_COST;

/** What all connections share to tell when the loop turn has no time left. */
const turn = {
  /** The cost of the messages that may be handled before the clock is read again. */
  credit: 0,
  /** The connection of the last message, while the turn is over. */
  lastHandle: NO_HANDLE,
  /** The cost of that connection's messages in a row. */
  runCost: 0,
};

/**
 * Passes a channel's messages to the dispatcher, strictly in order. While a handler or the rate limiter makes one
 * message wait, everything after it is queued, including the end of the connection. So is the rest of a burst of
 * messages once the loop turn has no time left.
 */
export class Receiver implements ChannelListener, MessageConsumer {
  readonly connection: Connection;
  readonly #channel: Channel;
  readonly #dispatcher: Dispatcher;
  readonly #onRemoved: (receiver: Receiver) => void;
  #queue: InputQueue | undefined;
  #silentHeartbeats = 0;

  constructor(
    channel: Channel,
    connection: Connection,
    dispatcher: Dispatcher,
    onRemoved: (receiver: Receiver) => void,
  ) {
    this.#channel = channel;
    this.connection = connection;
    this.#dispatcher = dispatcher;
    this.#onRemoved = onRemoved;
  }

  /**
   * Called once per heartbeat period. A peer whose messages are queued may not be read from, so it does not count as
   * silent, unless it has left the node's output unread for all that time.
   */
  onHeartbeatTick(): void {
    if (this.#queue && !this.connection.awaitsDrain) return;
    if (++this.#silentHeartbeats > 2) this.connection.close('silent');
  }

  onMessage(message: MessageReader): void {
    const { connection } = this;
    this.#silentHeartbeats = 0;
    // Plain events are so cheap that the size of the core's inbox bounds them well enough.
    if (message.type !== MessageType.Event) turn.credit -= MESSAGE_COST + message.end - message.start;
    if (turn.credit < 0 || this.#queue || connection.rateLimiter) this.#queueOrDispatch(message);
    else if (connection.isOpen) this.#queueUntil(this.#dispatcher.dispatch(connection, message));
  }

  dispatch(message: MessageReader): Wait {
    const { connection } = this;
    connection.rateLimiter?.spend(message.end - message.start);
    if (connection.isOpen) return this.#dispatcher.dispatch(connection, message);
  }

  mayOverlap(type: number): boolean {
    return this.#dispatcher.isRegistration(type);
  }

  onFlawedMessage(message: MessageReader, flaw: Flaw, isFirstFieldValid: boolean): void {
    const topic = isFirstFieldValid && message.hasString ? message.string().slice(0, 1024) : undefined;
    const id = isFirstFieldValid ? idOf(message) : NO_REPLY;
    this.#refuse(message.type, id, message.end - message.start, () =>
      errorForFlaw(flaw, this.connection.limits, topic),
    );
  }

  onUnreadableMessage(type: number, id: number, error: unknown, bytes: number): void {
    this.#silentHeartbeats = 0;
    this.#refuse(type, id, bytes, () => error);
  }

  onLongMessage(read: Promise<MessageReader | UnreadableMessage>, bytes: number): void {
    this.#silentHeartbeats = 0;
    const { connection } = this;
    const outcome = read.catch((error: unknown) => ({ error, type: 0, id: NO_REPLY }));
    if (!this.#queue) this.#startQueue(undefined);
    this.#queue!.add(bytes, async () => {
      const message = await outcome;
      connection.rateLimiter?.spend(bytes);
      if (!connection.isOpen) return;
      if ('error' in message) return this.#dispatcher.refuse(connection, message.type, message.id, message.error);
      return this.#dispatcher.dispatch(connection, message);
    });
  }

  onOverhead(bytes: number): void {
    this.connection.rateLimiter?.spend(bytes, 0);
  }

  onReceiving(): void {
    this.#silentHeartbeats = 0;
  }

  /** The client has logged in on another connection, so this one is dead, although no heartbeat has shown that yet. */
  onReplaced(): void {
    this.#inOrder(() => this.connection.close('replaced'));
  }

  onFault(fault: Fault): void {
    this.#inOrder(() => this.connection.close(fault));
  }

  onPeerClose(status: number | undefined): void {
    if (!this.#queue && isTurnOver()) this.#startQueue(undefined);
    this.#inOrder(() => {
      // Any other code comes from a page that reloads, or a client that gave up on the connection and will be back.
      this.connection.end((status ?? 1000) === 1000 ? 'left' : 'dropped');
      this.#channel.close(status ?? 1000);
    });
  }

  onDrained(skipped: string[]): void {
    if (this.#queue) this.#silentHeartbeats = 0;
    this.connection.onDrained(skipped);
  }

  onMetered(position: number, isQueuing: boolean): void {
    this.connection.onMetered(position, isQueuing);
  }

  onClosed(): void {
    this.#inOrder(() => this.connection.end('dropped'));
    if (this.#queue) this.#discardQueueLater();
    this.#onRemoved(this);
  }

  #discardQueueLater(): void {
    setTimeout(() => {
      if (this.#queue?.isRunnable) return this.#discardQueueLater();
      this.#queue?.clear();
      this.connection.end('dropped');
    }, QUEUE_AFTER_CLOSE_MS).unref();
  }

  /** Apart from `onMessage`, which is kept small enough for V8 to inline a handler into it. */
  #queueOrDispatch(message: MessageReader): void {
    this.#queueIfOverRate();
    if (this.#queue) turn.credit = Math.max(turn.credit, 0);
    else if (this.#isOverShare(message)) this.#startQueue(undefined);
    if (this.#queue) this.#queue.addMessage(message);
    else this.#queueUntil(this.dispatch(message));
  }

  /**
   * Whether the message should wait for a later slice. Of the first few of a connection's messages in a row, only
   * registrations do.
   */
  #isOverShare({ type, start, end }: MessageReader): boolean {
    if (turn.credit >= 0) return false;
    if (!isTurnOver()) {
      turn.credit = 2 * UNCHECKED_COST;
      turn.lastHandle = NO_HANDLE;
      return false;
    }
    const { handle } = this.#channel;
    const isFirst = handle !== turn.lastHandle;
    turn.credit = 0;
    turn.lastHandle = handle;
    turn.runCost = (isFirst ? 0 : turn.runCost) + MESSAGE_COST + end - start;
    return this.mayOverlap(type) || (!isFirst && turn.runCost > SHORT_RUN_COST);
  }

  #refuse(type: number, id: number, bytes: number, makeError: () => unknown): void {
    this.#queueIfOverRate();
    this.connection.rateLimiter?.spend(bytes);
    this.#inOrder(() => this.#dispatcher.refuse(this.connection, type, id, makeError()));
  }

  #queueIfOverRate(): void {
    const { rateLimiter } = this.connection;
    if (rateLimiter && !this.#queue) this.#queueUntil(rateLimiter.due());
  }

  #inOrder(step: () => Wait): void {
    if (this.#queue) this.#queue.add(0, step);
    else this.#queueUntil(step());
  }

  #queueUntil(wait: Wait): void {
    if (wait) this.#startQueue(wait);
  }

  #startQueue(first: Wait): void {
    this.#queue = new InputQueue(this.#channel, this);
    this.connection.isInputHeld = true;
    void this.#queue.run(first, () => {
      this.#queue = undefined;
      this.connection.isInputHeld = false;
    });
  }
}
