import { ONLINE } from '../../protocol/presence.ts';
import type { Action } from '../access/access.ts';
import type { Actor } from '../backbone/claimant.ts';
import type { PresenceBackbone, Tab } from '../backbone/presence.ts';
import { Claim } from '../connection/claim.ts';
import type { Connection, ConnectionObserver, Ending } from '../connection/connection.ts';
import { Grace } from '../connection/grace.ts';

/** One client's place in a room. */
export class Membership extends Claim implements Tab {
  meta: Uint8Array;
  readonly #attendance: Attendance;

  constructor(connection: Connection, id: number, action: Action, meta: Uint8Array, attendance: Attendance) {
    super(connection, id, action);
    this.meta = meta;
    this.#attendance = attendance;
    attendance.join(this);
  }

  get room(): string {
    return this.action.name;
  }

  release(ending: Ending): void {
    this.#attendance.leave(this, ending);
  }
}

/** Tells the backbone of this node's comings and goings. Whoever drops out keeps their place for the grace. */
export class Attendance implements ConnectionObserver {
  readonly #backbone: PresenceBackbone;
  readonly #grace = new Grace<() => void>((leave) => leave());

  constructor(backbone: PresenceBackbone) {
    this.#backbone = backbone;
  }

  join(tab: Tab): void {
    this.#backbone.join(tab);
    this.#grace.end(keyOf(tab.room, tab.actor));
  }

  leave(tab: Tab, ending: Ending): void {
    this.#leave(keyOf(tab.room, tab.actor), ending, () => this.#backbone.leave(tab));
  }

  onLogin(connection: Connection): void {
    if (!countsAsOnline(connection)) return;
    this.#backbone.logIn(connection);
    this.#grace.end(keyOf(ONLINE, connection));
  }

  onEnd(connection: Connection, ending: Ending): void {
    if (!countsAsOnline(connection)) return;
    this.#leave(keyOf(ONLINE, connection), ending, () => this.#backbone.logOut(connection));
  }

  close(): void {
    this.#grace.close();
  }

  #leave(key: string, ending: Ending, leave: () => void): void {
    if (ending === 'dropped') this.#grace.start(key, leave);
    else leave();
  }
}

/** The server's own clients are no users, and a request is not somebody who stays. */
function countsAsOnline({ arrival }: Connection): boolean {
  return !arrival.isTrusted && !arrival.isHttp;
}

/** A client that is back takes over from its own former self, which must not keep it there once it really leaves. */
function keyOf(room: string, { clientId }: Actor): string {
  return `${clientId} ${room}`;
}
