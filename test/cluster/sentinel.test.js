import assert from 'node:assert/strict';
import { join } from 'node:path';
import { connectFlaky, emitAll, TOPICS } from '../history/support.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { freePort, TestProcess } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { findTool, needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { breaksOf, operate, ownRedis } from './support.js';

async function startSentinel(primary) {
  const port = await freePort();
  const settings = `bind 127.0.0.1\nport ${port}\nsentinel monitor main 127.0.0.1 ${primary.port} 1\n`;
  const file = join(temporaryFolder({ 'sentinel.conf': settings }), 'sentinel.conf');
  const sentinel = new TestProcess(findTool('redis-server'), [file, '--sentinel']);
  afterTest(() => sentinel.stop('SIGKILL'));
  await sentinel.waitFor('stdout', /\+monitor/);
  return Object.assign(sentinel, { port, url: `redis://127.0.0.1:${port}` });
}

const optionsFor = (...sentinels) => ({
  redis: { name: 'main', sentinels: sentinels.map(({ port }) => ({ host: '127.0.0.1', port })) },
});

describe('a cluster under Sentinel @slow', () => {
  needs('redis-server');

  it('leaves a deposed primary that still takes writes', async () => {
    const primary = await ownRedis({ args: ['--repl-diskless-sync-delay', '0'] });
    const replica = await ownRedis({ args: ['--replicaof', '127.0.0.1', primary.port, '--dir', temporaryFolder()] });
    await replica.waitFor('stdout', /Finished with success/);
    const sentinel = await startSentinel(primary);
    const node = await startNode(optionsFor(sentinel));
    const client = await connect(node);
    await client.records.set('before', 1);
    const [old, promoted, manager] = [primary, replica, sentinel].map(operate);
    await until(() => promoted.zscore('millrace:names', 'before'));

    // Sentinel refuses until it has heard from the replica.
    await until(() => manager.sentinel('FAILOVER', 'main').catch(() => false));
    await until(() => breaksOf(node).length > 0);
    await client.records.set('after', 1);
    assert.match(await old.info('replication'), /role:master/);
    assert.deepEqual(await promoted.zrange('millrace:names', 0, -1), ['after', 'before']);
  });

  it('recovers history across a failover, with a gap only for whoever had an event that the replica missed', async () => {
    const primary = await ownRedis({ args: ['--repl-diskless-sync-delay', '0'] });
    const replication = await startProxy(primary);
    const replica = await ownRedis({
      args: ['--replicaof', '127.0.0.1', replication.port, '--dir', temporaryFolder()],
    });
    await replica.waitFor('stdout', /Finished with success/);
    const sentinel = await startSentinel(primary);
    const node = await startNode({ ...optionsFor(sentinel), topics: TOPICS });
    const [writer, traveller] = await Promise.all([connect(node), connectFlaky(node)]);
    const [away, present] = [await traveller.collect('chat/1'), await collect(writer, 'chat/1')];
    const [promoted, manager] = [replica, sentinel].map(operate);

    await traveller.away(async () => {
      await emitAll(writer, 'chat/1', ['replicated']);
      await until(async () => (await promoted.keys('*:history:events:*')).length > 0);
      replication.silence();
      await emitAll(writer, 'chat/1', ['lost']);
      await until(() => manager.sentinel('FAILOVER', 'main').catch(() => false));
      await until(() => breaksOf(node).length > 0);
      await emitAll(writer, 'chat/1', ['new']);
    });
    await emitAll(writer, 'chat/1', ['live']);
    await until(() => away.data.includes('live') && present.data.includes('live'));
    assert.deepEqual([away.data, away.gaps], [['replicated', 'new', 'live'], 0]);
    assert.deepEqual([present.data, present.gaps], [['replicated', 'lost', 'new', 'live'], 1]);
  });

  it('asks the next sentinel when one is silent', async () => {
    const sentinel = await startSentinel(await ownRedis());
    const silent = await startProxy(sentinel);
    silent.silence();
    const client = await connect(await startNode(optionsFor(silent, sentinel)));
    assert.equal(await client.records.set('doc', 1), 1);
  });

  it('says so when a URL names a sentinel, or no sentinel knows the name', async () => {
    const sentinel = await startSentinel(await ownRedis());
    await assert.rejects(startNode({ redis: sentinel.url }), /sentinel mode/);
    await assert.rejects(startNode({ redis: { ...optionsFor(sentinel).redis, name: 'other' } }), /primary of "other"/);
  });
});
