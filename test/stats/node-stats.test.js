import assert from 'node:assert/strict';
import { createHook } from 'node:async_hooks';
import { afterTest } from '../support/cleanup.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { startRedis } from '../support/redis.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';

/** Counts the timers that repeat once a second, from now on. */
function watchTimers() {
  const timers = [];
  const hook = createHook({ init: (_id, type, _trigger, timer) => type === 'Timeout' && timers.push(timer) }).enable();
  afterTest(() => hook.disable());
  return () => timers.filter((timer) => timer._repeat === 1000 && !timer._destroyed).length;
}

describe("a node's statistics", () => {
  it('describe the node and its last second', async () => {
    const node = await startNode();
    const [admin, reader] = await Promise.all([connect(node), connect(node)]);
    const [{ id, meta }, ...others] = await admin.presence.list('$admin/nodes');
    assert.deepEqual([meta.role, meta.pid, others], ['standalone', process.pid, []]);

    await Promise.all([collect(admin, 'x'), collect(reader, 'x')]);
    const { data, handle } = await collect(admin, `$admin/nodes/${id}`);
    await until(() => handle.hasProvider);
    for (let count = 0; count < 1000; count++) admin.events.emit('x', 'a'.repeat(100));
    const stats = await until(() => data.find(({ deliveriesPerSecond }) => deliveriesPerSecond > 100));

    assert.deepEqual([stats.id, stats.role, stats.connections, stats.slowReaders], [id, 'standalone', 2, 0]);
    assert.equal(Math.round(stats.deliveriesPerSecond / stats.messagesPerSecond), 2);
    assert.equal(Math.round(stats.bytesOutPerSecond / stats.bytesInPerSecond), 2);
    assert.equal(Math.round(stats.bytesInPerSecond / stats.messagesPerSecond / 100), 1);
    assert.ok(stats.memoryBytes > 10e6 && stats.cpu > 0);
  });

  it('show a blocked event loop', async () => {
    const admin = await connect(await startNode());
    const [{ id }] = await admin.presence.list('$admin/nodes');
    const { data } = await collect(admin, `$admin/nodes/${id}`);
    const block = setInterval(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 120), 400);
    afterTest(() => clearInterval(block));
    const { loopDelayMs } = await until(() => data.find((stats) => stats.loopDelayMs.max >= 100));
    assert.ok(loopDelayMs.p50 < loopDelayMs.max);
  });

  it('take a timer only while somebody subscribes', async () => {
    const countTimers = watchTimers();
    const admin = await connect(await startNode());
    const [{ id }] = await admin.presence.list('$admin/nodes');
    assert.equal(countTimers(), 0);
    const { handle } = await collect(admin, `$admin/nodes/${id}`);
    await until(() => countTimers() === 1);
    handle.close();
    await until(() => countTimers() === 0);
  });

  describe('in a cluster', () => {
    needs('redis-server');

    it('reach an admin on another node, and go with their node', async () => {
      const redis = await startRedis();
      afterTest(() => redis.stop());
      const admin = await connect(await startNode({ redis: redis.url }));
      const ids = async () => (await admin.presence.list('$admin/nodes')).map(({ id }) => id);
      const own = await until(async () => (await ids())[0]);

      const other = await startNode({ redis: redis.url });
      const id = await until(async () => (await ids()).find((each) => each !== own));
      const { data } = await collect(admin, `$admin/nodes/${id}`);
      const stats = await until(() => data[0]);
      assert.deepEqual([stats.id, stats.role, stats.connections], [id, 'cluster', 0]);

      await other.close();
      await until(async () => !(await ids()).includes(id));
    });
  });
});
