import assert from 'node:assert/strict';
import { TableStore } from '../../dist/server/features/records/local/table-store.js';
import { clusterOn, operate, sharedRedis } from '../cluster/support.js';
import { LOGINS } from '../edge/tiers.js';
import { gaugeOf } from '../queries/support.js';
import { becomes, range, watch } from '../records/support.js';
import { afterTest } from '../support/cleanup.js';
import { connect, startNode } from '../support/nodes.js';
import { connectRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { accountNames, add, move } from './support.js';

const HELLO = { capabilities: ['transactions'] };

describe('a transaction in a cluster', () => {
  const redis = sharedRedis();

  it('may have no parts', async () => {
    const node = await clusterOn(redis).start();
    const response = await fetch(`${node.httpUrl}/transaction`, { method: 'POST', body: '[]' });
    assert.deepEqual(await response.json(), { versions: {} });
    assert.equal(await (await connect(node)).records.set('a', 1), 1);
  });

  it('ends although another node changes a record that it reads before each of its tries @slow', async () => {
    const cluster = clusterOn(redis);
    const [near, far] = [await cluster.startBehindProxy(), await cluster.start()];
    const [client, raw, writer] = [await connect(near), await connectRaw(near, HELLO), await connect(far)];
    await writer.records.patch('busy', add(1));
    // Each script of the near node takes longer to reach Redis than a whole write of the far one.
    near.proxy.throttle(20_000, 'up');
    let isOver = false;
    const writing = (async () => {
      while (!isOver) await writer.records.patch('busy', add(1));
    })();
    afterTest(() => ((isOver = true), writing));

    assert.ok((await client.transaction((tx) => tx.get('busy'))).value.balance > 0);
    for (const age of [0, 5]) {
      raw.send('Transact', 1, 1, age, false, 'read', 'busy', 2, 5, 0, 0, 'set', 'copy', 0, 0, 0, 1, 1);
      assert.equal((await raw.next('Outdated'))[1], 'busy');
    }
    raw.send('Transact', 2, 1, 0, false, 'read', 'busy', 1, 1, 0, 0, 'set', 'copy', 0, 0, 0, 1, 1);
    assert.equal((await raw.next('Fail'))[1], 'CONFLICT');
    isOver = true;
    await writing;
  });

  it("keeps its place among its records' changes, on a node that is listing names shard by shard @slow", async () => {
    const cluster = clusterOn(redis, { topics: [{ match: '**', conflate: false }] });
    const [near, far] = [await cluster.startBehindProxy(), await cluster.start()];
    const [lister, raw, writer] = [await connect(near), await connectRaw(near), await connect(far)];
    const names = accountNames(8);
    raw.send('Watch', 1, 'accounts/*');
    await raw.next('Ok');
    // Other nodes' commits now run between the scripts that list the shards.
    near.proxy.throttle(100_000, 'up');
    let isListed = false;
    const listing = lister.records.list('accounts/*').then(() => (isListed = true));
    let changes = 0;
    for (let step = 0; !isListed; step++, changes += 4) {
      const [from, to] = [names[step % 8], names[(step + 3) % 8]];
      await move(writer, from, to);
      await Promise.all([from, to].map((name) => writer.records.patch(name, add(0))));
    }
    await listing;
    const received = () => raw.messages.filter(({ name }) => name === 'Patched' || name === 'Replaced');
    await until(() => received().length === changes);
    for (const name of names) {
      const versions = received().flatMap(({ fields }) => (fields[0] === name ? fields[1] - 1 : []));
      assert.deepEqual(versions, range(versions.length));
    }
  });

  it('is known as a repeat although a record that it read has changed since', async () => {
    const [near, far] = await clusterOn(redis).startMany(2);
    const [first, second] = [await connectRaw(near, HELLO), await connect(far)];
    const send = (age) => first.send('Transact', 1, 1, age, false, 'read', 'a', 2, 0, 0, 0, 'set', 'b', 0, 0, 0, 1, 1);
    send(0);
    assert.deepEqual(await first.next('Ok'), [1, 1]);
    await Promise.all([second.records.set('a', 1), second.records.set('b', 2)]);
    send(5);
    assert.deepEqual(await first.next('Ok'), [1, 1]);
  });

  it('stores nothing for records that its user may neither read nor write', async () => {
    const cluster = clusterOn(redis, { rules: [{ match: 'open', read: true }] });
    const raw = await connectRaw(await cluster.start(), HELLO);
    const lastWrites = () => operate(redis).hlen(`${cluster.prefix}:writes:0`);
    const deletions = (names) => names.flatMap((name) => ['delete', name, 0, 0, 0, 0]);
    raw.send('Transact', 1, 1, 5, false, ...deletions(['a', 'b', 'c']));
    assert.equal((await raw.next('Fail'))[1], 'DENIED');
    assert.equal(await lastWrites(), 0);
    raw.send('Transact', 2, 1, 5, false, ...deletions(['a', 'open']));
    assert.equal((await raw.next('Fail'))[1], 'DENIED');
    assert.equal(await lastWrites(), 1);
  });
});

describe('a transaction on one node', () => {
  it('loads no more records once they are past the limit on their bytes @slow', async () => {
    const client = await connect(await startNode());
    const names = range(12).map((index) => `large/${index}`);
    for (const name of names) await client.records.set(name, 'x'.repeat(1_000_000));
    const { peek } = TableStore.prototype;
    const loaded = new Set();
    afterTest(() => (TableStore.prototype.peek = peek));
    TableStore.prototype.peek = function (name) {
      if (name.startsWith('large/')) loaded.add(name);
      return peek.call(this, name);
    };
    const deleteAll = (tx) => names.forEach((name) => tx.delete(name));
    await assert.rejects(client.transaction(deleteAll), { code: 'LIMIT_EXCEEDED' });
    assert.equal(loaded.size, 9);
    assert.equal(await client.records.delete(names[11]), 0);
  });

  it('counts each write and event as a message towards the rate limit', async () => {
    const node = await startNode({ ...LOGINS, limits: { messagesPerSecond: 10 } });
    const post = (parts) =>
      fetch(`${node.httpUrl}/transaction`, {
        method: 'POST',
        body: JSON.stringify(parts),
        headers: { authorization: 'Bearer ada' },
      });
    const parts = range(250).flatMap((index) => [
      { op: 'emit', name: 'news' },
      { op: 'delete', name: `a/${index}` },
    ]);
    assert.deepEqual([(await post(parts)).status, (await post([])).status], [200, 429]);
  });

  it('tells readers of a record that expires while its async rule keeps running again @slow', async () => {
    let [runs, expiresAt] = [0, 0];
    async function write({ user, name, before }) {
      if (user.id !== 'ada' || name !== 'busy' || before === undefined || ++runs > 2) return true;
      await bob.records.patch('busy', add(1));
      if (runs === 1) return true;
      await bob.records.set('brief', 1, { ttl: 200 });
      expiresAt = Date.now() + 202;
      // No timer runs meanwhile, so the transaction meets the expired record before a sweep does.
      while (Date.now() < expiresAt);
      return true;
    }
    const node = await startNode({ ...LOGINS, rules: [{ match: '**', read: true, write }] });
    const [ada, bob] = [await connect(node, { token: 'ada' }), await connect(node, { token: 'bob' })];
    await bob.records.set('busy', {});
    const { calls } = await watch(bob, 'brief');
    await move(ada, 'busy', 'brief');
    await becomes(() => calls.map(([, value]) => value), [1, undefined, { balance: 1 }]);
  });

  it('rejects if its client is banned between two runs, while a flush waits for it', async () => {
    const node = await startNode(LOGINS);
    const [ada, bob] = [await connect(node, { token: 'ada' }), await connect(node, { token: 'bob' })];
    let runs = 0;
    const transaction = ada.transaction(async (tx) => {
      await tx.get('a');
      if (++runs === 1) await bob.records.set('a', 1);
      else {
        ada.flush().catch(() => {});
        await node.ban('ada');
        await until(() => ada.status === 'closed');
      }
      tx.set('a', 2);
    });
    await assert.rejects(transaction, { name: 'MillraceError' });
  });

  it('is counted by its outcome', async () => {
    const node = await startNode();
    const client = await connect(node);
    let runs = 0;
    await client.transaction(async (tx) => {
      await tx.get('a');
      if (++runs < 3) await client.records.set('a', runs);
      tx.set('b', 1);
    });
    const failing = [(tx) => tx.set('b', 1, { ifVersion: 7 }), (tx) => range(501).forEach(() => tx.emit('news'))];
    for (const work of [...failing, failing[0]]) await assert.rejects(client.transaction(work));
    const countOf = (outcome) => gaugeOf(node, `millrace_transactions_total\\{outcome="${outcome}"\\}`);
    assert.deepEqual(await Promise.all(['committed', 'outdated', 'refused'].map(countOf)), [1, 2, 3]);
  });
});
