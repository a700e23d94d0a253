import assert from 'node:assert/strict';
import { connect, startNode } from '../support/nodes.js';
import { connectRaw, hex } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { becomes, history, open, outcomes, range, watch } from './support.js';

const nested = (depth) => range(depth).reduce((inner) => [inner], 0);
const START = { n: 1e308, text: 'x'.repeat(600), list: [1] };

describe('a bad write', () => {
  let node, ada, doc, seenByOther;

  beforeEach(async () => {
    node = await startNode({ limits: { valueBytes: 1000, operations: 10 } });
    ada = await connect(node);
    await ada.records.set('doc', START);
    doc = await open(ada, 'doc');
    seenByOther = (await watch(await connect(node), '**')).calls;
  });

  async function assertNothingChanged() {
    assert.equal(await doc.set('next', 1), 2);
    assert.deepEqual(doc.value, { ...START, next: 1 });
    await becomes(() => seenByOther.slice(1), [['doc', doc.value, 2]]);
    assert.deepEqual([ada.statuses, ada.errors, {}.polluted], [['open'], [], undefined]);
  }

  const CASES = {
    INVALID_VALUE: [
      () => doc.set('__proto__.polluted', 1),
      () => doc.set(JSON.parse('{ "__proto__": { "polluted": 1 } }')),
      () => doc.set('list[4000000000]', 1),
      () => doc.set('list[2]', 1),
      () => doc.set('list.length', 0),
      () => doc.set('a..b', 1),
      () => doc.set([-1], 1),
      () => doc.set('text.a', 1),
      () => doc.set(undefined),
      () => doc.set(new Map([[{}, 1]])),
      () => doc.set('at', new Date(NaN)),
      () => doc.update(async (value) => value),
      () => doc.increment('text'),
      () => doc.increment('n', NaN),
      () => doc.increment('n', 1e308),
      () => doc.insert('text', 1),
      () => doc.insert('list', 1, 0.5),
      () => doc.remove(''),
      () => doc.patch([{ op: 'move', path: 'n' }]),
      () => doc.patch([{ op: 'set', path: 'n', item: 1 }]),
      () => doc.patch(['n', 'text'].map((path) => ({ op: 'increment', path, by: -1e308 }))),
    ],
    LIMIT_EXCEEDED: [
      () => doc.set('x'.repeat(1000)),
      () => doc.set('x'.repeat(100_000)),
      () => doc.set('more', START.text),
      () => doc.set(nested(65)),
      () => doc.set('a.b', nested(63)),
      () => doc.set(Array(20_000).fill('a'), 1),
      () => doc.patch(range(11).map(() => ({ op: 'remove', path: 'n' }))),
    ],
    INVALID_NAME: [() => ada.records.set('doc/*', 1), () => ada.records.delete('$doc'), () => ada.records.set(7, 1)],
    INVALID_OPTION: [
      () => ada.records.set('doc', 1, { ifVersion: -1 }),
      () => ada.records.set('doc', 1, { version: 1 }),
      () => ada.records.open('doc', { merge: 'newest' }).ready,
    ],
  };
  for (const [code, writes] of Object.entries(CASES)) {
    it(`rejects with ${code}, changes nothing and reaches nobody else`, async () => {
      for (const write of writes) {
        await assert.rejects(write(), { code }, String(write));
        assert.deepEqual(doc.value, START, String(write));
      }
      await assertNothingChanged();
    });
  }

  it('from another client library is refused by the node', async () => {
    const raw = await connectRaw(node);
    const bodies = [
      ['Patch', 0, ['__proto__', 'polluted'], 1],
      ['Patch', 0, ['list', 4_000_000_000], 1],
      ['Patch', 0, 7, 1],
      ['Patch', 8, ['n'], 1],
      ['Patch', 2, ['n'], 'one'],
      ['Patch', 3, ['list'], 1],
      ['Put'],
      ['Put', 1, 2],
      ['Put', hex('d4 72 00')],
      ['Delete', 1],
    ];
    for (const [at, [type, ...body]] of bodies.entries()) {
      raw.send(type, at + 1, 'doc', 0, 1, 0, 0, 0, ...body);
      const [id, code] = await raw.next('Fail');
      assert.match(`${id} ${code}`, new RegExp(`^${at + 1} INVALID_(VALUE|MESSAGE)$`));
    }
    await assertNothingChanged();
  });
});

describe('a patch that goes over a long list again and again', () => {
  it('is refused before it holds the node up @slow', async () => {
    const client = await connect(await startNode());
    await client.records.set('doc', Array(1_000_000).fill(0));
    const pull = (count) => client.records.patch('doc', Array(count).fill({ op: 'pull', path: '', item: 1 }));
    assert.deepEqual(await outcomes([pull(10_000), pull(3)]), ['LIMIT_EXCEEDED', 2]);
  });
});

describe('rules on records', () => {
  let node, client;

  beforeEach(async () => {
    const rules = [
      { match: 'inbox', write: true },
      { match: 'doc', read: true, write: async ({ after }) => after.n <= 10 },
      { match: 'open/*', read: true },
    ];
    node = await startNode({ rules });
    client = await connect(node);
    for (const name of ['inbox', 'open/1', 'open/1/secret']) await node.client().records.set(name, { pin: 1234 });
  });

  it('take a denied write back, and let later ones through', async () => {
    const doc = await open(client, 'doc');
    const seen = history(doc, 'n');
    assert.deepEqual(await outcomes([1, 100, 2].map((by) => doc.increment('n', by))), [1, 'DENIED', 2]);
    await becomes(() => seen.slice(-2), [103, 3]);
  });

  it('are asked again about what a merge has made', async () => {
    await client.records.set('doc', { n: 6 });
    const doc = client.records.open('doc', { merge: ({ local, remote }) => ({ n: local.n + remote.n }) });
    await assert.rejects(doc.set({ n: 6 }), { code: 'DENIED' });
  });

  it('tell one who may only write nothing of the value, by any route', async () => {
    const { records } = client;
    const reads = [
      records.get('inbox'),
      records.open('inbox').ready,
      records.watch('*', () => {}).ready,
      records.list('open/**'),
      records.patch('inbox', [{ op: 'test', path: 'pin', value: 1234 }]),
    ];
    assert.deepEqual(await outcomes(reads), Array(5).fill('DENIED'));
    assert.deepEqual(await records.list('open/*'), ['open/1']);

    const raw = await connectRaw(node);
    raw.send('Watch', 1, 'open/*');
    for (const name of ['inbox', 'open/1/secret']) raw.send('Refresh', name);
    raw.send('Put', 2, 'inbox', 0, 1, 0, 2, 1, 'a stale write, which a reader would get the value for');
    assert.deepEqual((await raw.next('Fail')).slice(0, 2), [2, 'DENIED']);
    raw.send('Refresh', 'open/1');
    await until(() => raw.messages.filter(({ name }) => name === 'Snapshot').length === 2);
    assert.ok(raw.messages.every(({ name, fields }) => name !== 'Snapshot' || fields[0] === 'open/1'));
    assert.equal(await records.set('inbox', 1), 2);
  });

  it('send no snapshot on the strength of a feed that has ended', async () => {
    const topics = [{ match: 'orders/*', changes: { size: 100 } }];
    const withFeeds = await startNode({ topics, rules: [{ match: '**', read: true }] });
    for (const name of ['orders/1', 'other']) await withFeeds.client().records.set(name, 1);
    const raw = await connectRaw(withFeeds);
    const snapshots = () => raw.messages.filter(({ name }) => name === 'Snapshot').map(({ fields }) => fields[0]);
    raw.send('Follow', 1, 'orders/*', { from: 'now' });
    raw.send('Watch', 2, 'other');
    raw.send('Refresh', 'other');
    await until(() => snapshots().length === 2);
    raw.send('Release', 1);
    for (const name of ['orders/1', 'other']) raw.send('Refresh', name);
    await until(() => snapshots().length >= 3);
    assert.deepEqual(snapshots(), ['other', 'other', 'other']);
  });
});
