import { randomBytes } from 'node:crypto';
import { RenewedMap } from '../../support/renewed-map.ts';
import { corked, isRedirection, type RedisConnection } from './connection.ts';
import { Inbox } from './inbox.ts';
import { packParts, Parts, type ScriptPart } from './parts.ts';
import { ScriptCall } from './script-call.ts';
import { defineKeyedScript, type Script } from './scripts.ts';
import type { Slot } from './slots.ts';
import { Subscriber, type ChannelListener, type SubscriberParts } from './subscriber.ts';

const PUBLISH = defineKeyedScript(new URL('lua/publish.lua', import.meta.url));
/** Enough of a `run_id`, which is random, to tell one Redis process from another. */
const SERVER_ID_CHARACTERS = 8;

/** Every node's id has this length, so a message or a value can start with one and needs no separator. */
export const NODE_ID_BYTES = 12;

export interface BusListener {
  /**
   * The node has a connection and a lease. With `isNewLease`, Redis has none of this node's registry entries, and may
   * have lost those of all other nodes too.
   */
  onUp?(isNewLease: boolean): void;
  /** The connection is lost or the slot is moving, and anything that was in flight in either direction may be lost. */
  onDown?(): void;
}

/** Gets a script's answer, or `undefined` if the bus is down or goes down first. Then the script `mayHaveRun`. */
export type AnswerCallback = (parts: Parts | undefined, mayHaveRun: boolean) => void;

/** The time from `attach` to `goDown`. */
interface Attachment {
  /** Lets scripts tell this attachment from the node's earlier ones. */
  readonly id: string;
  readonly connection: RedisConnection;
  readonly subscriber: Subscriber;
  readonly onError: (error: unknown) => void;
  /** Set once Redis has refused a command because of its slot: the calls that are known not to have run. */
  refused?: AnswerCallback[];
}

/**
 * Everything that a node sends to or receives from one group in Redis: publishing, subscribing and running Lua scripts.
 * Nothing is lost between `onUp` and `onDown`. The bus never queues or resends, so it never reorders, and after a
 * reconnect each of its users must resend, read again or report a gap by itself. `Lease` attaches the connections.
 *
 * On Redis Cluster the bus is down while its slot moves. Each script gets one more key, which never exists, so that a
 * primary that is giving the slot away refuses the script before it starts. Otherwise a script could run on half the keys.
 */
export class Bus {
  /** Whether Redis refused the latest write of stored data. The stores set this, and health checks read it. */
  refusesWrites = false;
  /** This node's id, which is new at each start. */
  readonly node: string;
  readonly slot: Slot;
  isUp = false;
  /** What all keys start with. On Redis Cluster it holds the slot's hash tag, so no braces that follow count as one. */
  readonly keyPrefix: string;
  /** The key that a script declares if it calls `check_connection`. */
  readonly linksKey: string;
  /** The same for channels. Known once there is a connection. */
  channelPrefix = '';
  /** Counts this bus's connections. */
  connectionNumber = 0;

  readonly #prefix: string;
  readonly #absentKeys: readonly string[];
  readonly #listeners: BusListener[] = [];
  readonly #channels = new Map<string, ChannelListener>();
  /** The channels given up while the bus was down. Other buses may have kept the connection open, and subscribed. */
  readonly #abandoned = new Set<string>();
  readonly #answers = new RenewedMap<number, AnswerCallback>();
  readonly #inbox = new Inbox();
  #attachment: Attachment | undefined;
  #lastConnection: RedisConnection | undefined;
  #lastRequest = 0;

  constructor(node: string, prefix: string, slot: Slot) {
    this.node = node;
    this.slot = slot;
    this.#prefix = prefix;
    this.keyPrefix = `${prefix}:${slot.tag}`;
    this.linksKey = `${this.keyPrefix}links`;
    this.#absentKeys = slot.tag ? [`${this.keyPrefix}absent`] : [];
  }

  /**
   * The id of the connected Redis process. After a restart or failover it differs, and recent writes may be missing. It
   * also differs after the slot has moved.
   */
  get server(): string {
    return this.#attachment?.connection.server ?? '';
  }

  /** The full names of some keys. */
  keys(...names: string[]): string[] {
    return names.map((name) => this.keyPrefix + name);
  }

  listen(listener: BusListener): void {
    this.#listeners.push(listener);
  }

  /**
   * The subscription survives reconnects, until the function returned is called. A channel has one listener at a time.
   */
  subscribe(channel: string, listener: ChannelListener): () => void {
    this.#channels.set(channel, listener);
    if (this.isUp) this.#attachment!.subscriber.add(channel, listener);
    return () => {
      this.#channels.delete(channel);
      if (this.isUp) this.#attachment!.subscriber.remove(channel);
      else if (this.#lastConnection?.isClosed === false) this.#abandoned.add(channel);
    };
  }

  /**
   * Resolves to 0 if the message is known to have reached no node. The promise may never settle if the connection is
   * lost.
   */
  async publish(channel: string, message: Buffer): Promise<number | void> {
    const attachment = this.#attachment;
    if (!attachment) return;
    if (!this.slot.tag) {
      const published = attachment.connection.commands.spublish(this.channelPrefix + channel, message);
      return (published as Promise<number>).catch(attachment.onError);
    }
    return new Promise((resolve) =>
      this.call(PUBLISH, [], [Buffer.from(this.channelPrefix + channel), message], (parts) => resolve(parts?.number())),
    );
  }

  /**
   * Runs a script that returns its answer. It declares all the `keys` that it can name beforehand. The calls of one task
   * leave in one socket write, and are answered in order, but in no order with channel messages. `answer` is called once,
   * and never before this returns. `input` is one argument or several, and may be reused at once.
   */
  call(script: Script, keys: readonly string[], input: Buffer | readonly Uint8Array[], answer: AnswerCallback): void {
    const attachment = this.#attachmentFor(answer);
    if (!attachment) return;
    const request = this.#lastRequest;
    this.#send(attachment, script, keys, [], Buffer.isBuffer(input) ? [input] : input)
      .then((reply) => this.#answer(request, new Parts(reply)))
      .catch((error: unknown) => this.#onCallError(attachment, request, error));
  }

  /**
   * Like `call`, for a script that ends with `answer` of lua/prelude.lua. If it `isOrdered`, its answer and the channel
   * messages arrive in the order in which Redis produced them.
   */
  run(
    script: Script,
    keys: readonly string[],
    input: Buffer | readonly ScriptPart[],
    answer: AnswerCallback,
    isOrdered = true,
  ): void {
    const attachment = this.#attachmentFor(answer);
    if (!attachment) return;
    const request = this.#lastRequest;
    const { hasPlaceholders } = attachment.subscriber;
    const placeholder = isOrdered && hasPlaceholders ? String(request) : '';
    const header = [this.keyPrefix, this.channelPrefix, this.node, attachment.id, placeholder];
    let reply = this.#send(attachment, script, keys, header, [Buffer.isBuffer(input) ? input : packParts(input)]);
    if (isOrdered && !hasPlaceholders) {
      // No message can come before the answer. A ping shows that the subscriber socket works, as a placeholder would.
      this.#inbox.add(request);
      reply = Promise.all([reply, attachment.connection.subscriber.ping()]).then(([bytes]) => bytes);
    }
    const onReply = (bytes: Buffer): void => {
      if (this.#attachment !== attachment) return;
      if (isOrdered) this.#inbox.onAnswer(request, () => this.#answer(request, new Parts(bytes)));
      else this.#answer(request, new Parts(bytes));
    };
    reply.then(onReply).catch((error: unknown) => this.#onCallError(attachment, request, error));
  }

  /**
   * On Redis Cluster, keeps the calls that follow back until the event loop has turned. Those of other groups on the same
   * primary then leave in the same socket write, and Redis runs them all before it writes its file and its replies.
   */
  gatherCalls(): void {
    const stream = this.slot.tag && this.#attachment?.connection.commands.stream;
    if (!stream || stream.writableCorked > 0) return;
    stream.cork();
    setImmediate(() => stream.uncork());
  }

  /** Calls `done` once all that Redis has sent to this bus's channels so far has been handled, unless it goes down first. */
  afterMessages(done: () => void): void {
    const attachment = this.#attachment;
    attachment?.connection.subscriber
      .ping()
      .then(() => this.#attachment === attachment && this.#inbox.add(done))
      .catch(attachment.onError);
  }

  /** Starts using `connection`. Until `goUp`, it is meant for the lease's scripts. Failed commands go to `onBroken`. */
  async attach(
    connection: RedisConnection,
    log: SubscriberParts['log'],
    onBroken: (error: unknown) => void,
  ): Promise<void> {
    // On Redis Cluster each primary has channels of its own. One that was frozen and replaced still runs the commands in
    // its sockets when it wakes, and passes what they publish to the subscribers of its former replica.
    const scope = this.slot.tag && `${this.slot.tag}${connection.server.slice(0, SERVER_ID_CHARACTERS)}:`;
    const channelPrefix = (this.channelPrefix = `${this.#prefix}:${connection.database}:${scope}`);
    const [placeholders, channels, inbox] = [`answers:${this.node}`, this.#channels, this.#inbox];
    const onError = (error: unknown): void => {
      if (!isRedirection(error)) return onBroken(error);
      if (attachment.refused || this.#attachment !== attachment) return;
      attachment.refused = [];
      // The connection still works, so the bus goes down only once it knows the outcome of every call in flight.
      connection.commands.ping().then(() => this.afterMessages(() => onBroken(error)), onBroken);
    };
    const subscriber = new Subscriber({ connection, channelPrefix, placeholders, channels, inbox, log, onError });
    const attachment: Attachment = { id: randomBytes(6).toString('base64url'), connection, subscriber, onError };
    this.#attachment = attachment;
    this.connectionNumber++;
    await subscriber.subscribeToPlaceholders();
  }

  /** Subscribes to every channel again, then tells the listeners. */
  goUp(isNewLease: boolean): void {
    const { connection, subscriber } = this.#attachment!;
    this.isUp = true;
    if (connection === this.#lastConnection) for (const channel of this.#abandoned) subscriber.remove(channel);
    this.#abandoned.clear();
    this.#lastConnection = connection;
    for (const [channel, listener] of this.#channels) subscriber.add(channel, listener);
    for (const listener of this.#listeners) listener.onUp?.(isNewLease);
  }

  goDown(): void {
    const wasUp = this.isUp;
    const [inDoubt, refused = []] = [[...this.#answers.values()], this.#attachment?.refused];
    this.isUp = false;
    this.#attachment?.subscriber.close();
    this.#attachment = undefined;
    this.#answers.clear();
    this.#inbox.clear();
    if (wasUp) for (const listener of this.#listeners) listener.onDown?.();
    for (const answer of inDoubt) answer(undefined, true);
    for (const answer of refused) answer(undefined, false);
  }

  onMessage(channel: string, message: Buffer): void {
    const name = channel.slice(this.channelPrefix.length);
    if (name.startsWith('answers:')) {
      const request = Number(message.toString());
      // A script that was sent on an earlier connection may run late.
      if (this.#answers.has(request)) this.#inbox.add(request);
    } else if (!this.#inbox.isEmpty) this.#inbox.add(() => this.#deliver(name, message));
    else this.#deliver(name, message);
  }

  /** A connection that stayed open while the bus was down still has its channels. */
  #deliver(channel: string, message: Buffer): void {
    if (this.isUp) this.#channels.get(channel)?.onMessage(message);
  }

  /** Gives `answer` the next request number, unless no script can be sent. */
  #attachmentFor(answer: AnswerCallback): Attachment | undefined {
    const attachment = this.#attachment;
    if (attachment && !attachment.refused) {
      this.#answers.set(++this.#lastRequest, answer);
      return attachment;
    }
    if (attachment) attachment.refused!.push(answer);
    else queueMicrotask(() => answer(undefined, false));
    return undefined;
  }

  #send(
    { connection }: Attachment,
    script: Script,
    keys: readonly string[],
    header: readonly string[],
    inputs: readonly Uint8Array[],
  ): Promise<Buffer> {
    const absent = this.#absentKeys;
    const call = new ScriptCall(script, keys.length + absent.length, keys.concat(absent, header), inputs);
    corked(connection.commands).sendCommand(call);
    return call.promise as Promise<Buffer>;
  }

  #answer(request: number, parts: Parts): void {
    const answer = this.#answers.get(request);
    this.#answers.delete(request);
    answer?.(parts, true);
  }

  #onCallError(attachment: Attachment, request: number, error: unknown): void {
    attachment.onError(error);
    const answer = this.#answers.get(request);
    if (!answer || !isRedirection(error)) return;
    this.#answers.delete(request);
    attachment.refused!.push(answer);
    // A call without a placeholder has its place in the inbox already.
    if (!attachment.subscriber.hasPlaceholders) this.#inbox.onAnswer(request, () => {});
  }
}
