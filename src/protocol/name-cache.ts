// The same few names arrive over and over. Finding one again by its bytes is several times cheaper than decoding it,
// and gives a string whose hash the next Map look-up can reuse. Slots are overwritten, so memory is fixed and a
// collision costs one decoding.

import { textAt } from './bytes.ts';

const SLOTS = 8192;
const LONGEST = 128;

const slots = Array.from({ length: SLOTS }, () => '');

/** The UTF-8 text between `start` and `end`. */
export function nameAt(bytes: Uint8Array, start: number, end: number): string {
  if (end - start > LONGEST) return textAt(bytes, start, end);

  let hash = 0;
  for (let at = start; at < end; at++) hash = (hash * 31 + bytes[at]!) | 0;
  const slot = (Math.imul(hash, 0x9e3779b1) >>> 16) & (SLOTS - 2);

  const recent = slots[slot]!;
  if (spells(recent, bytes, start, end)) return recent;
  const older = slots[slot + 1]!;
  if (spells(older, bytes, start, end)) return older;

  const name = textAt(bytes, start, end);
  // Only in ASCII is a character a byte.
  if (name.length === end - start) {
    slots[slot] = name;
    slots[slot + 1] = recent;
  }
  return name;
}

function spells(name: string, bytes: Uint8Array, start: number, end: number): boolean {
  if (name.length !== end - start) return false;
  for (let index = 0; index < name.length; index++) {
    if (name.charCodeAt(index) !== bytes[start + index]) return false;
  }
  return true;
}
