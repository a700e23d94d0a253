import assert from 'node:assert/strict';
import { cpSync, readdirSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { clusterOn, operate, ownRedis, sharedRedis } from '../cluster/support.js';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { follow, range, readAll, TOPICS } from './support.js';

const topics = [
  ...TOPICS,
  { match: 'audit/*', sender: true, history: {} },
  { match: 'passing/*', persist: false, history: {} },
];
const stored = async (client, name) => (await client.events.history(name)).map(({ data }) => data);
const setAndEmit = (client, name, topic, value) =>
  client.transaction((tx) => {
    tx.set(name, value);
    tx.emit(topic, value);
  });

onEachTopology('transactions and expiry in the logs @slow', (start) => {
  async function setUp() {
    const { near, far } = await start({ topics });
    return Promise.all([connect(near, { token: 'ada' }), connect(far, { token: 'bo' })]);
  }

  it("keep a transaction's changes together, with last on the final one that a feed shows", async () => {
    const [ada, bo] = await setUp();
    const [all, orders] = [await follow(ada, '**'), await follow(ada, 'orders/*')];
    const names = (n) => [`orders/${n}`, `accounts/${n}`, `orders/${n}b`, `memory/${n}`, `unlogged/${n}`];
    const write = (n) => [ada, bo][n % 2].transaction((tx) => names(n).forEach((name) => tx.set(name, n)));
    await Promise.all(range(50).flatMap((n) => [write(n), bo.records.set('orders/single', 'single')]));
    await Promise.all([all.reach(250), orders.reach(150)]);
    for (const [{ changes }, size] of [
      [all, 4],
      [orders, 2],
    ]) {
      const commits = [[]];
      for (const { value, last } of changes) if (commits.at(-1).push(value) && last) commits.push([]);
      assert.deepEqual(commits.pop(), []);
      assert.equal(commits.length, 100);
      for (const values of commits) assert.deepEqual(values, Array(values[0] === 'single' ? 1 : size).fill(values[0]));
    }
  });

  it('let a feed stop after each change of a large transaction, and lose or repeat none', async () => {
    const [ada, bo] = await setUp();
    let { position: from } = await follow(ada, 'orders/*');
    await bo.transaction((tx) => range(100).forEach((n) => tx.set(`orders/${n}`, 'x'.repeat(3000))));
    const seen = [];
    for (const n of range(100)) {
      const feed = await follow([ada, bo][n % 2], 'orders/*', { from, handler: (_, own) => own.close() });
      await feed.reach(1);
      seen.push(...feed.changes.map(({ name, last }) => [name, last]));
      from = feed.position;
    }
    assert.deepEqual(
      seen,
      range(100).map((n) => [`orders/${n}`, n === 99]),
    );
  });

  it('have an expiry as a deletion without a user', async () => {
    const [ada, bo] = await setUp();
    const feed = await follow(ada, 'orders/*');
    await bo.records.set('orders/1', 1, { ttl: 20 });
    await feed.reach(2);
    assert.deepEqual(
      feed.changes.map(({ version, user, expired }) => [version, user, expired]),
      [
        [1, 'bo', false],
        [0, undefined, true],
      ],
    );
  });

  it("have a transaction's events once when it is confirmed, and none of one that failed or ran again", async () => {
    const [ada, bo] = await setUp();
    const seen = await collect(bo, 'audit/*');
    const count = (client) =>
      client.transaction(async (tx) => {
        const next = ((await tx.get('orders/count'))?.value ?? 0) + 1;
        tx.set('orders/count', next);
        tx.emit('audit/counts', next);
      });
    await Promise.all(range(10).map((n) => count([ada, bo][n % 2])));
    const refused = ada.transaction((tx) => {
      tx.emit('audit/counts', 'refused');
      tx.set('orders/count', 0, { ifVersion: 0 });
    });
    await assert.rejects(refused, { code: 'CONFLICT' });
    await ada.transaction((tx) => tx.emit('audit/counts', 11));
    const expected = range(11).map((n) => n + 1);
    assert.deepEqual(await stored(bo, 'audit/counts'), expected);
    await until(() => seen.data.length >= 11);
    assert.deepEqual([seen.data, seen.infos.at(-1).sender, seen.gaps], [expected, 'ada', 0]);
  });
});

describe("a transaction's events with history @slow", () => {
  it('are in the same write to the data folder as its records and changes', async () => {
    const data = temporaryFolder();
    const client = await connect(await startNode({ topics, data }));
    await setAndEmit(client, 'memory/1', 'audit/a', 'record in memory');
    await setAndEmit(client, 'orders/1', 'passing/a', 'event in memory');
    assert.deepEqual(await stored(client, 'passing/a'), ['event in memory']);
    await setAndEmit(client, 'orders/1', 'audit/a', 'both');
    const contentsAfter = async (cutBytes) => {
      const copy = temporaryFolder();
      for (const file of readdirSync(data).filter((name) => statSync(join(data, name)).isFile())) {
        cpSync(join(data, file), join(copy, file));
      }
      truncateSync(join(copy, 'journal-1'), statSync(join(copy, 'journal-1')).size - cutBytes);
      const reader = await connect(await startNode({ topics, data: copy }));
      const changes = await readAll(reader, 'orders/*', { from: 'start' });
      return [(await reader.records.get('orders/1')).value, changes.at(-1).value, await stored(reader, 'audit/a')];
    };
    assert.deepEqual(await contentsAfter(0), ['both', 'both', ['record in memory', 'both']]);
    assert.deepEqual(await contentsAfter(1), ['event in memory', 'event in memory', ['record in memory']]);
  });

  describe('in a cluster', () => {
    const redis = sharedRedis();

    it('are stored with the records although the node never hears of it, and not again when it does', async () => {
      const cluster = clusterOn(redis, { topics });
      const [node, other] = [await cluster.startBehindProxy(), await cluster.start()];
      const [writer, reader] = [await connect(node), await connect(other)];
      await setAndEmit(writer, 'orders/1', 'audit/a', 1);
      node.proxy.stall('down');
      const unanswered = setAndEmit(writer, 'orders/1', 'audit/a', 2);
      await until(async () => (await reader.records.get('orders/1')).value === 2);
      assert.deepEqual(await stored(reader, 'audit/a'), [1, 2]);
      node.proxy.cut();
      node.proxy.restore();
      await unanswered;
      assert.deepEqual(await stored(reader, 'audit/a'), [1, 2]);
    });

    it('are refused by a full Redis, even if the transaction only deletes', async () => {
      const own = await ownRedis();
      const client = await connect(await clusterOn(own, { topics }).start());
      await setAndEmit(client, 'orders/1', 'audit/a', 1);
      await operate(own).config('SET', 'maxmemory', 1);
      const deletion = client.transaction((tx) => {
        tx.delete('orders/1');
        tx.emit('audit/a', 2);
      });
      await assert.rejects(deletion, { code: 'UNAVAILABLE' });
      assert.deepEqual([(await client.records.get('orders/1')).value, await stored(client, 'audit/a')], [1, [1]]);
    });
  });
});
