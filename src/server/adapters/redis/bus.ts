import { randomBytes } from 'node:crypto';
import { corked, type RedisConnection } from './connection.ts';
import { Inbox } from './inbox.ts';
import { packParts, Parts, type ScriptPart } from './parts.ts';
import { ScriptCall } from './script-call.ts';
import type { Script } from './scripts.ts';
import { Subscriber, type ChannelListener, type SubscriberParts } from './subscriber.ts';

/** Every node's id has this length, so a message or a value can start with one and needs no separator. */
export const NODE_ID_BYTES = 12;

export interface BusListener {
  /**
   * The node has a connection and a lease. With `isNewLease`, Redis has none of this node's registry entries, and may
   * have lost those of all other nodes too.
   */
  onUp?(isNewLease: boolean): void;
  /** The connection is lost, and with it perhaps anything that was in flight in either direction. */
  onDown?(): void;
}

/**
 * Gets a script's answer, or `undefined` if there is no connection. The script may have run if the connection was lost
 * after it was sent.
 */
export type AnswerCallback = (parts: Parts | undefined) => void;

/**
 * Everything that a node sends to Redis or receives from it: publishing, subscribing and running Lua scripts. Nothing is
 * lost between `onUp` and `onDown`. The bus never queues or resends, so after a reconnect each user of the bus must
 * resend, read again or report a gap by itself. `Lease` opens the connections and attaches them.
 */
export class Bus {
  /** Whether Redis refused the latest write of stored data. The stores set this, and health checks read it. */
  refusesWrites = false;
  /** This node's id, which is new at each start. */
  readonly node = randomBytes((NODE_ID_BYTES * 3) / 4).toString('base64url');
  isUp = false;
  readonly keyPrefix: string;
  /** Known once there is a connection. */
  channelPrefix = '';
  /** Counts this node's connections. */
  connectionNumber = 0;

  readonly #listeners: BusListener[] = [];
  readonly #channels = new Map<string, ChannelListener>();
  readonly #answers = new Map<number, AnswerCallback>();
  readonly #inbox = new Inbox();
  #connection: RedisConnection | undefined;
  #subscriber: Subscriber | undefined;
  #onError: (error: unknown) => void = () => {};
  #lastRequest = 0;

  constructor(prefix: string) {
    this.keyPrefix = `${prefix}:`;
  }

  /**
   * The id of the connected Redis process. After a restart or failover it differs, and recent writes may be missing.
   */
  get server(): string {
    return this.#connection?.server ?? '';
  }

  listen(listener: BusListener): void {
    this.#listeners.push(listener);
  }

  /**
   * The subscription survives reconnects, until the function returned is called. A channel has one listener at a time.
   */
  subscribe(channel: string, listener: ChannelListener): () => void {
    this.#channels.set(channel, listener);
    if (this.isUp) this.#subscriber!.add(channel, listener);
    return () => {
      this.#channels.delete(channel);
      this.#subscriber?.remove(channel);
    };
  }

  /**
   * Resolves to the number of nodes that received the message, or to `undefined` if that is unknown. The promise may
   * never settle if the connection is lost.
   */
  async publish(channel: string, message: Buffer): Promise<number | void> {
    return this.#connection?.commands.publish(this.channelPrefix + channel, message).catch(this.#onError);
  }

  /**
   * Runs a script that declares its `keys` and returns its answer. The calls of one task leave in one socket write, and
   * are answered in order, but in no order with channel messages. `answer` is called once, and never before this
   * returns. `input` may be reused at once.
   */
  call(script: Script, keys: readonly string[], input: Buffer, answer: AnswerCallback): void {
    const connection = this.#connection;
    if (!connection) return queueMicrotask(() => answer(undefined));
    const request = ++this.#lastRequest;
    this.#answers.set(request, answer);
    const call = new ScriptCall(script, keys, input);
    corked(connection.commands).sendCommand(call);
    call.promise.then((reply: Buffer) => this.#answer(request, new Parts(reply))).catch(this.#onError);
  }

  /**
   * Calls `done` once all that Redis has sent to this node's channels so far has been handled, unless the connection is
   * lost first.
   */
  afterMessages(done: () => void): void {
    const connection = this.#connection;
    connection?.subscriber
      .ping()
      .then(() => this.#connection === connection && this.#inbox.add(done))
      .catch(this.#onError);
  }

  /**
   * Runs a script that ends with `answer` of lua/prelude.lua. Such answers and channel messages arrive in the order in
   * which Redis produced them. `answer` is called once, and never before this returns.
   */
  run(script: Script, input: readonly ScriptPart[], answer: AnswerCallback): void {
    const connection = this.#connection;
    if (!connection) return queueMicrotask(() => answer(undefined));
    const request = ++this.#lastRequest;
    this.#answers.set(request, answer);
    const { hasPlaceholders } = this.#subscriber!;
    const header = [this.keyPrefix, this.channelPrefix, this.node, connection.id, hasPlaceholders ? request : ''];
    const onReply = (reply: unknown): void => {
      if (this.#connection !== connection) return;
      this.#inbox.onAnswer(request, () => this.#answer(request, new Parts(reply as Buffer)));
    };
    let reply = connection.commands.callBuffer('evalsha', script.sha, 0, ...header, packParts(input));
    if (!hasPlaceholders) {
      // No message can come before the answer. A ping shows that the subscriber socket works, as a placeholder would.
      this.#inbox.add(request);
      reply = Promise.all([reply, connection.subscriber.ping()]).then(([bytes]) => bytes);
    }
    reply.then(onReply).catch(this.#onError);
  }

  /** Starts using `connection`. Until `goUp`, it is meant for the lease's scripts. Failed commands go to `onError`. */
  async attach(
    connection: RedisConnection,
    log: SubscriberParts['log'],
    onError: (error: unknown) => void,
  ): Promise<void> {
    const channelPrefix = (this.channelPrefix = `${this.keyPrefix}${connection.database}:`);
    const [placeholders, channels, inbox] = [`answers:${this.node}`, this.#channels, this.#inbox];
    this.#connection = connection;
    this.connectionNumber++;
    this.#onError = onError;
    this.#subscriber = new Subscriber({ connection, channelPrefix, placeholders, channels, inbox, log, onError });
    await this.#subscriber.subscribeToPlaceholders();
  }

  /** Subscribes to every channel again, then tells the listeners. */
  goUp(isNewLease: boolean): void {
    this.isUp = true;
    for (const [channel, listener] of this.#channels) this.#subscriber!.add(channel, listener);
    for (const listener of this.#listeners) listener.onUp?.(isNewLease);
  }

  goDown(): void {
    const wasUp = this.isUp;
    const answers = [...this.#answers.values()];
    this.isUp = false;
    this.#subscriber?.close();
    this.#connection = this.#subscriber = undefined;
    this.#answers.clear();
    this.#inbox.clear();
    if (wasUp) for (const listener of this.#listeners) listener.onDown?.();
    for (const answer of answers) answer(undefined);
  }

  onMessage(channel: string, message: Buffer): void {
    const name = channel.slice(this.channelPrefix.length);
    if (name.startsWith('answers:')) {
      const request = Number(message.toString());
      // A script that was sent on an earlier connection may run late.
      if (this.#answers.has(request)) this.#inbox.add(request);
    } else if (this.#inbox.isEmpty) this.#channels.get(name)?.onMessage(message);
    else this.#inbox.add(() => this.#channels.get(name)?.onMessage(message));
  }

  #answer(request: number, parts: Parts): void {
    const answer = this.#answers.get(request);
    this.#answers.delete(request);
    answer?.(parts);
  }
}
