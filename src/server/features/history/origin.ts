import {
  decodeEdgeHead,
  decodeEdgeKeyedAppend,
  decodeEdgeReplay,
  decodeEdgeResetEpochs,
  decodeNewEvent,
  EdgeRequestType,
  encodeLoggedEvent,
  encodeOk,
  encodeReplayResult,
  encodeStored,
} from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { Position } from '../../../protocol/events.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { MessageWriter } from '../../../protocol/message-writer.ts';
import { MULTI_WILDCARD } from '../../../protocol/names.ts';
import { SelectorIndex } from '../../../protocol/selector-index.ts';
import { compose, type Connection, type ConnectionState } from '../../connection/connection.ts';
import { ReadPacer } from '../../connection/read-pacer.ts';
import type { AttachedEdges } from '../../origin/edges.ts';
import type { OriginParts } from '../../origin/origin-parts.ts';
import type { Wait } from '../../support/wait.ts';
import {
  isSamePosition,
  type HeadCallback,
  type HistoryAdapter,
  type HistoryPage,
  type HistorySink,
  type StoredEvent,
} from './adapter.ts';
import { emitKeyOf, type EmitKey } from './emit-key.ts';
import { checkResumeOptions } from './resumption.ts';

/**
 * History on an origin. It sits between the adapter and the node's own subscribers, and passes stored events to the
 * edges too. Edges use the origin's positions, so a client can resume on any of them.
 */
export class OriginHistory implements HistorySink {
  /** Gets every stored event too, while a backup runs. */
  backups: HistorySink | undefined;
  readonly #edges: AttachedEdges;
  readonly #adapter: HistoryAdapter;
  readonly #handler: HistorySink;

  constructor({ edges, subscriptions }: OriginParts, adapter: HistoryAdapter, handler: HistorySink) {
    this.#edges = edges;
    this.#adapter = adapter;
    this.#handler = handler;
    subscriptions.event.observers.push({
      onJoin: (member) => member.connection.stateOf(HistoryRelay).selectors.set(member.action.name, member),
      onLeave: (member) => member.connection.stateOf(HistoryRelay).selectors.delete(member.action.name),
    });
    // Skipped events may match the new selector, so the edge has to know its position after them first.
    subscriptions.beforeLive = (connection) => connection.stateOf(HistoryRelay).flush();
    edges.observers.push({ onPulse: ({ connection }) => connection.stateOf(HistoryRelay).flush() });

    edges.onRequest(EdgeRequestType.Append, ({ connection }, id, message) => this.#onAppend(connection, id, message));
    edges.onRequest(EdgeRequestType.KeyedAppend, ({ connection }, id, message) => {
      const { key, emitNumber, age } = decodeEdgeKeyedAppend(message);
      this.#onAppend(connection, id, message, emitKeyOf(key, emitNumber, age));
    });
    edges.onRequest(EdgeRequestType.Replay, ({ connection }, id, message) => this.#onReplay(connection, id, message));
    edges.onRequest(EdgeRequestType.Head, ({ connection }, id, message) =>
      adapter.head(this.#checkLog(decodeEdgeHead(message).log), answerWithHead(connection, id)),
    );
    edges.onRequest(EdgeRequestType.ResetEpochs, ({ connection }, id, message) =>
      adapter.resetEpochs(this.#checkLog(decodeEdgeResetEpochs(message).log), answerWithHead(connection, id)),
    );
  }

  deliver(after: Position, head: Position, events: readonly StoredEvent[]): void {
    this.backups?.deliver(after, head, events);
    this.#handler.deliver(after, head, events);
    for (const connection of this.#edges.all.keys()) connection.stateOf(HistoryRelay).deliver(after, head, events);
  }

  #onAppend(connection: Connection, id: number, message: MessageReader, emitKey?: EmitKey): void {
    const { name, persist, size, ttl, pattern, time } = decodeNewEvent(message, connection.limits);
    this.#adapter.append({
      name,
      persist,
      emitKey,
      retention: { size: Math.max(1, size), ttl: ttl || undefined, pattern },
      body: message.bytes.slice(message.position, message.end),
      listener: { onStored: (_event, error) => (error ? connection.fail(id, error) : connection.ok(id)) },
      ...(time > 0 && { time }),
    });
  }

  #onReplay(connection: Connection, id: number, message: MessageReader): Wait {
    const { limits } = connection;
    const { selector, bytes, options } = decodeEdgeReplay(message, limits);
    const { replay: count, from: positions } = checkResumeOptions(options, selector, limits);
    const query = { selector, from: positions[0]!, count, bytes: Math.min(bytes, limits.unsentBytes / 4), connection };
    this.#checkLog(query.from?.[0]);

    const relay = connection.stateOf(HistoryRelay);
    relay.pacer.add({
      isWanted: true,
      fetch: (done) => this.#adapter.read(query, done),
      send({ events, next, head, lost, forgotten }: HistoryPage) {
        relay.flush();
        return connection.send(
          withEvents(encodeReplayResult(encodeOk(compose(), id), next, head, lost, forgotten), events),
        );
      },
      fail: (error) => connection.fail(id, error),
    });
    return relay.pacer.backpressure();
  }

  #checkLog(log: number): number {
    if ([true, false].some((persist) => this.#adapter.logsOf(MULTI_WILDCARD, persist).includes(log))) return log;
    throw new MillraceError('UNAVAILABLE', 'The origin keeps its history in other logs now: restart the edge');
  }
}

/**
 * Sends one edge the stored events that it subscribes to. The edge still needs an unbroken chain of positions, so a
 * stretch of a log with nothing for it is joined to the next message.
 */
class HistoryRelay implements ConnectionState {
  readonly selectors = new SelectorIndex<object>();
  readonly pacer: ReadPacer;

  readonly #connection: Connection;
  /** By log: the stretch that the edge has not been sent yet. */
  readonly #skipped = new Map<number, { readonly after: Position; readonly head: Position }>();

  constructor(connection: Connection) {
    this.#connection = connection;
    this.pacer = new ReadPacer(connection);
  }

  static createState(connection: Connection): HistoryRelay {
    return new HistoryRelay(connection);
  }

  deliver(after: Position, head: Position, events: readonly StoredEvent[]): void {
    const [log] = head;
    const skipped = this.#skipped.get(log);
    const joins = skipped && isSamePosition(skipped.head, after);
    if (skipped && !joins) this.#send(skipped.after, skipped.head, []);
    const start = joins ? skipped.after : after;
    const wanted = events.filter(({ name }) => this.selectors.match(name).length > 0);
    if (wanted.length === 0) return void this.#skipped.set(log, { after: start, head });
    this.#skipped.delete(log);
    this.#send(start, head, wanted);
  }

  /** Tells the edge where the logs end. Call it before sending any result that holds a head. */
  flush(): void {
    if (this.#skipped.size === 0) return;
    for (const { after, head } of this.#skipped.values()) this.#send(after, head, []);
    this.#skipped.clear();
  }

  onDrained(): void {
    this.pacer.onDrained();
  }

  release(): void {
    this.pacer.stop();
  }

  #send(after: Position, head: Position, events: readonly StoredEvent[]): void {
    this.#connection.send(withEvents(encodeStored(compose(), after, head), events));
  }
}

function answerWithHead(connection: Connection, id: number): HeadCallback {
  return (head) => {
    if (head instanceof MillraceError) return connection.fail(id, head);
    connection.stateOf(HistoryRelay).flush();
    connection.ok(id, head);
  };
}

function withEvents(message: MessageWriter, events: readonly StoredEvent[]): MessageWriter {
  for (const { name, number, time, body } of events) encodeLoggedEvent(message, name, number, time, body);
  return message;
}
