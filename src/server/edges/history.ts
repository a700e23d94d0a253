import { Ask } from '../../protocol/edge.ts';
import { MillraceError } from '../../protocol/errors.ts';
import type { Position } from '../../protocol/events.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { checkName, checkSelector, REST } from '../../protocol/names.ts';
import { SessionMessage } from '../../protocol/session.ts';
import type {
  HistoryBackbone,
  HistoryPage,
  HistoryQuery,
  HistorySink,
  NewEvent,
  StoredEvent,
} from '../backbone/history.ts';
import { compose } from '../connection/compose.ts';
import type { Connection } from '../connection/connection.ts';
import { readResumption } from '../events/history/resumption.ts';
import type { Wait } from '../support/wait.ts';
import type { EdgeLink } from './edge-link.ts';
import type { Feeds } from './feeds.ts';
import { LinkTails, writeEvents } from './link-tails.ts';
import type { Links } from './links.ts';

type OnHead = (head: Position | MillraceError) => void;

/** History, for a node's features and its edges alike. Positions are the origin's own, so they hold on any edge. */
export class SharedHistory implements HistoryBackbone, HistorySink {
  readonly #links: Links;
  readonly #backbone: HistoryBackbone;
  readonly #tails = { attach: (connection: Connection) => new LinkTails(this.#links.all.get(connection)!) };
  #sink!: HistorySink;

  constructor(links: Links, feeds: Feeds, backbone: HistoryBackbone) {
    this.#links = links;
    this.#backbone = backbone;

    feeds.event.observers.push({
      onJoin: (member) => member.connection.attachment(this.#tails).selectors.set(member.action.name, member),
      onLeave: (member) => member.connection.attachment(this.#tails).selectors.delete(member.action.name),
    });
    // What was passed over may be under the new selector, so it must lie behind the edge by then.
    feeds.beforeLive = (link) => this.#tailsOf(link).flush();
    links.observers.push({ onPulse: (link) => this.#tailsOf(link).flush() });

    links.onRequest(Ask.Append, (link, id, message) => backbone.append(eventIn(message, link, id)));
    links.onRequest(Ask.Head, (link, id, message) => backbone.head(this.#known(message.uint()), this.#tell(link, id)));
    links.onRequest(Ask.Disown, (link, id, message) =>
      backbone.disown(this.#known(message.uint()), this.#tell(link, id)),
    );
    links.onRequest(Ask.Replay, (link, id, message) => this.#onReplay(link, id, message));
  }

  deliverTo(sink: HistorySink): void {
    this.#sink = sink;
    this.#backbone.deliverTo(this);
  }

  logsOf(selector: string, persist: boolean): readonly number[] {
    return this.#backbone.logsOf(selector, persist);
  }

  append(event: NewEvent): void {
    this.#backbone.append(event);
  }

  head(log: number, done: OnHead): void {
    this.#backbone.head(log, done);
  }

  read(query: HistoryQuery, done: (page: HistoryPage | MillraceError) => void): void {
    this.#backbone.read(query, done);
  }

  disown(log: number, done: OnHead): void {
    this.#backbone.disown(log, done);
  }

  deliver(after: Position, head: Position, events: readonly StoredEvent[]): void {
    this.#sink.deliver(after, head, events);
    for (const link of this.#links.all.values()) this.#tailsOf(link).deliver(after, head, events);
  }

  #tell(link: EdgeLink, id: number): OnHead {
    const tails = this.#tailsOf(link);
    return (head) => {
      if (head instanceof MillraceError) return link.fail(id, head);
      tails.flush();
      link.ok(id, head);
    };
  }

  #onReplay(link: EdgeLink, id: number, message: MessageReader): Wait {
    const { limits } = link.connection;
    const tails = this.#tailsOf(link);
    const selector = message.string();
    checkSelector(selector, limits);
    const bytes = Math.min(message.uint(), limits.unsentBytes / 4);
    const { replay: count, from: positions } = readResumption(message, selector, limits);
    const from = positions[0]!;
    this.#known(from?.[0]);

    tails.pacer.add({
      isWanted: true,
      fetch: (done) => this.#backbone.read({ selector, from, count, bytes }, done),
      send({ events, next, head, lost, forgotten }: HistoryPage) {
        tails.flush();
        const answer = compose(SessionMessage.Ok).uint(id).value(next).value(head).value(lost).value(forgotten);
        return link.send(writeEvents(answer, events).end().span());
      },
      fail: (error) => link.fail(id, error),
    });
    return tails.pacer.backpressure();
  }

  #known(log: number): number {
    if ([true, false].some((persist) => this.#backbone.logsOf(REST, persist).includes(log))) return log;
    throw new MillraceError('UNAVAILABLE', 'The origin keeps its history in other logs now: restart the edge');
  }

  #tailsOf({ connection }: EdgeLink): LinkTails {
    return connection.attachment(this.#tails);
  }
}

function eventIn(message: MessageReader, link: EdgeLink, id: number): NewEvent {
  const name = message.string();
  checkName(name, link.connection.limits);
  const persist = message.value() === true;
  const retention = { size: Math.max(1, message.uint()), ttl: message.uint() || undefined, pattern: message.string() };
  const time = message.uint();
  const body = message.bytes.slice(message.position, message.end);
  const author: NewEvent['author'] = { onStored: (_event, error) => (error ? link.fail(id, error) : link.ok(id)) };
  return { name, persist, retention, body, author, ...(time > 0 && { time }) };
}
