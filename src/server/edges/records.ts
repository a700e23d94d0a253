import { Ask, EDGES } from '../../protocol/edge.ts';
import { MillraceError } from '../../protocol/errors.ts';
import type { MessageReader, Span } from '../../protocol/message-reader.ts';
import { checkName, checkSelector } from '../../protocol/names.ts';
import { SessionMessage } from '../../protocol/session.ts';
import type { Follower } from '../backbone/feed.ts';
import type { Page, RecordState, Scan } from '../backbone/record-state.ts';
import type { RecordBackbone, RecordSink, Write } from '../backbone/records.ts';
import { compose } from '../connection/compose.ts';
import type { Connection } from '../connection/connection.ts';
import type { NodeParts } from '../node-parts.ts';
import type { Wait } from '../support/wait.ts';
import type { EdgeLink } from './edge-link.ts';
import type { Feeds } from './feeds.ts';
import { LinkReader } from './link-reader.ts';
import { LinkWriter } from './link-writer.ts';
import type { Links } from './links.ts';

/** Records, for a node's features and its edges alike. A link keeps the order of answers, changes and results. */
export class SharedRecords implements RecordBackbone, RecordSink {
  readonly lastKnown: RecordBackbone['lastKnown'];
  readonly #links: Links;
  readonly #feeds: Feeds;
  readonly #parts: NodeParts;
  readonly #backbone: RecordBackbone;
  readonly #readers = { attach: (connection: Connection) => new LinkReader(this.#linkOf(connection), this.#backbone) };
  readonly #writers = { attach: (connection: Connection) => new LinkWriter(this.#linkOf(connection)) };
  #sink!: RecordSink;

  constructor(links: Links, feeds: Feeds, parts: NodeParts) {
    const backbone = (this.#backbone = parts.backbone.records);
    this.lastKnown = backbone.lastKnown;
    this.#links = links;
    this.#feeds = feeds;
    this.#parts = parts;

    // It has to be there when the link drains, to make good the changes that were skipped.
    feeds.record.observers.push({ onJoin: ({ connection }) => connection.attachment(this.#readers), onLeave() {} });
    links.onRequest(Ask.Read, (link, id, message) => this.#onRead(link, id, message));
    links.onRequest(Ask.Scan, (link, id, message) => this.#onScan(link, id, message));
    links.onRequest(Ask.Write, (link, id, message) =>
      backbone.write(link.connection.attachment(this.#writers).writeIn(message, id)),
    );
    // Any result comes after the changes that were stored before it was asked for.
    links.onRequest(Ask.Barrier, (link, id) =>
      backbone.read(EDGES, (state) => (state instanceof MillraceError ? link.fail(id, state) : link.ok(id))),
    );
  }

  deliverTo(sink: RecordSink): void {
    this.#sink = sink;
    this.#backbone.deliverTo(this);
  }

  follow(selector: string, follower: Follower): () => void {
    return this.#backbone.follow(selector, follower);
  }

  write(write: Write): void {
    this.#backbone.write(write);
  }

  read(name: string, done: (state: RecordState | MillraceError) => void): void {
    this.#backbone.read(name, done);
  }

  scan(scan: Scan, done: (page: Page | MillraceError) => void): void {
    this.#backbone.scan(scan, done);
  }

  deliver(name: string, changes: Span): void {
    this.#sink.deliver(name, changes);
    if (this.#links.all.size === 0) return;
    const route = this.#feeds.record.route(name);
    if (route.length === 0) return;
    const { config, fanOut } = this.#parts;
    this.#links.run.flush();
    if (config.topics.settingsOf(name).conflate) fanOut.publishConflatable(route, changes);
    else fanOut.publish(route, changes);
  }

  #onRead(link: EdgeLink, id: number, message: MessageReader): Wait {
    const name = message.string();
    checkName(name, link.connection.limits);
    return link.connection.attachment(this.#readers).add<RecordState>({
      isWanted: true,
      fetch: (done) => this.#backbone.read(name, done),
      send({ version, stamp, value }) {
        const answer = compose(SessionMessage.Ok).uint(id).uint(version).uint(stamp);
        return link.send((value ? answer.encoded(value) : answer).end().span());
      },
      fail: (error) => link.fail(id, error),
    });
  }

  #onScan(link: EdgeLink, id: number, message: MessageReader): Wait {
    const reader = link.connection.attachment(this.#readers);
    const scan: Scan = {
      selector: message.string(),
      withValues: message.value() === true,
      names: message.uint(),
      bytes: Math.min(message.uint(), reader.pacer.creditBytes),
      after: message.hasMore ? message.string() : undefined,
    };
    checkSelector(scan.selector, link.connection.limits);
    return reader.add<Page>({
      isWanted: true,
      fetch: (done) => this.#backbone.scan(scan, done),
      send({ records, cursor }) {
        const answer = compose(SessionMessage.Ok).uint(id).value(cursor);
        for (const { name, version, stamp, value } of records) {
          answer.string(name).uint(version).uint(stamp);
          if (scan.withValues) answer.encoded(value!);
        }
        return link.send(answer.end().span());
      },
      fail: (error) => link.fail(id, error),
    });
  }

  #linkOf(connection: Connection): EdgeLink {
    return this.#links.all.get(connection)!;
  }
}
