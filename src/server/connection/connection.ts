import type { IncomingMessage } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { WIRE_CAPABILITIES } from '../../protocol/capabilities.ts';
import { encodeBye, encodeFail, encodeOk, encodeStale } from '../../protocol/codec.generated.ts';
import { messageOf, MillraceError } from '../../protocol/errors.ts';
import type { MessageReader, Span } from '../../protocol/message-reader.ts';
import { MessageWriter } from '../../protocol/message-writer.ts';
import { NO_REPLY, type Bye, type User } from '../../protocol/session.ts';
import { valueTooLarge } from '../../protocol/values.ts';
import type { Access, AccessHolder, Action, Identity } from '../access/access.ts';
import type { RateLimiter } from '../access/rate-limiter.ts';
import type { Limits } from '../config/limits.ts';
import type { ConnectionHandle } from '../core/addon.ts';
import type { Channel } from '../core/channel.ts';
import type { Log } from '../support/log.ts';
import { atOnce, whileTurnLasts, type Work } from '../support/slices.ts';
import { after, type Wait } from '../support/wait.ts';
import { CLOSE_REASONS, type CloseReasonName } from './close-reasons.ts';
import { bytesHeldBy, checkMemoryBudget } from './memory-budget.ts';
import { RegistrationTable } from './registration-table.ts';

/** Making an error costs far more than sending a bad message, so a connection is paused briefly after this many. */
const REFUSALS_PER_PAUSE = 64;
/** How many of one connection's registrations may wait for async rules at a time. */
export const MAX_CONCURRENT_CHECKS = 256;
/** A connection that ends with more registrations than this releases them in slices. */
const RELEASES_PER_STEP = 16;
/** A registration that counts as more memory, such as a query of many rows, ends its step. */
const LARGE_RELEASE_BYTES = 128 * 1024;
/** The size that a release counts as among other jobs, which is about that of the message that made the registration. */
const RELEASE_BYTES = 16;

const sharedWriter = new MessageWriter();
let lastNumber = 0;

/** Where a connection came from. */
export interface ConnectionSource {
  /** True for the in-process client. */
  readonly isTrusted: boolean;
  /** True for an HTTP request, an event stream included. Its user does not count as online. */
  readonly isHttp?: boolean;
  readonly address?: string | undefined;
  /** The HTTP request that opened the connection. It is dropped at the login. */
  request?: Pick<IncomingMessage, 'headers' | 'url'> | undefined;
}

/** Where a connection's output goes: a channel of the core, or an HTTP session. */
export type ConnectionOutput = Pick<Channel, 'handle' | 'send' | 'notifyWhenDrained' | 'raiseBacklogLimit' | 'close'>;

/**
 * How a registration ended. `'left'`: the client released it or closed cleanly. `'dropped'`: the connection broke.
 * `'revoked'`: the node ended it.
 */
export type EndReason = 'left' | 'dropped' | 'revoked';

/** Why a connection ended: the node's reason for closing it, or else how the client disconnected. */
export type CloseCause = CloseReasonName | EndReason;

/** Something that a client holds under an id, such as a subscription. */
export interface Registration {
  readonly id: number;
  /** The action that the rules must allow for as long as the registration lasts. */
  readonly action: Action;
  /** Another that they must allow as well. Its feature checks it at first. */
  readonly secondAction?: Action | undefined;
  /**
   * The memory that it holds beyond its name, such as a value. Whoever changes this while it is registered must change
   * the connection's `heldBytes` too.
   */
  readonly heldBytes?: number;
  /** Whose access is checked for `action`, if not the connection's own. */
  readonly actor?: AccessHolder;
  /** Returns the error to send to the client when the registration is revoked because of `error`. */
  explain?(error: unknown): unknown;
  /** Called exactly once. */
  release(reason: EndReason): void;
}

/** What a feature keeps for one connection, beyond its registrations. */
export interface ConnectionState {
  /** The socket has taken all output. `skipped` names the records whose changes were left out because it was behind. */
  onDrained?(skipped: readonly string[]): void;
  /** See `Core.meter`. `isQueuing` says that output waits for the connection's window. */
  onMetered?(position: number, isQueuing: boolean): void;
  /** For `Flush`: waits until earlier messages that are still under way have had their effect. Fails if one failed. */
  settled?(): Wait;
  release?(reason: EndReason): void;
}

/** Is notified of every connection's login and end, without keeping state on the connection. */
export interface ConnectionObserver {
  /** May close the connection. */
  onOpen?(connection: Connection): void;
  onLogin?(connection: Connection): void;
  /** Called only for a connection that has logged in. */
  onEnd?(connection: Connection, reason: EndReason): void;
  /** `message` is what the client was told, if the node closed the connection. */
  onClose?(cause: CloseCause, connection: Connection, message?: string): void;
}

/**
 * One client or edge, as features see it. The connection owns the peer's registrations and each feature's state for the
 * peer, and releases them all when it ends.
 */
export class Connection {
  /** A later connection has a higher number. */
  readonly number = ++lastNumber;
  /** In milliseconds since 1970. */
  readonly since = Date.now();
  readonly source: ConnectionSource;
  readonly limits: Limits;
  /** The same for every connection that one client makes. Set at login, like `user` and `access`. */
  clientId!: string;
  user!: User;
  access!: Access;
  /** For an HTTP request with an `Idempotency-Key`: what identifies the writer of records, in place of client and user. */
  writerKey: string | undefined;
  /** Belongs to `Logins`. The in-process client has none, because nothing can end or change its identity. */
  login: { refresh(token: string | undefined): Promise<void>; release(): void } | undefined;
  /** Set while the user's rate is limited. */
  rateLimiter: RateLimiter | undefined;
  /** What the peer understands beyond the first release. */
  capabilities: readonly string[] = WIRE_CAPABILITIES;
  /** Runs before each send. An edge's connection uses it to flush coalesced events first. */
  beforeSend: (() => void) | undefined;
  /** Whether the node is keeping the peer's messages waiting. */
  isInputHeld = false;
  isAdmin = false;
  isLoggedIn = false;
  isOpen = true;
  /** The messages that have been dispatched, and their size. */
  messagesIn = 0;
  bytesIn = 0;
  /** While the peer skips changes of records: how late its echo of them is. Otherwise 0. */
  lagMs = 0;
  /** The memory of the registrations, which counts against `limits.connectionBytes`. */
  heldBytes = 0;
  /** True from `notifyWhenDrained` until the socket has taken all output. */
  awaitsDrain = false;
  /** Set if the release of one registration, or of all at the connection's end, goes on in slices. Never rejects. */
  releasing: Promise<void> | undefined;
  /** If set, the registrations that are left at the end are released for this reason, however the connection ended. */
  releaseReason: EndReason | undefined;

  readonly #output: ConnectionOutput;
  readonly #log: Log;
  readonly #observers: readonly ConnectionObserver[];
  readonly #registrations = new RegistrationTable<Registration>();
  #states: Map<object, ConnectionState> | undefined;
  #loginDeadline: NodeJS.Timeout | undefined;
  #refusals = 0;
  /** Resolves when the latest registration that waits for a rule has been decided. Never rejects. */
  #registering: Promise<void> | undefined;
  /** How many of the registrations are calls, which have a limit of their own. */
  #calls = 0;

  constructor(
    output: ConnectionOutput,
    source: ConnectionSource,
    limits: Limits,
    log: Log,
    observers: readonly ConnectionObserver[],
  ) {
    this.#output = output;
    this.source = source;
    this.limits = limits;
    this.#log = log;
    this.#observers = observers;
  }

  get handle(): ConnectionHandle {
    return this.#output.handle;
  }

  get registrations(): Pick<RegistrationTable<Registration>, 'size' | 'get' | 'values'> {
    return this.#registrations;
  }

  /** Closes the connection unless it logs in within `limits.loginMs`. */
  expectLogin(): void {
    this.#loginDeadline = setTimeout(() => this.close('loginTimeout'), this.limits.loginMs);
  }

  setIdentity({ user, access, isAdmin }: Identity, rateLimiter: RateLimiter | undefined): void {
    this.user = user;
    this.access = access;
    this.isAdmin = isAdmin;
    this.rateLimiter = rateLimiter;
  }

  /** Completes the login. Call it after the first `setIdentity`. */
  logIn(clientId: string): void {
    clearTimeout(this.#loginDeadline);
    this.#loginDeadline = this.source.request = undefined;
    this.clientId = clientId;
    this.isLoggedIn = true;
    for (const observer of this.#observers) observer.onLogin?.(this);
  }

  /**
   * Ends the message and sends it, unless the peer lacks the capability to read it. Returns the bytes sent. Sending to
   * a connection that has ended does nothing.
   */
  send(message: MessageWriter): number {
    const { capability } = message;
    if (capability && !this.capabilities.includes(capability)) return 0;
    return this.sendEnded(message.end().span());
  }

  /** Sends messages that are already ended, without checking capabilities. Returns the bytes sent. */
  sendEnded(messages: Span): number {
    this.beforeSend?.();
    this.#output.send(messages);
    return messages.end - messages.start;
  }

  ok(id: number, result?: unknown): void {
    if (id === NO_REPLY) return;
    const message = encodeOk(compose(), id);
    this.send(result === undefined ? message : message.value(result));
  }

  /** Tells the client that a registration is not live at the moment. `ok` follows once it is. */
  stale(id: number): void {
    this.send(encodeStale(compose(), id));
  }

  /** Sends a `MillraceError` to the client. Any other error is a bug: it is logged, and the client gets `INTERNAL`. */
  fail(id: number, error: unknown): void {
    if (error instanceof MillraceError)
      return void this.send(encodeFail(compose(), id, error.code, error.message, error.topic));
    this.#log.error({ err: error }, 'A message could not be handled');
    this.fail(id, new MillraceError('INTERNAL', 'The node failed to handle the message: see its log'));
  }

  /**
   * Answers a message that could not be handled. Later messages must wait for the returned promise, if there is one.
   */
  refuse(id: number, error: unknown): Wait {
    if (!this.isLoggedIn) return this.close('noHello', messageOf(error));
    // The client takes a failure under a registration's id as the end of that registration.
    const released = this.releaseForMessage(id, 'revoked');
    this.fail(id, error);
    return released ?? (++this.#refusals % REFUSALS_PER_PAUSE === 0 ? sleep(1) : undefined);
  }

  /**
   * Stores the result of `open`, which has that `id`, once `action` is allowed and every earlier registration is decided.
   * Throws or rejects if the action is denied, the id is in use or the connection is at one of its limits.
   */
  register(id: number, action: Action, open: () => Registration): Wait {
    this.#checkIdAndLimit(id, action);
    const allowed = this.access.check(action);
    if (!allowed && !this.#registering) return this.#add(action, open);

    const registered = this.#registerAfter(allowed, id, action, open);
    const onEnd = (): void => {
      if (this.#registering === ended) this.#registering = undefined;
    };
    const ended = (this.#registering = registered.then(onEnd, onEnd));
    return registered;
  }

  /** Stores a registration without any check, replacing one with the same id. An origin uses it for its edges. */
  registerUnchecked(registration: Registration): void {
    this.release(registration.id, 'left');
    this.#add(registration.action, () => registration);
  }

  release(id: number, reason: EndReason): void {
    const registration = this.#registrations.delete(id);
    if (!registration) return;
    if (registration.action.verb === 'call') this.#calls--;
    this.heldBytes -= bytesHeldBy(registration);
    registration.release(reason);
  }

  /** Like `release`, for a message that asks for it. Later messages must wait for any returned promise. */
  releaseForMessage(id: number, reason: EndReason): Wait {
    this.releasing = undefined;
    this.release(id, reason);
    return this.releasing;
  }

  /** Ends a registration, and tells the client why. */
  revoke(id: number, error: unknown): void {
    const explained = this.#registrations.get(id)?.explain?.(error) ?? error;
    this.release(id, 'revoked');
    this.fail(id, explained);
  }

  /** The state that `owner` keeps for this connection. It is created on first use, and released with the connection. */
  stateOf<T extends ConnectionState>(owner: { createState(connection: Connection): T }): T {
    this.#states ??= new Map();
    let state = this.#states.get(owner) as T | undefined;
    if (!state) this.#states.set(owner, (state = owner.createState(this)));
    return state;
  }

  /** Answers a `Flush`, once all earlier messages have had their effect. */
  flush(id: number): Wait {
    let wait: Wait = undefined;
    for (const state of this.#states?.values() ?? []) wait = after(wait, () => state.settled?.());
    return after(wait, () => this.ok(id));
  }

  /** Asks for one call of each state's `onDrained`, once the socket has taken all output. */
  notifyWhenDrained(): void {
    this.awaitsDrain = true;
    this.#output.notifyWhenDrained();
  }

  /** Lets the peer fall further behind than a client may. An edge needs that, since it carries many clients' output. */
  raiseBacklogLimit(): void {
    this.#output.raiseBacklogLimit?.();
  }

  onDrained(skipped: readonly string[]): void {
    this.awaitsDrain = false;
    if (!this.isOpen) return;
    for (const state of this.#states?.values() ?? []) state.onDrained?.(skipped);
  }

  onMetered(position: number, isQueuing: boolean): void {
    if (!this.isOpen) return;
    for (const state of this.#states?.values() ?? []) state.onMetered?.(position, isQueuing);
  }

  /** Tells the client why, and closes. `detail` replaces the reason's own message. */
  close(name: CloseReasonName, detail?: string): void {
    if (!this.isOpen) return;
    const { status, code, reconnect, message } = CLOSE_REASONS[name];
    const bye: Bye = { code, message: detail ?? message, reconnect };
    const fields = { reason: name, address: this.source.address, user: this.isLoggedIn ? this.user.id : undefined };
    this.#log[name === 'shutdown' ? 'debug' : 'info'](fields, 'Closed a connection: %s', bye.message);
    this.#output.close(status, code, encodeBye(compose(), bye).end().take());
    this.end(reconnect ? 'dropped' : 'revoked', name, bye.message);
  }

  /** Notifies the observers, and releases all registrations and states, in slices if need be. Later calls do nothing. */
  end(reason: EndReason, cause: CloseCause = reason, message?: string): void {
    if (!this.isOpen) return;
    this.isOpen = false;
    this.rateLimiter = undefined;
    clearTimeout(this.#loginDeadline);
    const { size } = this.#registrations;
    const work = this.#releaseAll(reason);
    const isQuick = size <= RELEASES_PER_STEP && this.heldBytes <= LARGE_RELEASE_BYTES;
    const released = isQuick ? atOnce(work) : whileTurnLasts(size * RELEASE_BYTES, work, 'release');
    this.releasing = released?.catch((err: unknown) => this.#log.error({ err }, 'A connection could not be released'));
    for (const observer of this.#observers) {
      if (this.isLoggedIn) observer.onEnd?.(this, reason);
      observer.onClose?.(cause, this, message);
    }
  }

  *#releaseAll(reason: EndReason): Work<void> {
    let count = 0;
    for (const id of this.#registrations.size > 0 ? this.#registrations.ids() : []) {
      const { heldBytes } = this;
      this.release(id, this.releaseReason ?? reason);
      if (++count % RELEASES_PER_STEP === 0 || heldBytes - this.heldBytes > LARGE_RELEASE_BYTES) yield;
    }
    for (const state of this.#states?.values() ?? []) state.release?.(reason);
  }

  async #registerAfter(allowed: Wait, id: number, action: Action, open: () => Registration): Promise<void> {
    let { access } = this;
    const earlier = this.#registering;
    await Promise.resolve(allowed).finally(() => earlier);
    // A revocation during the wait could not see this registration yet, so the new access has to be checked here.
    while (access !== this.access) await (access = this.access).check(action);
    this.#checkIdAndLimit(id, action);
    this.#add(action, open);
  }

  #checkIdAndLimit(id: number, action: Action): void {
    if (id === NO_REPLY || this.#registrations.get(id)) {
      throw new MillraceError('INVALID_MESSAGE', `The id ${id} is reserved or in use`, { topic: action.name });
    }
    if (action.verb !== 'call' && this.#registrations.size - this.#calls >= this.limits.subscriptions) {
      const message = `A connection can hold ${this.limits.subscriptions} subscriptions (limits.subscriptions)`;
      throw new MillraceError('LIMIT_EXCEEDED', message, { topic: action.name });
    }
    checkMemoryBudget(this.heldBytes, this.limits, action.name);
  }

  #add(action: Action, open: () => Registration): void {
    if (!this.isOpen) return;
    const registration = open();
    this.#registrations.add(registration);
    this.heldBytes += bytesHeldBy(registration);
    if (action.verb === 'call') this.#calls++;
  }
}

/** Clears and returns the node's one shared message writer. Send each message before composing the next. */
export function compose(): MessageWriter {
  return sharedWriter.clear();
}

/**
 * Reads the next field as an application's value that the node only passes on. The result is a view of the message's
 * bytes.
 */
export function payloadOf(message: MessageReader, { valueBytes }: Limits, topic: string): Uint8Array {
  const payload = message.encoded();
  if (payload.length > valueBytes) throw valueTooLarge(valueBytes, topic);
  return payload;
}
