import { encodeReached, encodeStampedEvent, MessageType } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { Position, ResumeOptions } from '../../../protocol/events.ts';
import { NO_REPLY } from '../../../protocol/session.ts';
import type { Topics, TopicSettings } from '../../config/topics.ts';
import type { Audiences } from '../../connection/audiences.ts';
import { compose, type Connection, type ConnectionState } from '../../connection/connection.ts';
import type { NodeParts } from '../../connection/node-parts.ts';
import { WriteBacklog, type WriteLoad } from '../../connection/write-backlog.ts';
import { after, type Wait } from '../../support/wait.ts';
import type { HistoryAdapter, HistorySink, NewEvent, StoredEvent } from './adapter.ts';
import { Coverage } from './coverage.ts';
import type { EmitKey } from './emit-key.ts';
import { answerHistory } from './past-events.ts';
import { decodeBody, eventToStore, metadataOf } from './stored-event.ts';
import { HistoryConnection, HistorySubscription, LogTail, type HistoryConnections } from './subscription.ts';

/**
 * Handles events on topics with history. Each is stored first, and is sent to subscribers when the adapter delivers it
 * with its position. If storing fails, the emitter gets the error and nobody gets the event.
 */
export class EventHistory implements HistorySink {
  readonly #adapter: HistoryAdapter;
  readonly #topics: Topics;
  readonly #audiences: Audiences;
  readonly #shared: HistoryConnections;
  readonly #tails = new Map<number, LogTail>();
  /** The logs that have grown since subscribers were last told where they end. */
  readonly #grown = new Set<LogTail>();
  readonly #progressMs: number;
  readonly #load: WriteLoad = { bytes: 0 };
  readonly #confirmations = {
    createState: (connection: Connection) => new AppendConfirmations(connection, this.#load),
  };
  readonly #subscribers = {
    createState: (connection: Connection) => new HistoryConnection(connection, this.#adapter, this.#shared),
  };

  constructor({ fanOut, config, dispatcher }: NodeParts, adapter: HistoryAdapter, audiences: Audiences) {
    this.#adapter = adapter;
    this.#topics = config.topics;
    this.#audiences = audiences;
    this.#shared = { fanOut, audience: fanOut.openAudience(), byClient: new Map() };
    this.#progressMs = config.heartbeatMs;
    dispatcher.on(MessageType.History, (connection, message) =>
      answerHistory(connection, message, adapter, config.topics),
    );
  }

  /** `id` is answered once the event is stored. Later messages wait only if too many bytes are unstored. */
  emit(
    connection: Connection,
    { name, settings }: { name: string; settings: TopicSettings },
    data: Uint8Array,
    id: number,
    echo: boolean,
    emitKey?: EmitKey,
  ): Wait {
    const listener = connection.stateOf(this.#confirmations);
    const { body, persist, retention } = eventToStore(
      name,
      settings,
      connection.user.id,
      data,
      echo ? undefined : connection.clientId,
    );
    const event: EmittedEvent = { id, name, body, persist, retention, emitKey, listener };
    this.#adapter.append(event);
    return listener.count(event);
  }

  /** Makes a subscription that has yet to join its audience, unless no name under `selector` has history. */
  subscription(
    connection: Connection,
    id: number,
    selector: string,
    resumption: Required<ResumeOptions>,
  ): HistorySubscription | undefined {
    if (!this.#topics.hasHistory) return undefined;
    const coverage = new Coverage(selector, this.#topics, this.#adapter);
    if (coverage.logs.length === 0) return undefined;
    const tails = coverage.logs.map((log) => this.#tailOf(log));
    return new HistorySubscription(connection.stateOf(this.#subscribers), id, coverage, tails, resumption);
  }

  deliver(after: Position, head: Position, events: readonly StoredEvent[]): void {
    const [log, epoch] = head;
    const { fanOut, byClient } = this.#shared;
    const tail = this.#tailOf(log);
    const excluded = new Set<Connection>();
    tail.checkHead(after);
    for (const { name, number, time, body } of events) {
      const route = this.#audiences.route(name);
      if (route.length === 0) continue;
      const { sender, except, data } = decodeBody(body);
      const emitter = except === undefined ? undefined : byClient.get(except);
      if (emitter) excluded.add(emitter);
      const metadata = metadataOf(sender, time, [log, epoch, number]);
      fanOut.publish(route, encodeStampedEvent(compose(), name, metadata, data).end().span(), emitter?.handle);
    }
    tail.advance(head);
    if (this.#grown.size === 0) setTimeout(() => this.#announceProgress(), this.#progressMs).unref();
    this.#grown.add(tail);
    // A client that emits with `echo: false` gets the new position instead of its event. Otherwise, once the event had
    // been trimmed from the log, the client would take it for a missed one.
    for (const connection of excluded) connection.send(encodeReached(compose(), head));
  }

  #tailOf(log: number): LogTail {
    let tail = this.#tails.get(log);
    if (!tail) this.#tails.set(log, (tail = new LogTail(log, this.#adapter)));
    return tail;
  }

  /**
   * Keeps the positions of quiet subscriptions recent, so that their recovery is short and meets no forgotten names.
   */
  #announceProgress(): void {
    const { fanOut, audience } = this.#shared;
    for (const { head } of this.#grown) {
      if (head) fanOut.publish([audience], encodeReached(compose(), head).end().span());
    }
    this.#grown.clear();
  }
}

export interface EmittedEvent extends NewEvent {
  /** The id of the `Emit`, or `NO_REPLY`. */
  readonly id: number;
}

/** Answers one connection's emits as they are stored, and applies backpressure while too many are outstanding. */
export class AppendConfirmations implements ConnectionState {
  readonly #connection: Connection;
  readonly #backlog: WriteBacklog;
  /** The first failure since the last flush of an event that asked for no confirmation. */
  #failure: MillraceError | undefined;

  constructor(connection: Connection, load: WriteLoad) {
    this.#connection = connection;
    this.#backlog = new WriteBacklog(load);
  }

  /** Counts an event until it is stored. The connection's later messages must wait for any returned promise. */
  count(event: EmittedEvent): Wait {
    return this.#backlog.add(event.body.length);
  }

  onStored({ id, name, body }: EmittedEvent, error: MillraceError | undefined): void {
    if (error) this.#connection.fail(id, new MillraceError(error.code, error.message, { topic: name }));
    else this.#connection.ok(id);
    if (error && id === NO_REPLY) this.#failure ??= error;
    this.#backlog.remove(body.length);
  }

  settled(): Wait {
    return after(this.#backlog.emptied(), () => {
      const failure = this.#failure;
      this.#failure = undefined;
      if (failure) throw failure;
    });
  }
}
