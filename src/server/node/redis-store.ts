import { Cluster } from '../adapters/redis/cluster.ts';
import type { LeaseLog } from '../adapters/redis/lease.ts';
import type { Config } from '../config/config.ts';
import { RedisHistory } from '../features/history/redis.ts';
import { migrationOf } from '../features/records/redis/migration.ts';
import { RedisRecordStores } from '../features/records/redis/stores.ts';
import type { Stores } from '../transfer/store-access.ts';

/**
 * Runs `work` on a cluster's records and history, as a node that has no clients. The cluster's nodes may be running.
 */
export async function withRedisStore<Result>(
  config: Config,
  log: LeaseLog,
  mustExist: boolean,
  work: (stores: Stores) => Promise<Result>,
): Promise<Result> {
  const cluster = await Cluster.open(config.redis!, config, log);
  const logError = (message: string): void => log.warn(message);
  const history = new RedisHistory(cluster, logError, { isImport: true });
  const records = new RedisRecordStores(cluster, logError);
  try {
    const migration = migrationOf(cluster.groups[0]!.bus, config.limits.repeatMs, log);
    // An export reads every shard, so it works whatever the partitions are. That is how they are changed.
    await cluster.join({ migration, mustExist, partitions: mustExist ? undefined : config.topics.partitionSettings });
    return await work({ records, history });
  } finally {
    await Promise.all([history.close(), records.close()]);
    await cluster.leave(0);
  }
}
