import assert from 'node:assert/strict';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { SlowLoads } from '../../dist/server/features/records/pipeline/slow-loads.js';
import { RuleWait } from '../../dist/server/features/records/pipeline/verdicts.js';
import { isTurnOver, SLICE_BYTES } from '../../dist/server/support/slices.js';
import { clusterOn, sharedRedis } from '../cluster/support.js';
import { range } from '../records/support.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';

const ITEMS = 300_000;
const ADDED = 6000;

/** Declares a suite for each store. `declare` gets a function that gives a new store's way to start a node on it. */
function onEachStore(title, declare) {
  describe(`${title}, in a data folder @slow`, () => {
    declare(() => {
      const data = temporaryFolder();
      return (options) => startNode({ data, ...options });
    });
  });
  describe(`${title}, in Redis @slow`, () => {
    const redis = sharedRedis();
    declare(() => {
      const cluster = clusterOn(redis);
      return (options) => cluster.start(options);
    });
  });
}

/** Runs `write` on one node, and gives a client of a later one, which has nothing cached. */
async function afterRestart(start, write) {
  const first = await start();
  const writer = await connect(first);
  await write(writer);
  writer.close();
  await first.close({ drainMs: 0 });
  return connect(await start());
}

onEachStore('a large record with thousands of stored operations', (newStore) => {
  const withLargeRecord = () =>
    afterRestart(newStore(), async ({ records }) => {
      await records.set('docs/large', Array(ITEMS).fill(0));
      await records.patch('docs/large', Array(ADDED).fill({ op: 'insert', path: [], item: 0 }));
      await records.set('docs/small', [1]);
    });

  it('lets another record be written while it is loaded, and keeps the order of its own requests', async () => {
    const { records } = await withLargeRecord();
    const order = [];
    const push = (item) => records.patch('docs/large', [{ op: 'insert', path: [], item }]);
    const [first, second, { value }] = await Promise.all([
      push(1).finally(() => order.push('large')),
      push(2),
      records.get('docs/large'),
      records.set('other', 1).then(() => order.push('other')),
    ]);
    assert.deepEqual(order, ['other', 'large']);
    assert.deepEqual([first, second, value.length, value.slice(-3)], [3, 4, ITEMS + ADDED + 2, [0, 1, 2]]);
  });

  it('is loaded for a transaction, which lets a later one go first', async () => {
    const client = await withLargeRecord();
    const order = [];
    const replace = (name) => client.transaction((tx) => tx.set(name, 1)).then(() => order.push(name));
    await Promise.all([replace('docs/large'), replace('other')]);
    assert.deepEqual(order, ['other', 'docs/large']);
    assert.deepEqual(await client.records.get('docs/large'), { value: 1, version: 3 });
  });

  it('reaches a watch whole, along with the other records of its page', async () => {
    const { records } = await withLargeRecord();
    const lengths = {};
    await records.watch('docs/*', (value, { name }) => (lengths[name] = value.length)).ready;
    assert.deepEqual(lengths, { 'docs/large': ITEMS + ADDED, 'docs/small': 1 });
  });
});

onEachStore('a transaction on as many bytes of patched records as it may have', (newStore) => {
  it('is stored', async () => {
    const names = range(8).map((n) => `large/${n}`);
    const value = { list: [1, 2], rest: Array(1000).fill('x'.repeat(1000)) };
    const client = await afterRestart(newStore(), async ({ records }) => {
      for (const name of names) await records.set(name, value);
      for (const name of names) await records.patch(name, [{ op: 'insert', path: 'list', item: 3 }]);
    });
    await client.transaction((tx) => names.forEach((name) => tx.patch(name, [{ op: 'pull', path: 'list', item: 2 }])));
    for (const name of names)
      assert.deepEqual(await client.records.get(name), { value: { ...value, list: [1, 3] }, version: 3 });
  });
});

onEachStore('a transaction on very large patched records, under a raised limit', (newStore) => {
  it('is stored', async () => {
    const names = range(8).map((n) => `large/${n}`);
    const value = { list: [1], rest: Array(6000).fill('x'.repeat(1000)) };
    const start = newStore();
    const client = await afterRestart(
      () => start({ limits: { valueBytes: 6 * 1024 * 1024 } }),
      async ({ records }) => {
        for (const name of names) await records.set(name, value);
        for (const name of names) await records.patch(name, Array(2000).fill({ op: 'insert', path: 'list', item: 2 }));
      },
    );
    await client.transaction((tx) => names.forEach((name) => tx.set(name, 1)));
    for (const name of names) assert.deepEqual(await client.records.get(name), { value: 1, version: 3 });
  });
});

describe('the loads of large values', () => {
  /** Each load takes a job, since the turn's time is used up when it begins. */
  function load(loads, name, result, heldBytes = 0) {
    while (!isTurnOver());
    const work = (function* () {
      yield;
      if (result instanceof Error) throw result;
      return result;
    })();
    return loads.run(name, 1, heldBytes, work);
  }

  afterEach(() => nextTurn());

  it('are shared by the requests for one record', async () => {
    const loads = new SlowLoads();
    const wait = load(loads, 'a', 1);
    assert.equal(load(loads, 'a', 1), wait);
    await wait.answered;
    assert.equal(loads.waitFor('a'), undefined);
  });

  it('end in one step if their results keep going unused', async () => {
    const loads = new SlowLoads();
    for (let jobs = 0; jobs < 8; jobs++) {
      await load(loads, 'a', 1).answered;
      if (jobs < 4) loads.onUsed('a');
    }
    assert.equal(load(loads, 'a', 1), 1);
  });

  it('give the error of a job to the next caller', async () => {
    const [loads, error] = [new SlowLoads(), new Error('damaged')];
    await load(loads, 'a', error).answered;
    assert.throws(() => load(loads, 'a', error), error);
  });

  it('are put off, without keeping their input, while others hold much memory', async () => {
    const loads = new SlowLoads();
    load(loads, 'a', 1, 2 ** 30);
    const wait = loads.run('b', SLICE_BYTES + 1, 1, { next: () => assert.fail('It was begun') });
    assert.ok(wait instanceof RuleWait);
    await wait.answered;
    assert.equal(loads.waitFor('a'), undefined);
  });

  it('are not put off if they are small', async () => {
    const loads = new SlowLoads();
    const wait = load(loads, 'a', 1, 2 ** 30);
    assert.equal(load(loads, 'b', 2), 2);
    await wait.answered;
  });

  it('hold a bounded amount of memory if one is begun in each turn', async () => {
    const [loads, megabytes] = [new SlowLoads(), 4];
    let [begun, mayEnd] = [0, false];
    function* work() {
      begun++;
      while (!mayEnd) yield;
    }
    const waits = [];
    for (const n of range(20)) {
      waits.push(loads.run(`large/${n}`, megabytes * 2 ** 20, 0, work()));
      await nextTurn();
    }
    const heldMegabytes = begun * megabytes;
    mayEnd = true;
    await Promise.all(waits.map(({ answered }) => answered));
    assert.ok(heldMegabytes > 0 && heldMegabytes <= 16 + 2 * megabytes, `${heldMegabytes} MB were held`);
  });
});
