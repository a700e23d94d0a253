import type { Config } from '../../config/config.ts';
import type { Upstream } from '../../config/upstream.ts';
import type { Log } from '../../support/log.ts';
import type { Backbone } from '../backbone.ts';
import { Commitments } from './commitments.ts';
import { Errands } from './errands.ts';
import { UpstreamEvents } from './events.ts';
import { UpstreamHistory } from './history.ts';
import { Lease } from './lease.ts';
import { UpstreamListen } from './listen.ts';
import type { Origin } from './origin.ts';
import { UpstreamPresence } from './presence.ts';
import { UpstreamRecords } from './records.ts';
import { UpstreamRevocations } from './revocations.ts';
import { UpstreamRpc } from './rpc.ts';
import { hasSameTopics, topicsIn } from './terms.ts';
import { Uplink } from './uplink.ts';

/** The backbone of an edge. Rejects if none of its origins can be used. */
export async function openUpstreamBackbone(upstream: Upstream, config: Config, log: Log): Promise<Backbone> {
  const uplink = new Uplink(log);
  // After a break, missed revocations come first, so that nothing is asked again on rights that have ended.
  const revocations = new UpstreamRevocations(uplink);
  const origin: Origin = {
    uplink,
    commitments: new Commitments(uplink),
    errands: new Errands(uplink, config.limits.outageMs),
  };
  const lease = new Lease(uplink, upstream, config, log);
  const terms = await lease.take();

  const topics = topicsIn(terms);
  if (config.topics.patterns.length > 0 && JSON.stringify(config.topics.toOptions()) !== terms.topics) {
    log.warn('The option "topics" is not the same as the origin\'s, which an edge uses in its place');
  }
  uplink.listen({
    onUp(later) {
      if (!hasSameTopics(terms, later))
        log.warn('The origin has other "topics" or another store now: restart the edge');
    },
  });

  return {
    events: new UpstreamEvents(origin),
    history: new UpstreamHistory(origin, terms.logs),
    records: new UpstreamRecords(origin, upstream.cacheBytes, config.limits.valueBytes),
    rpc: new UpstreamRpc(origin),
    presence: new UpstreamPresence(origin),
    listen: { event: new UpstreamListen(origin, 'event'), record: new UpstreamListen(origin, 'record') },
    revocations,
    topics,
    lineage: () => lease.lineage,
    health: () => ({
      isBusUp: lease.vitals?.isBusUp ?? false,
      isStoreWritable: lease.vitals?.isStoreWritable ?? false,
    }),
    async close() {
      await lease.giveUp();
      origin.errands.close();
    },
  };
}
