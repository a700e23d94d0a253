import assert from 'node:assert/strict';
import { clusterOn, operate, ownRedis } from '../cluster/support.js';
import { becomes, outcomes, range } from '../records/support.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect } from '../support/nodes.js';
import { freePort, spawnNode } from '../support/processes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { accountNames, audit, move, readAndMove, storedValues, totalOf } from './support.js';

describe('transactions on a data folder', () => {
  it('apply whole and once, although the node is killed again and again @slow', async () => {
    const args = ['--port', String(await freePort()), '--data', temporaryFolder()];
    let node = await spawnNode(args);
    afterTest(() => node.stop('SIGKILL'));
    const names = accountNames(8);
    const [reader, ...tellers] = await Promise.all(range(5).map(() => connect(node)));
    const { totals, values } = await audit(reader, names);
    const balances = names.map(() => 0);
    let [confirmed, isOver] = [0, false];
    const telling = tellers.map(async (client, index) => {
      for (let step = 0; !isOver; step++, confirmed++) {
        const [from, to] = [(index + step) % 8, (2 * index + step + 1) % 8];
        await (index % 2 ? move : readAndMove)(client, names[from], names[to], step);
        balances[from] -= step;
        balances[to] += step;
      }
    });
    for (const round of range(4)) {
      const goal = confirmed + 100;
      await until(() => confirmed > goal);
      if (round === 3) break;
      await node.stop('SIGKILL');
      node = await spawnNode(args);
    }
    isOver = true;
    await Promise.all(telling);

    const expected = balances.map((balance) => ({ balance }));
    assert.deepEqual(await storedValues(reader, names), expected);
    await becomes(values, expected);
    assert.deepEqual([...totals], [0]);
  });
});

describe('a transaction whose Redis', () => {
  needs('redis-server');
  const names = accountNames(2);

  it('is full applies nothing, unless it only reads or deletes @slow', async () => {
    const redis = await ownRedis();
    const node = await clusterOn(redis, { topics: [{ match: 'log', history: { size: 5 } }] }).start();
    const [client, operator] = [await connect(node), operate(redis)];
    await move(client, ...names);
    const events = await collect(client, 'news');
    await operator.config('SET', 'maxmemory', 1);
    const deleteAnd = (more) =>
      client.transaction((tx) => {
        tx.delete(names[0]);
        tx.emit('news', 'refused');
        more(tx);
      });
    const refused = [
      readAndMove(client, ...names),
      deleteAnd((tx) => tx.set('a', 1)),
      deleteAnd((tx) => tx.emit('log')),
    ];
    assert.deepEqual(await outcomes(refused), Array(3).fill('UNAVAILABLE'));
    const read = await client.transaction((tx) => Promise.all(names.map((name) => tx.get(name))));
    assert.deepEqual(
      read.map(({ value }) => value.balance),
      [-1, 1],
    );
    await client.transaction((tx) => names.forEach((name) => tx.delete(name)));

    await operator.config('SET', 'maxmemory', 0);
    await move(client, ...names, 5);
    assert.deepEqual(await storedValues(client, names), [{ balance: -5 }, { balance: 5 }]);
    assert.deepEqual([events.data, await client.events.history('log')], [[], []]);
  });

  it('is away applies once when it is back, also if the answer was lost @slow', async () => {
    const cluster = clusterOn(await ownRedis());
    const [near, far] = [await cluster.startBehindProxy(), await cluster.start()];
    const [client, other] = [await connect(near), await connect(far)];
    await move(client, ...names);
    near.proxy.silence('down');
    const lost = move(client, ...names);
    await becomes(() => storedValues(other, names), [{ balance: -2 }, { balance: 2 }]);
    near.proxy.refuse();
    const waiting = move(client, 'c', 'd');
    await until(() => near.logs.some(({ msg }) => msg.startsWith('Lost Redis')));
    near.proxy.restore();
    await Promise.all([lost, waiting]);
    const stored = await storedValues(other, [...names, 'c', 'd']);
    assert.deepEqual([stored.map(({ balance }) => balance), totalOf(stored)], [[-2, 2, -1, 1], 0]);
  });

  it('stays away fails after limits.outageMs, with nothing applied @slow', async () => {
    const node = await clusterOn(await ownRedis(), { limits: { outageMs: 200 } }).startBehindProxy();
    const client = await connect(node);
    node.proxy.refuse();
    await until(() => node.logs.some(({ msg }) => msg.startsWith('Lost Redis')));
    const failed = [move(client, ...names), readAndMove(client, 'c', 'd')];
    assert.deepEqual(await outcomes(failed), ['UNAVAILABLE', 'UNAVAILABLE']);
    node.proxy.restore();
    await becomes(() => storedValues(client, names).catch(() => {}), [undefined, undefined]);
  });
});
