import { Ask } from '../../protocol/edge.ts';
import { MillraceError } from '../../protocol/errors.ts';
import { EventMessage } from '../../protocol/events.ts';
import type { ListenKind } from '../../protocol/listen.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { checkSelector } from '../../protocol/names.ts';
import { SessionMessage } from '../../protocol/session.ts';
import { Audiences, Member } from '../connection/audiences.ts';
import type { Connection, Ending } from '../connection/connection.ts';
import type { NodeParts } from '../node-parts.ts';
import type { EdgeLink } from './edge-link.ts';
import type { Links } from './links.ts';

/** An edge's one subscription to a selector, however many of its clients share it. */
export class Following extends Member {
  readonly connection: Connection;
  readonly link: EdgeLink;
  readonly #feeds: Feeds;

  constructor(feeds: Feeds, link: EdgeLink, id: number) {
    super(id);
    this.connection = link.connection;
    this.#feeds = feeds;
    this.link = link;
  }

  onLive(): void {
    this.#feeds.beforeLive(this.link);
    this.link.ok(this.id);
  }

  override onStale(): void {
    this.link.signal(SessionMessage.Stale, this.id);
  }

  onGap(): void {
    this.link.signal(EventMessage.Gap, this.id);
  }

  override release(ending: Ending): void {
    this.#feeds.links.run.flush();
    super.release(ending);
  }
}

/** Which edges want which events and records. They are audiences of their own, so the core relays the same bytes to all. */
export class Feeds {
  readonly links: Links;
  readonly event: Audiences;
  readonly record: Audiences;
  /** Called before a link is told that it gets everything under a selector from here on. */
  beforeLive: (link: EdgeLink) => void = () => {};

  constructor(links: Links, { backbone, fanOut }: NodeParts) {
    this.links = links;
    this.event = new Audiences(fanOut, backbone.events);
    this.record = new Audiences(fanOut, backbone.records);
    links.onRequest(Ask.Follow, (link, id, message) => {
      const kind = kindIn(message);
      const name = message.string();
      checkSelector(name, link.connection.limits);
      links.run.flush();
      link.hold(id, this[kind].join({ verb: 'read', kind, name }, new Following(this, link, id)));
    });
  }
}

export function kindIn(message: MessageReader): ListenKind {
  const kind = message.string();
  if (kind === 'event' || kind === 'record') return kind;
  throw new MillraceError('INVALID_MESSAGE', 'The kind must be "event" or "record"');
}
