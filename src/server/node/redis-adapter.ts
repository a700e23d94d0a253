import { ReadFailures } from '../adapters/read-failures.ts';
import { Cluster } from '../adapters/redis/cluster.ts';
import { warnAboutLimits } from '../adapters/redis/settings-check.ts';
import type { Config } from '../config/config.ts';
import { ChangeReader } from '../features/changes/reader.ts';
import { RedisEvents } from '../features/events/redis.ts';
import { RedisHistory } from '../features/history/redis.ts';
import { RedisListen } from '../features/listen/redis.ts';
import { RedisRevocations } from '../features/logins/redis.ts';
import { RedisPresence } from '../features/presence/redis.ts';
import { RedisRecords } from '../features/records/redis.ts';
import { migrationOf } from '../features/records/redis/migration.ts';
import { RedisRpc } from '../features/rpc/redis.ts';
import type { Log } from '../support/log.ts';
import type { Adapter } from './adapter.ts';

/** The members of a node that closes stay in their rooms this long, which is time enough to reconnect to another. */
const LINGER_MS = 2000;

/** The adapter of a node in a cluster. Rejects if Redis cannot be used. */
export async function openRedisAdapter(redis: string | object, config: Config, log: Log): Promise<Adapter> {
  const cluster = await Cluster.open(redis, config, log);
  const history = new RedisHistory(cluster, (message) => log.error(message));
  const events = new RedisEvents(cluster, history, log);
  const records = new RedisRecords(cluster, log);
  const rpc = new RedisRpc(cluster);
  const revocations = new RedisRevocations(cluster);
  const migration = migrationOf(cluster.groups[0]!.bus, config.limits.repeatMs, log);
  await cluster.join({ migration, partitions: config.topics.partitionSettings });
  warnAboutLimits(config.limits, log);
  const failures = new ReadFailures('Redis', (message) => log.error(message));
  const logs = records.pipelines.map((pipeline) => ({ log: pipeline.store.changeLog, records: pipeline }));
  const logsOf = (selector: string): readonly number[] => records.stores.placesOf(selector);
  const changes = new ChangeReader({ logs, logsOf }, config.topics, failures, false);

  return {
    events,
    history,
    records,
    changes,
    rpc,
    revocations,
    presence: new RedisPresence(cluster),
    listen: { event: new RedisListen(cluster, 'event', log), record: new RedisListen(cluster, 'record', log) },
    now: () => cluster.groups[0]!.lease.now(),
    health: () => ({
      isBusUp: cluster.allGroups.some(({ bus }) => bus.isUp),
      isStoreWritable: cluster.allGroups.every(({ bus }) => bus.isUp && !bus.refusesWrites),
    }),
    async close() {
      events.flush();
      changes.close();
      await Promise.all([history.close(), records.close()]);
      await cluster.leave(LINGER_MS);
    },
  };
}
