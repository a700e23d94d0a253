// What the core needs in order to take a socket over from Node.

import { Socket } from 'node:net';
import type { Readable } from 'node:stream';

export function descriptorOf(stream: unknown): number | undefined {
  if (!(stream instanceof Socket)) return undefined;
  // Node has no public way to a socket's descriptor.
  const descriptor = (stream as { _handle?: { fd?: number } })._handle?.fd ?? -1;
  return descriptor < 0 ? undefined : descriptor;
}

/** Takes all that a paused stream has buffered. */
export function takeUnread(stream: Readable): Buffer {
  // From Node 26 on, a read without a size returns only the first chunk.
  return (stream.read(stream.readableLength) as Buffer | null) ?? Buffer.alloc(0);
}
