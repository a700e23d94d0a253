import { Ask, EdgeMessage, type Terms } from '../../../protocol/edge.ts';
import type { MillraceError } from '../../../protocol/errors.ts';
import type { Position } from '../../../protocol/events.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { HistoryBackbone, HistoryPage, HistoryQuery, HistorySink, NewEvent, StoredEvent } from '../history.ts';
import { shardsOf } from '../shared/shards.ts';
import type { Errands } from './errands.ts';
import type { Origin } from './origin.ts';

type OnHead = (head: Position | MillraceError) => void;
type OnPage = (page: HistoryPage | MillraceError) => void;

/** History stays at the origin, under the origin's positions, so a client can resume on any edge or node. */
export class UpstreamHistory implements HistoryBackbone {
  readonly #errands: Errands;
  readonly #logs: Terms['logs'];
  /** The reads of this turn. After a break most subscribers of a selector ask for the very same page. */
  readonly #reads = new Map<string, OnPage[]>();
  #sink: HistorySink | undefined;

  constructor({ uplink, errands }: Origin, logs: Terms['logs']) {
    this.#errands = errands;
    this.#logs = logs;
    uplink.route(EdgeMessage.Stored, (message) =>
      this.#sink?.deliver(message.trusted(), message.trusted(), eventsIn(message)),
    );
  }

  deliverTo(sink: HistorySink): void {
    this.#sink = sink;
  }

  logsOf(selector: string, persist: boolean): readonly number[] {
    const logs = persist ? this.#logs.stored : this.#logs.memory;
    return logs.length > 1 ? shardsOf(selector) : logs;
  }

  append(event: NewEvent): void {
    const { name, persist, retention, time, body, author } = event;
    this.#errands.run({
      ask: Ask.Append,
      isOnceOnly: true,
      write(fields) {
        fields.string(name).value(persist).uint(retention.size);
        fields.uint(retention.ttl ?? 0).string(retention.pattern);
        fields.uint(time ?? 0).encoded(body);
      },
      onAnswer: () => author.onStored(event, undefined),
      onFail: (error) => author.onStored(event, error),
    });
  }

  head(log: number, done: OnHead): void {
    this.#askHead(Ask.Head, log, done);
  }

  disown(log: number, done: OnHead): void {
    this.#askHead(Ask.Disown, log, done);
  }

  read({ selector, from, count, bytes }: HistoryQuery, done: OnPage): void {
    const key = JSON.stringify([selector, from, count, bytes]);
    const others = this.#reads.get(key);
    if (others) return void others.push(done);

    const readers = [done];
    if (this.#reads.set(key, readers).size === 1) queueMicrotask(() => this.#reads.clear());
    const tell: OnPage = (page) => readers.forEach((reader) => reader(page));
    this.#errands.run({
      ask: Ask.Replay,
      write: (fields) =>
        fields
          .string(selector)
          .uint(Math.floor(bytes))
          .value({ replay: count, from: [from] }),
      onAnswer: (message) => tell(pageIn(message)),
      onFail: (error) => tell(error),
    });
  }

  #askHead(ask: Ask, log: number, done: OnHead): void {
    this.#errands.run({
      ask,
      write: (fields) => fields.uint(log),
      onAnswer: (message) => done(message.trusted()),
      onFail: (error) => done(error),
    });
  }
}

function pageIn(message: MessageReader): HistoryPage {
  return {
    next: message.trusted(),
    head: message.trusted(),
    lost: message.trusted<number | null>() ?? undefined,
    forgotten: message.trusted(),
    events: eventsIn(message),
  };
}

function eventsIn(message: MessageReader): StoredEvent[] {
  const events: StoredEvent[] = [];
  while (message.hasMore) {
    events.push({ name: message.string(), number: message.uint(), time: message.trusted(), body: message.trusted() });
  }
  return events;
}
