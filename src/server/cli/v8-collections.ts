// Two garbage collections that V8 would make too late for a node that is to stay small.

import { getHeapStatistics, setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';

const CHECK_MS = 250;
const MAX_NEW_BUFFER_BYTES = 2 ** 20;

/**
 * Collects what loading the node has left, so that its work reuses that memory.
 *
 * With `readsBuffers` it also keeps collecting the young generation whenever buffers have gathered. Node reads each chunk
 * from Redis or from an origin into a new buffer, and V8 lets 32 MB of them gather if there is little other garbage.
 */
export function collectEarly(readsBuffers: boolean): void {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc') as (options?: { type: 'minor' }) => void;
  setFlagsFromString('--no-expose-gc');
  collect();
  if (!readsBuffers) return;

  let least = Infinity;
  setInterval(() => {
    const bytes = getHeapStatistics().external_memory;
    least = Math.min(least, bytes);
    if (bytes - least < MAX_NEW_BUFFER_BYTES) return;
    collect({ type: 'minor' });
    least = getHeapStatistics().external_memory;
  }, CHECK_MS).unref();
}
