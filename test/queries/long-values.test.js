import assert from 'node:assert/strict';
import { connect, startNode } from '../support/nodes.js';
import { answer } from './reference.js';
import { becomes, namesOf, openQuery, range, resultOf } from './support.js';

const TEXT = 'x'.repeat(9000);
const QUERIES = [
  ...[0, 5, 2.5, 2 ** 40, 'new', TEXT, null, { b: [2], a: 1 }, [1], new Date(5)].map((item) => ({
    where: { 'in.list': { $contains: item } },
  })),
  { where: { 'in.list': [] } },
  { where: { in: {} } },
  { where: { 'in.list': { $gt: [9999] } } },
  { where: { 'in.list': { $lte: [9999] } } },
  { where: { 'in.list[1]': { $contains: 1500 } } },
  { where: { 'in.list[0]': { $exists: true } }, orderBy: ['in.list[0]'] },
  { orderBy: ['in.list'] },
  { orderBy: [['in', 'desc']] },
].map((query) => ({ ...query, select: ['none'] }));

const at = (op, more) => ({ op, path: 'in.list', ...more });
const PATCHES = [
  [at('insert', { item: 'new' })],
  [at('insert', { item: { a: 1, b: [2] } })],
  [at('pull', { item: 5 }), at('pull', { item: 0 })],
  [at('insert', { item: range(3000), index: 1 })],
  [at('insert', { item: TEXT }), at('insert', { item: new Date(5) }), at('insert', { item: 2 ** 40 })],
  [{ op: 'pull', path: 'in.list[1]', item: 1500 }],
  [at('pull', { item: TEXT }), { op: 'increment', path: 'in.list[0]', by: 1.5 }],
  [{ op: 'remove', path: 'in.list[1]' }, ...range(900).map((item) => at('pull', { item }))],
  [{ op: 'set', path: 'in', value: { list: [null, ...range(20_000)] } }],
  [at('set', { value: [] })],
  [at('set', { value: range(1200).map((n) => n % 6) })],
  [at('remove')],
];

describe('queries on lists and objects that grow long and short again', () => {
  it('follow each patch, and agree with queries that start afterwards', async () => {
    const client = await connect(await startNode());
    const lists = { a: range(998), b: [], c: [[1], 5], d: range(2000).toReversed(), e: [10_000] };
    const records = new Map();
    async function write(id, change) {
      for (const prefix of ['live', 'late']) await change(`${prefix}/${id}`);
      records.set(id, await client.records.get(`live/${id}`));
    }
    const expected = (prefix, query) =>
      answer(
        [...records].map(([id, record]) => ({ name: `${prefix}/${id}`, ...record })),
        query,
      );

    for (const [id, list] of Object.entries(lists))
      await write(id, (name) => client.records.set(name, { in: { list } }));
    const handles = await Promise.all(QUERIES.map((query) => openQuery(client, 'live/*', query)));
    for (const [index, patch] of PATCHES.entries()) {
      await write('a', (name) => client.records.patch(name, patch));
      for (const handle of handles) await becomes(() => resultOf(handle), expected('live', handle.query));
      if (index !== 4) continue;
      assert.deepEqual(namesOf(handles.at(-2)), ['live/b', 'live/e', 'live/c', 'live/a', 'live/d']);
      for (const query of QUERIES)
        assert.deepEqual(await client.records.find('late/*', query), expected('late', query));
    }
  });
});
