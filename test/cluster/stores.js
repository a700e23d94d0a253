// The store is tested below the public API too, for what only commits of several records and late calls reach.
import { Cluster } from '../../dist/server/adapters/redis/cluster.js';
import { parseConfig } from '../../dist/server/config/config.js';
import { RedisRecordStores } from '../../dist/server/features/records/redis/stores.js';
import { encodeValue } from '../../dist/protocol/values.js';
import { entry } from '../storage/stores.js';
import { afterTest } from '../support/cleanup.js';

/** A node's record store, with its `bus`. It is closed when the test ends. */
export async function openRedisStore({ url }, prefix, options) {
  const config = parseConfig({ redis: url, prefix, ...options });
  const cluster = await Cluster.open(config.redis, config, { warn() {}, info() {} });
  const [store] = new RedisRecordStores(cluster, () => {}).all;
  await cluster.join({ migration: () => undefined });
  afterTest(() => Promise.all([store.close(), cluster.leave(0)]));
  return Object.assign(store, { topics: config.topics });
}

export const entryOf = (value, fields) => entry(value === undefined ? undefined : encodeValue(value), fields);

/** An update of what the store has cached. Without `next` it only checks that. */
export function updateOf(store, name, next, fields) {
  return { name, base: store.peek(name), next, writes: [], lastWrites: [], ...fields };
}

export function commitAll(store, commits) {
  return new Promise((done) => store.commit(commits, done));
}

/** Tries the commit that `make` returns until it is stored or fails, and gives that outcome. */
export async function settle(store, make) {
  for (;;) {
    const [outcome] = await commitAll(store, [make()]);
    if (outcome === undefined || outcome instanceof Error) return outcome;
  }
}

/** Brings the records into the store's cache, and gives their values. */
export async function load(store, names) {
  await settle(store, () => names.map((name) => updateOf(store, name, undefined, { turn: 'none' })));
  return names.map((name) => store.peek(name).value?.decoded);
}
