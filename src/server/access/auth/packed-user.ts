// How a user travels from one worker to the worker with the data, whose rules must decide as the first one's would. In
// MessagePack a `Set` becomes a list and `undefined` becomes `null`, so V8's own copy of such claims goes along. That
// format is not for untrusted input or other versions of Node, so it never crosses a network.

import { isDeepStrictEqual } from 'node:util';
import { deserialize, serialize } from 'node:v8';
import { ENVELOPE_BYTES, type User } from '../../../protocol/session.ts';
import { decodeValue, encodeValue } from '../../../protocol/values.ts';

/** The user itself may take half of a message's envelope. */
const MAX_CLONE_BYTES = ENVELOPE_BYTES / 2 - 1024;

/** The user is in MessagePack, as bytes, so that `limits.depth` does not apply to its claims. */
export type PackedUser = readonly [user: Uint8Array, clonedClaims?: Uint8Array];

export function packUser(user: User): PackedUser {
  const claims = Object.entries(user).filter(([, claim]) => needsClone(claim));
  const clone = claims.length > 0 && serialize(Object.fromEntries(claims));
  return clone && clone.length <= MAX_CLONE_BYTES ? [encodeValue(user), clone] : [encodeValue(user)];
}

export function unpackUser([user, clonedClaims]: PackedUser): { user: unknown; clonedClaims?: Uint8Array | undefined } {
  return { user: decodeValue(user), clonedClaims };
}

/** The user as rules get it. */
export function withClonedClaims(user: User, clonedClaims: Uint8Array | undefined): User {
  return clonedClaims ? Object.freeze({ ...user, ...(deserialize(clonedClaims) as object) }) : user;
}

/** A claim with functions, or of the application's own class, cannot be cloned, and keeps the form that it is sent in. */
function needsClone(claim: unknown): boolean {
  if (typeof claim !== 'object') return claim === undefined || typeof claim === 'bigint';
  if (claim === null || (Array.isArray(claim) && claim.every((item) => typeof item === 'string'))) return false;
  try {
    return isDeepStrictEqual(deserialize(serialize(claim)), claim);
  } catch {
    return false;
  }
}
