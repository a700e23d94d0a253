import assert from 'node:assert/strict';
import { connect } from '../support/nodes.js';
import { needs } from '../support/system-tools.js';
import { clusterOn, loggedBytes, operate, range, redisWithLog } from './support.js';

const INCREMENT = [{ op: 'increment', path: 'n' }];
const padded = (bytes, n = 0) => ({ n, padding: 'x'.repeat(bytes) });

describe('what Redis stores of a record', () => {
  needs('redis-server');
  let redis;
  let cluster;
  beforeEach(async () => {
    redis = await redisWithLog();
    cluster = clusterOn(redis);
  });

  const recordsOn = async (options) => (await connect(await cluster.start(options))).records;

  describe('with a large value', () => {
    it('is the patch, and that is all that a node with an older copy is sent', async () => {
      const nodes = [await cluster.startBehindProxy(), await cluster.startBehindProxy()];
      const clients = await Promise.all(nodes.map((node) => connect(node)));
      const traffic = () => nodes.reduce((sum, { proxy: { bytes } }) => sum + bytes.up + bytes.down, 0);
      async function costOf(name, bytes) {
        await clients[0].records.set(name, padded(bytes));
        await clients[1].records.get(name);
        const before = traffic();
        const logged = await loggedBytes(redis, async () => {
          for (const n of range(100)) await clients[n % 2].records.patch(name, INCREMENT);
        });
        return { logged, sent: traffic() - before };
      }
      const [small, large] = [await costOf('small', 1000), await costOf('large', 1_000_000)];
      assert.ok(large.logged < small.logged && large.sent < 2 * small.sent, JSON.stringify({ small, large }));
      assert.deepEqual(await (await recordsOn()).get('large'), { value: padded(1_000_000, 100), version: 101 });
    });

    it('is whole again after many patches, and nothing once it is small or deleted', async () => {
      const [writer, reader] = [await recordsOn(), await recordsOn()];
      const items = () => operate(redis).llen(`${cluster.prefix}:value:doc`);
      await writer.set('doc', padded(5000));
      for (const n of range(70)) {
        await writer.patch('doc', INCREMENT);
        if (n % 3 === 0) assert.deepEqual((await reader.get('doc')).value, padded(5000, n + 1));
      }
      assert.ok((await items()) <= 21);
      await writer.set('doc', 'small');
      assert.deepEqual([await items(), (await reader.get('doc')).value], [0, 'small']);
      await writer.set('doc', padded(5000));
      assert.deepEqual((await reader.get('doc')).value, padded(5000));
      await writer.delete('doc');
      assert.deepEqual([await items(), await reader.get('doc')], [0, undefined]);
    });

    it('is not served or patched when some of it is missing', async () => {
      const writer = await recordsOn();
      await writer.set('doc', padded(5000));
      await writer.patch('doc', INCREMENT);
      await operate(redis).rpop(`${cluster.prefix}:value:doc`);
      await assert.rejects(writer.patch('doc', INCREMENT), { code: 'UNAVAILABLE' });
      await assert.rejects((await recordsOn()).get('doc'), { code: 'UNAVAILABLE' });
    });
  });

  describe('with persist: false', () => {
    const topics = [{ match: 'live/*', persist: false }];

    it('stays out of the append-only file, and outlives the nodes but not Redis', async () => {
      const node = await cluster.start({ topics });
      const { records } = await connect(node);
      await records.set('kept', 1);
      const logged = await loggedBytes(redis, async () => {
        await Promise.all([records.set('live/small', 1), records.set('live/large', padded(5000))]);
        await records.patch('live/large', INCREMENT);
      });
      assert.equal(logged, 0);
      await node.close({ drainMs: 0 });
      const next = await recordsOn({ topics });
      assert.deepEqual(await next.get('live/large'), { value: padded(5000, 1), version: 2 });
      await redis.restart();
      assert.deepEqual([await next.list('**'), await next.get('live/large')], [['kept'], undefined]);
    });

    it('stays deleted, and is stored whole once it is persistent', async () => {
      const [durable, volatile] = [await recordsOn(), await recordsOn({ topics })];
      await Promise.all(['live/deleted', 'live/old'].map((name) => durable.set(name, padded(5000))));
      await volatile.set('live/new', padded(5000));
      for (const name of ['live/deleted', 'live/old', 'live/new']) await volatile.patch(name, INCREMENT);
      await volatile.set('live/deleted', 'small');
      await volatile.delete('live/deleted');
      for (const name of ['live/old', 'live/new']) await durable.patch(name, INCREMENT);
      await redis.restart();
      assert.deepEqual(await durable.list('**'), ['live/new', 'live/old']);
      assert.deepEqual(await operate(redis).keys('*:live/deleted'), []);
      for (const name of ['live/old', 'live/new']) {
        assert.deepEqual(await durable.get(name), { value: padded(5000, 2), version: 3 });
      }
    });
  });
});
