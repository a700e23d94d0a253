import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { joinRoom } from '../presence/rooms.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { connectRaw, message } from '../support/raw-client.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { breaksOf, clusterOn, operate, outcomeOf, ownRedis, refusesSubscriptions } from './support.js';

const MANUAL = readFileSync(new URL('../../docs/cluster.md', import.meta.url), 'utf8');

describe('a node whose Redis refuses something', () => {
  needs('redis-server');
  let redis;
  let operator;
  beforeEach(async () => {
    redis = await ownRedis();
    operator = operate(redis);
  });

  async function addUserOfManual() {
    await operator.acl(.../^ACL (SETUSER .*)$/m.exec(MANUAL)[1].split(' '));
    return redis.url.replace('//', '//millrace:password@');
  }

  it('serves everything but writes while Redis is full, and can delete records', async () => {
    const node = await startNode({ redis: redis.url });
    const client = await connect(node);
    await client.records.set('doc', 1);
    await operator.config('SET', 'maxmemory', 1);
    await assert.rejects(client.records.set('doc', 2), { code: 'UNAVAILABLE', message: /OOM/ });

    const other = await connect(await startNode({ redis: redis.url }));
    // Where a full Redis refuses subscriptions, a node that connects to it waits for events: see full-redis.test.js.
    const subscriber = (await refusesSubscriptions(redis)) ? await connect(node) : other;
    const [chat] = await Promise.all([collect(subscriber, 'chat'), joinRoom(other, 'room')]);
    client.events.emit('chat', 'hello');
    await until(() => chat.data.length === 1);
    assert.deepEqual(await other.records.get('doc'), { value: 1, version: 1 });
    await client.records.delete('doc');
    assert.deepEqual([await other.records.list('**'), await other.records.get('doc')], [[], undefined]);
    assert.deepEqual(breaksOf(node), []);
  });

  it('does not tell a write that it has forgotten that it was not applied, while Redis is full', async () => {
    const node = await startNode({ redis: redis.url });
    await (await connect(node)).records.set('doc', 1);
    const raw = await connectRaw(node);
    await operator.config('SET', 'maxmemory', 1);
    raw.sendBytes(
      message('Put', 1, 'doc', 0, 2, 3_600_000, 0, 0, 'old'),
      message('Put', 2, 'doc', 0, 2, 0, 0, 0, 'new'),
    );
    assert.match(JSON.stringify(await raw.next('Fail')), /OUTCOME_UNKNOWN/);
    assert.match(JSON.stringify(await raw.next('Fail')), /UNAVAILABLE/);
  });

  it('reads and deletes after a lost answer while Redis is full', async () => {
    const node = await clusterOn(redis).startBehindProxy();
    const { records } = await connect(node);
    await records.set('doc', 1);
    node.proxy.silence('down');
    const version = records.set('doc', 2);
    await until(async () => (await operator.getBuffer((await operator.keys('*:entry:doc'))[0])).at(-1) === 2);
    await operator.config('SET', 'maxmemory', 1);
    node.proxy.cut();
    node.proxy.restore();
    assert.deepEqual([await version, await records.get('doc')], [2, { value: 2, version: 2 }]);
    await records.delete('doc');
    assert.equal(breaksOf(node).length, 1);
  });

  it('counts Redis as unreachable while it refuses every write, and logs the reason', async () => {
    const node = await startNode({ redis: redis.url, limits: { outageMs: 300 } });
    const client = await connect(node);
    const { handle } = await collect(client, 'chat');
    await operator.config('SET', 'min-replicas-to-write', 1);
    await until(() => handle.status === 'stale');
    assert.equal(await outcomeOf(client.records.set('doc', 1)), 'UNAVAILABLE');
    await operator.config('SET', 'min-replicas-to-write', 0);
    await until(() => handle.status === 'live');
    assert.equal(await client.records.set('doc', 1), 1);
    assert.match(breaksOf(node).join('\n'), /^.*NOREPLICAS.*$/);
  });

  it('needs no more permissions than the user in docs/cluster.md has', async () => {
    const node = await startNode({ redis: await addUserOfManual() });
    const client = await connect(node);
    await Promise.all([client.records.set('doc', 1), joinRoom(client, 'room'), node.disconnect('nobody')]);
    assert.deepEqual(await client.records.list('**'), ['doc']);
    assert.deepEqual(breaksOf(node), []);
  });

  it('does not start if any command of any script is forbidden', async () => {
    const url = await addUserOfManual();
    const server = new URL('../../dist/server/', import.meta.url);
    const files = readdirSync(server, { recursive: true }).filter((file) => file.endsWith('.lua'));
    const sources = files.map((file) => readFileSync(new URL(file, server), 'utf8')).join('');
    assert.match(sources, /'XADD', keys/, "the features' scripts are among them");
    const calls = sources.matchAll(/\b(?:p?call|try)\(\s*'([A-Z]+)'/g);
    for (const command of new Set([...calls].map(([, name]) => name))) {
      await operator.acl('SETUSER', 'millrace', `-${command}`);
      await assert.rejects(startNode({ redis: url }), { message: new RegExp(`may not run ${command} `) }, command);
      await operator.acl('SETUSER', 'millrace', `+${command}`);
    }
  });

  for (const key of ['names', 'revocations', 'leases']) {
    it(`does not start while another program has the key ${key}`, async () => {
      await operator.set(`millrace:${key}`, 'mine');
      const problem = `the key millrace:${key} is a string of some other program`;
      await assert.rejects(startNode({ redis: redis.url }), ({ message }) => message.includes(problem));
    });
  }

  it("stores no part of a write that meets another program's key, and logs that key", async () => {
    const node = await startNode({ redis: redis.url });
    const { records } = await connect(node);
    await records.set('other', 0);
    const key = 'millrace:names';
    await operator.set(key, 'mine');
    const outcomes = await Promise.all(['doc', 'other'].map((name) => outcomeOf(records.set(name, 1))));
    assert.deepEqual(outcomes, ['UNAVAILABLE', 'ok']);
    assert.ok(node.logs.some(({ msg }) => msg.includes(`${key}: WRONGTYPE`)));
    assert.deepEqual(await operator.keys('*:entry:doc'), []);
    assert.deepEqual([await operator.get(key), breaksOf(node)], ['mine', []]);
  });

  it('reconnects once when Redis has forgotten its scripts, and once after a stray message', async () => {
    const node = await startNode({ redis: redis.url });
    const client = await connect(node);
    await operator.script('FLUSH');
    assert.equal(await client.records.set('doc', 1), 1);
    await until(() => operator.spublish('millrace:0:board:providers', 'hi'));
    await until(() => breaksOf(node).length === 2);
    assert.equal(await client.records.set('doc', 2), 2);
  });
});
