import { encodeIntroduce } from '../../../protocol/codec.generated.ts';
import { CLIENT_SLOTS } from '../../../protocol/edge.ts';
import type { User } from '../../../protocol/session.ts';
import type { Outgoing } from '../../../session/outgoing.ts';
import { FULL_ACCESS, type Access } from '../../access/access.ts';
import { packUser } from '../../access/auth/packed-user.ts';
import type { Actor } from '../registrant.ts';

/** A client as the edge introduces it to the origin. Only one that writes records has `writerId` and `seed`. */
export type IntroducedActor = Actor & { readonly writerId?: string; readonly seed?: number };

interface Introduction {
  /** How many slots had been given out before this one. */
  readonly serial: number;
  readonly user: User;
  readonly access: Access | undefined;
}

/**
 * Numbers an edge's clients, so that a request carries a slot number and only `Introduce` carries the identity. Slots
 * are assigned round-robin and never freed: neither side has to know when a client has gone, and both keep at most
 * `SLOTS` entries.
 */
export class ClientSlots {
  readonly #outgoing: Outgoing;
  readonly #isWorker: boolean;
  #known = new WeakMap<Actor, Introduction>();
  #nextSerial = 0;

  /** `isWorker` says that the origin is another worker behind the same port. */
  constructor(outgoing: Outgoing, isWorker: boolean) {
    this.#isWorker = isWorker;
    this.#outgoing = outgoing;
  }

  /**
   * Returns the actor's slot. First sends `Introduce` if the actor has no slot, or its claims or access have changed.
   */
  slotOf(actor: IntroducedActor): number {
    const { user, access, clientId, writerId, seed } = actor;
    const known = this.#known.get(actor);
    const hasSlot = known && this.#nextSerial - known.serial <= CLIENT_SLOTS;
    if (hasSlot && known.user === user && known.access === access) return known.serial % CLIENT_SLOTS;

    const serial = hasSlot ? known.serial : this.#nextSerial++;
    // The in-process client is exempt from rules. Other clients have full access only if neither node has rules.
    const isTrusted = access === FULL_ACCESS;
    const outgoing = this.#outgoing;
    const claims = this.#isWorker ? packUser(user) : user;
    outgoing.sendNow(
      encodeIntroduce(outgoing.writer, serial % CLIENT_SLOTS, clientId, claims, isTrusted, writerId, seed),
    );
    this.#known.set(actor, { serial, user, access });
    return serial % CLIENT_SLOTS;
  }

  /** Call it when the connection is lost, since the origin then forgets all slots. */
  clear(): void {
    this.#known = new WeakMap();
    this.#nextSerial = 0;
  }
}
