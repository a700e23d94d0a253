import assert from 'node:assert/strict';
import { encodeData } from '../../dist/protocol/values.js';
import { CheckedPatch } from '../../dist/server/features/records/value/checked-patch.js';
import { RecordValue } from '../../dist/server/features/records/value/record-value.js';
import { outcomes, range } from '../records/support.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { onEachTopology } from '../support/topologies.js';

const KEYS = 20_000;
const increments = (count) => range(count).map((index) => ({ op: 'increment', path: `k${index * 7}` }));

onEachTopology('a long patch to a large record @slow', (start) => {
  it('lets other writes go first, and is applied once, in its order, to the state that they leave', async () => {
    const { near, far } = await start();
    const [ada, bob] = [await connect(near, { token: 'ada' }), await connect(far, { token: 'bob' })];
    const value = Object.fromEntries(range(KEYS).map((index) => [`k${index}`, 0]));
    await Promise.all([ada.records.set('large', value), ada.records.set('other', value)]);

    const order = [];
    const long = ada.records.patch('large', increments(2000)).then(() => order.push('long'));
    await Promise.all([long, ada.records.set('small', 1).then(() => order.push('small'))]);
    assert.deepEqual(order, ['small', 'long']);

    const progress = { isOver: false, writes: 0 };
    const writing = (async () => {
      for (; !progress.isOver; progress.writes++) await bob.records.patch('large', increments(1));
    })();
    const results = await outcomes([
      ada.records.patch('large', increments(2000)),
      ada.records.patch('large', [...increments(2000), { op: 'test', path: 'k1', value: 'other' }]),
      ada.records.patch('large', [{ op: 'test', path: 'k7', value: 2 }]),
      ada.transaction((tx) => ['large', 'other'].forEach((name) => tx.patch(name, increments(2000)))),
    ]);
    progress.isOver = true;
    await writing;
    assert.deepEqual(
      results.map((result) => (typeof result === 'number' ? 'stored' : result)),
      ['stored', 'CONFLICT', 'stored', undefined],
    );
    const [large, other] = [(await bob.records.get('large')).value, (await bob.records.get('other')).value];
    assert.deepEqual([large.k0, large.k7, large.k13993, large.k14000, other.k7], [3 + progress.writes, 3, 3, 0, 1]);
  });
});

describe('costly transactions @slow', () => {
  const value = Object.fromEntries(range(KEYS).map((index) => [`k${index}`, 0]));
  const names = range(8).map((n) => `large/${n}`);

  it('of one client are prepared one at a time, whatever their sizes', async () => {
    const client = await connect(await startNode());
    await Promise.all(names.map((name) => client.records.set(name, value)));
    const order = [];
    const patch = (some, count) =>
      client
        .transaction((tx) => some.forEach((name) => tx.patch(name, increments(count))))
        .then(() => order.push(count));
    await Promise.all([patch(names.slice(0, 4), 2400), ...names.slice(4).map((name, n) => patch([name], 300 + n))]);
    assert.deepEqual([order[0], order.slice(1).sort((a, b) => a - b)], [2400, [300, 301, 302, 303]]);
    for (const name of names) assert.equal((await client.records.get(name)).value.k7, 1);
  });

  it('let other writes go first while their records are put together from stored patches', async () => {
    const data = temporaryFolder();
    const first = await startNode({ data });
    const writer = await connect(first);
    await Promise.all(names.map((name) => writer.records.set(name, value)));
    for (const name of names) await writer.records.patch(name, increments(1500));
    writer.close();
    await first.close();

    const client = await connect(await startNode({ data }));
    const order = [];
    const replace = (some) =>
      client.transaction((tx) => some.forEach((name) => tx.set(name, 1))).then(() => order.push(some[0]));
    await Promise.all([replace(names), replace(['small'])]);
    assert.deepEqual(order, ['small', names[0]]);
    for (const name of names) assert.deepEqual(await client.records.get(name), { value: 1, version: 3 });
  });
});

describe('a large operand that a patch only stores', () => {
  const LIMITS = { valueBytes: 2 ** 20, depth: 64, operations: 10_000 };
  const maps = (count) => range(count).map(() => ({}));
  const patchWith = (operand) =>
    Buffer.concat([0, ['a'], operand, 3, ['b'], operand, null].map((field) => Buffer.from(encodeData(field))));

  it('is not decoded, which no slice could interrupt', () => {
    const body = patchWith(maps(300_000));
    const before = process.memoryUsage().heapUsed;
    const patch = CheckedPatch.decode(body, LIMITS);
    // Decoded, the maps take over 30 MB.
    assert.ok(process.memoryUsage().heapUsed - before < 4_000_000);
    assert.equal(patch.applyTo(undefined).decoded.b[0].length, 300_000);
  });

  it('is still in the value that a rule sees', () => {
    const before = new RecordValue(Buffer.from(encodeData({ c: 1 })));
    assert.deepEqual(before.decoded, { c: 1 });
    const after = CheckedPatch.decode(patchWith(maps(3000)), LIMITS).applyTo(before);
    assert.deepEqual(after.decoded, { c: 1, a: maps(3000), b: [maps(3000)] });
  });
});

describe('a test or a pull on a large value', () => {
  const LIMITS = { valueBytes: 2 ** 20, depth: 64, operations: 10_000 };
  const [INCREMENT, PULL, TEST, CONTAINS] = [2, 4, 5, 7];
  const maps = range(300_000).map(() => ({}));
  const encode = (...fields) => Buffer.concat(fields.map((field) => Buffer.from(encodeData(field))));
  const valueOf = (value) => new RecordValue(encode(value));

  function stepsOf(before, ...fields) {
    const work = CheckedPatch.decode(encode(...fields), LIMITS).applying(valueOf(before));
    let [step, steps] = [work.next(), 1];
    for (; !step.done; steps++) step = work.next();
    assert.ok(steps > 15, `${steps} steps`);
    return step.value.decoded;
  }

  it('takes many steps', () => {
    assert.equal(stepsOf([maps, 2], TEST, [], [maps, 2]).length, 2);
    assert.equal(stepsOf([...maps, 1], CONTAINS, [], 1).at(-1), 1);
    assert.deepEqual(stepsOf([maps, 2], PULL, [], maps), [2]);
    assert.deepEqual(stepsOf([...maps, 1], PULL, [], {}), [1]);
    assert.throws(() => stepsOf([maps, 2], TEST, [], [maps, 3]), { code: 'CONFLICT' });
    assert.throws(() => stepsOf(maps, INCREMENT, [], 1), { code: 'INVALID_VALUE' });
  });

  it('does so too once a patch has searched so often that it decodes the items', () => {
    const pulls = range(8).flatMap((n) => [PULL, [], n]);
    assert.deepEqual(
      new Set(
        stepsOf(
          range(300_000).map((n) => n % 9),
          ...pulls,
        ),
      ),
      new Set([8]),
    );
    const large = { list: maps, text: 'x'.repeat(3000) };
    const twin = { text: large.text, list: [{}] };
    assert.deepEqual(stepsOf([large, twin], ...pulls, PULL, [], twin), [large]);
  });
});
