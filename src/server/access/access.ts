import type { User } from '../../protocol/session.ts';
import type { Wait } from '../wait.ts';

export type Verb = 'read' | 'write' | 'emit' | 'listen' | 'provide' | 'call' | 'join';
export type Kind = 'event' | 'record' | 'presence' | 'rpc';

/** Something that a client wants to do. */
export interface Action {
  readonly verb: Verb;
  readonly kind: Kind;
  /** A name or a selector. */
  readonly name: string;
}

/**
 * What one login may do. Its verdicts never change: a connection gets a new `Access` instead, so a feature may remember
 * that this very object allowed something.
 */
export interface Access {
  /** Throws or rejects, with `DENIED` or `UNAVAILABLE`, unless the action is allowed. */
  check(action: Action): Wait;
}

export const FULL_ACCESS: Access = { check() {} };

/** Who a connection acts for. */
export interface Identity {
  readonly user: User;
  readonly access: Access;
}
