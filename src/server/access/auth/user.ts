import { ENVELOPE_BYTES, type User } from '../../../protocol/session.ts';
import { ValueEncoder } from '../../../protocol/value-encoder.ts';
import { decodeValue, encodeValue } from '../../../protocol/values.ts';
import { LoginError } from './authenticator.ts';

const MAX_ID_BYTES = 256;
/** A user's claims are sent with each call, so they must fit in a message's envelope with room to spare. */
const MAX_USER_BYTES = ENVELOPE_BYTES / 2;

const TEN_YEARS_MS = 10 * 365 * 24 * 3_600_000;

export const USER_ID_FORM = `printable text of at most ${MAX_ID_BYTES} bytes`;

export function isUserId(id: unknown): id is string {
  return typeof id === 'string' && Buffer.byteLength(id) <= MAX_ID_BYTES && !/[\p{Cc}\p{Cs}]/u.test(id);
}

/** The user that an authenticator's claims describe. A `TypeError` is the application's mistake, not the client's. */
export function userOf(claims: unknown): User {
  const user: Partial<User> = typeof claims === 'object' ? { ...claims } : {};
  const { id, exp } = user;
  if (typeof id !== 'string' || id === '') throw new TypeError('A user must be an object with a string "id"');
  if (exp != null && !Number.isFinite(exp)) throw new TypeError('A user\'s "exp" must be seconds since 1970');

  if (!isUserId(id)) throw new LoginError(`A user's id must be ${USER_ID_FORM}`);
  if (encodeClaims(user).length > MAX_USER_BYTES) {
    throw new LoginError(`A user's claims must fit in ${MAX_USER_BYTES} bytes`);
  }
  return Object.freeze(user as User);
}

/**
 * Makes `user` fit to be sent, and encodes it. Other nodes need its `id` and run rules on its claims, so its own `toJSON`
 * is dropped. A claim that only this node's rules can use, such as a `WeakSet`, stays here and is sent as `{}`. A `Map`'s
 * keys are sent as strings, since a node refuses a message with any others.
 */
function encodeClaims(user: Record<string, unknown>): Uint8Array {
  if (typeof user.toJSON === 'function') delete user.toJSON;
  try {
    const encoded = encodeValue(user);
    if (Buffer.compare(encodeValue(decodeValue(encoded)), encoded) === 0) return encoded;
  } catch {
    // The claims are converted one by one below.
  }
  const encoder = new ValueEncoder(true);
  const sendable = (value: unknown): unknown => decodeOrEmpty(encoder.encode(value));
  const claims = Object.entries(user).map(([name, claim]) => [name, sendable(claim)]);
  const sent = sendable(Object.fromEntries(claims));
  Object.defineProperty(user, 'toJSON', { value: () => sent });
  return encodeValue(sent);
}

/** A `Map` whose keys are objects cannot be decoded. */
function decodeOrEmpty(bytes: Uint8Array): unknown {
  try {
    return decodeValue(bytes);
  } catch {
    return {};
  }
}

/** Whether `exp` was evidently given in milliseconds. Read as seconds, it is tens of thousands of years away. */
export function hasExpiryInMs({ exp }: User): boolean {
  return typeof exp === 'number' && Math.abs(exp - Date.now()) < TEN_YEARS_MS;
}

/** In milliseconds since 1970. */
export function expiryOf({ exp }: User): number | undefined {
  return typeof exp === 'number' ? exp * 1000 : undefined;
}
