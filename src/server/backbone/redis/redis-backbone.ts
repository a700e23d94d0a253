import type { Config } from '../../config/config.ts';
import type { Log } from '../../support/log.ts';
import type { Backbone } from '../backbone.ts';
import { Cluster } from './cluster.ts';
import { RedisEvents } from './events.ts';
import { RedisHistory } from './history.ts';
import { RedisListen } from './listen.ts';
import { RedisPresence } from './presence.ts';
import { RedisRecords } from './records.ts';
import { RedisRevocations } from './revocations.ts';
import { RedisRpc } from './rpc.ts';
import { warnAboutLimits } from './settings-check.ts';

/** The members of a node that closes stay in their rooms this long, which is time enough to reconnect to another. */
const LINGER_MS = 2000;

/** The backbone of a node in a cluster. Rejects if Redis cannot be used. */
export async function openRedisBackbone(redis: string | object, config: Config, log: Log): Promise<Backbone> {
  const cluster = new Cluster(redis, config, log);
  const history = new RedisHistory(cluster);
  const events = new RedisEvents(cluster, history);
  const records = new RedisRecords(cluster);
  const rpc = new RedisRpc(cluster);
  const revocations = new RedisRevocations(cluster);
  await cluster.lease.take({ ready: Promise.all([rpc.ready, revocations.ready]) });
  warnAboutLimits(config.limits, log);

  return {
    events,
    history,
    records,
    rpc,
    revocations,
    presence: new RedisPresence(cluster),
    listen: { event: new RedisListen(cluster, 'event'), record: new RedisListen(cluster, 'record') },
    health: () => ({ isBusUp: cluster.bus.isUp, isStoreWritable: cluster.bus.isUp && !cluster.bus.refusesWrites }),
    async close() {
      events.flush();
      await Promise.all([history.close(), records.close()]);
      await cluster.lease.giveUp(LINGER_MS);
    },
  };
}
