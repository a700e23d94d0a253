import assert from 'node:assert/strict';
import { Cursor } from '../../dist/server/features/queries/window/cursors.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { becomes, Model, namesOf, openQuery, range, resultOf } from './support.js';

const BY_PRICE = [['price', 'asc']];

onEachTopology('a live query', (start) => {
  it('loses a row to a patch, a removed field or a deletion, takes the next and counts down, in one notice', async () => {
    const { near, far } = await start();
    const writer = await connect(far, { token: 'bo' });
    await new Model(writer).fill('orders', 6, (price) => ({ price, status: 'open' }));
    const query = { where: { status: 'open' }, orderBy: BY_PRICE, limit: 2 };
    const top = await openQuery(await connect(near, { token: 'ada' }), 'orders/*', query);
    const leaves = [
      (name) => writer.records.patch(name, [{ op: 'set', path: 'status', value: 'done' }]),
      (name) => writer.records.patch(name, [{ op: 'remove', path: 'status' }]),
      (name) => writer.records.delete(name),
    ];
    for (const [n, leave] of leaves.entries()) {
      const stays = top.rows[1];
      await leave(`orders/${n}`);
      await until(() => top.notices.length > n + 1);
      const { rows, count, added, changed, removed } = top.notices[n + 1];
      assert.deepEqual([count, added, changed, removed], [5 - n, [`orders/${n + 2}`], [], [`orders/${n}`]]);
      assert.equal(rows[0], stays);
      assert.deepEqual(rows[1], { name: `orders/${n + 2}`, value: { price: n + 2, status: 'open' }, version: 1 });
      assert.ok([rows, rows[1], rows[1].value].every(Object.isFrozen));
    }
    assert.equal(top.notices.length, 4);
  });

  it('loses a row that expires @slow', async () => {
    const { near, far } = await start();
    const { records } = await connect(far, { token: 'bo' });
    await Promise.all([records.set('quotes/a', 1), records.set('quotes/b', 2)]);
    const first = await openQuery(await connect(near, { token: 'ada' }), 'quotes/*', { limit: 1 });
    await records.set('quotes/a', 3, { ttl: 100 });
    await until(() => first.count === 1);
    assert.deepEqual(first.rows, [{ name: 'quotes/b', value: 2, version: 1 }]);
  });

  it('never shows half of a transaction, while its rows keep changing places with others @slow', async () => {
    const { near, far } = await start();
    const writer = await connect(far, { token: 'bo' });
    await new Model(writer).fill('accounts', 20, (n) => ({ pair: n >> 1, balance: 0, time: -1 }));
    const reader = await connect(near, { token: 'ada' });
    const transfer = (time) =>
      writer.transaction((tx) => {
        for (const side of [0, 1]) {
          tx.patch(`accounts/${2 * ((time * 7) % 10) + side}`, [
            { op: 'increment', path: 'balance', by: side ? time : -time },
            { op: 'set', path: 'time', value: time },
          ]);
        }
      });
    const transfers = Promise.all(
      range(3).map(async (first) => {
        for (let time = first; time < 90; time += 3) await transfer(time);
      }),
    );
    const latest = await openQuery(reader, 'accounts/*', { orderBy: [['time', 'desc'], 'pair'], limit: 4 });
    const moved = await openQuery(reader, 'accounts/*', { where: { time: { $gte: 45 } }, limit: 0 });
    await transfers;
    await transfer(1000);
    await until(() => latest.rows[0].value.time === 1000);
    assert.ok(latest.notices.length > 1);
    for (const { rows } of latest.notices) {
      const [a, b, c, d] = rows.map(({ value }) => value);
      assert.deepEqual([a.pair, c.pair, a.balance + b.balance, c.balance + d.balance], [b.pair, d.pair, 0, 0]);
    }
    for (const { count } of moved.notices) assert.equal(count % 2, 0);
  });

  it("changes in one step with the client's other queries and handles, where no row has to be read", async () => {
    const { near, far } = await start();
    const writer = await connect(far, { token: 'bo' });
    await Promise.all([writer.records.set('cards/1', { done: false }), writer.records.set('done', 0)]);
    const reader = await connect(near, { token: 'ada' });
    const counter = reader.records.open('done');
    const columns = await Promise.all([false, true].map((done) => openQuery(reader, 'cards/*', { where: { done } })));
    await counter.ready;
    const seen = new Set();
    const look = () => seen.add([...columns.map(({ rows }) => rows.length), counter.value].join());
    for (const handle of [counter, ...columns]) handle.subscribe(look);
    await writer.transaction((tx) => {
      tx.patch('cards/1', [{ op: 'set', path: 'done', value: true }]);
      tx.set('done', 1);
    });
    await until(() => seen.has('0,1,1'));
    assert.deepEqual([...seen], ['1,0,0', '0,1,1']);
  });

  it('is ready on nothing, and a find sees a write that was confirmed on any node', async () => {
    const { near, far } = await start();
    const [reader, writer] = [await connect(near, { token: 'ada' }), await connect(far, { token: 'bo' })];
    const none = await openQuery(reader, 'orders/*');
    assert.deepEqual([none.rows, none.count, none.notices.length], [[], 0, 1]);
    for (const version of [1, 2, 3, 4, 5]) {
      await writer.records.set('orders/1', version);
      const found = await reader.records.find('orders/*');
      assert.deepEqual(found, { rows: [{ name: 'orders/1', value: version, version }], count: 1 });
    }
  });
});

describe('a live query', () => {
  async function startWith(count, valueOf, options) {
    const node = await startNode(options);
    const client = await connect(node);
    return { node, client, model: await new Model(client).fill('orders', count, valueOf) };
  }

  it('pages through 200 equal prices in both directions, with no overlap and no hole', async () => {
    const { client } = await startWith(200, () => ({ price: 1 }));
    const byName = range(200)
      .map((n) => `orders/${n}`)
      .toSorted();
    for (const direction of ['asc', 'desc']) {
      const page = await openQuery(client, 'orders/*', { orderBy: [['price', direction]], limit: 30 });
      for (const offset of [0, 30, 60, 180, 210, 150, 120, 90]) {
        await page.update({ offset });
        assert.deepEqual([namesOf(page), page.count], [byName.slice(offset, offset + 30), 200]);
      }
    }
  });

  it('sorts and filters all types by one order', async () => {
    const numbers = [NaN, -Infinity, 1.5, 2 ** 53, 2n ** 53n + 1n, 2n ** 64n - 1n, Infinity];
    const sorted = [
      undefined,
      null,
      false,
      true,
      ...numbers,
      new Date(5),
      '',
      '\uFF61',
      '\u{1F600}',
      Uint8Array.of(1),
      [],
      {},
    ];
    const { client } = await startWith(sorted.length, (n) => (n === 17 ? {} : { v: sorted.at(-1 - n) }));
    const find = async (where) =>
      (await client.records.find('orders/*', { where, orderBy: ['v'] })).rows.map(({ value }) => value.v);
    assert.deepEqual(await find({}), sorted);
    assert.deepEqual(await find({ v: { $gt: '\uFF61' } }), ['\u{1F600}']);
    assert.deepEqual(await find({ v: { $gt: 2 ** 53 } }), numbers.slice(4));
    assert.deepEqual(await find({ v: { $lt: 2 } }), numbers.slice(0, 3));
    assert.deepEqual(await find({ v: null }), [null]);
    assert.deepEqual(await find({ v: NaN }), [NaN]);
    assert.deepEqual(await find({ v: { $exists: false } }), [undefined]);
    assert.deepEqual(await find({ v: { $ne: null } }), sorted.toSpliced(1, 1));
  });

  it('shifts by one when a record comes or goes ahead of its offset', async () => {
    const { client, model } = await startWith(600, (price) => ({ price }));
    const deep = await openQuery(client, 'orders/*', { orderBy: BY_PRICE, offset: 500, limit: 3 });
    await model.set('orders/new', { price: -1 });
    await model.shownBy(deep);
    await model.delete('orders/7');
    await model.shownBy(deep);
    const shifts = deep.notices.slice(1).map(({ added, changed, removed }) => [added, changed, removed]);
    assert.deepEqual(shifts, [
      [['orders/499'], [], ['orders/502']],
      [['orders/502'], [], ['orders/499']],
    ]);
  });

  it('keeps its rows until those of an update are there, and settles every update with the last', async () => {
    const { client, model } = await startWith(50, (price) => ({ price, size: -price }));
    const page = await openQuery(client, 'orders/*', { orderBy: BY_PRICE, limit: 5 });
    const { rows } = page;
    const updates = [page.update({ offset: 10 }), page.update({ offset: 20 })];
    await Promise.resolve();
    updates.push(page.update({ orderBy: ['size'], where: { price: { $lt: 40 } } }), page.update({ limit: 2 }));
    assert.equal(page.rows, rows);
    const last = { orderBy: ['size'], limit: 2, offset: 20, where: { price: { $lt: 40 } } };
    for (const update of updates) {
      await update;
      assert.deepEqual([resultOf(page), page.query], [model.answer(last), last]);
    }
    await page.update({ where: undefined, offset: undefined });
    assert.deepEqual(namesOf(page), ['orders/49', 'orders/48']);

    const unanswered = page.update({ offset: 1 });
    page.close();
    await assert.rejects(unanswered, { code: 'CLOSED' });
    await assert.rejects(page.update({ offset: 2 }), { code: 'CLOSED' });
  });

  it('has only the selected parts, and a version that a write can name', async () => {
    const { client } = await startWith(1, () => ({ price: { bid: 1, ask: 2 }, legs: [{ n: 1 }], note: 'a' }));
    const one = await openQuery(client, 'orders/*', { select: ['price.bid', 'legs[0].n', 'none'] });
    const { value } = one.rows[0];
    assert.deepEqual(value, { price: { bid: 1 }, legs: [{ n: 1 }] });
    await client.records.patch('orders/0', [{ op: 'set', path: 'note', value: 'b' }], { ifVersion: 1 });
    await until(() => one.rows[0].version === 2);
    assert.equal(one.rows[0].value, value);
    await one.update({ select: ['note'] });
    assert.deepEqual(one.rows[0].value, { note: 'b' });
  });

  it('calls a listener that comes late with all rows, and reports one that throws', async () => {
    const { client, model } = await startWith(2, (price) => ({ price }));
    const all = await openQuery(client, 'orders/*');
    const calls = [];
    all.subscribe(() => assert.fail('from a listener'));
    const stop = all.subscribe((_rows, { added }) => calls.push(added));
    await becomes(() => calls, [['orders/0', 'orders/1']]);
    stop();
    await model.delete('orders/0');
    await model.shownBy(all);
    assert.deepEqual(
      [calls.length, client.errors.map(({ message }) => message)],
      [1, Array(2).fill('from a listener')],
    );
  });

  it('follows a row through more patches than it keeps unapplied, in a data folder', async () => {
    const { node, client } = await startWith(1, () => ({ n: 0, list: [] }), { data: temporaryFolder() });
    const first = await openQuery(client, 'orders/*');
    const patch = (item) => [
      { op: 'increment', path: 'n' },
      { op: 'insert', path: 'list', item },
    ];
    await Promise.all(range(40).map((item) => client.records.patch('orders/0', patch(item))));
    const later = await openQuery(await connect(node), 'orders/*');
    assert.deepEqual(later.rows, [{ name: 'orders/0', value: { n: 40, list: range(40) }, version: 41 }]);
    await becomes(() => first.rows, later.rows);
  });

  it('is not offered the writes that concern other windows @slow', async () => {
    const { client, model } = await startWith(400, (n) => ({ desk: n % 40, price: n, size: (n * 7) % 400 }));
    const queries = range(40).flatMap((n) => [
      { where: { desk: n } },
      { offset: 10 * n },
      { where: { price: { $gte: 10 * n, $lt: 10 * n + 10 } } },
      { where: { size: { $gte: 10 * n, $lt: 10 * n + 10 } } },
      { where: { size: { $gte: n } } },
    ]);
    const handles = await Promise.all(
      queries.map((query) => openQuery(client, 'orders/*', { ...query, orderBy: BY_PRICE, limit: 10 })),
    );
    const { onChange } = Cursor.prototype;
    afterTest(() => (Cursor.prototype.onChange = onChange));
    let offers = 0;
    Cursor.prototype.onChange = function (...change) {
      offers++;
      onChange.apply(this, change);
    };
    await model.set('orders/205', { desk: 5, price: 206.5, size: 236 });
    assert.equal(offers, 4);
    for (const handle of handles.filter((_handle, index) => index % 20 < 5)) await model.shownBy(handle);
  });
});
