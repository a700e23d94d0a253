import { MillraceError } from '../../../protocol/errors.ts';
import type { Config } from '../../config/config.ts';
import type { Log } from '../../log.ts';
import type { Backbone } from '../backbone.ts';
import { LocalHistory } from '../local/history/local-history.ts';
import { Cluster } from './cluster.ts';
import { RedisEvents } from './events.ts';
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
  if (config.topics.hasHistory) throw new MillraceError('INVALID_OPTION', 'A cluster node cannot keep history');
  const cluster = new Cluster(redis, config, log);
  const events = new RedisEvents(cluster);
  const records = new RedisRecords(cluster);
  const rpc = new RedisRpc(cluster);
  const revocations = new RedisRevocations(cluster);
  await cluster.lease.take({ ready: Promise.all([rpc.ready, revocations.ready]) });
  warnAboutLimits(config.limits, log);

  return {
    events,
    history: new LocalHistory(undefined, config.limits.repeatMs),
    records,
    rpc,
    revocations,
    presence: new RedisPresence(cluster),
    listen: { event: new RedisListen(cluster, 'event'), record: new RedisListen(cluster, 'record') },
    async close() {
      events.flush();
      await records.close();
      await cluster.lease.giveUp(LINGER_MS);
    },
  };
}
