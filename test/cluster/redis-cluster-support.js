import { Cluster } from '../../dist/server/adapters/redis/cluster.js';
import { clusterSlots } from '../../dist/server/adapters/redis/slots.js';
import { historyShardOf, recordShardOf } from '../../dist/server/adapters/shards.js';
import { parseConfig } from '../../dist/server/config/config.js';
import { afterTest } from '../support/cleanup.js';
import { startRedisCluster } from '../support/redis-cluster.js';
import { needs } from '../support/system-tools.js';
import { range } from './support.js';

export const ALL_SLOTS = Object.values(clusterSlots()).flatMap((slots) => slots.map(({ number }) => number));

/** Call first in a `describe`. The function returned gives a Redis Cluster that its tests share. */
export function sharedRedisCluster(options) {
  needs('redis-server');
  let redis;
  before(async () => (redis = await startRedisCluster(options)));
  after(() => redis?.stop());
  return () => redis;
}

/** A Redis Cluster for one test. */
export async function ownRedisCluster(options) {
  const redis = await startRedisCluster(options);
  afterTest(() => redis.stop());
  return redis;
}

/** Gives the slots in which a node keeps a name's `services`, such as plain events, and its `history`. */
export async function slotsOn({ url }) {
  const config = parseConfig({ redis: url });
  const cluster = await Cluster.open(url, config, { warn() {}, info() {} });
  return {
    services: (name) => cluster.serviceGroupOf(name).bus.slot.number,
    history: (name) => cluster.groupOf(historyShardOf(name, config.topics)).bus.slot.number,
  };
}

/** Returns a function that gives the slot of a record's name. */
export function recordSlots(topics) {
  const [config, { forShards }] = [parseConfig({ topics }), clusterSlots()];
  return (name) => forShards[recordShardOf(name, config.topics) % forShards.length].number;
}

/** The first name from `nameOf(0)` on that `isWanted`, which may be async. */
export async function findName(nameOf, isWanted) {
  for (const name of range(1000).map(nameOf)) if (await isWanted(name)) return name;
  throw new Error(`No name passes ${isWanted}`);
}
