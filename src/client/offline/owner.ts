// Whom a store and its writes belong to. Only a login names a user. What a client writes without ever logging in is
// matched to a user by the fingerprint of its token.

import type { User } from '../../protocol/session.ts';
import type { TokenSource } from '../../session/session.ts';
import type { Meta } from './format.ts';

/** How many of its owner's tokens a store remembers. */
const MAX_FINGERPRINTS = 8;

export interface Login {
  /** Empty on a node without `auth`. */
  readonly user: string;
  readonly fingerprint: number | undefined;
}

/** A node without `auth` makes up an id for each client, and all those count as one user. */
export function ownerOf({ id }: User): string {
  return /^anonymous-[\w-]{20}$/.test(id) ? '' : id;
}

/**
 * A hash of a JWT's subject, or of any other fixed token, too short to recover it from. Other tokens from a function have
 * none, since they may differ at each call.
 */
export function fingerprintOf(token: string | undefined, source: TokenSource): number | undefined {
  if (!token) return undefined;
  const text = subjectOf(token) ?? (typeof source === 'function' ? undefined : token);
  // FNV-1a.
  return text?.split('').reduce((hash, char) => Math.imul(hash ^ char.charCodeAt(0), 0x01000193), 0x811c9dc5);
}

/** Whether a client that never logged in had a token that is known to be none of this user's. */
export function isStranger(fingerprint: number | undefined, login: Login, [, , , known]: Meta): boolean {
  if (login.user === '' || fingerprint === undefined || login.fingerprint === undefined) return false;
  return fingerprint !== login.fingerprint && !known.includes(fingerprint);
}

/** `meta` with the login noted, or `undefined` if it has that already or is another user's. */
export function withLogin([format, id, owner, known]: Meta, { user, fingerprint }: Login): Meta | undefined {
  const isNew = fingerprint !== undefined && !known.includes(fingerprint);
  if (owner !== null && (owner !== user || !isNew)) return undefined;
  return [format, id, user, isNew ? [...known, fingerprint].slice(-MAX_FINGERPRINTS) : known];
}

function subjectOf(token: string): string | undefined {
  try {
    const payload = token.split('.')[1]!.replace(/-/g, '+').replace(/_/g, '/');
    const { sub } = JSON.parse(atob(payload)) as { sub?: unknown };
    return typeof sub === 'string' ? sub : undefined;
  } catch {
    return undefined;
  }
}
