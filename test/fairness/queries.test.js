import assert from 'node:assert/strict';
import { becomes, gaugeOf, Model, openQuery, range } from '../queries/support.js';
import { connect, startNode } from '../support/nodes.js';
import { onEachTopology } from '../support/topologies.js';

const FIELDS = range(40).map((n) => `f${n}`);
const RECORDS = 200;
const valueOf = (n) => Object.fromEntries(FIELDS.map((field) => [field, n]));

/** No index serves these filters, and nearly every record meets all of their conditions. */
function openCostly(client, count) {
  const whereOf = (n) => Object.fromEntries(FIELDS.map((field) => [field, { $nin: [n, -1] }]));
  return Promise.all(
    range(count).map((n) => openQuery(client, 'orders/*', { where: whereOf(n), orderBy: ['f0'], limit: 5 })),
  );
}

onEachTopology('a commit that costly filters take long over @slow', (start) => {
  it('lets other writes and the queries of other selectors go first, and is then shown whole', async () => {
    const { near, far } = await start();
    const [writer, reader] = [await connect(near, { token: 'ada' }), await connect(far, { token: 'bob' })];
    await new Model(writer).fill('orders', RECORDS, valueOf);
    const costly = await openCostly(reader, 500);
    const cheap = await openQuery(reader, 'other/*', {});
    const shown = (handle) =>
      new Promise((resolve) => handle.subscribe((rows) => rows[0]?.value.f0 >= 1000 && resolve()));

    const order = [];
    const waits = Object.entries({ costly: costly[0], cheap }).map(([key, each]) =>
      shown(each).then(() => order.push(key)),
    );
    await writer.transaction((tx) => range(RECORDS).forEach((n) => tx.set(`orders/${n}`, valueOf(2000 - n))));
    await writer.records.set('other/a', valueOf(1000));
    await Promise.all([...waits, ...costly.filter(({ rows }) => rows[0].version === 1).map(shown)]);

    assert.deepEqual(order, ['cheap', 'costly']);
    const firstValues = new Set(costly.flatMap(({ notices }) => notices.map(({ rows }) => rows[0].value.f0)));
    assert.deepEqual(
      [...firstValues].filter((n) => n > 1),
      [2001 - RECORDS],
    );
  });
});

describe('changes that come faster than filters take them @slow', () => {
  it('are dropped past a limit, and the queries are stale until the records have been read again', async () => {
    const node = await startNode();
    const model = await new Model(await connect(node)).fill('orders', 20, valueOf);
    const costly = await openCostly(await connect(node), 500);
    const padding = (n) => String(n % 10).repeat(10_000);
    for (let n = 0; n < 6000; n += 200) {
      const numbers = range(200).map((index) => n + index);
      await Promise.all(
        numbers.map((each) =>
          model.set(`orders/${each % 20}`, { ...valueOf(each), padding: padding(Math.floor(each / 20)) }),
        ),
      );
    }
    assert.ok((await gaugeOf(node, 'millrace_query_bytes')) < 48 * 2 ** 20);
    for (const handle of [costly[0], costly.at(-1)]) await model.shownBy(handle);
    assert.ok(costly[0].statuses.includes('stale'));
  });
});

describe('the rows that the queries of a connection may show', () => {
  it('count against limits.connectionBytes', async () => {
    const client = await connect(await startNode());
    const open = (offset) => client.records.query('orders/*', { offset, limit: 10_000 });
    const handles = range(27).map(open);
    await Promise.all(handles.map(({ ready }) => ready));
    await assert.rejects(open(27).ready, { code: 'LIMIT_EXCEEDED', message: /limits.connectionBytes/ });
    handles[0].close();
    await open(27).ready;
  });
});

describe('a query on a field with a long value', () => {
  it('keeps it without decoding it, and takes it in while other writes go on', async () => {
    const node = await startNode();
    const client = await connect(node);
    const where = { tags: { $contains: { id: 7 } } };
    const long = await openQuery(client, 'orders/*', { where, limit: 0 });
    const other = await openQuery(client, 'other/*', {});
    const order = [];
    long.subscribe(() => long.count > 0 && order.push('long'));
    other.subscribe((rows) => rows.length > 0 && order.push('other'));
    const tags = [...range(900_000).map(() => ({})), { id: 7 }];
    await client.transaction((tx) => {
      tx.set('orders/a', { tags });
      tx.set('other/a', 1);
    });
    await becomes(() => order, ['other', 'long']);
    // Decoded, the list counts as over 50 MB.
    assert.ok((await gaugeOf(node, 'millrace_query_bytes')) < 12 * 2 ** 20);
  });
});

/**
 * Commits a patch of `orders/0` and then a write under another selector. The other's query must be the first to show it.
 * That query is opened before the costly ones, since a window that opens among many rests for a while.
 */
async function assertOvertaken(client, openCostly, patch) {
  const other = await openQuery(client, 'other/*', {});
  const [handle] = await Promise.all(openCostly());
  const order = [];
  handle.subscribe((rows) => rows.some(({ version }) => version > 1) && order.push('costly'));
  other.subscribe((rows) => rows.length > 0 && order.push('other'));
  await client.transaction((tx) => {
    tx.patch('orders/0', patch);
    tx.set('other/a', 1);
  });
  await becomes(() => order, ['other', 'costly']);
}

describe('a small patch that is costly for queries @slow', () => {
  const list = range(330).map(() => ({ b: 1, a: 2 }));
  const move = [{ op: 'set', path: 'f0', value: 9 }];
  async function connectToLists() {
    const client = await connect(await startNode());
    await new Model(client).fill('orders', 4, (n) => ({ ...valueOf(n), list, copy: list }));
    return client;
  }

  it('lets others go first while the record moves in many orders by lists', async () => {
    const client = await connectToLists();
    const directionOf = (n, bit) => ((n >> bit) & 1 ? 'desc' : 'asc');
    const orderOf = (n) => ['list', 'copy', ...FIELDS.slice(0, 5)].map((path, bit) => [path, directionOf(n, bit)]);
    const open = (n) => openQuery(client, 'orders/*', { orderBy: orderOf(n), select: ['f0'] });
    await assertOvertaken(client, () => range(120).map(open), move);
  });

  it('lets others go first while it is compared with many windows of one such order', async () => {
    const client = await connectToLists();
    const query = { orderBy: ['list', 'copy', 'f0'], offset: 1, select: ['f0'] };
    const open = (n) => openQuery(client, 'orders/*', { ...query, limit: 3 + n });
    await assertOvertaken(client, () => range(400).map(open), move);
  });

  it('lets others go first while it makes a large list long and short in turn', async () => {
    const client = await connect(await startNode());
    await client.records.set('orders/0', { list: range(999).map((n) => 'é'.repeat(450) + n) });
    const open = () => [openQuery(client, 'orders/*', { orderBy: ['list'], select: ['none'] })];
    const patch = range(30).flatMap(() => [
      { op: 'insert', path: 'list', item: 1 },
      { op: 'remove', path: 'list[0]' },
    ]);
    await assertOvertaken(client, open, patch);
  });
});
