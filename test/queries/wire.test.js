import assert from 'node:assert/strict';
import { cutOff, LOGINS, startPair } from '../edge/tiers.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { connectRaw, frame, message } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { openJson } from '../transports/json-client.js';
import { becomes, connectThroughProxy, gaugeOf, Model, namesOf, openQuery, range, resultOf } from './support.js';

const BY_PRICE = [['price', 'asc']];
const TEXT = 'x'.repeat(1000);

async function startWith(count, options) {
  const node = await startNode(options);
  return {
    node,
    model: await new Model(await connect(node)).fill('orders', count, (price) => ({ price, text: TEXT })),
  };
}

describe('a query on the wire', () => {
  it('is sent the same bytes as any equal one: deltas for rows that stay, and only the new rows', async () => {
    const { node, model } = await startWith(10);
    const hello = { capabilities: ['queries'] };
    const [one, other] = [await connectRaw(node, hello), await connectRaw(node, hello)];
    one.send('Query', 1, 'orders/*', { where: { text: TEXT, price: { $gte: 0 } }, orderBy: BY_PRICE, limit: 4 });
    other.send('Query', 7, 'orders/*', { limit: 4, orderBy: ['price'], where: { price: { $gte: 0 }, text: TEXT } });
    const [[, , window]] = [await one.next('Rows'), await other.next('Rows')];
    assert.equal(await gaugeOf(node, 'millrace_query_windows'), 1);

    await model.set('orders/1', { price: 2.5, text: TEXT });
    const keep = (place) => [0, place, 1];
    const patch = [2, 1, 2, 0, ['price'], 2.5, null];
    const moved = [window, 1, 2, 10, ...keep(0), ...keep(2), ...patch, ...keep(3)];
    assert.deepEqual([await one.next('RowsChanged'), await other.next('RowsChanged')], [moved, moved]);

    one.send('UpdateQuery', 2, 1, { orderBy: BY_PRICE, offset: 1, limit: 4 }, true);
    const [id, updateId, , base, , count, ...edits] = await one.next('Rows');
    assert.deepEqual([id, updateId, base, count], [1, 2, 2, 10]);
    assert.deepEqual(edits, [0, 1, 3, 1, 'orders/4', 1, { price: 4, text: TEXT }]);
  });

  it('works as JSON', async () => {
    const { node, model } = await startWith(3);
    const json = await openJson(node);
    const next = async (type) => {
      const [name, ...fields] = await json.next();
      return name === type ? fields : next(type);
    };
    json.send('Hello', { capabilities: ['queries'] });
    json.send('Query', 1, 'orders/*', { orderBy: [['price', 'desc']], limit: 1, select: ['price'] });
    const [, , window, ...rest] = await next('Rows');
    assert.deepEqual(rest, [0, 1, 3, 1, 'orders/2', 1, { price: 2 }]);
    assert.deepEqual(await next('Ok'), [1]);
    await model.delete('orders/2');
    assert.deepEqual(await next('RowsChanged'), [window, 1, 2, 2, 1, 'orders/1', 1, { price: 1 }]);
    json.send('Find', 2, 'orders/*', { limit: 1, select: [] });
    assert.deepEqual(await next('Ok'), [2, 2, 'orders/0', 1, {}]);
  });

  it('is refused to a peer that has not listed the capability', async () => {
    const raw = await connectRaw(await startNode());
    raw.send('Query', 1, 'orders/*', {});
    assert.match((await raw.next('Fail')).join(), /^1,INVALID_MESSAGE,.*"queries"/);
  });

  it('serves two handles of one client that share a window, and one after the other has closed', async () => {
    const { node, model } = await startWith(3);
    const client = await connect(node);
    const handles = [await openQuery(client, 'orders/*'), await openQuery(client, 'orders/*')];
    for (const handle of handles.toReversed()) {
      await model.set('orders/0', { price: handles.length });
      for (const each of handles) await model.shownBy(each);
      handles.pop();
      handle.close();
    }
    await until(async () => (await gaugeOf(node, 'millrace_query_windows')) === 0);
  });

  it('with everyMs gets the first change at once and the rest later, while a newcomer and an update do not wait', async () => {
    const { node, model } = await startWith(3);
    const query = { orderBy: BY_PRICE, everyMs: 60_000 };
    const paced = await openQuery(await connect(node), 'orders/*', query);
    await model.set('orders/0', { price: 10 });
    await model.shownBy(paced);
    const shown = resultOf(paced);
    await model.set('orders/0', { price: 11 });
    await model.delete('orders/1');
    const newcomer = await openQuery(await connect(node), 'orders/*', query);
    assert.deepEqual([resultOf(newcomer), resultOf(paced)], [model.answer(query), shown]);

    await Promise.all([paced.update({ everyMs: 50 }), newcomer.update({ everyMs: 50 })]);
    const [began, before] = [performance.now(), paced.notices.length];
    for (const price of range(100)) await model.set('orders/0', { price });
    const late = await openQuery(await connect(node), 'orders/*', paced.query);
    await model.set('orders/0', { price: -1 });
    for (const handle of [paced, newcomer, late]) await model.shownBy(handle);
    assert.ok(paced.notices.length - before <= 1 + (performance.now() - began) / 50);
  });
});

describe('a query whose reader stops reading', function () {
  this.timeout(60_000);

  it('skips to the current window on the same connection, also if it has scrolled meanwhile @slow', async () => {
    const { node, model } = await startWith(10, { limits: { unsentBytes: 2 ** 21 } });
    const slow = await connectThroughProxy(node);
    const query = { orderBy: BY_PRICE, limit: 3 };
    const [still, scrolled] = [await openQuery(slow, 'orders/*', query), await openQuery(slow, 'orders/*', query)];
    const healthy = await openQuery(await connect(node), 'orders/*', query);
    slow.proxy.stall('down');
    for (const n of range(400)) await model.set('orders/1', { price: 1, text: String(n % 10).repeat(100_000) });
    await model.shownBy(healthy);
    const updated = scrolled.update({ offset: 1 });
    await until(async () => (await gaugeOf(node, 'millrace_query_windows')) === 2);
    slow.proxy.restore();
    await updated;
    await model.delete('orders/2');
    for (const handle of [still, scrolled]) await model.shownBy(handle);
    assert.ok(still.notices.length < 200);
    assert.deepEqual([slow.statuses, slow.errors], [['open'], []]);
  });

  it('holds up nobody while all records are rewritten under 1,000 windows, and all end right @slow', async () => {
    const [COUNT, DESKS] = [20_000, 500];
    const node = await startNode({ limits: { queryBytes: 48 * 2 ** 20 } });
    const order = (round) => (n) => ({ desk: (n + round) % DESKS, price: (n * 7919 * round) % 10_007 });
    const model = await new Model(await connect(node)).fill('orders', COUNT, order(1));
    const [slow, healthy] = [await connectThroughProxy(node), await connect(node)];
    const queries = range(DESKS).flatMap((n) => [{ where: { desk: n } }, { offset: 40 * n }]);
    const open = (client) =>
      Promise.all(queries.map((query) => openQuery(client, 'orders/*', { ...query, orderBy: BY_PRICE, limit: 10 })));
    const [stalled, served] = [await open(slow), await open(healthy)];
    slow.proxy.stall('down');
    for (const round of [2, 3]) await model.fill('orders', COUNT, order(round));
    const all = model.answer({ orderBy: BY_PRICE, limit: COUNT }).rows;
    const expected = queries.map(({ where, offset = 0 }) => {
      const rows = where ? all.filter(({ value }) => value.desk === where.desk) : all;
      return { rows: rows.slice(offset, offset + 10), count: rows.length };
    });
    await becomes(() => served.map(resultOf), expected);
    slow.proxy.restore();
    await becomes(() => stalled.map(resultOf), expected);
    assert.deepEqual([slow.statuses, slow.errors, healthy.errors], [['open'], [], []]);
  });
});

describe('a query that is interrupted', () => {
  it('keeps its rows, stale, until the new ones replace them in one step, and an update waits for that', async () => {
    const { node, model } = await startWith(6);
    const client = await connectThroughProxy(node);
    const top = await openQuery(client, 'orders/*', { orderBy: BY_PRICE, limit: 3 });
    const { rows } = top;
    client.proxy.refuse();
    await until(() => top.status === 'stale');
    await model.delete('orders/0');
    await model.set('orders/3', { price: 3.5, text: TEXT });
    const updated = top.update({ limit: 4 });
    assert.equal(top.rows, rows);
    client.proxy.restore();
    await updated;
    await becomes(() => top.statuses, ['live', 'stale', 'live']);
    assert.deepEqual([resultOf(top), top.notices.length], [model.answer(top.query), 2]);
    assert.deepEqual([top.notices[1].added, top.notices[1].removed], [['orders/3', 'orders/4'], ['orders/0']]);
    assert.equal(top.rows[0], rows[1]);
  });

  it('on an edge that has only a part of a commit is stale, and answers nothing until it has the rest @slow', async () => {
    const { edge, near, far } = await startPair({ ...LOGINS, limits: { outageMs: 1000 } });
    const total = await openQuery(near, 'orders/*', { limit: 0 });
    const events = await collect(near, 'news');
    edge.link.inject(frame(message('Begin'), { isMasked: false }));
    await far.records.set('orders/debit', -1);
    // The edge holds a group's messages back for a second, and then handles them as they come.
    await until(() => (far.events.emit('news', 0), events.data.length > 0));
    await assert.rejects(near.records.find('orders/*', { limit: 0 }), { code: 'UNAVAILABLE' });
    await until(() => total.status === 'stale');
    await far.records.set('orders/credit', 1);
    edge.link.inject(frame(message('End'), { isMasked: false }));
    assert.equal((await near.records.find('orders/*', { limit: 0 })).count, 2);
    await until(() => total.status === 'live');
    assert.deepEqual(
      total.notices.map(({ count }) => count),
      [0, 2],
    );
  });

  it('on an edge that has lost its origin is stale, and then has all that it missed', async () => {
    const { edge, near, far } = await startPair({ limits: { outageMs: 100 } });
    const model = await new Model(far).fill('orders', 5, (price) => ({ price }));
    const top = await openQuery(near, 'orders/*', { orderBy: BY_PRICE, limit: 3 });
    await cutOff(edge);
    await until(() => top.status === 'stale');
    await assert.rejects(near.records.find('orders/*'), { code: 'UNAVAILABLE' });
    await Promise.all([
      model.delete('orders/0'),
      model.set('orders/4', { price: 0 }),
      model.set('orders/9', { price: 1 }),
    ]);
    assert.deepEqual(namesOf(top), ['orders/0', 'orders/1', 'orders/2']);
    edge.link.restore();
    await until(() => top.status === 'live');
    assert.deepEqual([resultOf(top), top.notices.length], [model.answer(top.query), 2]);
  });
});
