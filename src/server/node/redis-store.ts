import { Cluster } from '../adapters/redis/cluster.ts';
import type { LeaseLog } from '../adapters/redis/lease.ts';
import type { Config } from '../config/config.ts';
import type { HistoryAdapter } from '../features/history/adapter.ts';
import { RedisHistory } from '../features/history/redis.ts';
import type { RecordStore } from '../features/records/pipeline/store.ts';
import { migrationOf } from '../features/records/redis/migration.ts';
import { RedisRecordStore } from '../features/records/redis/store.ts';

/**
 * Runs `work` on a cluster's records and history, as a node that has no clients. The cluster's nodes may be running.
 */
export async function withRedisStore<Result>(
  config: Config,
  log: LeaseLog,
  mustExist: boolean,
  work: (stores: { records: RecordStore; history: HistoryAdapter }) => Promise<Result>,
): Promise<Result> {
  const cluster = await Cluster.open(config.redis!, config, log);
  const { bus, lease } = cluster.groups[0]!;
  const logError = (message: string): void => log.warn(message);
  const history = new RedisHistory(cluster, logError, { isImport: true });
  const records = new RedisRecordStore(bus, config, logError, lease);
  try {
    await cluster.join({ migration: migrationOf(bus, config.limits.repeatMs, log), mustExist });
    return await work({ records, history });
  } finally {
    await Promise.all([history.close(), records.close()]);
    await cluster.leave(0);
  }
}
