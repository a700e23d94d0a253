import {
  decodeLoggedEvent,
  decodeReplayResult,
  decodeStored,
  EdgeMessageType,
  encodeEdgeAppend,
  encodeEdgeHead,
  encodeEdgeKeyedAppend,
  encodeEdgeReplay,
  encodeEdgeResetEpochs,
  encodeNewEvent,
} from '../../../protocol/codec.generated.ts';
import type { OriginSettings } from '../../../protocol/edge.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { historyShardsOf } from '../../adapters/shards.ts';
import type { Topics } from '../../config/topics.ts';
import type { RequestEncoder } from '../../adapters/upstream/registration.ts';
import type { OriginRequests } from '../../adapters/upstream/requests.ts';
import type { Uplink } from '../../adapters/upstream/uplink.ts';
import type {
  HeadCallback,
  HistoryAdapter,
  HistoryPageCallback,
  HistoryQuery,
  HistorySink,
  NewEvent,
  StoredEvent,
} from './adapter.ts';
import { ageOf, type EmitKey } from './emit-key.ts';

/**
 * History on an edge. Events are stored on the origin, under the origin's positions, so a client can resume on any edge
 * or node.
 */
export class UpstreamHistory implements HistoryAdapter {
  readonly #requests: OriginRequests;
  readonly #logs: OriginSettings['logs'];
  readonly #topics: Topics;
  /** The reads of this turn, by query. After a reconnect most subscribers of a selector ask for the very same page. */
  readonly #reads = new Map<string, HistoryPageCallback[]>();
  #sink: HistorySink | undefined;

  constructor(uplink: Uplink, topics: Topics) {
    this.#topics = topics;
    this.#requests = uplink.requests;
    this.#logs = uplink.settings.logs;
    uplink.route(EdgeMessageType.Stored, (message) => {
      const { after, head } = decodeStored(message);
      this.#sink?.deliver(after, head, eventsIn(message));
    });
  }

  deliverTo(sink: HistorySink): void {
    this.#sink = sink;
  }

  logsOf(selector: string, persist: boolean): readonly number[] {
    const logs = persist ? this.#logs.stored : this.#logs.memory;
    return logs.length > 1 ? historyShardsOf(selector, this.#topics) : logs;
  }

  append(event: NewEvent): void {
    if (event.emitKey) return this.#appendKeyed(event, event.emitKey);
    const { name, persist, retention, time = 0, body, listener } = event;
    const { size, ttl = 0, pattern } = retention;
    this.#requests.send({
      whenOffline: 'wait',
      encode: (to, id) => encodeEdgeAppend(to, id, name, persist, size, ttl, pattern, time).encoded(body),
      onAnswer: () => listener.onStored(event, undefined),
      onFail: (error) => listener.onStored(event, error),
    });
  }

  head(log: number, done: HeadCallback): void {
    this.#requestHead((to, id) => encodeEdgeHead(to, id, log), done);
  }

  resetEpochs(log: number, done: HeadCallback): void {
    this.#requestHead((to, id) => encodeEdgeResetEpochs(to, id, log), done);
  }

  read({ selector, from, count, bytes }: HistoryQuery, done: HistoryPageCallback): void {
    const key = JSON.stringify([selector, from, count, bytes]);
    const others = this.#reads.get(key);
    if (others) return void others.push(done);
    const callbacks = [done];
    if (this.#reads.set(key, callbacks).size === 1) queueMicrotask(() => this.#reads.clear());

    const answerAll: HistoryPageCallback = (page) => callbacks.forEach((callback) => callback(page));
    this.#requests.send({
      whenOffline: 'repeat',
      encode: (to, id) => encodeEdgeReplay(to, id, selector, Math.floor(bytes), { replay: count, from: [from] }),
      onAnswer: (result) => answerAll({ ...decodeReplayResult(result), events: eventsIn(result) }),
      onFail: answerAll,
    });
  }

  /** The origin recognises such an event, so it is sent again if the link breaks before the answer. */
  #appendKeyed(event: NewEvent, { key, number, firstSentAt }: EmitKey): void {
    const { name, persist, retention, body, listener } = event;
    const { size, ttl = 0, pattern } = retention;
    let sentAt: number | undefined;
    let isRepeated = false;
    this.#requests.send({
      whenOffline: 'repeat',
      encode(to, id) {
        const request = encodeEdgeKeyedAppend(to, id, key, number, ageOf(firstSentAt ?? sentAt));
        isRepeated = sentAt !== undefined;
        sentAt ??= performance.now();
        return encodeNewEvent(request, name, persist, size, ttl, pattern, 0).encoded(body);
      },
      onAnswer: () => listener.onStored(event, undefined),
      onFail(error, cause) {
        const mayBeStored = isRepeated || (sentAt !== undefined && cause !== 'refused' && error.code === 'UNAVAILABLE');
        const message = `The edge lost its origin, which may have stored the event. ${error.message}`;
        listener.onStored(event, mayBeStored ? new MillraceError('OUTCOME_UNKNOWN', message) : error);
      },
    });
  }

  #requestHead(encode: RequestEncoder, done: HeadCallback): void {
    this.#requests.send({
      whenOffline: 'repeat',
      encode,
      onAnswer: (result) => done(result.trusted()),
      onFail: (error) => done(error),
    });
  }
}

function eventsIn(message: MessageReader): StoredEvent[] {
  const events: StoredEvent[] = [];
  while (message.hasMore) events.push(decodeLoggedEvent(message));
  return events;
}
