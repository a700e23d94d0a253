import { randomUUID } from 'node:crypto';
import { sharedRedis } from '../cluster/support.js';
import { startProxy } from '../support/proxy.js';
import { current, needsReleased, released } from '../support/released.js';
import { featuresBetween } from './features.js';

describe('released clients and edges of a cluster that was upgraded @slow', () => {
  needsReleased();
  const redis = sharedRedis();

  featuresBetween(['a released edge of one node', 'another node'], async (options) => {
    const prefix = randomUUID();
    const old = await released.startNode({ ...options, redis: redis.url, prefix });
    await old.close({ drainMs: 0 });
    const links = [await startProxy(redis), await startProxy(redis)];
    const [origin, other] = await Promise.all(
      links.map(({ url }) => current.startNode({ ...options, redis: url, prefix })),
    );
    // An edge takes its topics from its origin.
    const edge = await released.startNode({ ...options, topics: [], upstream: { url: origin.url, token: 'admin' } });
    return { sides: [edge, other].map((node) => ({ node, build: released })), links };
  });
});
