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
