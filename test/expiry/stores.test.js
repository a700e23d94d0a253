import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mock } from 'node:test';
import { findProgram } from '../../scripts/support/shell.js';
import { readAll } from '../changes/support.js';
import { clusterOn, operate, ownRedis, range, sharedRedis } from '../cluster/support.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { spawnNode } from '../support/processes.js';
import { until } from '../support/wait.js';
import { HOUR, passes, watchAll } from './support.js';

/** Sets the time of day of this process, and so of its nodes, forward. */
function stepClock(ms) {
  const { now } = Date;
  const stepped = mock.method(Date, 'now', () => now() + ms);
  afterTest(() => stepped.mock.restore());
  return () => stepped.mock.restore();
}

describe('Expiry in a data folder', () => {
  it('goes on after a restart, and follows the time of day', async () => {
    const options = { data: temporaryFolder(), topics: [{ match: 'memory', persist: false }] };
    const before = await startNode(options);
    const writer = await connect(before);
    await writer.records.set('early', 1, { ttl: HOUR });
    await writer.records.set('late', 'x'.repeat(9000), { ttl: 3 * HOUR });
    await writer.records.patch('renewed', [{ op: 'increment', path: 'n' }], { ttl: HOUR });
    await writer.records.patch('renewed', [], { ttl: 5 * HOUR });
    await Promise.all([writer.close(), before.close()]);

    const restore = stepClock(2 * HOUR);
    const client = await connect(await startNode(options));
    await client.records.set('memory', 1, { ttl: HOUR });
    const { versions } = await watchAll(client);
    stepClock(2 * HOUR);
    await until(() => versions.late.length === 2 && versions.memory.length === 2);
    assert.deepEqual(versions, { late: [1, 0], memory: [1, 0], renewed: [2] });
    restore();
  });

  it('deletes what came due while no node ran, though nobody reads it', async () => {
    const data = temporaryFolder();
    const topics = [{ match: '*', ttl: HOUR }];
    const before = await startNode({ data, topics });
    await before.client().records.set('a', 1);
    await before.close();
    const restore = stepClock(2 * HOUR);
    const { records } = (await startNode({ data })).client();
    // Sweeps go in the order of time, so this record's deletion shows that the earlier one has been swept.
    const marker = records.open('marker');
    await records.set('marker', 1, { ttl: 50 });
    await until(() => marker.status === 'live' && marker.value === undefined);
    restore();
    assert.equal(await records.get('a'), undefined);
  });

  it('hides a record while the disk takes no writes, and deletes it afterwards @slow', async function () {
    if (!findProgram('prlimit')) this.skip();
    const node = await spawnNode(['--port', '0', '--data', temporaryFolder()]);
    afterTest(() => node.stop('SIGKILL'));
    const limitFiles = (bytes) => execFileSync('prlimit', ['--pid', `${node.child.pid}`, `--fsize=${bytes}:unlimited`]);
    const client = await connect(node);
    const { versions } = await watchAll(client);
    await client.records.set('kept', 1);
    await client.records.set('lock', 1, { ttl: 1000 });
    limitFiles(1);
    await assert.rejects(client.records.set('other', 1), { code: 'UNAVAILABLE' });
    await passes(1000);
    assert.deepEqual([await client.records.get('lock'), await client.records.list('**')], [undefined, ['kept']]);
    limitFiles('unlimited');
    await until(() => versions.lock.length === 2);
  });
});

describe('Expiry in Redis', () => {
  const redis = sharedRedis();
  const indexed = (operator, prefix) => operator.keys(`${prefix}:expiry`);

  it('deletes once each record that came due while no node ran, when two nodes start', async () => {
    const cluster = clusterOn(redis, { topics: [{ match: 'r/*', changes: {} }] });
    const first = await cluster.start();
    const { records } = first.client();
    const names = range(200).map((index) => `r/${index}`);
    await Promise.all(names.map((name) => records.set(name, 1, { ttl: 300 })));
    const operator = operate(redis);
    await first.close();
    await passes(300);

    const [second] = await cluster.startMany(2);
    await until(async () => (await indexed(operator, cluster.prefix)).length === 0);
    const changes = await readAll(second.client(), 'r/*', { from: 'start' });
    assert.deepEqual(changes.flatMap(({ name, expired }) => (expired ? name : [])).toSorted(), names.toSorted());
    assert.deepEqual(await operator.keys(`${cluster.prefix}:entry:*`), []);
  });

  it("goes by Redis's clock, and is done by another node if the writer's has gone", async () => {
    const [writer, other] = await clusterOn(redis).startMany(2);
    const client = await connect(other);
    const { versions } = await watchAll(client);
    await client.records.set('long', 1, { ttl: HOUR });
    stepClock(2 * HOUR);
    await writer.client().records.set('short', 1, { ttl: 200 });
    await writer.close({ drainMs: 0 });
    await until(() => versions.short?.length === 2);
    assert.deepEqual([versions.long, (await client.records.get('long')).value], [[1], 1]);
  });

  it('gets past a damaged entry and names without one @slow', async () => {
    const cluster = clusterOn(redis);
    const operator = operate(redis);
    const orphans = range(500).map((index) => `orphan/${index}`);
    await operator.zadd(`${cluster.prefix}:expiry`, ...orphans.flatMap((name) => [1, name]));
    await operator.set(`${cluster.prefix}:entry:${orphans[0]}`, 'damaged');
    const { records } = (await cluster.start()).client();
    await records.set('lock', 1, { ttl: 1 });
    await until(async () => !(await operator.exists(`${cluster.prefix}:entry:lock`)));
  });

  it('frees the memory of a full Redis @slow', async () => {
    const own = await ownRedis();
    const operator = operate(own);
    const cluster = clusterOn(own);
    const { records } = (await cluster.start()).client();
    await records.set('kept', 1);
    await records.set('lock', 1, { ttl: 300 });
    await operator.config('SET', 'maxmemory', 1);
    await assert.rejects(records.set('other', 1), { code: 'UNAVAILABLE' });
    await until(async () => (await indexed(operator, cluster.prefix)).length === 0);
    assert.deepEqual(await records.list('**'), ['kept']);
  });
});
