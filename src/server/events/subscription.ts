import { EventMessage } from '../../protocol/events.ts';
import { SessionMessage } from '../../protocol/session.ts';
import type { Action } from '../access/access.ts';
import type { Audiences, Member } from '../connection/audiences.ts';
import { compose } from '../connection/compose.ts';
import type { Connection, Registration } from '../connection/connection.ts';

/** One client's subscription to events. The events themselves never pass through it. */
export class Subscription implements Registration, Member {
  readonly connection: Connection;
  readonly action: Action;
  readonly #id: number;
  readonly #audiences: Audiences<Subscription>;

  constructor(connection: Connection, id: number, action: Action, audiences: Audiences<Subscription>) {
    this.connection = connection;
    this.action = action;
    this.#id = id;
    this.#audiences = audiences;
    audiences.join(action.name, this);
  }

  onLive(): void {
    this.connection.ok(this.#id);
  }

  onStale(): void {
    this.connection.send(compose(SessionMessage.Stale).uint(this.#id).end().span());
  }

  onGap(): void {
    this.connection.send(compose(EventMessage.Gap).uint(this.#id).end().span());
  }

  release(): void {
    this.#audiences.leave(this.action.name, this);
  }
}
