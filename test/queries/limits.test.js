import assert from 'node:assert/strict';
import { connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { gaugeOf, Model, namesOf, openQuery, range } from './support.js';

async function start(limits, count = 3, valueOf = (n) => ({ n })) {
  const node = await startNode({ limits });
  const client = await connect(node);
  return { node, client, model: await new Model(client).fill('orders', count, valueOf) };
}

/** Over twice a page of records, which counts against the limit whenever a busy node lets it wait. */
const LITTLE_MEMORY = { queryBytes: 600_000 };

const MALFORMED = [
  [{ sort: 'n' }, /"sort" is unknown: use where, orderBy/],
  [{ where: 'n > 1' }, /A filter must be an object/],
  [{ where: [{ n: 1 }] }, /A filter must be an object/],
  [{ where: { n: undefined } }, /"n" in the query is undefined/],
  [{ where: { n: { $in: [1, undefined] } } }, /"\$in" in the query is undefined/],
  [{ where: { n: /^a/ } }, /"n" in the query is not plain data/],
  [{ where: { n: { $regex: 'a' } } }, /"\$regex" on "n" is not one of \$eq, /],
  [{ where: { n: { $gt: 1, max: 2 } } }, /"max" on "n" is not one of/],
  [{ where: { $gt: 1 } }, /"\$gt" cannot stand in place of a path/],
  [{ where: { $or: { n: 1 } } }, /\$or takes a list of filters/],
  [{ where: { n: { $in: 1 } } }, /\$in on "n" takes a list/],
  [{ where: { n: { $exists: 1 } } }, /takes true or false/],
  [{ where: { n: { $prefix: 1 } } }, /takes a string/],
  [{ where: { n: { $not: 1 } } }, /takes operators/],
  [{ where: { 'a..b': 1 } }, /"a..b" is not a path/],
  [{ orderBy: 'n' }, /"orderBy" must be a list such as/],
  [{ orderBy: ['n', 'desc'] }, /"orderBy" must be a list such as/],
  [{ orderBy: [['n', 'down']] }, /"orderBy" must be a list such as/],
  [{ offset: -1 }, /"offset" must be a whole number/],
  [{ limit: 1.5 }, /"limit" must be a whole number/],
  [{ select: 'n' }, /"select" must be a list of paths/],
  [{ everyMs: 60_001 }, /"everyMs" must be a number from 0 to 60000/],
];

const TOO_LARGE = [
  [{ limit: 10_001 }, /limits.queryRows/],
  [{ where: { $or: range(100).map((n) => ({ n })) } }, /100 operators/],
  [{ where: { n: { $in: range(1000) } } }, /1000 values/],
  [{ where: { n: 'x'.repeat(70_000) } }, /65536 bytes/],
  [{ orderBy: range(9).map(String) }, /8 fields/],
  [{ select: range(101).map(String) }, /100 paths/],
];

describe('a query that cannot be served', () => {
  it('is told what to change, and as an update leaves the query as it was', async () => {
    const { client, model } = await start();
    const live = await openQuery(client, 'orders/*', { limit: 2 });
    for (const [code, cases] of Object.entries({ INVALID_OPTION: MALFORMED, LIMIT_EXCEEDED: TOO_LARGE })) {
      for (const [query, message] of cases) {
        await assert.rejects(client.records.query('orders/*', query).ready, { code, message });
        await assert.rejects(client.records.find('orders/*', query), { code, message });
        await assert.rejects(live.update(query), { code, message });
      }
    }
    await assert.rejects(client.records.find('orders/**/x'), { code: 'INVALID_NAME' });
    await live.update({ offset: 1 });
    await model.delete('orders/0');
    await model.shownBy(live);
    assert.deepEqual([live.query, live.statuses, client.errors], [{ limit: 2, offset: 1 }, ['live'], []]);
  });

  it("is refused past a connection's number of queries, until one closes", async () => {
    const { node, client } = await start({ queries: 2 });
    const [first] = [await openQuery(client, 'orders/*'), await openQuery(client, 'orders/*')];
    await assert.rejects(client.records.find('orders/*'), { code: 'LIMIT_EXCEEDED', message: /limits.queries/ });
    await openQuery(await connect(node), 'orders/*');
    first.close();
    for (const _ of range(3)) await client.records.find('orders/*');
  });

  it('is refused past the number of filters that test each write, of which unused ones make way', async () => {
    const { node, client } = await start({ queryFilters: 1 });
    const first = await openQuery(client, 'orders/*', { where: { n: { $ne: 0 } } });
    await openQuery(client, 'orders/*', { where: { m: 1, n: { $gt: 0, $lt: 5 } } });
    await client.records.find('orders/*', { where: { n: { $ne: 0 } }, offset: 1 });
    const another = () => client.records.find('orders/*', { where: { n: { $ne: 1 } } });
    await assert.rejects(another(), { code: 'LIMIT_EXCEEDED', message: /limits.queryFilters/ });
    first.close();
    assert.deepEqual(namesOf(await another()), ['orders/0', 'orders/2']);
    assert.equal(await gaugeOf(node, 'millrace_query_filters'), 1);
  });

  it('is refused past the number of paths of one selector', async () => {
    const { client } = await start();
    const orderBy = (n) => range(8).map((field) => `f${8 * n + field}`);
    const handles = await Promise.all(range(16).map((n) => openQuery(client, 'orders/*', { orderBy: orderBy(n) })));
    await assert.rejects(client.records.find('orders/*', { orderBy: ['n'] }), /128 different paths/);
    handles[0].close();
    await client.records.find('orders/*', { orderBy: ['n'] });
  });

  it('fails if its rows do not fit in a message, and works with select', async () => {
    const { client } = await start({ unsentBytes: 100_000 }, 10, (n) => ({ n, text: 'x'.repeat(10_000) }));
    await assert.rejects(client.records.query('orders/*').ready, { code: 'LIMIT_EXCEEDED', message: /use select/ });
    assert.equal((await client.records.find('orders/*', { select: ['n'] })).rows.length, 10);
  });

  it('goes on as it was if the rows or the index of an update turn out too large', async () => {
    const limits = { unsentBytes: 100_000, queryBytes: 1_000_000 };
    const { node, client, model } = await start(limits, 150, (n) => ({ n, text: 'x'.repeat(10_000) }));
    const live = await openQuery(client, 'orders/*', { limit: 1 });
    await live.update({ limit: 2 });
    await assert.rejects(live.update({ limit: 10 }), { code: 'LIMIT_EXCEEDED', message: /use select/ });
    await assert.rejects(live.update({ orderBy: ['text'] }), { code: 'LIMIT_EXCEEDED', message: /queryBytes/ });
    live.update({ limit: 11 }).catch(() => {});
    await Promise.resolve();
    await assert.rejects(live.update({ limit: 12 }), { code: 'LIMIT_EXCEEDED' });
    await model.delete('orders/0');
    await model.shownBy(live);
    await live.update({ offset: 1 });
    await model.shownBy(live);
    assert.deepEqual([live.query, live.statuses, client.errors], [{ limit: 2, offset: 1 }, ['live'], []]);
    assert.equal(await gaugeOf(node, 'millrace_query_windows'), 1);
  });

  it("fails if its index does not fit the node's memory, and leaves the others alone", async () => {
    const { node, client, model } = await start(LITTLE_MEMORY, 50, (n) => ({ n, text: `${n}`.padEnd(20_000) }));
    const isFreed = async () => (await gaugeOf(node, 'millrace_query_bytes')) < 50_000;
    const small = await openQuery(client, 'orders/*', { orderBy: ['n'], limit: 1 });
    const tooLarge = client.records.query('orders/*', { orderBy: ['text'], limit: 1 });
    await assert.rejects(tooLarge.ready, { code: 'LIMIT_EXCEEDED', message: /limits.queryBytes/ });
    await model.delete('orders/0');
    await model.shownBy(small);
    await until(isFreed);

    await model.set('orders/1', { n: 1, text: 'x'.repeat(900_000) });
    await until(() => small.status === 'closed');
    assert.match(small.error.message, /limits.queryBytes/);
    await until(isFreed);
  });
});

describe('a node whose memory for queries runs out', () => {
  it('ends the query that takes the most, and not a newer one', async () => {
    const { client, model } = await start(LITTLE_MEMORY, 50, (n) => ({ n, text: 'x'.repeat(20_000) }));
    const open = (path) => client.records.query('orders/*', { orderBy: [path], limit: 0 });
    const [large, small] = [open('text'), open('n')];
    await Promise.all([assert.rejects(large.ready, { code: 'LIMIT_EXCEEDED' }), small.ready]);

    const [growing, newer] = [open('note'), open('time')];
    await Promise.all([growing.ready, newer.ready]);
    const ended = new Promise((resolve) => growing.on('status', resolve));
    for (const n of range(8)) {
      await model.set(`orders/new-${n}`, { note: 'x'.repeat(100_000) });
      for (const handle of [small, newer]) await model.shownBy(handle);
    }
    assert.equal(await ended, 'closed');
    assert.deepEqual([small.status, newer.status], ['live', 'live']);
  });
});

describe("a query's indexes", () => {
  it('are built in slices if the records are few but their fields large @slow', async () => {
    const { client } = await start({}, 400, (n) => ({ list: [...Array(5000).fill(0), n] }));
    const answered = [];
    const find = (direction) =>
      client.records
        .find('orders/*', { orderBy: [['list', direction]], limit: 0 })
        .then(() => answered.push(direction));
    await find('asc');
    await Promise.all([find('desc'), find('asc')]);
    assert.deepEqual(answered, ['asc', 'asc', 'desc']);
  });

  it('count their paths and operands as memory', async () => {
    const { node, client } = await start();
    await client.records.find('orders/*', { where: { ['p'.repeat(60_000)]: 1 } });
    const withPath = await gaugeOf(node, 'millrace_query_bytes');
    assert.ok(withPath > 120_000, `${withPath}`);
    await client.records.find('orders/*', { where: { n: range(900).map(() => ({})) } });
    assert.ok((await gaugeOf(node, 'millrace_query_bytes')) - withPath > 900 * 56);
  });

  it('do not pile up when a client asks for ever new selectors @slow', async () => {
    const { node, client } = await start();
    const bytesAfter = async (round) => {
      for (const batch of range(6)) {
        await Promise.all(range(500).map((n) => client.records.find(`none/${round}/${batch}/${n}/*`)));
      }
      return gaugeOf(node, 'millrace_query_bytes');
    };
    assert.equal(await bytesAfter(1), await bytesAfter(2));
  });

  it('stay for a grace after it has closed, and are then freed', async () => {
    const { setTimeout: realTimeout } = globalThis;
    const { now } = performance;
    const { node, client } = await start();
    let endGrace;
    globalThis.setTimeout = (callback, ms, ...rest) => {
      if (ms === 30_000) endGrace = callback;
      return realTimeout(callback, ms, ...rest);
    };
    try {
      await client.records.find('orders/*', { where: { desk: null, n: { $ne: 1 } }, orderBy: ['n'] });
      await client.records.find('orders/*', { where: { n: { $gt: 0 } } });
      globalThis.setTimeout = realTimeout;
      assert.ok((await gaugeOf(node, 'millrace_query_bytes')) > 0);
      performance.now = () => now.call(performance) + 30_000;
      endGrace();
    } finally {
      globalThis.setTimeout = realTimeout;
      performance.now = now;
    }
    for (const gauge of ['bytes', 'filters', 'windows'])
      assert.equal(await gaugeOf(node, `millrace_query_${gauge}`), 0);
    assert.equal((await client.records.find('orders/*')).count, 3);
  });
});
