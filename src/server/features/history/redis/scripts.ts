// What the scripts that open a log share, whether it is one of events or of changes.

import type { Bus } from '../../../adapters/redis/bus.ts';
import type { ScriptPart } from '../../../adapters/redis/parts.ts';
import { shardOf } from '../../../adapters/shards.ts';
import type { CommitEvent } from '../adapter.ts';
import { randomEpoch } from '../epochs.ts';

export const EPOCHS_LUA = new URL('epochs.lua', import.meta.url);
export const HISTORY_LUA = [EPOCHS_LUA, new URL('prelude.lua', import.meta.url)];
export const APPEND_EVENTS_LUA = new URL('append-events.lua', import.meta.url);

/** The first two inputs of each script that opens a log: the Redis process's id, and an epoch to use if it needs one. */
export function epochParts(bus: Bus): ScriptPart[] {
  return [bus.server, randomEpoch()];
}

/** An event as append-events.lua takes it: its shard, name, size, ttl or 0, pattern, time or '', and body. */
export function eventParts({ name, body, time, retention: { size, ttl, pattern } }: CommitEvent): ScriptPart[] {
  return [shardOf(name), name, size, ttl ?? 0, pattern, time ?? '', body];
}
