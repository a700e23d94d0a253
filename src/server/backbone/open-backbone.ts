import type { Config } from '../config/config.ts';
import type { Log } from '../support/log.ts';
import type { Backbone } from './backbone.ts';

/** Opens the backbone that the options ask for. The others are not even loaded, since idle memory counts. */
export async function openBackbone(config: Config, log: Log): Promise<Backbone> {
  if (config.redis) return (await import('./redis/redis-backbone.ts')).openRedisBackbone(config.redis, config, log);
  if (config.upstream) {
    return (await import('./upstream/upstream-backbone.ts')).openUpstreamBackbone(config.upstream, config, log);
  }
  return (await import('./local/local-backbone.ts')).openLocalBackbone(config, log);
}
