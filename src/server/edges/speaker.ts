import type { MessageReader } from '../../protocol/message-reader.ts';
import type { User } from '../../protocol/session.ts';
import { FULL_ACCESS, type Access } from '../access/access.ts';
import { userOf } from '../access/auth/user.ts';
import type { Authority } from '../access/authority.ts';
import type { Actor } from '../backbone/claimant.ts';

/** A client of an edge. The edge vouches for who it is, and this node's rules say what it may do. */
export class Speaker implements Actor {
  readonly clientId: string;
  readonly user: User;
  /** As in `Author`, for one who was introduced to write. */
  readonly writer?: string;
  readonly seed: number;
  access: Access = FULL_ACCESS;
  readonly #authority: Authority;
  readonly #isTrusted: boolean;

  /** `fields` are those of `Introduce`, after the slot. */
  constructor(fields: MessageReader, authority: Authority) {
    this.clientId = fields.string();
    this.user = userOf(fields.value());
    this.#isTrusted = fields.value() === true;
    if (fields.hasMore) this.writer = fields.string();
    this.seed = fields.hasMore ? fields.uint() : 0;
    this.#authority = authority;
    this.renew();
  }

  /** Forgets what the rules have said so far. As an admin, since the edge has decided on the admins' names. */
  renew(): void {
    if (!this.#isTrusted) this.access = this.#authority.identityOf(this.user, this, true).access;
  }
}
