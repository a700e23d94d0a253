import {
  decodeEvent,
  decodeHistoryResult,
  decodePastEvent,
  decodeReached,
  decodeStampedEvent,
  encodeEmit,
  encodeEvent,
  encodeHistory,
  MessageType,
} from '../../protocol/codec.generated.ts';
import { MillraceError, withTopic } from '../../protocol/errors.ts';
import { EmitFlag, type EventMetadata } from '../../protocol/events.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { checkName } from '../../protocol/names.ts';
import { parsePositions } from '../../protocol/positions.ts';
import { NO_REPLY } from '../../protocol/session.ts';
import { encodeValue } from '../../protocol/values.ts';
import type { QueueListener } from '../../session/outgoing.ts';
import type { ClientSession } from '../client-session.ts';
import type { FlushTracker } from '../flush-tracker.ts';
import type { Handle } from '../handle.ts';
import { ListenHandle, type ListenHandler } from '../listen/listen-handle.ts';
import type { SubscriberHandle } from '../listen/subscriber-handle.ts';
import { NameRouter } from '../name-router.ts';
import { checkKeys } from '../options.ts';
import { request } from '../request.ts';
import { ConfirmedEmit, EmitCounters } from './confirmed-emit.ts';
import { eventInfoOf, Subscription, type EventHandler, type SubscribeOptions } from './subscription.ts';

const EMIT_OPTIONS = ['confirm', 'echo', 'volatile', 'id'];
/** The size of the cache of names that have been checked. */
const MAX_NAMES = 4096;

/** `client.events`: publishing and subscribing. */
export class Events {
  readonly #session: ClientSession;
  readonly #flushes: FlushTracker;
  readonly #router = new NameRouter<Subscription>();
  readonly #validNames = new Set<string>();
  readonly #counters = new EmitCounters();
  readonly #unconfirmed: QueueListener;

  /** @internal */
  constructor(session: ClientSession, flushes: FlushTracker) {
    this.#session = session;
    this.#flushes = flushes;
    this.#unconfirmed = { onSent() {}, onRefused: session.report };
    session.route(MessageType.Event, (message) => this.#deliver(message, decodeEvent(message).name, undefined));
    session.route(MessageType.StampedEvent, (message) => {
      const { name, metadata } = decodeStampedEvent(message);
      this.#deliver(message, name, metadata);
    });
    session.route(MessageType.Reached, (message) => {
      const { position } = decodeReached(message);
      for (const exchange of session.exchanges.values()) {
        if (exchange instanceof Subscription) exchange.positions.advance(position);
      }
    });
  }

  /** Calls `handler` for each event whose name matches `selector`: `*` is one segment, a final `**` one or more. */
  subscribe<T = unknown>(selector: string, handler: EventHandler<T>, options: SubscribeOptions = {}): SubscriberHandle {
    return new Subscription(this.#session, this.#router, selector, handler as EventHandler<unknown>, options).start();
  }

  /** Calls `handler` when a name that matches `selector` has subscribers and this client is to provide its events. */
  listen(selector: string, handler: ListenHandler): Handle {
    return new ListenHandle(this.#session, 'event', selector, handler).start();
  }

  /** Sends an event, at most once. Without `confirm`, a refusal goes to the client's `'error'` listeners. */
  emit(name: string, data: unknown, options: EmitOptions & { readonly confirm: true }): Promise<void>;
  emit(name: string, data?: unknown, options?: EmitOptions): void;
  emit(name: string, data?: unknown, options?: EmitOptions): Promise<void> | void {
    if (options?.confirm) return this.#emitConfirmed(name, data, options);
    const { outgoing } = this.#session;
    try {
      this.#session.checkUsable(name);
      this.#check(name, options);
      if (options?.volatile && !outgoing.isOnline) return;
      const encoded = encodeValue(data);
      const message =
        options?.echo === false
          ? encodeEmit(outgoing.writer, NO_REPLY, EmitFlag.NoEcho, name, encoded)
          : encodeEvent(outgoing.writer, name, encoded);
      outgoing.send(message, name, this.#unconfirmed);
      this.#flushes.countUnanswered();
    } catch (error) {
      this.#session.report(withTopic(name, error));
    }
  }

  /** The last events of a name with history, or those before a position, oldest first. */
  async history<T = unknown>(name: string, options: HistoryOptions = {}): Promise<PastEvent<T>[]> {
    checkKeys(options, ['before', 'limit']);
    const { limit = 100 } = options;
    if (!Number.isSafeInteger(limit) || limit < 0) {
      throw new MillraceError('INVALID_OPTION', 'The option "limit" must be a whole number, 0 or more');
    }
    if (options.before !== undefined) parsePositions(options.before, 'before');
    let events: PastEvent<T>[] = [];
    for (let hasOlder = true; hasOlder && events.length < limit;) {
      hasOlder = await request(this.#session, {
        topic: name,
        isRepeatable: true,
        encode: (to, id) =>
          encodeHistory(to, id, checkName(name), limit - events.length, events[0]?.position ?? options.before),
        decode(result) {
          const page = decodeHistoryResult(result);
          const older: PastEvent<T>[] = [];
          while (result.hasMore) older.push({ ...decodePastEvent(result), data: result.value() as T });
          events = older.concat(events);
          return page.hasOlder;
        },
      });
    }
    return events;
  }

  #emitConfirmed(name: string, data: unknown, options: EmitOptions): Promise<void> {
    return new ConfirmedEmit(this.#session, this.#counters, name, () => {
      this.#check(name, options);
      if (options.volatile && !this.#session.outgoing.isOnline) {
        throw new MillraceError('UNAVAILABLE', 'The volatile event was dropped: no connection', { topic: name });
      }
      const flags = options.echo === false ? EmitFlag.NoEcho : 0;
      return { flags, data: new Uint8Array(encodeValue(data)), id: options.id?.toString() };
    }).start();
  }

  #check(name: string, options: EmitOptions | undefined): void {
    if (options !== undefined) checkKeys(options, EMIT_OPTIONS);
    if (options?.id !== undefined) checkId(options);
    if (this.#validNames.has(name)) return;
    checkName(name);
    if (this.#validNames.size >= MAX_NAMES) this.#validNames.clear();
    this.#validNames.add(name);
  }

  #deliver(message: MessageReader, name: string, metadata: EventMetadata | undefined): void {
    const subscriptions = this.#router.route(name);
    if (subscriptions.length === 0) return;
    const data = message.value();
    const info = eventInfoOf(name, metadata);
    for (const subscription of subscriptions) subscription.onEvent(data, info, metadata?.at);
  }
}

export interface EmitOptions {
  /** Return a promise that resolves once the server has accepted the event, and with history, stored it. */
  readonly confirm?: boolean;
  /** `false` keeps the event from this client's own subscriptions. */
  readonly echo?: boolean;
  /** Drop the event while offline, instead of queueing it. */
  readonly volatile?: boolean;
  /** With `confirm` and history: one user's emits to a name with the same id are stored once, within `limits.repeatMs`. */
  readonly id?: string | number;
}

export interface HistoryOptions {
  /** The `position` of an event. Only earlier ones are returned. */
  readonly before?: string | undefined;
  /** How many of the latest to return. Default: 100. */
  readonly limit?: number;
}

export interface PastEvent<T> {
  readonly data: T;
  /** The id of the user who emitted it, on topics with `sender: true`. */
  readonly sender: string | undefined;
  /** When it was stored, in milliseconds since 1970. */
  readonly time: number;
  readonly position: string;
}

function checkId({ id, confirm }: EmitOptions): void {
  if (confirm && (typeof id === 'string' ? id !== '' && id.length <= 255 : Number.isFinite(id))) return;
  throw new MillraceError('INVALID_OPTION', 'The option "id" needs "confirm", and is a number or 1 to 255 characters');
}
