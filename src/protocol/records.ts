/** The messages of records. Their fields are in docs/protocol.md. */
export const RecordMessage = {
  Open: 0x20,
  Watch: 0x21,
  Get: 0x22,
  List: 0x23,
  Refresh: 0x24,
  Put: 0x25,
  Patch: 0x26,
  Delete: 0x27,
  Snapshot: 0x28,
  Current: 0x29,
  Replaced: 0x2a,
  Patched: 0x2b,
  Conflict: 0x2c,
  Skipped: 0x2d,
} as const;

export type WriteType = (typeof RecordMessage)['Put' | 'Patch' | 'Delete'];

/** What a write requires of the record: nothing, a version (else it fails), or a stamp (else it gets `Conflict`). */
export const Condition = { None: 0, Version: 1, Stamp: 2 } as const;
export type Condition = (typeof Condition)[keyof typeof Condition];

/** The stamp of a record that does not exist. */
export const ABSENT = 0;
/** A stamp that no record ever has. */
export const NEVER = 1;

/**
 * The stamp of the state that write `id` of the client with `seed` makes from the state `base`. A stamp thus stands for a
 * record's whole history, and a client can tell the stamps of its own writes: to build on them before they are
 * confirmed, and to know them when they come back as updates.
 */
export function nextStamp(base: number, seed: number, id: number): number {
  const low = mix(mix(base ^ seed) + id);
  const high = mix(mix(Math.floor(base / 2 ** 32) ^ low) + seed + mix(id));
  return Math.max(NEVER + 1, (high >>> 11) * 2 ** 32 + (low >>> 0));
}

/** Spreads every bit of a 32-bit word over all of them. */
function mix(word: number): number {
  const once = Math.imul(word ^ (word >>> 16), 0x85ebca6b);
  const twice = Math.imul(once ^ (once >>> 13), 0xc2b2ae35);
  return twice ^ (twice >>> 16);
}
