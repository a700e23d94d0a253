import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { byName, outcomeOf, tryEmit, trySubscribe } from '../access/support.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';

const ADMINS = { auth: byName, admin: ({ user }) => user.id === 'root' };
const EVERY_VERB = { read: true, write: true, emit: true, listen: true, provide: true, call: true, join: true };

/** The distinct outcomes of every way to use a name. */
async function outcomesFor({ events, records, rpc, presence }, name) {
  const ignore = () => {};
  const attempts = [
    events.subscribe(name, ignore).ready,
    events.subscribe(`${name}/**`, ignore).ready,
    events.emit(name, 1, { confirm: true }),
    events.listen(`${name}/*`, ignore).ready,
    records.set(name, { a: 1 }),
    records.patch(name, [{ op: 'set', path: 'b', value: 2 }]),
    records.get(name),
    records.open(name).ready,
    records.watch(`${name}/*`, ignore).ready,
    records.list(`${name}/*`),
    records.listen(`${name}/*`, ignore).ready,
    records.delete(`${name}/other`),
    rpc.provide(name, ignore).ready,
    rpc.call(name),
    presence.join(name).ready,
    presence.list(name),
    presence.subscribe(name, ignore).ready,
  ];
  return [...new Set(await Promise.all(attempts.map(outcomeOf)))];
}

async function assertOutOfReach(node) {
  const client = await connect(node);
  const seen = await Promise.all(['**', '*/*', '*/a', '$admin/*'].map((selector) => collect(client, selector)));
  await Promise.all(['$admin/a', 'x/a', 'y$/a'].map((name) => client.records.set(name, 1)));

  for (const selector of ['**', '*/*', '*/a']) {
    assert.deepEqual(await client.records.list(selector), ['x/a', 'y$/a']);
    const names = new Set();
    await client.records.watch(selector, (_value, { name }) => names.add(name)).ready;
    await client.records.set('$admin/a', selector);
    await client.flush();
    assert.deepEqual([...names], ['x/a', 'y$/a']);
  }
  assert.deepEqual(await client.records.list('$admin/**'), ['$admin/a']);

  client.events.emit('$admin/a', 'reserved');
  client.events.emit('x/a', 'ordinary');
  await until(() => seen[0].data.includes('ordinary'));
  assert.deepEqual(
    seen.map(({ data }) => data),
    [['ordinary'], ['ordinary'], ['ordinary'], ['reserved']],
  );
}

describe('the names under $admin/', () => {
  for (const [when, rules] of [
    ['there are no rules', undefined],
    ['the rules allow them to all', [{ match: ['**', '$admin/**'], ...EVERY_VERB }]],
    ['the rules allow nothing', [{ match: ['**', '$admin/**'] }]],
  ]) {
    it(`are open to admins and to nobody else when ${when}`, async () => {
      const node = await startNode({ ...ADMINS, rules });
      assert.deepEqual(await outcomesFor(await connect(node, { token: 'ada' }), '$admin/x'), ['DENIED']);
      assert.deepEqual(await outcomesFor(await connect(node, { token: 'root' }), '$admin/x'), ['allowed']);
    });
  }

  it('give an admin no other name that the rules deny', async () => {
    const node = await startNode({ ...ADMINS, rules: [{ match: 'open', read: true }] });
    assert.deepEqual(await outcomesFor(await connect(node, { token: 'root' }), 'x'), ['DENIED']);
  });

  it('are open to everybody on a private node, and to nobody on one that admits anyone', async () => {
    assert.equal(await tryEmit(await connect(await startNode()), '$admin/x'), 'allowed');
    assert.equal(await tryEmit(await connect(await startNode({ allowAnonymous: true })), '$admin/x'), 'DENIED');
  });

  it('are taken from an admin who loses the role', async () => {
    let isAdmin = true;
    const node = await startNode({ auth: byName, admin: () => isAdmin });
    const client = await connect(node, { token: 'ada' });
    const handles = [client.events.subscribe('$admin/**', () => {}), client.records.open('$admin/x')];
    const ordinary = await collect(client, 'x');
    await Promise.all(handles.map(({ ready }) => ready));

    isAdmin = false;
    await node.reauthorize('ada');
    await until(() => handles.every(({ error }) => error?.code === 'DENIED'), 1000);
    assert.equal(ordinary.handle.status, 'live');
  });

  it('leave every other name with a leading "$" reserved', async () => {
    const client = await connect(await startNode());
    for (const name of ['$admin', '$administrator/x', '$sys/x']) {
      assert.equal(await trySubscribe(client, name), 'INVALID_NAME');
    }
  });

  it('are out of reach of a wildcard in the first segment', async () => assertOutOfReach(await startNode()));

  it('never reach the disk, whatever "topics" says', async () => {
    const data = temporaryFolder();
    const node = await startNode({ data, topics: [{ match: ['$admin/**', '**'], persist: true, history: {} }] });
    const client = await connect(node);
    for (const name of ['$admin/x', 'x']) {
      await client.records.set(name, `record of ${name}`);
      await client.events.emit(name, `event of ${name}`, { confirm: true });
    }
    await client.close();
    await node.close();

    const stored = Buffer.concat(readdirSync(data).map((file) => readFileSync(join(data, file))));
    assert.ok(stored.includes('record of x') && stored.includes('event of x'));
    assert.ok(!stored.includes('$admin'));
  });

  it('are refused in an import', async () => {
    const input = '{"type":"millrace-export","format":1}\n{"type":"record","name":"$admin/x","version":1,"value":1}\n';
    const { code, stderr } = await runCli(['import', '--data', temporaryFolder()], { input });
    assert.match(stderr, /"\$admin\/x" is reserved/);
    assert.equal(code, 1);
  });

  describe('in a cluster', () => {
    needs('redis-server');

    it('are out of reach of a wildcard in the first segment', async () => {
      const redis = await startRedis();
      afterTest(() => redis.stop());
      await assertOutOfReach(await startNode({ redis: redis.url }));
    });
  });
});
