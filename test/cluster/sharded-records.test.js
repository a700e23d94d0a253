import assert from 'node:assert/strict';
import { follow, readAll } from '../changes/support.js';
import { clusterOn, ownRedis, range } from './support.js';
import { LOGINS, startEdge } from '../edge/tiers.js';
import { becomes, open, outcomes, watch } from '../records/support.js';
import { temporaryFolder } from '../support/folders.js';
import { connect } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { until } from '../support/wait.js';
import { move, totalOf } from '../transactions/support.js';
import { sharedRedisCluster, recordSlots } from './redis-cluster-support.js';

const TOPICS = [
  { match: 'rooms/*/**', partition: 2, history: {} },
  { match: ['accounts/*', 'audit/*'], partition: 'bank', history: {}, changes: {} },
  { match: 'chat/*', history: {} },
];
const slotOf = recordSlots(TOPICS);
const byBytes = (one, other) => Buffer.compare(Buffer.from(one), Buffer.from(other));
const historyOf = async ({ events }, name) => (await events.history(name)).map(({ data }) => data);

describe('records on Redis Cluster @slow', () => {
  const redis = sharedRedisCluster();

  async function setUp(options) {
    const cluster = clusterOn(redis(), { ...LOGINS, topics: TOPICS, ...options });
    const nodes = await cluster.startMany(2);
    const [ada, bob] = await Promise.all(nodes.map((node) => connect(node, { token: 'ada' })));
    return { cluster, nodes, ada, bob };
  }

  it('spread over all primaries, whatever braces their names have, and are listed in order', async () => {
    const { cluster, ada, bob } = await setUp();
    const names = range(1500).map((n) => [`orders/${n}`, `orders/{a}${n}`, `orders/}{${n}}`][n % 3]);
    await Promise.all(names.map((name) => ada.records.set(name, name)));
    for (const { client } of redis().servers) {
      const { length } = await client.keys(`${cluster.prefix}:*:entry:orders/*`);
      assert.ok(length > 400 && length < 650, `${length}`);
    }
    assert.deepEqual(await bob.records.list('orders/*'), names.toSorted(byBytes));
    assert.deepEqual((await watch(bob, '**')).values, new Map(names.map((name) => [name, name])));
  });

  it('are watched whole when their sizes differ greatly', async () => {
    const { ada, bob } = await setUp();
    const values = new Map(range(200).map((n) => [`docs/${n}`, 'x'.repeat(n % 10 ? 10 * n : 300_000)]));
    await Promise.all([...values].map(([name, value]) => ada.records.set(name, value)));
    assert.deepEqual((await watch(bob, 'docs/*')).values, values);
  });

  it('take a transaction that keeps to one partition, with its events in history', async () => {
    const { ada, bob } = await setUp();
    for (const [record, other, topic] of [
      ['accounts/a', 'accounts/b', 'audit/transfers'],
      ['rooms/{7}/state', 'rooms/{7}/seats/1', 'rooms/{7}/chat'],
    ]) {
      await ada.transaction(async (tx) => {
        tx.set(record, (await tx.get(other)) ?? 'first');
        tx.emit(topic, 'stored');
        tx.emit('plain/event', 'has no history');
      });
      assert.deepEqual([(await bob.records.get(record)).value, await historyOf(bob, topic)], ['first', ['stored']]);
    }
    await ada.transaction((tx) => ['chat/1', 'chat/2'].forEach((name) => tx.emit(name, 'alone')));
    await ada.transaction(async (tx) => tx.set('orders/1', (await tx.get('orders/1')) ?? 'its own partition'));
    assert.deepEqual(await historyOf(bob, 'chat/2'), ['alone']);
  });

  it('refuse any other transaction, even if its partitions share a slot, and apply none of it', async () => {
    const { nodes, ada } = await setUp();
    const neighbour = range(1000)
      .map((n) => `other/${n}`)
      .find((name) => slotOf(name) === slotOf('accounts/a'));
    const viaEdge = await connect(await startEdge(nodes[0], LOGINS), { token: 'ada' });
    const strays = [
      (tx) => tx.set(neighbour, 1),
      (tx) => tx.get('rooms/7/state'),
      (tx) => tx.delete('bank'),
      (tx) => tx.emit('chat/7', 1),
    ];
    for (const client of [ada, viaEdge]) {
      for (const stray of strays) {
        const transaction = client.transaction(async (tx) => [tx.set('accounts/a', 1), await stray(tx)]);
        await assert.rejects(transaction, { code: 'CROSS_PARTITION', message: /"partition" in the option "topics"/ });
      }
    }
    const body = JSON.stringify(['a', 'b'].map((name) => ({ op: 'set', name, value: 1 })));
    const headers = { authorization: 'Bearer ada' };
    const response = await fetch(`${nodes[0].httpUrl}/transaction`, { method: 'POST', headers, body });
    assert.deepEqual([response.status, /CROSS_PARTITION/.test(await response.text())], [400, true]);
    assert.deepEqual([await ada.records.list('**'), await historyOf(ada, 'chat/7')], [[], []]);
  });

  it('expire in every slot, for watchers and lists alike', async () => {
    const { ada, bob } = await setUp();
    const { values, calls } = await watch(bob, 'locks/*');
    await Promise.all(range(200).map((n) => ada.records.set(`locks/${n}`, n, n > 0 ? { ttl: 300 } : {})));
    await until(() => calls.length === 399, 3000);
    assert.deepEqual([[...values.keys()], await bob.records.list('locks/*')], [['locks/0'], ['locks/0']]);
  });

  it('are queried, and read through an edge that has copies of them', async () => {
    const { nodes, ada } = await setUp();
    const { records } = await connect(await startEdge(nodes[1], LOGINS), { token: 'ada' });
    await Promise.all(range(100).map((n) => ada.records.set(`orders/${n}`, { n })));
    const query = records.query('orders/*', { orderBy: [['n', 'desc']], limit: 2 });
    await query.ready;
    for (const n of range(30)) {
      await ada.records.set(`orders/${n}`, { n: 100 + n });
      assert.deepEqual((await records.get(`orders/${n}`)).value, { n: 100 + n });
    }
    await becomes(() => query.rows.map(({ name }) => name), ['orders/29', 'orders/28']);
  });

  it('keep every guarantee while a busy slot moves, and the other slots do not wait for it', async () => {
    const { cluster, ada, bob } = await setUp();
    const accounts = range(20).map((n) => `accounts/{${n}}`);
    const elsewhere = ['a', 'b', 'c'].find((name) => slotOf(name) !== slotOf(accounts[0]));
    assert.notEqual(slotOf('$admin/bans/any'), slotOf(accounts[0]), 'a node waits for the bans when it starts');
    const [totals, values] = [new Set(), new Map()];
    const watched = bob.records.watch('accounts/*', (value, { name }) => {
      values.set(name, value);
      queueMicrotask(() => totals.add(totalOf(values.values())));
    });
    await watched.ready;
    const [feed, other] = [await follow(bob, 'accounts/*'), await open(bob, elsewhere)];
    let [isMoving, count] = [true, 0];
    const transfers = range(6).map(async (n) => {
      for (let step = 0; isMoving; step++, count++) {
        await move([ada, bob][n % 2], accounts[(n + step) % 20], accounts[(n + 3 * step + 1 + (step % 10 === 0)) % 20]);
      }
    });

    for (const _ of range(3)) {
      const target = count + 50;
      await until(() => count > target);
      const { finish } = await redis().beginMove(slotOf(accounts[0]));
      await until(() => watched.status === 'stale');
      const late = await connect(await cluster.start(), { token: 'ada' });
      for (const n of range(20)) await [ada, late][n % 2].records.set(elsewhere, n);
      await until(() => other.value === 19);
      assert.equal(other.status, 'live');
      await finish();
    }
    isMoving = false;
    await Promise.all(transfers);

    const stored = await Promise.all(accounts.map((name) => ada.records.get(name)));
    await becomes(
      () => accounts.map((name) => values.get(name)),
      stored.map(({ value }) => value),
    );
    const versionCount = stored.reduce((sum, { version }) => sum + version, 0);
    await feed.reach(versionCount);
    for (const [index, name] of accounts.entries()) {
      const versions = feed.changes.flatMap((change) => (change.name === name ? change.version : []));
      assert.deepEqual(
        versions,
        range(stored[index].version).map((n) => n + 1),
      );
    }
    assert.deepEqual([feed.changes.filter(({ last }) => last).length, [...totals]], [count, [0]]);
  });

  it('fail a write as not applied if its slot moves for longer than limits.outageMs', async () => {
    const { ada } = await setUp({ limits: { outageMs: 300 } });
    await ada.records.set('doc', 1);
    const { finish } = await redis().beginMove(slotOf('doc'));
    const refused = await outcomes([ada.records.set('doc', 2), ada.records.get('doc'), ada.records.list('**')]);
    await finish();
    assert.deepEqual(refused, ['UNAVAILABLE', 'UNAVAILABLE', 'UNAVAILABLE']);
    await becomes(async () => (await outcomes([ada.records.get('doc')]))[0], { value: 1, version: 1 });
  });

  it('are moved from one primary by export and import, which is also how partitions change', async () => {
    const single = clusterOn(await ownRedis(), { topics: TOPICS.map(({ match }) => ({ match, history: {} })) });
    const node = await single.start();
    const { records, events } = await connect(node);
    await Promise.all(range(1200).map((n) => records.set(`orders/${n}`, n, n % 2 ? { ttl: 3_600_000 } : {})));
    await Promise.all([records.set('accounts/a', { balance: 5, notes: 'x'.repeat(9000) }), node.ban('eve')]);
    for (const name of ['audit/log', 'chat/7']) await events.emit(name, name, { confirm: true });
    await assert.rejects(single.start({ topics: TOPICS }), {
      message: /"partition" settings.*\(none\).*"bank".*export/,
    });

    const succeed = async (args, options) => {
      const { code, stdout, stderr } = await runCli(args, options);
      assert.equal(code, 0, stderr);
      return stdout;
    };
    const linesOf = (text) => text.split('\n').sort();
    const input = await succeed(['export', '--url', node.url]);
    const target = clusterOn(redis(), { ...LOGINS, topics: TOPICS });
    const flags = ['--redis', redis().url, '--prefix', target.prefix];
    const cwd = temporaryFolder({ 'millrace.config.mjs': `export default ${JSON.stringify({ topics: TOPICS })}` });
    await succeed(['import', ...flags], { cwd, input });
    assert.match((await runCli(['import', '--overwrite', ...flags], { input })).stderr, /other "partition" settings/);
    await assert.rejects(target.start({ topics: [] }), { code: 'UNAVAILABLE', message: /"bank".*\(none\)/ });

    const moved = await target.start();
    assert.deepEqual(linesOf(await succeed(['export', ...flags])), linesOf(input));
    assert.deepEqual(linesOf(await succeed(['export', '--url', moved.url, '--token', 'admin'])), linesOf(input));
    const client = await connect(moved, { token: 'ada' });
    await client.transaction((tx) => [tx.delete('accounts/a'), tx.emit('audit/log', 'later')]);
    assert.deepEqual(await historyOf(client, 'audit/log'), ['audit/log', 'later']);

    const { position } = await follow(client, 'accounts/*');
    await client.records.set('stray', 1);
    await succeed(['import', '--replace', ...flags], { cwd, input });
    assert.equal(await client.records.get('stray'), undefined);
    await assert.rejects(readAll(client, 'accounts/*', { from: position }), { code: 'POSITION_LOST' });
  });

  it('are backed up with whole transactions while those go on', async () => {
    const { nodes, ada, bob } = await setUp();
    await Promise.all(
      range(3000).map((n) => ada.records.set(`rooms/${n % 30}/${n}`, { balance: 0, notes: 'x'.repeat(500) })),
    );
    let isBackingUp = true;
    const transfers = range(30).map(async (room) => {
      while (isBackingUp) await move([ada, bob][room % 2], `rooms/${room}/${room}`, `rooms/${room}/${room + 2970}`);
    });
    const { stdout, stderr } = await runCli(['export', '--url', nodes[0].url, '--token', 'admin']);
    isBackingUp = false;
    await Promise.all(transfers);
    const lines = stdout.trim().split('\n').slice(1, -1).map(JSON.parse);
    assert.equal(lines.length, 3000, stderr);
    for (const room of range(30)) {
      const values = lines.flatMap(({ name, value }) => (name.startsWith(`rooms/${room}/`) ? value : []));
      assert.deepEqual([totalOf(values), values.some(({ balance }) => balance > 0)], [0, true]);
    }
  });
});
