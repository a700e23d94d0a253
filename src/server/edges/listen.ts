import { Ask, EdgeMessage } from '../../protocol/edge.ts';
import { checkName, checkSelector } from '../../protocol/names.ts';
import type { Action } from '../access/access.ts';
import type { Backbone } from '../backbone/backbone.ts';
import { mergeDemand, type Demand, type ListenBackbone, type Listener, type ListenSink } from '../backbone/listen.ts';
import { NO_META } from '../backbone/shared/roster.ts';
import { Listening } from '../listen/listening.ts';
import { Board, BoardRelay } from './board.ts';
import type { EdgeLink } from './edge-link.ts';
import { kindIn } from './feeds.ts';
import type { Links } from './links.ts';

/** Listening for one kind, for a node's features and its edges alike. The backbone hears their demands as one. */
class SharedListen implements ListenBackbone {
  readonly listened = new Board();
  readonly provided = new Board();
  readonly #backbone: ListenBackbone;
  /** By whose they are: this node's own, or a link's. */
  readonly #demands = new Map<object, Map<string, Demand>>();

  constructor(backbone: ListenBackbone) {
    this.#backbone = backbone;
    this.listened.onLive();
    this.provided.onLive();
  }

  reportTo(sink: ListenSink): void {
    this.#backbone.reportTo({
      onListened: (selector, isListened) => {
        sink.onListened(selector, isListened);
        this.listened.onChange(selector, isListened ? NO_META : undefined);
      },
      onProvided: (name, isProvided) => {
        sink.onProvided(name, isProvided);
        this.provided.onChange(name, isProvided ? NO_META : undefined);
      },
    });
  }

  listen(selector: string, listener: Listener): () => void {
    return this.#backbone.listen(selector, listener);
  }

  setDemand(name: string, demand: Demand | undefined, source: object = this): void {
    let own = this.#demands.get(source);
    if (!own) this.#demands.set(source, (own = new Map()));
    if (demand !== undefined) own.set(name, demand);
    else if (!own.delete(name)) return;

    let merged: Demand | undefined;
    for (const demands of this.#demands.values()) {
      const one = demands.get(name);
      if (one !== undefined) merged = mergeDemand(merged, one);
    }
    this.#backbone.setDemand(name, merged);
  }

  forget(link: EdgeLink): void {
    for (const name of this.#demands.get(link)?.keys() ?? []) this.setDemand(name, undefined, link);
    this.#demands.delete(link);
  }
}

/** Each listener on an edge is one on its origin, which alone decides who gets a name. */
export function shareListen(links: Links, backbones: Backbone['listen']): Backbone['listen'] {
  const shared = { event: new SharedListen(backbones.event), record: new SharedListen(backbones.record) };

  for (const [ask, board] of [
    [Ask.WatchListened, 'listened'],
    [Ask.WatchProvided, 'provided'],
  ] as const) {
    links.onRequest(ask, (link, id, message) =>
      link.hold(id, new BoardRelay(shared[kindIn(message)][board], link, id, link.connection.attachment(links.pacing))),
    );
  }

  links.on(EdgeMessage.Demand, (link, message) => {
    const kind = kindIn(message);
    const name = message.string();
    checkName(name, link.connection.limits);
    shared[kind].setDemand(name, message.hasMore ? message.string() : undefined, link);
  });
  links.observers.push({
    onEnd: (link) => link.letGo(() => Object.values(shared).forEach((each) => each.forget(link))),
  });

  links.onRequest(Ask.Listen, (link, id, message) => {
    const speaker = link.speakerIn(message);
    const kind = kindIn(message);
    const action: Action = { verb: 'listen', kind, name: message.string() };
    checkSelector(action.name, link.connection.limits);
    // The edge is sent what a client would be, but the listener is its user.
    const asSpeaker = {
      listen: (selector: string, listener: Listener) =>
        backbones[kind].listen(selector, { ...link.claimant(id, speaker), start: listener.start.bind(listener) }),
    };
    const subject: { listening?: Listening } = {};
    const open = (): (() => void) => {
      const listening = (subject.listening = new Listening(link.connection, id, action, asSpeaker, links.pacing));
      return () => listening.release();
    };
    link.admit(id, { speaker, action }, open, subject);
  });
  links.on(EdgeMessage.Decide, (link, message) => {
    const subject: { listening?: Listening } | undefined = link.held.get(message.uint())?.subject;
    subject?.listening?.onAnswer(message.uint(), message.value() === true);
  });
  return shared;
}
