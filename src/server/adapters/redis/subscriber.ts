import { messageOf } from '../../../protocol/errors.ts';
import type { Log } from '../../support/log.ts';
import { corked, type RedisConnection } from './connection.ts';
import type { Inbox } from './inbox.ts';

/** The most channels in one SSUBSCRIBE, which Redis takes or refuses as a whole. */
const BATCH_CHANNELS = 1000;
const RETRY_MS = 1000;

export interface ChannelListener {
  onMessage(message: Buffer): void;
  /** Redis has confirmed the subscription: the first time, or again after a reconnect. */
  onSubscribed?(): void;
  /** Redis is full and has refused the subscription. This is called again each second until it is confirmed. */
  onRefused?(): void;
}

export interface SubscriberParts {
  readonly connection: RedisConnection;
  readonly channelPrefix: string;
  /** The channel on which this node's scripts publish the placeholders of their answers. */
  readonly placeholders: string;
  /** The channels that the node wants, which the bus keeps across connections. */
  readonly channels: ReadonlyMap<string, ChannelListener>;
  readonly inbox: Inbox;
  readonly log: Pick<Log, 'warn' | 'info'>;
  readonly onError: (error: unknown) => void;
}

/**
 * Subscribes one connection to a bus's channels. Newer versions of Redis refuse that while they are full. The
 * connection then keeps the channels that it has, and asks for the others again. It always asks in order, so a node that
 * has its channel for events also has the earlier channels that tell it of gaps in them.
 */
export class Subscriber {
  /** Whether it has the channel of placeholders. Until then it has no other. */
  hasPlaceholders = false;
  readonly #parts: SubscriberParts;
  /** The channels that Redis has yet to confirm, oldest first. */
  readonly #unconfirmed = new Map<string, ChannelListener>();
  #isSending = false;
  /** Set from a refusal until Redis has confirmed all channels. */
  #retryTimer: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(parts: SubscriberParts) {
    this.#parts = parts;
  }

  /** Resolves to whether it has the channel of placeholders. */
  async subscribeToPlaceholders(): Promise<boolean> {
    if (this.hasPlaceholders) return true;
    if (!(await this.#trySubscribe([this.#parts.placeholders]))) return false;
    this.hasPlaceholders = true;
    // The scripts that were sent without a placeholder must have run before any message can arrive.
    await this.#parts.connection.commands.ping();
    return true;
  }

  add(channel: string, listener: ChannelListener): void {
    this.#unconfirmed.set(channel, listener);
    if (this.#retryTimer) queueMicrotask(() => this.#notify(channel, listener, 'onRefused'));
    else this.#sendSoon();
  }

  remove(channel: string): void {
    const { connection, channelPrefix, onError } = this.#parts;
    this.#unconfirmed.delete(channel);
    if (!this.hasPlaceholders) return;
    corked(connection.subscriber)
      .sunsubscribe(channelPrefix + channel)
      .catch(onError);
  }

  close(): void {
    this.#isClosed = true;
    clearTimeout(this.#retryTimer);
  }

  #sendSoon(): void {
    if (this.#isSending) return;
    this.#isSending = true;
    this.#send().catch(this.#parts.onError);
  }

  async #send(): Promise<void> {
    let isRefused = !(await this.subscribeToPlaceholders());
    while (!isRefused && !this.#isClosed && this.#unconfirmed.size > 0) isRefused = !(await this.#sendBatch());
    this.#isSending = false;
    if (this.#isClosed) return;
    if (isRefused) return this.#onRefused();
    if (this.#retryTimer) this.#parts.log.info('Redis takes subscriptions again');
    this.#retryTimer = undefined;
  }

  async #sendBatch(): Promise<boolean> {
    const batch: [string, ChannelListener][] = [];
    for (const each of this.#unconfirmed) if (batch.push(each) === BATCH_CHANNELS) break;
    if (!(await this.#trySubscribe(batch.map(([channel]) => channel)))) return false;
    for (const [channel, listener] of batch) {
      // A channel that was removed and added meanwhile has been unsubscribed from, and goes in the next batch.
      if (this.#unconfirmed.get(channel) !== listener) continue;
      this.#unconfirmed.delete(channel);
      this.#notify(channel, listener, 'onSubscribed');
    }
    return true;
  }

  /** Resolves to false if Redis is full and refuses. */
  async #trySubscribe(channels: readonly string[]): Promise<boolean> {
    const { connection, channelPrefix } = this.#parts;
    try {
      await corked(connection.subscriber).ssubscribe(...channels.map((channel) => channelPrefix + channel));
      return true;
    } catch (error) {
      if (messageOf(error).startsWith('OOM ')) return false;
      throw error;
    }
  }

  #onRefused(): void {
    if (!this.#retryTimer) {
      this.#parts.log.warn(
        this.hasPlaceholders
          ? 'Redis is full and refuses subscriptions, so some changes reach this node late'
          : 'Redis is full and refuses subscriptions, so no events or calls of other nodes reach this node',
      );
    }
    this.#retryTimer = setTimeout(() => this.#sendSoon(), RETRY_MS).unref();
    for (const [channel, listener] of this.#unconfirmed) this.#notify(channel, listener, 'onRefused');
  }

  /** Calls the listener after the messages that came before. */
  #notify(channel: string, listener: ChannelListener, method: 'onSubscribed' | 'onRefused'): void {
    const { inbox, channels } = this.#parts;
    if (!this.#isClosed) inbox.add(() => channels.get(channel) === listener && listener[method]?.());
  }
}
