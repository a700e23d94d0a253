import assert from 'node:assert/strict';
import { collect, connect } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { clusterOn, operate, outcomeOf, range, sharedRedis } from './support.js';

describe('events in a cluster', () => {
  const redis = sharedRedis();

  it("reach the subscribers of every node once, in each publisher's order", async () => {
    const clients = await Promise.all((await clusterOn(redis).startMany(3)).map((node) => connect(node)));
    const seen = await Promise.all(clients.map((client) => collect(client, 'chat/7')));
    for (const n of range(1000)) {
      for (const [from, client] of clients.entries()) client.events.emit('chat/7', { from, n });
      if (n % 100 === 0) await clients[0].flush();
    }
    for (const { data } of seen) {
      await until(() => data.length >= 3000);
      const numbersOf = (sender) => data.filter(({ from }) => from === sender).map(({ n }) => n);
      assert.deepEqual(range(3).map(numbersOf), [range(1000), range(1000), range(1000)]);
    }
    assert.deepEqual(
      seen.map(({ gaps }) => gaps),
      [0, 0, 0],
    );
  });

  it('match selectors that span the shards, from the moment that those are ready', async () => {
    const [sender, reader] = await Promise.all((await clusterOn(redis).startMany(2)).map((node) => connect(node)));
    const [prices, all] = await Promise.all([collect(reader, '*/price'), collect(reader, '**')]);
    const heads = [...range(200).map((n) => `s${n}`), 'é', '日本', '😀'];
    for (const head of heads) for (const tail of ['price', 'size']) sender.events.emit(`${head}/${tail}`, head);
    await until(() => all.data.length === 2 * heads.length);
    assert.deepEqual(prices.data.toSorted(), heads.toSorted());
  });

  it('travel only to the nodes that want them', async () => {
    const cluster = clusterOn(redis);
    const [source, other] = await Promise.all([cluster.start(), cluster.startBehindProxy()]);
    const [sender, reader] = await Promise.all([connect(source), connect(other)]);
    const chat = await collect(reader, 'chat/*');
    async function megabytesCarried() {
      const [before, count] = [other.proxy.bytes.down, chat.data.length];
      await sender.events.emit('fx/a', 'x'.repeat(1e6), { confirm: true });
      sender.events.emit('chat/7', 'done');
      await until(() => chat.data.length > count);
      return Math.floor((other.proxy.bytes.down - before) / 1e6);
    }

    assert.equal(await megabytesCarried(), 0);
    const { handle } = await collect(reader, 'fx/*');
    assert.equal(await megabytesCarried(), 1);
    handle.close();
    await collect(reader, 'barrier');
    assert.equal(await megabytesCarried(), 0);
  });

  it('cross Redis as one message for each window', async () => {
    const cluster = clusterOn(redis, { batchMs: 200 });
    const sender = await connect(await cluster.start());
    await collect(await connect(await cluster.start()), 'fx/*');
    const batches = [];
    const operator = operate(redis).on('smessage', (_channel, batch) => batches.push(batch));
    const reader = await operator.hget(`${cluster.prefix}:interest:events`, 'fx/');
    await operator.ssubscribe(`${cluster.prefix}:0:events:${reader}`);

    const began = performance.now();
    for (const n of range(200)) {
      sender.events.emit(`fx/${n}`, n);
      await new Promise(setImmediate);
    }
    sender.events.emit('fx/last', 0);
    await until(() => batches.at(-1)?.includes('fx/last'));
    assert.ok(batches.length <= 2 + (performance.now() - began) / 200, `${batches.length} batches`);
  });

  describe('while Redis has not answered', () => {
    let node;
    let sender;
    let echoes;

    beforeEach(async () => {
      node = await clusterOn(redis).startBehindProxy();
      sender = await connect(node);
      echoes = await collect(sender, 'chat/7');
      node.proxy.stall();
    });

    it('are neither confirmed nor flushed, and hold up no later message', async () => {
      const settled = [];
      void sender.events.emit('chat/7', 1, { confirm: true }).then(() => settled.push('confirm'));
      sender.events.emit('chat/7', 2);
      void sender.flush().then(() => settled.push('flush'));
      await until(() => echoes.data.length === 2);
      (await connect(node)).events.emit('chat/7', 3);
      await until(() => echoes.data.length === 3);
      assert.deepEqual(settled, []);

      node.proxy.restore();
      await until(() => settled.length === 2);
      assert.deepEqual(settled, ['confirm', 'flush']);
    });

    it('have an unknown outcome if the connection breaks', async () => {
      const outcomes = [sender.events.emit('chat/7', 1, { confirm: true }), sender.flush()].map(outcomeOf);
      await until(() => echoes.data.length === 1);
      node.proxy.refuse();
      assert.deepEqual(await Promise.all(outcomes), ['OUTCOME_UNKNOWN', 'OUTCOME_UNKNOWN']);
    });
  });

  it('report a gap on both sides of a broken connection, and flow again', async () => {
    const cluster = clusterOn(redis);
    const [steady, shaky] = await Promise.all([cluster.start(), cluster.startBehindProxy()]);
    const clients = await Promise.all([connect(steady), connect(shaky)]);
    const seen = await Promise.all(clients.map((client) => collect(client, 'chat/7')));
    shaky.proxy.cut();
    await until(() => seen.every(({ gaps, handle }) => gaps > 0 && handle.status === 'live'));
    for (const [index, client] of clients.entries()) client.events.emit('chat/7', index);
    await until(() => seen.every(({ data }) => data.length === 2));
  });
});
