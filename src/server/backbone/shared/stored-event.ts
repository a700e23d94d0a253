// An event as both stores keep it: its number f64, its time f64 (little-endian) and its body. This is a stored format.

import type { StoredEvent } from '../history.ts';

const HEAD_BYTES = 16;

export function encodeEvent({ number, time, body }: StoredEvent): Buffer {
  const bytes = Buffer.allocUnsafe(HEAD_BYTES + body.length);
  bytes.writeDoubleLE(number, 0);
  bytes.writeDoubleLE(time, 8);
  bytes.set(body, HEAD_BYTES);
  return bytes;
}

/** The body is a view of `bytes`. */
export function decodeEvent(name: string, bytes: Buffer): StoredEvent {
  return { name, number: bytes.readDoubleLE(0), time: bytes.readDoubleLE(8), body: bytes.subarray(HEAD_BYTES) };
}
