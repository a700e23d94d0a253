// What the scripts that open a log share, whether it is one of events or of changes.

import type { Bus } from '../../../adapters/redis/bus.ts';
import { interestKeyOf } from '../../../adapters/redis/interests.ts';
import type { ScriptPart } from '../../../adapters/redis/parts.ts';
import { historyShardOf } from '../../../adapters/shards.ts';
import type { Topics } from '../../../config/topics.ts';
import type { CommitEvent } from '../adapter.ts';
import { randomEpoch } from '../epochs.ts';

export const EPOCHS_LUA = new URL('epochs.lua', import.meta.url);
export const HISTORY_LUA = [EPOCHS_LUA, new URL('prelude.lua', import.meta.url)];
export const APPEND_EVENTS_LUA = new URL('append-events.lua', import.meta.url);
/** The kind of interest, whose keys are the numbers of logs. append-events.lua uses this name too. */
export const HISTORY_INTEREST = 'history';

const LOG_KEYS = ['log', 'epochs', 'forgotten', 'names', 'states', 'order', 'due'];

/** The keys of a log, other than those of its names and emits. */
export function logKeysOf(bus: Bus, log: number): string[] {
  return LOG_KEYS.map((key) => logKeyOf(bus, log, key));
}

export function logKeyOf({ keyPrefix }: Bus, log: number, key: string): string {
  return `${keyPrefix}{${log}}:history:${key}`;
}

/** The keys that append-events.lua uses for these events. */
export function historyKeysOf(bus: Bus, events: readonly CommitEvent[], topics: Topics): string[] {
  const keys = [interestKeyOf(bus, HISTORY_INTEREST)];
  const logs = new Set<number>();
  for (const name of new Set(events.map((event) => event.name))) {
    const log = historyShardOf(name, topics);
    logs.add(log);
    keys.push(logKeyOf(bus, log, `events:${name}`));
  }
  return keys.concat(...[...logs].map((log) => logKeysOf(bus, log)));
}

/** The first two inputs of each script that opens a log: the Redis process's id, and an epoch to use if it needs one. */
export function epochParts(bus: Bus): ScriptPart[] {
  return [bus.server, randomEpoch()];
}

/** An event as append-events.lua takes it: its shard, name, size, ttl or 0, pattern, time or '', and body. */
export function eventParts({ name, body, time, retention }: CommitEvent, topics: Topics): ScriptPart[] {
  const { size, ttl, pattern } = retention;
  return [historyShardOf(name, topics), name, size, ttl ?? 0, pattern, time ?? '', body];
}
