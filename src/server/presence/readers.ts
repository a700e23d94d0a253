import { MillraceError } from '../../protocol/errors.ts';
import { PresenceMessage } from '../../protocol/presence.ts';
import type { Action } from '../access/access.ts';
import { compose } from '../connection/compose.ts';
import type { Connection, Registration } from '../connection/connection.ts';
import type { Job, Pacer } from '../connection/pacing.ts';
import { PAGE_BYTES, type Room, type RoomReader } from './room.ts';

/** Sends a client the members of a room, a page at a time as its socket drains. */
abstract class Reader implements Registration, RoomReader, Job {
  readonly action: Action;
  protected readonly connection: Connection;
  protected readonly id: number;
  protected abstract readonly wantsNotices: boolean;
  readonly #pacer: Pacer;
  #room: Room | undefined;
  #entries: Iterator<Uint8Array, undefined> | undefined;
  /** Those who were there at the start come first in the map. Stopping after that many ends a list under any churn. */
  #entriesLeft = 0;
  #isListed = false;

  constructor(connection: Connection, id: number, action: Action, pacer: Pacer) {
    this.connection = connection;
    this.id = id;
    this.action = action;
    this.#pacer = pacer;
  }

  /** Called after the last page, and from then on whenever the room's status changes. */
  protected abstract onListed(isLive: boolean): void;

  enter(room: Room): void {
    this.#room = room;
    room.add(this, this.wantsNotices ? this.connection.handle : undefined);
  }

  onStatus(): void {
    if (this.#isListed) this.onListed(this.#room!.status === 'live');
    else this.#pacer.add(this);
  }

  run(): number {
    if (!this.#entries) {
      this.#entries = this.#room!.entries.values();
      this.#entriesLeft = this.#room!.entries.size;
    }
    const page = compose(PresenceMessage.Members).uint(this.id);
    while (this.#entriesLeft > 0 && page.messageBytes < PAGE_BYTES) {
      const { value } = this.#entries.next();
      if (value) page.encoded(value);
      this.#entriesLeft = value ? this.#entriesLeft - 1 : 0;
    }
    const { length } = page.end();
    this.connection.send(page.span());
    this.#isListed = this.#entriesLeft === 0;
    // An iterator that is kept would pin every table that the map outgrows.
    if (this.#isListed) this.#entries = undefined;
    this.onStatus();
    return length;
  }

  release(): void {
    this.#pacer.remove(this);
    this.#room?.remove(this);
  }
}

export class RoomSubscription extends Reader {
  protected readonly wantsNotices = true;

  protected onListed(isLive: boolean): void {
    if (isLive) this.connection.ok(this.id);
    else this.connection.stale(this.id);
  }
}

/** A registration that ends with its last page, so that a revocation stops a long list too. */
export class RoomList extends Reader {
  protected readonly wantsNotices = false;

  protected onListed(isLive: boolean): void {
    this.connection.release(this.id, 'left');
    if (isLive) return this.connection.ok(this.id);
    const message = 'The node cannot see the whole room just now: try again';
    this.connection.fail(this.id, new MillraceError('UNAVAILABLE', message, { topic: this.action.name }));
  }
}
