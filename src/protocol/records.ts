import { MessageType } from './codec.generated.ts';
import { MillraceError } from './errors.ts';

export type WriteType = (typeof MessageType)['Put' | 'Patch' | 'Delete'];

/** The message that carries a `Put` or a `Patch` with a `ttl`. */
export function expiringTypeOf(type: WriteType): number {
  return type === MessageType.Put ? MessageType.ExpiringPut : MessageType.ExpiringPatch;
}

/** A century. */
export const MAX_TTL_MS = 100 * 365 * 86_400_000;

/** Checks a write's option `ttl`, which may be left out. */
export function checkTtl(ttl: number | undefined): number | undefined {
  if (ttl === undefined || (Number.isInteger(ttl) && ttl > 0 && ttl <= MAX_TTL_MS)) return ttl;
  throw new MillraceError('INVALID_OPTION', 'The option "ttl" must be whole milliseconds, from 1 to a century');
}

/** What a write requires of the record: nothing, a version (else it fails), or a stamp (else it gets `Conflict`). */
export const Condition = { None: 0, Version: 1, Stamp: 2 } as const;
export type Condition = (typeof Condition)[keyof typeof Condition];

/** The stamp of a record that does not exist. */
export const ABSENT_STAMP = 0;
/** A stamp that no record ever has. */
export const INVALID_STAMP = 1;

/**
 * The stamp of the state that write `id` of the client with `seed` makes from the state `base`. A stamp thus stands for
 * a record's whole history, and a client can predict the stamps of its own writes. That lets it build on a write before
 * the write is confirmed, and recognize its writes when they come back as updates.
 */
export function nextStamp(base: number, seed: number, id: number): number {
  const low = mix(mix(base ^ seed) + id);
  const high = mix(mix(Math.floor(base / 2 ** 32) ^ low) + seed + mix(id));
  return Math.max(INVALID_STAMP + 1, (high >>> 11) * 2 ** 32 + (low >>> 0));
}

/** Spreads every bit of a 32-bit word over all of them. */
export function mix(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}

/** The longest wait between a `Marker` that says that another follows, and that other, unless changes are held back. */
export const MARKER_PERIOD_MS = 250;
export const MAX_EVERY_MS = 60_000;

/** Checks the option `everyMs` of a handle or a query. */
export function checkEveryMs(everyMs: unknown): number {
  if (typeof everyMs === 'number' && everyMs >= 0 && everyMs <= MAX_EVERY_MS) return everyMs;
  throw new MillraceError('INVALID_OPTION', `The option "everyMs" must be a number from 0 to ${MAX_EVERY_MS}`);
}
