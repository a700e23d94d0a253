// Names are divided into shards. In a cluster each shard has its own Redis keys and channels, and its own history log.

import { BANS, hasWildcard } from '../../protocol/names.ts';
import type { Topics } from '../config/topics.ts';

/** Part of the stored format, as are the hashes below. */
export const SHARDS = 64;

export const ALL_SHARDS: readonly number[] = Array.from({ length: SHARDS }, (_, shard) => shard);
const SLASH = 0x2f;

/** The shard of an event. Names with the same first segment share one, so that a selector usually needs no other. */
export function shardOf(name: string): number {
  let hash = 0;
  for (let at = 0; at < name.length; at++) {
    const code = name.charCodeAt(at);
    if (code === SLASH) break;
    if (code >= 0x80) return Buffer.from(firstSegment(name)).reduce(addByte, 0) % SHARDS;
    hash = addByte(hash, code);
  }
  return hash % SHARDS;
}

/** One shard, or `ALL_SHARDS`. */
export function shardsOf(selector: string): readonly number[] {
  return hasWildcard(firstSegment(selector)) ? ALL_SHARDS : [shardOf(selector)];
}

/**
 * The names of a partition share a shard. Unless its topic says otherwise, a record is a partition of its own. The bans
 * stay together, so that a node can read them while other shards are out of reach.
 */
export function recordShardOf(name: string, topics: Topics): number {
  return shardOfPartition(name.startsWith(BANS) ? BANS : (topics.partitionOf(name) ?? name));
}

/** The shards that can have records under `selector`: a few, or `ALL_SHARDS`. */
export function recordShardsOf(selector: string, topics: Topics): readonly number[] {
  if (selector.startsWith(BANS)) return [shardOfPartition(BANS)];
  if (!topics.hasPartitions) return hasWildcard(selector) ? ALL_SHARDS : [shardOfPartition(selector)];
  return shardsOfSamples(selector, topics, (sample) => (hasWildcard(sample) ? ALL_SHARDS : [shardOfPartition(sample)]));
}

/** The log of a name's history: that of its partition if its topic sets one, or else that of its first segment. */
export function historyShardOf(name: string, topics: Topics): number {
  const partition = topics.partitionOf(name);
  return partition === undefined ? shardOf(name) : shardOfPartition(partition);
}

/** The logs that can have history under `selector`: a few, or `ALL_SHARDS`. */
export function historyShardsOf(selector: string, topics: Topics): readonly number[] {
  return topics.hasPartitions ? shardsOfSamples(selector, topics, shardsOf) : shardsOf(selector);
}

/** `byDefault` gives the shards of a sample whose topic sets no partition. */
function shardsOfSamples(
  selector: string,
  topics: Topics,
  byDefault: (sample: string) => readonly number[],
): readonly number[] {
  const shards = new Set<number>();
  for (const sample of topics.samplesOf(selector)) {
    const partition = topics.partitionOf(sample);
    if (partition !== undefined && !partition.startsWith('/') && hasWildcard(partition)) return ALL_SHARDS;
    for (const shard of partition === undefined ? byDefault(sample) : [shardOfPartition(partition)]) shards.add(shard);
  }
  return shards.size === SHARDS ? ALL_SHARDS : [...shards].sort((one, other) => one - other);
}

/** FNV-1a over UTF-16 code units. MurmurHash3's finalizer follows, so that every bit counts towards the lowest ones. */
export function shardOfPartition(partition: string): number {
  let hash = 0x811c9dc5;
  for (let at = 0; at < partition.length; at++) hash = Math.imul(hash ^ partition.charCodeAt(at), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return ((hash ^ (hash >>> 16)) >>> 0) % SHARDS;
}

function addByte(hash: number, byte: number): number {
  return (hash * 31 + byte) % 65_521;
}

function firstSegment(name: string): string {
  return name.split('/', 1)[0]!;
}
