// Skips over MessagePack values without decoding them. The bytes must be valid: a node has checked or written them.

/** The big-endian unsigned integer of `width` bytes at `at`. */
export function uintAt(bytes: Uint8Array, at: number, width: number): number {
  let value = 0;
  for (let index = 0; index < width; index++) value = value * 256 + bytes[at + index]!;
  return value;
}

/** Where the value that starts at `start` ends. */
export function skipValue(bytes: Uint8Array, start: number): number {
  let at = start;
  for (let pending = 1; pending > 0; pending--) {
    const tag = bytes[at++]!;
    if (tag < 0x80 || tag >= 0xe0) continue;
    if (tag < 0x90) pending += 2 * (tag & 0x0f);
    else if (tag < 0xa0) pending += tag & 0x0f;
    else if (tag < 0xc0) at += tag & 0x1f;
    else {
      const width = LENGTH_BYTES[tag - 0xc0]!;
      const length = uintAt(bytes, at, width);
      at += width + FIXED_BYTES[tag - 0xc0]!;
      if (tag < 0xdc) at += length;
      else pending += tag < 0xde ? length : 2 * length;
    }
  }
  return at;
}

/** Like `skipValue`, but stops at the first item of a list or a map. */
export function skipHead(bytes: Uint8Array, start: number): number {
  const tag = bytes[start]!;
  if (tag < 0xa0 || tag >= 0xe0) return start + 1;
  if (tag < 0xc0) return start + 1 + (tag & 0x1f);
  return tag < 0xdc ? skipValue(bytes, start) : start + 1 + LENGTH_BYTES[tag - 0xc0]!;
}

// For the tags 0xc0 to 0xdf: the size of the length that follows the tag, and of the content that no length counts.
// prettier-ignore
const LENGTH_BYTES = [0, 0, 0, 0, 1, 2, 4, 1, 2, 4, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1, 2, 4, 2, 4, 2, 4];
// prettier-ignore
const FIXED_BYTES = [0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 4, 8, 1, 2, 4, 8, 1, 2, 4, 8, 2, 3, 5, 9, 17, 0, 0, 0, 0, 0, 0, 0];
