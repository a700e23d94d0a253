// The constants of a connection, and the maps in its `Hello`, `Welcome`, `Renewed` and `Bye`.

import type { ErrorCode } from './errors.ts';

export const SUBPROTOCOL = 'millrace.v1';
/** The same messages as JSON text. */
export const JSON_SUBPROTOCOL = 'millrace.json';

/** The id of a message that wants no `Ok`. Its `Fail` is still sent. */
export const NO_REPLY = 0;

/** Room in a message for what surrounds its value: names, paths and options. */
export const ENVELOPE_BYTES = 64 * 1024;

/** Who a connection acts for: an id, and whatever claims came with the login. */
export interface User {
  readonly id: string;
  readonly [claim: string]: unknown;
}

export interface Hello {
  /** A secret that the client generates once and repeats on each reconnect. */
  readonly key?: string;
  readonly token?: string | undefined;
  /** The features that the client understands beyond those of the first release. */
  readonly capabilities?: readonly string[];
}

/** What `Welcome` and `Renewed` say about a client's login. */
export interface LoginInfo {
  readonly user: User;
  readonly isAdmin: boolean;
  readonly expiresInMs?: number | undefined;
}

export interface Welcome extends LoginInfo {
  /** An input of `nextStamp`, which makes the stamps of this client's writes differ from other clients'. */
  readonly seed: number;
  readonly heartbeatMs: number;
  /** The features that the node understands beyond those of the first release, whose nodes omit this field. */
  readonly capabilities?: readonly string[];
  /**
   * From a node that takes `KeyedEmit` and has history: selectors, of which the first that matches a name says whether
   * it has history, and for how long an emit to such a name can be sent again.
   */
  readonly history?: { readonly selectors: readonly (readonly [string, boolean])[]; readonly repeatMs: number };
  readonly limits: { readonly valueBytes: number; readonly depth: number };
}

export interface Bye {
  readonly code: ErrorCode;
  readonly message: string;
  /** Whether connecting again can help. */
  readonly reconnect: boolean;
}
