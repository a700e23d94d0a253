import { Ask } from '../../protocol/edge.ts';
import { MillraceError } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { checkName } from '../../protocol/names.ts';
import { checkRoom } from '../../protocol/presence.ts';
import type { Actor } from '../backbone/claimant.ts';
import type { PresenceBackbone, RoomWatcher, Tab } from '../backbone/presence.ts';
import type { Wait } from '../support/wait.ts';
import { Board, BoardRelay } from './board.ts';
import type { EdgeLink } from './edge-link.ts';
import type { Links } from './links.ts';

/** The tab of an edge's client, which may get a new meta while it still waits for a rule. */
class Seat {
  readonly tab: Omit<Tab, 'meta'> & { meta: Uint8Array };
  isTaken = false;

  constructor(tab: Tab) {
    this.tab = tab;
  }
}

/** Presence, for a node's features and its edges alike. Each tab and login on an edge is one on its origin. */
export class SharedPresence implements PresenceBackbone {
  readonly #backbone: PresenceBackbone;
  readonly #rooms = new Map<string, Board>();

  constructor(links: Links, backbone: PresenceBackbone) {
    this.#backbone = backbone;
    links.onRequest(Ask.Join, (link, id, message) => this.#onJoin(link, id, message));
    links.onRequest(Ask.SetMeta, (link, id, message) => this.#onSetMeta(link, id, message));
    links.onRequest(Ask.LogIn, (link, id, message) => {
      const actor: Actor = { clientId: message.string(), user: { id: message.string() } };
      backbone.logIn(actor);
      link.hold(id, { release: () => link.letGo(() => backbone.logOut(actor)) });
    });
    links.onRequest(Ask.WatchRoom, (link, id, message) => {
      const room = message.string();
      checkRoom(room, link.connection.limits);
      link.hold(id, new BoardRelay(this.#boardOf(room), link, id, link.connection.attachment(links.pacing)));
    });
  }

  join(tab: Tab): void {
    this.#backbone.join(tab);
  }

  update(tab: Tab): Wait {
    return this.#backbone.update(tab);
  }

  leave(tab: Tab): void {
    this.#backbone.leave(tab);
  }

  logIn(actor: Actor): void {
    this.#backbone.logIn(actor);
  }

  logOut(actor: Actor): void {
    this.#backbone.logOut(actor);
  }

  watch(room: string, watcher: RoomWatcher): () => void {
    return this.#boardOf(room).watch(watcher);
  }

  /** Watch it at once, or it is kept for ever. */
  #boardOf(room: string): Board {
    let board = this.#rooms.get(room);
    if (board) return board;
    this.#rooms.set(room, (board = new Board()));
    const unwatch = this.#backbone.watch(room, board);
    board.onUnwatched = () => {
      this.#rooms.delete(room);
      unwatch();
    };
    return board;
  }

  #onJoin(link: EdgeLink, id: number, message: MessageReader): void {
    const speaker = link.speakerIn(message);
    const room = message.string();
    checkName(room, link.connection.limits);
    const seat = new Seat({ ...link.claimant(id, speaker), room, meta: message.encoded().slice() });
    const open = (): (() => void) => {
      seat.isTaken = true;
      this.#backbone.join(seat.tab);
      return () => link.letGo(() => this.#backbone.leave(seat.tab));
    };
    link.admit(id, { speaker, action: { verb: 'join', kind: 'presence', name: room } }, open, seat);
  }

  #onSetMeta(link: EdgeLink, id: number, message: MessageReader): void {
    const seat = link.held.get(message.uint())?.subject;
    if (!(seat instanceof Seat)) throw new MillraceError('CLOSED', 'The membership is not in force');
    seat.tab.meta = message.encoded().slice();
    const shared = seat.isTaken ? this.#backbone.update(seat.tab) : undefined;
    Promise.resolve(shared).then(
      () => link.ok(id),
      (error: unknown) => link.fail(id, error),
    );
  }
}
