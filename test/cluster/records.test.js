import assert from 'node:assert/strict';
import { connect } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/wait.js';
import { openRedisStore, settle, updateOf } from './stores.js';
import { breaksOf, clusterOn, operate, outcomeOf, range, sharedRedis } from './support.js';

const byBytes = (one, other) => Buffer.compare(Buffer.from(one), Buffer.from(other));

async function open(client, name) {
  const record = client.records.open(name);
  await record.ready;
  return record;
}

async function watch(client, selector) {
  const values = new Map();
  await client.records.watch(selector, (value, { name }) =>
    value === undefined ? values.delete(name) : values.set(name, value),
  ).ready;
  return values;
}

describe('records in a cluster', () => {
  const redis = sharedRedis();

  it('have one order of versions, which readers on every node see', async () => {
    const nodes = await clusterOn(redis).startMany(3);
    const openOnAll = () => Promise.all(nodes.map(async (node) => open(await connect(node), 'list')));
    const [writers, readers] = await Promise.all([openOnAll(), openOnAll()]);
    const states = [];
    for (const reader of readers) reader.subscribe(() => states.push([reader.version, reader.value?.items ?? []]));

    const items = [];
    await Promise.all(
      writers.map(async (writer, from) => {
        for (const n of range(40)) items[(await writer.insert('items', `${from}.${n}`)) - 1] = `${from}.${n}`;
      }),
    );
    await until(() => [...writers, ...readers].every(({ version }) => version === 120));
    assert.equal(new Set(items).size, 120);
    for (const { value } of [...writers, ...readers]) assert.deepEqual(value, { items });
    for (const [version, shown] of states) assert.deepEqual(shown, items.slice(0, version));
  });

  it('count a write once when its confirmation is lost and the client sends it to another node', async () => {
    const nodes = await clusterOn(redis).startMany(2);
    const proxies = await Promise.all(nodes.map(startProxy));
    proxies[1].refuse();
    const counter = await open(await connect(proxies.map(({ url }) => url)), 'counter');
    const witness = await open(await connect(nodes[1]), 'counter');

    proxies[0].silence('down');
    const versions = Promise.all(range(5).map(() => counter.increment('n', 1)));
    await until(() => witness.value?.n === 5);
    proxies[1].restore();
    proxies[0].refuse();
    assert.equal((await versions).at(-1), 5);
    assert.equal(await counter.increment('n', 1), 6);
    assert.deepEqual(counter.value, { n: 6 });
  });

  it("count a write once when Redis's answer is lost", async () => {
    const cluster = clusterOn(redis);
    const [steady, shaky] = await Promise.all([cluster.start(), cluster.startBehindProxy()]);
    const [witness, counter] = await Promise.all([steady, shaky].map(async (node) => open(await connect(node), 'n')));
    await counter.increment('n', 1);
    shaky.proxy.silence('down');
    const version = counter.increment('n', 1);
    await until(() => witness.value?.n === 2);
    shaky.proxy.cut();
    shaky.proxy.restore();
    assert.equal(await version, 2);
    assert.equal(await counter.increment('n', 1), 3);
    await until(() => witness.value.n === 3 && counter.value.n === 3);
  });

  it('let every node make progress on one record that all keep writing', async () => {
    const clients = await Promise.all((await clusterOn(redis).startMany(3)).map((node) => connect(node)));
    const counts = [0, 0, 0];
    async function keepWriting(index) {
      while (Math.min(...counts) < 200) {
        await clients[index].records.patch('hot', [{ op: 'increment', path: 'n', by: 1 }]);
        counts[index]++;
      }
    }
    await Promise.all(range(12).map((n) => keepWriting(n % 3)));
    assert.deepEqual((await clients[0].records.get('hot')).value, { n: counts[0] + counts[1] + counts[2] });
  });

  it("do not count the wait for another node's turn as an outage", async () => {
    const cluster = clusterOn(redis, { limits: { outageMs: 50 } });
    const holder = await openRedisStore(redis, cluster.prefix);
    const { records } = await connect(await cluster.start());
    await settle(holder, () => [updateOf(holder, 'doc', undefined, { turn: 'hold' })]);
    const [operator, written] = [operate(redis), outcomeOf(records.set('doc', 1))];
    const key = `${cluster.prefix}:turns:doc`;
    const heldMs = await operator.pttl(key);
    await until(async () => (await operator.pttl(key)) < heldMs - 300);
    await settle(holder, () => [updateOf(holder, 'doc')]);
    assert.equal(await written, 'ok');
  });

  it('are held for the whole run of a slow rule while another node keeps writing @slow', async () => {
    let [runs, count] = [0, 0];
    // The first two runs last until the other node has changed the record, so the third holds it.
    async function write({ before }) {
      const startedAt = performance.now();
      await until(() => (runs < 2 ? count > before.n + 1 : performance.now() - startedAt > 2500));
      runs++;
      return true;
    }
    const cluster = clusterOn(redis);
    const busy = await connect(await cluster.start());
    const slow = await connect(await cluster.start({ rules: [{ match: 'doc', read: true, write }] }));
    await busy.records.set('doc', { n: 0 });
    let outcome;
    void outcomeOf(slow.records.patch('doc', [{ op: 'set', path: 'isSlow', value: true }])).then(
      (code) => (outcome = code),
    );
    while (!outcome && runs <= 3) count = await busy.records.patch('doc', [{ op: 'increment', path: 'n' }]);
    assert.deepEqual([outcome, runs], ['ok', 3]);
  });

  it('do not add up short outages for the writes that wait behind an async rule', async () => {
    const verdicts = [];
    const rules = [{ match: 'doc', read: true, write: () => new Promise((allow) => verdicts.push(allow)) }];
    const node = await clusterOn(redis).startBehindProxy({ rules, limits: { outageMs: 1000 } });
    const { records } = await connect(node);
    const writes = range(2).map((n) => outcomeOf(records.set('doc', n)));
    async function allowDuringOutage(n) {
      await until(() => verdicts.length > n);
      node.proxy.cut();
      await until(() => breaksOf(node).length > n);
      verdicts[n](true);
      return writes[n];
    }
    const startedAt = performance.now();
    assert.equal(await allowDuringOutage(0), 'ok');
    await until(() => performance.now() - startedAt > 1500);
    assert.equal(await allowDuringOutage(1), 'ok');
  });

  it('are all written in turn when more large ones are busy than a node can cache @slow', async () => {
    const { records } = await connect(await clusterOn(redis).start());
    const counts = range(40).fill(0);
    for (const n of counts.keys()) await records.set(`large/${n}`, { n: 0, padding: 'x'.repeat(1_000_000) });
    async function keepWriting(n) {
      while (Math.min(...counts) < 6 && Math.max(...counts) < 200) {
        await records.patch(`large/${n}`, [{ op: 'increment', path: 'n' }]);
        counts[n]++;
      }
    }
    await Promise.all(range(80).map((n) => keepWriting(n % 40)));
    assert.ok(Math.min(...counts) >= 6, counts.join());
  });

  it('are listed and watched by names of any characters, in the order of their bytes', async () => {
    const [writer, reader] = await Promise.all((await clusterOn(redis).startMany(2)).map((node) => connect(node)));
    const heads = ['a.c', 'abc', 'a%d', 'a1', '[a]', 'a', 'a-', 'a+', '(a)', 'a?', '^a$', '{1}', 'é', '～', '😀', 'Z'];
    const names = heads.flatMap((head) => heads.map((tail) => `${head}/${tail}`)).sort(byBytes);
    await Promise.all(names.map((name) => writer.records.set(name, name)));

    assert.deepEqual(await reader.records.list('**'), names);
    assert.deepEqual(await reader.records.list('**', { after: names[99], limit: 7 }), names.slice(100, 107));
    for (const part of heads) {
      const having = (index) => names.filter((name) => name.split('/')[index] === part);
      assert.deepEqual(await reader.records.list(`${part}/*`), having(0));
      assert.deepEqual(await reader.records.list(`*/${part}`), having(1));
    }

    const values = await watch(reader, '*/a.c');
    assert.deepEqual(
      [...values.values()],
      names.filter((name) => name.endsWith('/a.c')),
    );
    await Promise.all([writer.records.set('ü/a.c', 'new'), writer.records.delete('😀/a.c')]);
    await until(() => values.get('ü/a.c') === 'new' && !values.has('😀/a.c'));
  });

  it('catch up with what a node missed while it was cut off', async () => {
    const cluster = clusterOn(redis);
    const [steady, shaky] = await Promise.all([cluster.start(), cluster.startBehindProxy()]);
    const [writer, reader] = await Promise.all([connect(steady), connect(shaky)]);
    await Promise.all(['solo', 'doc/changed', 'doc/deleted'].map((name) => writer.records.set(name, 1)));
    const [solo, values] = await Promise.all([open(reader, 'solo'), watch(reader, 'doc/*')]);

    shaky.proxy.refuse();
    await until(() => solo.status === 'stale');
    await Promise.all(['solo', 'doc/changed', 'doc/made'].map((name) => writer.records.set(name, 2)));
    await writer.records.delete('doc/deleted');
    const listed = reader.records.list('doc/*');
    shaky.proxy.restore();
    await until(() => solo.value === 2 && solo.status === 'live' && !values.has('doc/deleted'));
    await until(() => values.get('doc/changed') === 2 && values.get('doc/made') === 2);
    assert.deepEqual(await listed, ['doc/changed', 'doc/made']);
  });
});
