import { decodeMember, decodeMembers, encodeWatchRoom, MessageType } from '../../protocol/codec.generated.ts';
import { MillraceError } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import type { MessageWriter } from '../../protocol/message-writer.ts';
import { checkRoom } from '../../protocol/names.ts';
import { decodeValue, encodeValue } from '../../protocol/values.ts';
import { callSafely, checkFunction } from '../callbacks.ts';
import type { ClientSession } from '../client-session.ts';
import { BaseHandle } from '../handle.ts';
import type { NameRouter } from '../name-router.ts';
import { checkKeys } from '../options.ts';

/**
 * The handle of `presence.subscribe`. The node sends who is in the room, not what changed, so this class finds the
 * changes by comparing with the members that it knows.
 */
export class RoomSubscription extends BaseHandle {
  readonly #router: NameRouter<RoomSubscription>;
  readonly #room: string;
  readonly #handler: PresenceHandler<unknown>;
  readonly #options: PresenceOptions | undefined;
  /** The node filters too, but notices for the client's other subscriptions come here as well. */
  #users: Set<string> | undefined;
  readonly #metas = new Map<string, Uint8Array>();
  /** Members from before this connection whom the node has not listed again. Unset until the first page. */
  #unseen: Set<string> | undefined;

  constructor(
    session: ClientSession,
    router: NameRouter<RoomSubscription>,
    room: string,
    handler: PresenceHandler<unknown>,
    options: PresenceOptions | undefined,
  ) {
    super(session, room);
    this.#router = router;
    this.#room = room;
    this.#handler = handler;
    this.#options = options;
  }

  /**
   * Reads the rest of a `Members`, `Present` or `Absent`. Ignores messages before the first page, which were sent for
   * other subscriptions.
   */
  onMembers(message: MessageReader): void {
    while (this.#unseen && message.hasMore) {
      const { userId, meta } =
        message.type === MessageType.Absent ? { userId: message.string() } : decodeMember(message);
      if (this.#users?.has(userId) ?? true) this.#setMember(userId, meta);
    }
  }

  override onMessage(message: MessageReader): void {
    if (message.type !== MessageType.Members) return super.onMessage(message);
    this.#unseen ??= new Set(this.#metas.keys());
    decodeMembers(message);
    this.onMembers(message);
  }

  override onOk(result: MessageReader): void {
    for (const id of this.#unseen ?? []) this.#setMember(id, undefined);
    super.onOk(result);
  }

  protected attach(): void {
    checkRoom(this.#room);
    checkFunction(this.#handler, 'handler');
    checkKeys(this.#options ?? {}, ['users']);
    const users: unknown = this.#options?.users;
    if (users !== undefined) {
      if (!Array.isArray(users) || users.some((id) => typeof id !== 'string')) {
        throw new MillraceError('INVALID_OPTION', 'The option "users" must be a list of user ids', {
          topic: this.#room,
        });
      }
      this.#users = new Set(users);
    }
    this.#router.add(this.#room, this);
  }

  protected detach(): void {
    this.#unseen = undefined;
    this.#metas.clear();
    this.#router.delete(this.#room, this);
  }

  protected encode(to: MessageWriter): MessageWriter {
    return encodeWatchRoom(to, this.id, this.#room, this.#users && encodeValue([...this.#users]));
  }

  protected override onInterrupted(): void {
    this.#unseen = undefined;
  }

  #setMember(id: string, meta: Uint8Array | undefined): void {
    const before = this.#metas.get(id);
    this.#unseen?.delete(id);
    if (before?.length === meta?.length && !before?.some((byte, index) => byte !== meta![index])) return;
    if (meta) this.#metas.set(id, new Uint8Array(meta));
    else this.#metas.delete(id);
    const type = meta ? (before ? 'update' : 'join') : 'leave';
    callSafely(this.session.report, this.#handler, { type, id, meta: decodeValue((meta ?? before)!) });
  }
}

export interface PresenceOptions {
  /** Reports only the members with these user ids, of which there may be 10,000. The node sends no others. */
  readonly users?: readonly string[] | undefined;
}

export interface RoomMember<Meta = unknown> {
  /** The user's id. */
  readonly id: string;
  readonly meta: Meta;
}

/** A `'leave'` carries the last meta that the user had. */
export interface PresenceChange<Meta = unknown> extends RoomMember<Meta> {
  readonly type: 'join' | 'update' | 'leave';
}

export type PresenceHandler<Meta> = (change: PresenceChange<Meta>) => unknown;
