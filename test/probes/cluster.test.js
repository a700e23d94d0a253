import assert from 'node:assert/strict';
import { buildProbes } from '../../probes/prepare.js';
import { needs } from '../support/system-tools.js';

(process.platform === 'linux' ? describe : describe.skip)("the benchmarks' cluster @slow", function () {
  this.timeout(180_000);
  needs('redis-server');
  before(buildProbes);

  it('carries each event over the bus once to every other node', async () => {
    const { underLoad } = await import('../../build/probes/bench/load.js');
    const { systems } = await import('../../build/probes/servers/index.js');
    const { clusterOf, CLUSTER_NODES } = await import('../../build/probes/servers/tiers.js');
    const cluster = clusterOf(systems.find(({ name }) => name === 'millrace'));
    const plan = { subscribers: 12, publishers: 1, topics: 4, prefix: 'fx/', subscribe: 'fx/*', payloadBytes: 1000 };

    await underLoad(cluster, plan, async (load, { redis }) => {
      const before = await redis.readTraffic();
      const { deliveries, lost, doubled, reordered } = await load.round(1000);
      const after = await redis.readTraffic();
      assert.deepEqual(
        { deliveries, lost, doubled, reordered },
        { deliveries: 12_000, lost: 0, doubled: 0, reordered: 0 },
      );
      assert.equal(Math.round((after.bytesIn - before.bytesIn) / 1e6), 1);
      assert.equal(Math.round((after.bytesOut - before.bytesOut) / 1e6), CLUSTER_NODES - 1);
    });
  });
});
