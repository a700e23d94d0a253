import { isDeepStrictEqual } from 'node:util';
import { sharedCapabilities } from '../../protocol/capabilities.ts';
import { hasSameTopics, topicsOf } from '../adapters/upstream/origin-settings.ts';
import { Uplink } from '../adapters/upstream/uplink.ts';
import type { Config } from '../config/config.ts';
import { NODE_CAPABILITIES } from '../config/topics.ts';
import type { Upstream } from '../config/upstream.ts';
import { UpstreamChanges } from '../features/changes/upstream.ts';
import { UpstreamEvents } from '../features/events/upstream.ts';
import { UpstreamHistory } from '../features/history/upstream.ts';
import { UpstreamListen } from '../features/listen/upstream.ts';
import { UpstreamRevocations } from '../features/logins/upstream.ts';
import { UpstreamPresence } from '../features/presence/upstream.ts';
import { UpstreamRecords } from '../features/records/upstream.ts';
import { UpstreamRpc } from '../features/rpc/upstream.ts';
import type { Log } from '../support/log.ts';
import type { Adapter } from './adapter.ts';

/** The adapter of an edge. Rejects if none of its origins can be used. */
export async function openUpstreamAdapter(upstream: Upstream, config: Config, log: Log): Promise<Adapter> {
  const uplink = new Uplink(upstream, config, log);
  // Created first, so that after a reconnect the missed revocations are enforced before anything is registered again.
  const revocations = new UpstreamRevocations(uplink);
  await uplink.start();

  const { settings } = uplink;
  const topics = topicsOf(settings);
  const ownTopics = config.topics.toOptions();
  if (ownTopics.length > 0 && !isDeepStrictEqual(ownTopics, topics.toOptions())) {
    log.warn('The option "topics" is not the same as the origin\'s, which an edge uses in its place');
  }
  uplink.listeners.add({
    onOpen() {
      if (hasSameTopics(settings, uplink.settings)) return;
      log.warn('The origin has other "topics" or another store now: restart the edge');
    },
  });

  return {
    events: new UpstreamEvents(uplink),
    history: new UpstreamHistory(uplink, topics),
    records: new UpstreamRecords(uplink, upstream.cacheBytes, config.limits.valueBytes),
    changes: new UpstreamChanges(uplink.requests),
    rpc: new UpstreamRpc(uplink),
    presence: new UpstreamPresence(uplink),
    listen: { event: new UpstreamListen(uplink, 'event'), record: new UpstreamListen(uplink, 'record') },
    revocations,
    topics,
    lineage: () => uplink.lineage,
    capabilities: () => sharedCapabilities(NODE_CAPABILITIES, uplink.welcome!.capabilities),
    health: () => ({
      isBusUp: uplink.status?.isBusUp ?? false,
      isStoreWritable: uplink.status?.isStoreWritable ?? false,
    }),
    close: () => uplink.close(),
  };
}
