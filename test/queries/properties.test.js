import assert from 'node:assert/strict';
import { isDeepStrictEqual } from 'node:util';
import { sortKeyOf } from '../../dist/server/features/queries/index/sort-key.js';
import { SortedSlots } from '../../dist/server/features/queries/index/sorted-slots.js';
import { canonicalText, compareValues } from '../../dist/protocol/value-order.js';
import { SeededRandom } from '../faults/seeded-random.js';
import { connect, startNode } from '../support/nodes.js';
import { fc, SEED } from '../support/random.js';
import { onEachTopology } from '../support/topologies.js';
import { answer, compare } from './reference.js';
import { becomes, Model, openQuery, range, resultOf } from './support.js';

const STRINGS = ['', 'a', 'a\0', 'ab', 'abcdefg', 'abcdefgh', 'abcdefgi', 'aé', 'aéz', 'b', '\uFF61', '\u{1F600}'];
const NUMBERS = [NaN, -Infinity, -1.5, 0, 1, 2, 3, 2 ** 53, 2n ** 53n + 1n, 2n ** 63n, 1e305, 1e306, Infinity];
const OTHERS = [null, false, true, new Date(-1000), new Date(0), new Date(1), Buffer.of(), Buffer.of(1, 2)];
const CONTAINERS = [[], [1], [1, 'a'], [2, [3]], {}, { x: 1 }, { x: 2, y: 'a' }, { y: [1] }];
const ALL = [...STRINGS, ...NUMBERS, ...OTHERS, ...CONTAINERS];

const small = fc.integer({ min: 0, max: 3 });
const value = fc.oneof({ arbitrary: small, weight: 2 }, fc.constantFrom(...STRINGS), fc.constantFrom(...ALL));
const path = fc.oneof(
  fc.constantFrom('a', 'b'),
  fc.constantFrom('a', 'b', 'c', 'c.x', 'c.y[0]', 'l', 'l[0]', 'l[1]', ''),
);
const record = fc.oneof(
  {
    weight: 12,
    arbitrary: fc.record(
      { a: value, b: value, c: fc.constantFrom(...CONTAINERS), l: fc.array(small, { maxLength: 3 }) },
      { requiredKeys: [], noNullPrototype: true },
    ),
  },
  value,
);

const single = (key, operand) => fc.tuple(key, operand).map((entry) => Object.fromEntries([entry]));
const merged = (part, maxLength) => fc.array(part, { minLength: 1, maxLength }).map((all) => Object.assign({}, ...all));
const rangeOperator = fc.oneof(
  { weight: 4, arbitrary: single(fc.constantFrom('$gt', '$gte', '$lt', '$lte'), value) },
  single(fc.constant('$prefix'), fc.constantFrom(...STRINGS)),
);
const operator = fc.oneof(
  rangeOperator,
  single(fc.constantFrom('$eq', '$ne', '$contains'), value),
  single(fc.constantFrom('$in', '$nin'), fc.array(value, { maxLength: 5 })),
  single(fc.constant('$exists'), fc.boolean()),
  single(fc.constant('$not'), rangeOperator),
);
const { filter } = fc.letrec((tie) => ({
  filter: fc.oneof(
    { maxDepth: 2 },
    { weight: 2, arbitrary: single(path, merged(operator, 2)) },
    { weight: 2, arbitrary: single(path, merged(rangeOperator, 2)) },
    single(path, small),
    fc.constant({}),
    merged(tie('filter'), 2),
    single(fc.constantFrom('$and', '$or'), fc.array(tie('filter'), { maxLength: 3 })),
    single(fc.constant('$not'), tie('filter')),
  ),
}));
const orderBy = fc.array(fc.tuple(path, fc.constantFrom('asc', 'desc')), { maxLength: 2 });
const place = { offset: fc.oneof(fc.constant(0), fc.nat(12)), limit: fc.nat(6) };
const select = fc.oneof({ weight: 3, arbitrary: fc.constant(undefined) }, fc.array(path, { maxLength: 2 }));
const query = fc.record({ where: filter, orderBy, select, ...place });
/** Enough windows on one order and one range to be found through a tree. */
const family = fc.tuple(path, orderBy).chain(([key, order]) => {
  const where = single(fc.constant(key), merged(rangeOperator, 2));
  return fc.array(fc.record({ where, orderBy: fc.constant(order), ...place }), { minLength: 10, maxLength: 12 });
});

const number = fc.nat(23);
const operation = fc.oneof(
  { weight: 3, arbitrary: fc.record({ op: fc.constant('set'), path, value }) },
  fc.record({ op: fc.constant('remove'), path: path.filter(Boolean) }),
  fc.record({ op: fc.constant('increment'), path }),
  fc.record({ op: fc.constant('insert'), path: fc.constantFrom('l', 'c', 'c.y'), item: small, index: small }),
  fc.record({ op: fc.constant('pull'), path: fc.constantFrom('l', 'c'), item: small }),
);
const write = fc.oneof(
  { weight: 2, arbitrary: fc.tuple(fc.constant('set'), number, record) },
  { weight: 4, arbitrary: fc.tuple(fc.constant('patch'), number, fc.array(operation, { minLength: 1, maxLength: 2 })) },
  fc.tuple(fc.constant('delete'), number),
);
const round = fc.record({
  writes: fc.array(write, { minLength: 1, maxLength: 5 }),
  updates: fc.array(fc.tuple(fc.nat(), fc.oneof(query, fc.record(place))), { maxLength: 2 }),
});

describe('the order of values', () => {
  it('is that of the reference, and neither sort keys nor canonical texts contradict it', () => {
    const values = [undefined, -0, 2 ** 63, { y: 'a', x: 2 }, 'a\x7f', 'a\x7fz', ...ALL];
    for (const [a, b] of values.flatMap((one) => values.map((other) => [one, other]))) {
      const order = Math.sign(compare(a, b));
      assert.equal(Math.sign(compareValues(a, b)) + 0, order + 0, `${canonicalText(a)} and ${canonicalText(b)}`);
      assert.equal(canonicalText(a) === canonicalText(b), order === 0);
      assert.ok(Number.isFinite(sortKeyOf(a)));
      if (order <= 0) assert.ok(sortKeyOf(a) <= sortKeyOf(b), `${canonicalText(a)} and ${canonicalText(b)}`);
    }
  });
});

describe('sorted slots', () => {
  it('keep their order and ranks while they grow and shrink, and free their memory', () => {
    const random = new SeededRandom(SEED, 'queries');
    const keys = range(3000).map(() => random.between(0, 400));
    const order = { keyOf: (slot) => keys[slot], compare: (a, b) => keys[a] - keys[b] || a - b };
    let bytes = 0;
    const slots = new SortedSlots(order, (growth) => (bytes += growth));
    const expected = new Set();
    for (const share of [0.9, 0.05, 0.6, 0]) {
      for (const slot of keys.keys()) {
        const isIn = random.between(0, 999) < 1000 * share;
        if (isIn) slots.add(slot);
        else slots.delete(slot, slot);
        expected[isIn ? 'add' : 'delete'](slot);
        if (slot % 500 < 499) continue;
        const sorted = [...expected].sort(order.compare);
        assert.deepEqual(slots.slice(0, slots.size), sorted);
        for (let rank = 0; rank < sorted.length; rank += 97) {
          assert.deepEqual(slots.slice(rank, rank + 1), [sorted[rank]]);
          assert.equal(
            slots.rankOf(keys[sorted[rank]], (other) => other < sorted[rank]),
            rank,
          );
        }
      }
    }
    assert.equal(bytes, 0);
  });
});

/** The writes go to one node, and a watch there gives the states that the records have had. */
async function checkRandomQueries({ near, far }, numRuns) {
  const [reader, writer] = [await connect(near, { token: 'ada' }), await connect(far, { token: 'bo' })];
  let run = 0;
  const scenario = fc.record({
    records: fc.array(record, { minLength: 16, maxLength: 16 }),
    queries: fc.array(query, { minLength: 6, maxLength: 6 }),
    family,
    rounds: fc.array(round, { minLength: 6, maxLength: 6 }),
  });
  const property = fc.asyncProperty(scenario, async ({ records, queries, family: relatives, rounds }) => {
    const prefix = `run${run++}`;
    const selector = `${prefix}/*`;
    await Promise.all(records.map((each, n) => writer.records.set(`${prefix}/${n}`, each)));
    const current = new Map();
    const states = [];
    const watch = reader.records.watch(selector, (each, { name, version }) => {
      if (version === 0) current.delete(name);
      else current.set(name, { name, value: each, version });
      states.push([...current.values()]);
    });
    await watch.ready;
    states.splice(0, states.length - 1);
    const handles = await Promise.all([...queries, ...relatives].map((each) => openQuery(reader, selector, each)));
    try {
      for (const { writes, updates } of rounds) {
        const written = writes.map(([method, n, body]) =>
          writer.records[method](`${prefix}/${n}`, body).catch(({ code }) => assert.equal(code, 'INVALID_VALUE')),
        );
        await Promise.all([...written, ...updates.map(([n, changes]) => handles[n % handles.length].update(changes))]);
        const found = await reader.records.find(selector, queries[0]);
        assert.deepEqual(found, answer(current.values(), queries[0]));
        for (const handle of handles) await becomes(() => resultOf(handle), answer(current.values(), handle.query));
      }
      for (const { notices } of handles) {
        let moment = 0;
        for (const notice of notices) {
          while (!isDeepStrictEqual(resultOf(notice), answer(states[moment], notice.query))) {
            assert.ok(++moment < states.length, 'A window showed a state that the records never had');
          }
        }
      }
    } finally {
      for (const handle of [watch, ...handles]) handle.close();
    }
  });
  await fc.assert(property, { numRuns, endOnFailure: true });
  assert.deepEqual(reader.errors, []);
}

describe('random queries under random writes', () => {
  it('show what a sort of all records gives, at some moment and in the end', async () => {
    const node = await startNode();
    await checkRandomQueries({ near: node, far: node }, 2);
  });
});

onEachTopology('random queries under random writes', (start) => {
  it('show what a sort gives in many runs @slow', async function () {
    this.timeout(120_000);
    await checkRandomQueries(await start(), 20);
  });

  it('end right on thousands of records, when they open and scroll under writes @slow', async function () {
    this.timeout(120_000);
    const COUNT = 6000;
    const { near, far } = await start();
    const random = new SeededRandom(SEED, 'queries');
    const below = (limit) => random.between(0, limit - 1);
    const order = () => ({ desk: below(3), price: below(500), size: below(1000) });
    const model = await new Model(await connect(far, { token: 'bo' })).fill('orders', COUNT, order);
    const reader = await connect(near, { token: 'ada' });
    const filters = [
      () => ({}),
      () => ({ desk: below(3) }),
      () => ({ price: { $gte: below(500) } }),
      () => ({ size: { $gt: below(1000) } }),
      () => ({ size: { $gte: 995 } }),
      () => ({ $or: [{ size: { $lt: below(300) } }, { desk: 2 }] }),
    ];
    const offset = () => [0, below(30), below(COUNT / 2), below(COUNT)][below(4)];
    const handles = [];
    for (const _ of range(4)) {
      const opened = [...filters, ...filters].map((where) =>
        openQuery(reader, 'orders/*', { where: where(), orderBy: [['price', 'desc']], offset: offset(), limit: 20 }),
      );
      for (const _burst of range(10)) {
        const updates = handles.filter(() => below(8) === 0).map((handle) => handle.update({ offset: offset() }));
        const names = range(60).map(() => `orders/${below(COUNT + 500)}`);
        await Promise.all(names.map((name) => (below(8) === 0 ? model.delete(name) : model.set(name, order()))));
        await Promise.all(updates);
      }
      handles.push(...(await Promise.all(opened)));
    }
    for (const handle of handles) await model.shownBy(handle);
  });
});

describe('changes that take many slices to reach all indexes and windows @slow', () => {
  it('leave the queries right that open, scroll and close in the middle of them', async function () {
    this.timeout(120_000);
    const COUNT = 24;
    const node = await startNode();
    const random = new SeededRandom(SEED, 'queries');
    const below = (limit) => random.between(0, limit - 1);
    const prefix = range(150).map(() => ({ b: 1, a: 2 }));
    const order = () => ({ list: below(8), desk: below(2), price: below(9), size: below(100) });
    const [writer, reader] = [await connect(node), await connect(node)];
    // The model has only the last item of each list, which gives the same order at less cost.
    const set = (name, fields) => writer.records.set(name, { ...fields, list: [...prefix, fields.list] });
    const records = { set, delete: (name) => writer.records.delete(name) };
    const model = await new Model({ records }).fill('orders', COUNT, order);
    const filters = [
      () => ({}),
      () => ({ desk: below(2) }),
      () => ({ size: { $gt: 30 } }),
      () => ({ $or: [{ size: { $lt: below(100) } }, { desk: 1 }] }),
    ];
    const sorted = (field) => [field, below(2) ? 'asc' : 'desc'];
    const handles = [];
    async function openOne() {
      // Half of the windows share one index, and so are found through a tree.
      const isShared = below(2) === 0;
      const orderBy = isShared
        ? ['list']
        : ['list', ...['price', 'size', 'desk'].filter(() => below(3) > 0)].map(sorted);
      const where = filters[isShared ? 2 : below(filters.length)]();
      handles.push(
        await openQuery(reader, 'orders/*', { where, orderBy, offset: below(8), limit: 6, select: ['size'] }),
      );
    }
    await Promise.all(range(40).map(openOne));
    for (const _ of range(12)) {
      const names = range(6).map(() => `orders/${below(COUNT)}`);
      await Promise.all(names.map((name) => (below(6) === 0 ? model.delete(name) : model.set(name, order()))));
      const pending = [];
      for (const closing of handles.splice(0, 4)) {
        closing.close();
        const scrolled = handles.filter(() => below(4) === 0);
        pending.push(openOne(), ...scrolled.map((handle) => handle.update({ offset: below(8) })));
        // A round trip lets the node run a few slices.
        await reader.records.get('other/a');
      }
      await Promise.all(pending);
      for (const handle of handles) await model.shownBy(handle);
    }
    assert.deepEqual(reader.errors, []);
  });
});
