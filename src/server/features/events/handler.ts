import {
  decodeEmit,
  decodeEvent,
  decodeKeyedEmit,
  decodeSubscribe,
  encodeEvent,
  encodeStampedEvent,
  MessageType,
} from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import { EmitFlag } from '../../../protocol/events.ts';
import type { MessageReader, Span } from '../../../protocol/message-reader.ts';
import { checkName } from '../../../protocol/names.ts';
import { NO_REPLY } from '../../../protocol/session.ts';
import { valueTooLarge } from '../../../protocol/values.ts';
import type { Access, Action } from '../../access/access.ts';
import type { Config } from '../../config/config.ts';
import { checkValueSize } from '../../config/topics.ts';
import { Audiences, Subscription } from '../../connection/audiences.ts';
import { compose, type Connection, type ConnectionState } from '../../connection/connection.ts';
import { hasDeclaredFields } from '../../connection/dispatcher.ts';
import { WriteBacklog, type WriteLoad } from '../../connection/write-backlog.ts';
import { NO_HANDLE } from '../../core/addon.ts';
import type { FanOut } from '../../core/fan-out.ts';
import type { OriginParts } from '../../origin/origin-parts.ts';
import { Memo } from '../../support/memo.ts';
import { after, type Wait } from '../../support/wait.ts';
import type { HistoryAdapter } from '../history/adapter.ts';
import { emitKeyOf, hashEmitKey } from '../history/emit-key.ts';
import { EventHistory } from '../history/handler.ts';
import { checkResumeOptions } from '../history/resumption.ts';
import { HistorySubscription } from '../history/subscription.ts';
import type { EventAdapter, EventSink, EventTopic, Publisher } from './adapter.ts';
import { EventForwarder } from './forwarder.ts';

const NO_ROUTE: readonly number[] = [];
const MAX_KEY_LENGTH = 255;

/** What the handler caches for each name that is emitted to. */
interface CachedTopic extends EventTopic {
  readonly action: Action;
  /** The lower of the node's limit on a value and the topic's. */
  readonly maxBytes: number;
  /** The key of the access that last allowed emits whatever their data, which is nearly always that of the next. */
  allowedBy: symbol | undefined;
  /** The audiences that the name reaches, valid while `Audiences.revision` equals `routedAt`. */
  route: readonly number[];
  routedAt: number;
}

/**
 * Handles `Event`, `Emit` and `Subscribe`. It checks each event once and publishes it to the adapter, which calls
 * `deliver` on every node that has subscribers. Events on topics with history go through `EventHistory` instead.
 */
export class EventMessageHandler implements EventSink {
  readonly audiences: Audiences;
  readonly history: EventHistory;

  readonly #adapter: EventAdapter;
  readonly #fanOut: FanOut;
  readonly #forwarder: EventForwarder;
  readonly #config: Config;
  readonly #topics = new Memo<CachedTopic>();
  readonly #load: WriteLoad = { bytes: 0 };
  readonly #confirmations = {
    createState: (connection: Connection) => new EmitConfirmations(connection, this.#adapter, this.#load),
  };
  /** The topic of the last emit. The adapter usually hands that event straight back, which then needs no look-up. */
  #emitted: CachedTopic | undefined;

  constructor(parts: OriginParts, adapter: EventAdapter, historyAdapter: HistoryAdapter) {
    const { fanOut, config, dispatcher, edges } = parts;
    this.#adapter = adapter;
    this.#fanOut = fanOut;
    this.#config = config;
    this.audiences = new Audiences(fanOut, adapter);
    this.history = new EventHistory(parts, historyAdapter, this.audiences);
    this.#forwarder = new EventForwarder(parts, this.audiences, () => !adapter.whenSent && edges.all.size === 0);

    dispatcher.on(MessageType.Event, (connection, message) => {
      const wait = this.#emit(connection, message, decodeEvent(message).name, NO_REPLY, true);
      if (!wait && this.#forwarder.isWorthTrying(connection, message)) this.#forwardAfter(connection, message);
      return wait;
    });
    dispatcher.on(MessageType.Emit, (connection, message) => {
      const { id, flags, name } = decodeEmit(message);
      return this.#emit(connection, message, name, id, (flags & EmitFlag.NoEcho) === 0);
    });
    dispatcher.on(MessageType.KeyedEmit, (connection, message) => this.#onKeyedEmit(connection, message));
    dispatcher.onRegistration(MessageType.Subscribe, (connection, message) => this.#onSubscribe(connection, message));
  }

  deliver(name: string, event: Span, except?: Publisher): void {
    const route = this.#emitted?.name === name ? this.#routeOf(this.#emitted) : this.audiences.route(name);
    this.#fanOut.publish(route, event, except?.handle);
  }

  deliverFromBatch(name: string, batch: MessageReader): void {
    const route = this.audiences.route(name);
    this.#fanOut.publish(route, batch);
    this.#forwarder.forwardRestOf(batch, route);
  }

  /** Publishes an event of a transaction that is committed, unless it has history and so was part of the commit. */
  publishChecked(
    { user, clientId }: Omit<Publisher, 'handle'>,
    { name, data }: { name: string; data: Uint8Array },
  ): void {
    const topic = this.#topics.find(name) ?? this.#addTopic(name);
    if (topic.settings.history) return;
    const publisher = { user, clientId, handle: NO_HANDLE };
    void this.#adapter.publish(topic, composeEvent(publisher, topic, data), publisher, true);
  }

  #routeOf(topic: CachedTopic): readonly number[] {
    if (topic.routedAt !== this.audiences.revision) {
      topic.route = this.audiences.route(topic.name);
      topic.routedAt = this.audiences.revision;
    }
    return topic.route;
  }

  #onSubscribe(connection: Connection, message: MessageReader): Wait {
    const { limits } = this.#config;
    const { id, selector, options } = decodeSubscribe(message, limits);
    const action: Action = { verb: 'read', kind: 'event', name: selector };
    const resumption = checkResumeOptions(options, selector, limits);
    const wait = connection.register(id, action, () => {
      const withHistory = this.history.subscription(connection, id, action.name, resumption);
      return this.audiences.join(action, withHistory ?? new Subscription(connection, id));
    });
    const registration = connection.registrations.get(id);
    return registration instanceof HistorySubscription
      ? after(wait, () => registration.subscriber.pacer.backpressure())
      : wait;
  }

  /** Without history nothing remembers a key, so the event goes out as any other, unless it may have done so before. */
  #onKeyedEmit(connection: Connection, message: MessageReader): Wait {
    const { id, flags, name, key, number, age } = decodeKeyedEmit(message);
    const echo = (flags & EmitFlag.NoEcho) === 0;
    const topic = this.#topics.find(name) ?? this.#addTopic(name);
    if (!topic.settings.history && age === 0) return this.#emit(connection, message, name, id, echo);
    if (!topic.settings.history) {
      throw new MillraceError('OUTCOME_UNKNOWN', 'Only an event with history can be sent again', { topic: name });
    }
    if (!hasDeclaredFields(message) || key.length > MAX_KEY_LENGTH || number < 1 || number > Number.MAX_SAFE_INTEGER) {
      const problem = `A keyed event has a key of up to ${MAX_KEY_LENGTH} characters, a number from 1, and one value`;
      throw new MillraceError('INVALID_MESSAGE', problem, { topic: name });
    }
    const data = new Uint8Array(message.encoded());
    if (data.length > topic.maxBytes) this.#refuseSize(topic, data.length);
    const { writerKey, user, clientId, access } = connection;
    const owner = [writerKey, writerKey ? undefined : user.id, flags & EmitFlag.ClientKey ? clientId : undefined];
    const emitKey = emitKeyOf(hashEmitKey(...owner, name, key), number, age);
    const allowed =
      topic.allowedBy === access.key || isKnownToAllow(access, topic)
        ? undefined
        : access.check({ ...topic.action, data });
    return after(allowed, () => this.history.emit(connection, topic, data, id, echo, emitKey));
  }

  /** `message` is positioned at the event's data, which is decoded only for a rule that reads it. */
  #emit(connection: Connection, message: MessageReader, name: string, id: number, echo: boolean): Wait {
    if (!hasDeclaredFields(message)) throw new MillraceError('INVALID_MESSAGE', 'An event is a name and one value');
    const topic = (this.#emitted = this.#topics.find(name) ?? this.#addTopic(name));
    const size = message.end - message.position;
    if (size > topic.maxBytes) this.#refuseSize(topic, size);
    if (topic.allowedBy === connection.access.key || isKnownToAllow(connection.access, topic)) {
      return this.#publish(connection, topic, message, id, echo);
    }
    return this.#checkAndPublish(connection, topic, message.copy(), id, echo);
  }

  #forwardAfter(connection: Connection, event: MessageReader): void {
    const topic = this.#emitted!;
    if (topic.allowedBy !== connection.access.key || topic.settings.history || topic.settings.sender) return;
    this.#forwarder.forwardAfter(connection, event, this.#routeOf(topic), topic.maxBytes);
  }

  #refuseSize({ name, settings }: CachedTopic, size: number): never {
    const { valueBytes } = this.#config.limits;
    if (size <= valueBytes) checkValueSize(settings, size, name);
    throw valueTooLarge(valueBytes, name);
  }

  /**
   * `message` is a copy, since an async rule may read the data later. This is a method of its own, because a closure
   * inside `#emit` would cost every event an allocation.
   */
  #checkAndPublish(
    connection: Connection,
    topic: CachedTopic,
    message: MessageReader,
    id: number,
    echo: boolean,
  ): Wait {
    const data = message.bytes.subarray(message.position, message.end);
    const allowed = connection.access.check({ ...topic.action, data });
    return after(allowed, () => this.#publish(connection, topic, message, id, echo));
  }

  #publish(connection: Connection, topic: CachedTopic, message: MessageReader, id: number, echo: boolean): Wait {
    if (topic.settings.history) return this.history.emit(connection, topic, message.encoded(), id, echo);
    const isUnchanged = message.type === MessageType.Event && !topic.settings.sender;
    const event = isUnchanged ? message : composeEvent(connection, topic, message.encoded());
    const wait = this.#adapter.publish(topic, event, connection, echo);
    if (!this.#adapter.whenSent) return id === NO_REPLY ? wait : confirmAfter(wait, connection, id);
    const backlog = connection.stateOf(this.#confirmations).onPublished(id, topic.name);
    return wait && backlog ? wait.then(() => backlog) : (wait ?? backlog);
  }

  #addTopic(name: string): CachedTopic {
    checkName(name, this.#config.limits);
    const settings = this.#config.topics.settingsOf(name);
    const topic: CachedTopic = {
      name,
      settings,
      maxBytes: Math.min(this.#config.limits.valueBytes, settings.valueBytes ?? Infinity),
      action: { verb: 'emit', kind: 'event', name, data: undefined },
      allowedBy: undefined,
      route: NO_ROUTE,
      routedAt: -1,
    };
    return this.#topics.offer(name, topic);
  }
}

function confirmAfter(wait: Wait, connection: Connection, id: number): Wait {
  return after(wait, () => connection.ok(id));
}

function composeEvent({ user }: Publisher, { name, settings }: EventTopic, data: Uint8Array): Span {
  const event = settings.sender
    ? encodeStampedEvent(compose(), name, { sender: user.id }, data)
    : encodeEvent(compose(), name, data);
  return event.end().span();
}

/**
 * Confirms one connection's emits and flushes only once the events have left the node, so that a crash of the node
 * cannot lose a confirmed event. Fails them with `OUTCOME_UNKNOWN` if the adapter is in doubt.
 */
class EmitConfirmations implements ConnectionState {
  readonly #connection: Connection;
  readonly #adapter: EventAdapter;
  readonly #backlog: WriteBacklog;
  #hasUnflushed = false;

  constructor(connection: Connection, adapter: EventAdapter, load: WriteLoad) {
    this.#connection = connection;
    this.#adapter = adapter;
    this.#backlog = new WriteBacklog(load);
  }

  /** Answers `id` once the event that was just published has left. Later messages wait only if too many have not. */
  onPublished(id: number, topic: string): Wait {
    this.#hasUnflushed = true;
    if (id === NO_REPLY) return;
    const wait = this.#backlog.add(0);
    this.#adapter.whenSent!((isSent) => {
      if (isSent) this.#connection.ok(id);
      else this.#connection.fail(id, inDoubt(topic));
      this.#backlog.remove(0);
    }, topic);
    return wait;
  }

  settled(): Wait {
    if (!this.#hasUnflushed) return;
    this.#hasUnflushed = false;
    return new Promise((resolve, reject) =>
      this.#adapter.whenSent!((isSent) => (isSent ? resolve() : reject(inDoubt()))),
    );
  }
}

function inDoubt(topic?: string): MillraceError {
  const message = 'The node lost its link to the others, so an event may have reached only its own subscribers';
  return new MillraceError('OUTCOME_UNKNOWN', message, { topic });
}

function isKnownToAllow(access: Access, topic: CachedTopic): boolean {
  const isAllowed = access.isKnownToAllow(topic.action);
  if (isAllowed) topic.allowedBy = access.key;
  return isAllowed;
}
