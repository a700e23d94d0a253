import {
  decodeFail,
  decodeOk,
  decodeRenewed,
  encodeRenew,
  MessageType,
  REPLY_TYPES,
} from '../protocol/codec.generated.ts';
import { errorOf, type MillraceError } from '../protocol/errors.ts';
import type { MessageReader } from '../protocol/message-reader.ts';
import { NO_REPLY, type Welcome } from '../protocol/session.ts';
import { ConnectionAttempt, type AttemptListener, type Disconnection } from './attempt.ts';
import { readClock } from './clock.ts';
import { Outgoing } from './outgoing.ts';
import type { Dialer } from './socket.ts';
import { backoffMs, inBackground, MAX_TIMER_MS, type Timer } from './timers.ts';

/** A token with less time left than this is not renewed. */
const MIN_RENEWAL_MS = 100;

/**
 * A peer's connection to a node, made again after every break. It hands each message to its exchange or route, and
 * notifies the exchanges when to send themselves again. A client (`ClientSession`) and an edge (`Uplink`) both build on
 * it: they differ in how they greet the node, and in how they handle a failure.
 */
export abstract class Session implements AttemptListener {
  welcome: Welcome | undefined;

  readonly outgoing: Outgoing;
  /** Notified of each change in this order, and before any exchange is. */
  readonly listeners = new Set<SessionListener>();
  /** By id. After a break they are sent again in this order. */
  readonly exchanges: Exchanges = new Map();

  attempt: ConnectionAttempt | undefined;

  readonly #dialer: Dialer;
  readonly #settings: SessionSettings;
  readonly #routes: (((message: MessageReader) => void) | undefined)[] = [];
  /** While there is no connection, the wait for the next attempt. While there is one, the wait to renew the token. */
  #timer: Timer | undefined;
  #addressIndex = 0;
  #failures = 0;
  #openedAt = 0;
  #lastId = 0;

  /** Nothing is dialled before `connect`. */
  constructor(dialer: Dialer, settings: SessionSettings) {
    this.#dialer = dialer;
    this.#settings = settings;
    this.outgoing = new Outgoing(settings.queueBytes);
    for (const type of REPLY_TYPES) {
      this.route(type, (message) => this.exchanges.get(message.uint())?.onMessage?.(message));
    }
    this.route(MessageType.Ok, (message) => this.exchanges.get(decodeOk(message).id)?.onOk(message));
    this.route(MessageType.Fail, (message) => {
      const failure = decodeFail(message);
      if (failure.id === NO_REPLY) this.report(errorOf(failure));
      else this.exchanges.get(failure.id)?.onFail(errorOf(failure));
    });
    this.route(MessageType.Renewed, (message) => {
      this.welcome = { ...this.welcome!, expiresInMs: undefined, ...decodeRenewed(message).login };
      this.#scheduleRenewal();
    });
  }

  /** Receives the errors that no caller is waiting for. */
  abstract readonly report: (error: unknown) => void;
  abstract greeting(): Promise<Uint8Array<ArrayBuffer>>;
  /** Calls `open`, at once or after a handshake of its own. */
  abstract onWelcome(welcome: Welcome): void;
  /** Calls `reconnect`, unless it gives up, and calls the listeners' `onLost` if the connection was open. */
  protected abstract onDisconnected(disconnection: Disconnection, wasOpen: boolean): void;

  /** The address that is being tried, or is connected to. */
  get address(): string {
    const { addresses } = this.#dialer;
    return addresses[this.#addressIndex % addresses.length]!;
  }

  /** Sets the handler for a type of message. A type without one is skipped. */
  route(type: number, handler: (message: MessageReader) => void): void {
    this.#routes[type] = handler;
  }

  /** Ids are never reused for another exchange, so a late reply is ignored. */
  nextId(): number {
    return ++this.#lastId;
  }

  onMessage(message: MessageReader): void {
    this.#routes[message.type]?.(message);
  }

  onHeartbeat(): void {
    for (const listener of this.listeners) listener.onHeartbeat?.();
  }

  onMarker(time: number, isFollowed: boolean): void {
    for (const listener of this.listeners) listener.onMarker?.(time, isFollowed);
  }

  onGroupBegin(): void {
    for (const listener of this.listeners) listener.onGroupBegin?.();
  }

  onGroupEnd(): void {
    for (const listener of this.listeners) listener.onGroupEnd?.();
  }

  onEnd(disconnection: Disconnection): void {
    readClock(); // Notes a sleep that has just ended, before the time of day can be set back.
    const wasOpen = this.outgoing.isOnline;
    this.#dropConnection();
    if (wasOpen && performance.now() - this.#openedAt > this.#settings.stableMs) this.#failures = 0;
    this.onDisconnected(disconnection, wasOpen);
  }

  protected connect(): void {
    this.attempt = new ConnectionAttempt(this.#dialer, this.address, this.#settings.connectMs, this);
  }

  /** Starts using the connection: all exchanges are sent again, and then whatever has queued. */
  protected open(): void {
    this.#openedAt = performance.now();
    this.#scheduleRenewal();
    this.outgoing.open(this.attempt!.socket!, this.welcome!, () => this.notify((listener) => listener.onOpen?.()));
  }

  /** Tries the next address after a backoff, which grows only once every address has been tried. */
  protected reconnect(): void {
    const failedPasses = Math.floor(this.#failures++ / this.#dialer.addresses.length);
    this.#addressIndex++;
    this.#timer = setTimeout(() => this.connect(), backoffMs(failedPasses, ...this.#settings.backoffMs));
  }

  /** Ends the connection, the attempt or the wait for the next one, and tries again after the shortest backoff. */
  startOver(reason: string): void {
    this.#failures = 0;
    if (this.attempt) return this.attempt.fail('UNAVAILABLE', reason);
    clearTimeout(this.#timer);
    this.reconnect();
  }

  /** Sends the current batch, and disconnects for good. Resolves when the socket is gone. */
  protected async disconnect(): Promise<void> {
    const { attempt } = this;
    this.outgoing.flush();
    this.#dropConnection();
    await attempt?.close();
  }

  /** Calls `call` with each listener, and then with each exchange that has not ended meanwhile. */
  protected notify(call: (listener: SessionListener) => void): void {
    const exchanges = [...this.exchanges];
    for (const listener of this.listeners) call(listener);
    for (const [id, exchange] of exchanges) if (this.exchanges.has(id)) call(exchange);
  }

  protected async token(): Promise<string | undefined> {
    const { token } = this.#settings;
    return typeof token === 'function' ? token() : token;
  }

  #dropConnection(): void {
    clearTimeout(this.#timer);
    this.attempt = undefined;
    this.outgoing.dropSocket();
  }

  /**
   * Sends the node a new token after about two thirds of the time left, and again after two thirds of the remainder,
   * until `Renewed` says that the node has accepted one.
   */
  #scheduleRenewal(remainingMs = this.welcome!.expiresInMs ?? 0): void {
    clearTimeout(this.#timer);
    if (remainingMs < MIN_RENEWAL_MS || typeof this.#settings.token !== 'function') return;
    const waitMs = Math.min(remainingMs * (0.6 + 0.1 * Math.random()), MAX_TIMER_MS);
    const { outgoing } = this;
    const renew = (): void => {
      this.#scheduleRenewal(remainingMs - waitMs);
      this.token()
        .then((token) => outgoing.sendNow(encodeRenew(outgoing.writer, NO_REPLY, { token })))
        .catch(this.report);
    };
    this.#timer = inBackground(setTimeout(renew, waitMs));
  }
}

/** A credential, or a function that gets a fresh one. */
export type TokenSource = string | (() => string | Promise<string>) | undefined;

export interface SessionSettings {
  readonly token: TokenSource;
  readonly queueBytes: number;
  /** The time allowed from dialling until the session is open. */
  readonly connectMs: number;
  /** The wait before connecting again starts at `first` and doubles up to `max`. */
  readonly backoffMs: readonly [first?: number, max?: number];
  /** After a connection that lasted this long, the wait starts again at `first`. */
  readonly stableMs: number;
}

/** Something that has to act when the connection comes or goes. */
export interface SessionListener {
  /** A new connection is open. The node knows nothing of what was sent over earlier ones. */
  onOpen?(): void;
  /** An open connection has ended. */
  onLost?(): void;
  /** A connection has ended, whether or not it ever opened. */
  onAttemptEnd?(): void;
  onHeartbeat?(): void;
  /** The node sent a marker at `time` by its own clock. `isFollowed` promises another soon. */
  onMarker?(time: number, isFollowed: boolean): void;
  /** `Begin` and `End` enclose changes of records that are to be shown together. Groups may overlap. */
  onGroupBegin?(): void;
  onGroupEnd?(): void;
  /** The session is closed for good. */
  onClose?(error: MillraceError): void;
}

/** A request or a registration. It gets the node's messages that start with its id. */
export interface Exchange extends SessionListener {
  /** `result` is positioned at the field after the id. */
  onOk(result: MessageReader): void;
  onFail(error: MillraceError): void;
  /** Gets any other reply. */
  onMessage?(message: MessageReader): void;
}

/** What a session needs of a `Map` from ids to exchanges. */
interface Exchanges extends Pick<Map<number, Exchange>, 'size' | 'has' | 'get' | 'delete'> {
  set(id: number, exchange: Exchange): void;
  values(): Iterable<Exchange>;
  [Symbol.iterator](): Iterator<[number, Exchange]>;
}
