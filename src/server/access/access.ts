import type { Condition } from '../../protocol/filter.ts';
import type { User } from '../../protocol/session.ts';
import type { Change, Kind } from '../config/rules.ts';
import type { Wait } from '../support/wait.ts';
import type { Rates } from './rate-limiter.ts';

export type Verb = 'read' | 'query' | 'write' | 'emit' | 'listen' | 'provide' | 'call' | 'join';

/** Something that a client wants to do. */
export interface Action {
  readonly verb: Verb;
  readonly kind: Kind;
  /** A name or a selector. */
  readonly name: string;
  /** For `emit`, `call` and `join`: the data or the meta, as MessagePack in memory that nobody changes. */
  readonly data?: Uint8Array;
  /** For `query`: is called each time that rules allow it, with the conditions that its rows must meet. */
  restrict?(conditions: readonly Condition[]): void;
}

/**
 * What one login may do. Its decisions never change: the connection gets a new `Access` instead. So a feature may cache
 * the fact that a particular `Access` object allowed an action, but for one with data only after `isKnownToAllow`.
 */
export interface Access {
  /** Stands for this access in a cache that outlives connections, since the access may keep its connection in memory. */
  readonly key: symbol;
  /** Throws or rejects, with `DENIED` or `UNAVAILABLE`, unless the action is allowed. */
  check(action: Action): Wait;
  /** Whether the action is allowed whatever its data, as far as that is known without running a rule. */
  isKnownToAllow(action: Action): boolean;
  /** Like `check`, for one attempt to write the record `name`. Never cached. */
  checkWrite(name: string, change: Change): Wait;
}

export const FULL_ACCESS: Access = { key: Symbol(), check() {}, isKnownToAllow: () => true, checkWrite() {} };

/** Whatever keeps an `Access` and may be given a new one, such as a connection. */
export interface AccessHolder {
  readonly access: Access;
}

/** Who a connection acts for. */
export interface Identity {
  readonly user: User;
  readonly access: Access;
  readonly isAdmin: boolean;
  /** When the login ends, in milliseconds since 1970. */
  readonly expiresAt?: number | undefined;
  readonly rates?: Rates | undefined;
}

/** An order to close, or to check again, every connection of one user. */
export interface Revocation {
  readonly type: 'disconnect' | 'reauthorize';
  readonly userId: string;
}
