// How an emit that is sent again is stored once. Its sender numbers the emits that share a key, from 1. For each key, the
// store remembers the latest unbroken range of numbers that it has stored. redis/append.lua has the same rule: keep
// the two in step.

import { hash } from 'node:crypto';
import { MillraceError } from '../../../protocol/errors.ts';

/** Allows for the time that a repeat spends on its way. */
const REPEAT_SLACK_MS = 5000;

export interface EmitKey {
  /** A hash of the sender, the event's name and the sender's own key. */
  readonly key: string;
  readonly number: number;
  /** For an emit that may have been stored already: when it was first sent, by this node's `performance.now`. */
  readonly firstSentAt: number | undefined;
}

export interface StoredRange {
  readonly first: number;
  readonly last: number;
}

/** On the wire, a repeat has its `age` in milliseconds, and a first sending has 0. */
export function emitKeyOf(key: string, number: number, age: number): EmitKey {
  return { key, number, firstSentAt: age > 0 ? performance.now() - age : undefined };
}

export function ageOf(firstSentAt: number | undefined): number {
  return firstSentAt === undefined ? 0 : Math.max(1, Math.ceil(performance.now() - firstSentAt));
}

export function hashEmitKey(...parts: readonly (string | undefined)[]): string {
  return hash('sha256', JSON.stringify(parts), 'base64url').slice(0, 22);
}

/** Whether the store may have had the emit's key and lost it. It has lost nothing since `intactSince`. */
export function mayBeForgotten({ firstSentAt }: EmitKey, repeatMs: number, intactSince: number): boolean {
  if (firstSentAt === undefined) return false;
  return firstSentAt <= intactSince || ageOf(firstSentAt) + Math.min(REPEAT_SLACK_MS, repeatMs / 4) >= repeatMs;
}

/** Returns the key's range once the emit is stored, or else why it is not to be stored. */
export function admit(
  number: number,
  range: StoredRange | undefined,
  isDoubtful: boolean,
): StoredRange | 'stored' | 'unknown' {
  if (range && number <= range.last) return number >= range.first ? 'stored' : 'unknown';
  if (isDoubtful) return 'unknown';
  return { first: range?.last === number - 1 ? range.first : number, last: number };
}

export function unknownEmit(): MillraceError {
  const message = 'The event was sent before, and the store can no longer tell whether it took it (limits.repeatMs)';
  return new MillraceError('OUTCOME_UNKNOWN', message);
}
