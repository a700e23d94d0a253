import assert from 'node:assert/strict';
import { outcomeOf } from '../access/support.js';
import { LOGINS } from '../edge/tiers.js';
import { connect, startNode } from '../support/nodes.js';
import { connectRaw } from '../support/raw-client.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { becomes, Model, namesOf, openQuery } from './support.js';

const order = (n) => ({ desk: n % 2 === 0 ? 'fx' : 'rates', price: n });
const BY_DESK = [{ match: 'orders/*', write: true, query: ({ user }) => user.id === 'risk' || { desk: user.id } }];

onEachTopology('the rule for queries', (start) => {
  it('limits rows, counts and offsets to what its filter matches, and grants no read', async () => {
    const { near, far } = await start({ rules: BY_DESK });
    const model = await new Model(await connect(far, { token: 'feed' })).fill('orders', 6, order);
    const [fx, risk] = [await connect(near, { token: 'fx' }), await connect(near, { token: 'risk' })];
    const own = await openQuery(fx, 'orders/*', { orderBy: ['price'], offset: 1 });
    const all = await openQuery(risk, 'orders/*', { orderBy: ['price'], offset: 1 });
    assert.deepEqual([namesOf(own), own.count, all.count], [['orders/2', 'orders/4'], 3, 6]);
    for (const where of [{ desk: 'rates' }, { $not: { desk: 'fx' } }, { $or: [{ desk: 'rates' }, { price: 1 }] }]) {
      assert.deepEqual(await fx.records.find('orders/*', { where }), { rows: [], count: 0 });
    }
    assert.equal(await outcomeOf(fx.records.get('orders/2')), 'DENIED');

    await Promise.all([model.set('orders/9', { desk: 'rates', price: -1 }), model.delete('orders/3')]);
    await model.shownBy(all);
    await fx.records.patch('orders/2', [{ op: 'set', path: 'price', value: 3 }], { ifVersion: own.rows[0].version });
    await until(() => own.rows[0].value.price === 3);
    assert.equal(own.notices.length, 2);
  });
});

describe('the rule for queries', () => {
  async function startWith(rules, options) {
    const node = await startNode({ ...LOGINS, rules, ...options });
    return { node, model: await new Model(node.client()).fill('orders', 6, order) };
  }

  it('lets a row that moves out of reach go without its new value, and sends nothing of hidden writes', async () => {
    const { node, model } = await startWith(BY_DESK);
    const raw = await connectRaw(node, { token: 'fx', capabilities: ['queries'] });
    raw.send('Query', 1, 'orders/*', {});
    const [, , window] = await raw.next('Rows');
    await model.set('orders/1', { desk: 'rates', price: 'secret' });
    await model.set('orders/0', { desk: 'rates', price: 'secret' });
    assert.deepEqual(await raw.next('RowsChanged'), [window, 1, 2, 2, 0, 1, 2]);
    assert.ok(raw.frames.every(({ payload }) => !payload.includes('secret')));
  });

  it('denies for anything but true or a valid filter, and leaves the decision to read where it is left out', async () => {
    const answers = {
      missing: { desk: undefined },
      nested: { $or: [{ desk: { $in: ['fx', undefined] } }] },
      unknown: { desk: { $like: 'f%' } },
      map: new Map(),
      list: [],
      text: 'yes',
      none: undefined,
      no: false,
    };
    const { node } = await startWith([
      { match: 'orders/*', read: true, query: async ({ user }) => answers[user.id] },
      { match: 'open/*', read: true },
      { match: 'shut/*', read: true, query: false },
      { match: 'object/*', read: () => ({}) },
      { match: 'users/:id/*', query: ({ user, params }) => params.id === user.id && {} },
    ]);
    for (const token of Object.keys(answers)) {
      assert.equal(await outcomeOf((await connect(node, { token })).records.find('orders/*')), 'DENIED', token);
    }
    assert.ok(node.logs.some(({ msg }) => /its filter is invalid. "desk" is compared with undefined/.test(msg)));
    const { records } = await connect(node, { token: 'ada' });
    const selectors = ['open/*', 'users/ada/*', 'shut/*', 'object/*', 'users/*/*', 'other/*', '$admin/**'];
    const outcomes = await Promise.all(selectors.map((selector) => outcomeOf(records.find(selector))));
    assert.deepEqual(outcomes, ['allowed', 'allowed', ...Array(5).fill('DENIED')]);
  });

  it('joins the filters of all rules that decide a selector', async () => {
    const { node } = await startWith([
      { match: 'orders/0', query: async () => ({ desk: 'fx' }) },
      { match: 'orders/1', read: () => true },
      { match: 'orders/*', query: () => ({ price: { $gt: 0 } }) },
    ]);
    const found = await (await connect(node, { token: 'ada' })).records.find('orders/*');
    assert.deepEqual(namesOf(found), ['orders/2', 'orders/4']);
  });

  it('is asked again when the login is, and the rows follow its new answer', async () => {
    let answer = { desk: 'fx' };
    const { node } = await startWith([{ match: 'orders/*', query: () => answer }]);
    const own = await openQuery(await connect(node, { token: 'ada' }), 'orders/*', { limit: 2 });
    for (const [next, names] of [
      [{ desk: 'rates' }, ['orders/1', 'orders/3']],
      [true, ['orders/0', 'orders/1']],
    ]) {
      answer = next;
      await node.reauthorize('ada');
      await becomes(() => namesOf(own), names);
    }
    answer = false;
    await node.reauthorize('ada');
    await becomes(() => [own.statuses, own.error?.code], [['live', 'closed'], 'DENIED']);
  });

  it('follows a new token, for a query that shares its window and for one that has been updated @slow', async () => {
    let desk = 'fx';
    const near = await startNode({
      auth: ({ token }) => ({ id: 'ada', desk: token, exp: token === 'fx' ? Date.now() / 1000 + 1.5 : undefined }),
      rules: [{ match: 'orders/*', write: true, query: async ({ user }) => ({ desk: user.desk }) }],
    });
    const model = await new Model(near.client()).fill('orders', 6, order);
    const [moving, staying] = [await connect(near, { token: () => desk }), await connect(near, { token: () => 'fx' })];
    const [shared, scrolled, other] = await Promise.all(
      [moving, moving, staying].map((client) => openQuery(client, 'orders/*', { limit: 2 })),
    );
    desk = 'rates';
    await scrolled.update({ offset: 1 });
    await becomes(() => namesOf(shared), ['orders/1', 'orders/3']);
    await becomes(() => namesOf(scrolled), ['orders/3', 'orders/5']);
    await model.set('orders/2', { desk: 'fx', price: 'secret' });
    await until(() => other.rows[1].value.price === 'secret');
    assert.deepEqual(namesOf(await moving.records.find('orders/*', { limit: 2 })), namesOf(shared));
    assert.doesNotMatch(JSON.stringify([shared.notices, scrolled.notices]), /secret/);
  });
});
