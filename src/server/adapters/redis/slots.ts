// Which hash slots of a Redis Cluster hold what. This is a stored format.

const SLOTS = 16_384;

/**
 * The number of slots that hold shards, and so the most primaries that can share the work. A script stays in one slot,
 * so more of them would mean smaller batches.
 */
export const GROUPS = 16;

export interface Slot {
  readonly number: number;
  /** The hash tag of its keys and channels, as in "{1234}:". */
  readonly tag: string;
}

/** On one primary, one script may use any keys, so they have no tag. */
export const ALL_SLOTS: Slot = { number: 0, tag: '' };

/**
 * Evenly spaced slots, so that primaries with equal ranges get equal shares. Each slot for shards is followed by one for
 * what is not stored, such as plain events and calls. That one has few keys, so it moves to another primary in a moment.
 */
export function clusterSlots(): { forShards: Slot[]; forServices: Slot[] } {
  const middles = Array.from({ length: GROUPS }, (_, group) => ((group + 0.5) * SLOTS) / GROUPS);
  const tags = new Map<number, string>();
  let tried = 0;
  const slotAt = (number: number): Slot => {
    for (; !tags.has(number); tried++) {
      const slot = crc16(String(tried)) % SLOTS;
      if (!tags.has(slot)) tags.set(slot, `{${tried}}:`);
    }
    return { number, tag: tags.get(number)! };
  };
  return { forShards: middles.map(slotAt), forServices: middles.map((number) => slotAt(number + 1)) };
}

/** CRC-16/XMODEM of ASCII text, by which Redis finds a tag's slot. */
function crc16(text: string): number {
  let crc = 0;
  for (let at = 0; at < text.length; at++) {
    crc ^= text.charCodeAt(at) << 8;
    for (let bit = 0; bit < 8; bit++) crc = (crc & 0x8000 ? (crc << 1) ^ 0x1021 : crc << 1) & 0xffff;
  }
  return crc;
}
