import type { Authority } from '../access/authority.ts';
import type { Backbone } from '../backbone/backbone.ts';
import type { Audiences } from '../connection/audiences.ts';
import type { NodeParts } from '../node-parts.ts';
import { Attaching } from './attaching.ts';
import { SharedEvents } from './events.ts';
import { Feeds } from './feeds.ts';
import { SharedHistory } from './history.ts';
import { Links } from './links.ts';
import { shareListen } from './listen.ts';
import { SharedPresence } from './presence.ts';
import { SharedRecords } from './records.ts';
import { SharedRevocations } from './revocations.ts';
import { serveCalls } from './rpc.ts';

/**
 * A node as an origin. It shares its backbone between its own features and the edges that attach to it, so neither knows
 * of the other, and any node can be an origin: one that stands alone, one of a cluster, or an edge.
 */
export class Edges {
  /** What the node's own features use in place of the backbone. */
  readonly backbone: Backbone;
  readonly #links: Links;
  readonly #events: SharedEvents;

  constructor(parts: NodeParts, authority: Authority) {
    const { backbone } = parts;
    const links = (this.#links = new Links(parts, authority));
    const feeds = new Feeds(links, parts);
    const revocations = new SharedRevocations(links, backbone.revocations);
    this.#events = new SharedEvents(links, feeds, backbone.events, parts.config.topics);
    this.backbone = {
      ...backbone,
      events: this.#events,
      history: new SharedHistory(links, feeds, backbone.history),
      records: new SharedRecords(links, feeds, parts),
      presence: new SharedPresence(links, backbone.presence),
      listen: shareListen(links, backbone.listen),
      revocations,
    };
    serveCalls(links, backbone.rpc);
    new Attaching(links, revocations, parts);
  }

  /** The node's own subscribers, who have to hear when an edge may have lost events. */
  reportLossesTo(audiences: Audiences): void {
    this.#events.audiences.push(audiences);
  }

  /** For when all connections have ended. */
  close(): void {
    this.#links.close();
  }
}
