import {
  decodeAbsent,
  decodeMember,
  decodeMembers,
  decodePresent,
  encodeListRoom,
  MessageType,
} from '../../protocol/codec.generated.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { checkRoom } from '../../protocol/names.ts';
import { decodeValue } from '../../protocol/values.ts';
import type { ClientSession } from '../client-session.ts';
import type { Handle } from '../handle.ts';
import { NameRouter } from '../name-router.ts';
import { checkUnused } from '../options.ts';
import { OneOffRequest } from '../request.ts';
import { Membership, type MembershipHandle } from './membership.ts';
import { RoomSubscription, type PresenceHandler, type PresenceOptions, type RoomMember } from './room-subscription.ts';

/** `client.presence`: joining rooms, and seeing who is in them. */
export class Presence {
  readonly #session: ClientSession;
  readonly #router = new NameRouter<RoomSubscription>();

  /** @internal */
  constructor(session: ClientSession) {
    this.#session = session;
    for (const type of [MessageType.Present, MessageType.Absent]) {
      const decode = type === MessageType.Present ? decodePresent : decodeAbsent;
      session.route(type, (message) => {
        for (const subscription of this.#router.route(decode(message).room)) {
          // Decoding again moves the reader back to the first member.
          decode(message);
          subscription.onMembers(message);
        }
      });
    }
  }

  /** Puts this client's user in `room` until the handle is closed. */
  join<Meta = unknown>(room: string, meta?: Meta): MembershipHandle<Meta> {
    return new Membership(this.#session, room, meta).start();
  }

  /** The users in `room`, each once. */
  list<Meta = unknown>(room: string): Promise<RoomMember<Meta>[]>;
  list<Meta>(room: string, unused?: unknown): Promise<RoomMember<Meta>[]> {
    return new ListRoomRequest<Meta>(this.#session, room, unused).start();
  }

  /** Calls `handler` with a `'join'` for each user in `room`, and then for every change. */
  subscribe<Meta = unknown>(room: string, handler: PresenceHandler<Meta>, options?: PresenceOptions): Handle {
    return new RoomSubscription(
      this.#session,
      this.#router,
      room,
      handler as PresenceHandler<unknown>,
      options,
    ).start();
  }
}

/** The request of `presence.list`. It collects the pages of members that come before the `Ok`. */
class ListRoomRequest<Meta> extends OneOffRequest<RoomMember<Meta>[]> {
  readonly #members: Map<string, Meta>;

  constructor(session: ClientSession, room: string, unused: unknown) {
    const members = new Map<string, Meta>();
    super(session, {
      topic: room,
      isRepeatable: true,
      encode(to, id) {
        if (typeof unused === 'object') checkUnused(unused, 'list gives the whole room: for some users, use subscribe');
        members.clear();
        return encodeListRoom(to, id, checkRoom(room));
      },
      decode: () => Array.from(members, ([id, meta]) => ({ id, meta })),
    });
    this.#members = members;
  }

  onMessage(page: MessageReader): void {
    decodeMembers(page);
    while (page.hasMore) {
      const { userId, meta } = decodeMember(page);
      this.#members.set(userId, decodeValue(meta) as Meta);
    }
  }
}
