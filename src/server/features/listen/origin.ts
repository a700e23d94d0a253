import {
  decodeDecide,
  decodeDemand,
  decodeEdgeListen,
  decodeEdgeWatchListened,
  decodeEdgeWatchProvided,
  EdgeMessageType,
  EdgeRequestType,
} from '../../../protocol/codec.generated.ts';
import type { ListenKind } from '../../../protocol/messages.ts';
import type { Action } from '../../access/access.ts';
import { NIL, WatchedMap } from '../../adapters/watched-map.ts';
import { GracePeriods } from '../../connection/grace-periods.ts';
import type { AttachedEdge } from '../../origin/edges.ts';
import { MapRelay } from '../../origin/map-relay.ts';
import type { OriginParts } from '../../origin/origin-parts.ts';
import { whileTurnLasts, type Work } from '../../support/slices.ts';
import {
  mergeDemand,
  type Demand,
  type ListenAdapter,
  type ListenAdapters,
  type ListenSink,
  type NameListener,
} from './adapter.ts';
import { ListenRegistration } from './registration.ts';

/**
 * Listening on an origin. Each listener on an edge is a listener here, so the origin alone decides who gets a name.
 * Returns the adapters that the node's own handler must use, which merge its demand with that of the edges.
 */
export function serveEdgeListeners({ edges }: OriginParts, adapters: ListenAdapters): Record<ListenKind, OriginListen> {
  const shared = { event: new OriginListen(adapters.event), record: new OriginListen(adapters.record) };
  edges.observers.push({ onEnd: (edge) => Object.values(shared).forEach((each) => each.forgetSoon(edge)) });

  edges.onRequest(EdgeRequestType.WatchListened, ({ connection }, id, message) => {
    const { listened } = shared[decodeEdgeWatchListened(message).kind];
    connection.registerUnchecked(new MapRelay(listened, connection, id, edges.pacing));
  });
  edges.onRequest(EdgeRequestType.WatchProvided, ({ connection }, id, message) => {
    const { provided } = shared[decodeEdgeWatchProvided(message).kind];
    connection.registerUnchecked(new MapRelay(provided, connection, id, edges.pacing));
  });
  edges.onRequest(EdgeRequestType.Listen, (edge, id, message) => {
    const { slot, kind, selector } = decodeEdgeListen(message, edge.connection.limits);
    const action: Action = { verb: 'listen', kind, name: selector };
    edge.admit(new ListenRegistration(edge.connection, id, action, adapters[kind], edges.pacing, edge.clientIn(slot)));
  });
  edges.on(EdgeMessageType.Demand, (edge, message) => {
    const { kind, name, demand } = decodeDemand(message, edge.connection.limits);
    shared[kind].setDemand(name, demand, edge);
  });
  edges.on(EdgeMessageType.Decide, ({ connection }, message) => {
    const { id, number, isAccepted } = decodeDecide(message);
    ListenRegistration.of(connection, id)?.onAnswer(number, isAccepted);
  });
  return shared;
}

/** Shares the adapter for events or for records between a node's own clients and its edges. */
class OriginListen implements ListenAdapter {
  /** The selectors that are listened for, and the names that are provided, as keys for the edges to watch. */
  readonly listened = new WatchedMap();
  readonly provided = new WatchedMap();

  readonly #adapter: ListenAdapter;
  /** Demand by name, for each source: this node itself, or an edge. */
  readonly #demands = new Map<object, Map<string, Demand>>();
  /** An edge's demand outlasts its connection for a moment, so that providers do not stop over a reconnect. */
  readonly #grace = new GracePeriods<AttachedEdge>((edge) => {
    void whileTurnLasts(this.#demands.get(edge)?.size ?? 0, this.#forget(edge), 'release');
  });
  #edgesEnded = 0;
  #isClosed = false;

  constructor(adapter: ListenAdapter) {
    this.#adapter = adapter;
    this.listened.onLive();
    this.provided.onLive();
  }

  deliverTo(sink: ListenSink): void {
    this.#adapter.deliverTo({
      onListened: (selector, isListened) => {
        sink.onListened(selector, isListened);
        this.listened.onChange(selector, isListened ? NIL : undefined);
      },
      onProvided: (name, isProvided) => {
        sink.onProvided(name, isProvided);
        this.provided.onChange(name, isProvided ? NIL : undefined);
      },
    });
  }

  listen(selector: string, listener: NameListener): () => void {
    return this.#adapter.listen(selector, listener);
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
    this.#adapter.setDemand(name, merged);
  }

  forgetSoon(edge: AttachedEdge): void {
    this.#grace.start(String(++this.#edgesEnded), edge);
  }

  /** Call it after all connections have ended. */
  close(): void {
    this.#isClosed = true;
    this.#grace.close();
  }

  *#forget(edge: AttachedEdge): Work<void> {
    for (const name of this.#demands.get(edge)?.keys() ?? []) {
      if (this.#isClosed) return;
      this.setDemand(name, undefined, edge);
      yield;
    }
    this.#demands.delete(edge);
  }
}
