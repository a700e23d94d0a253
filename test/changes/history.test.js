import assert from 'node:assert/strict';
import { cutOff, startPair } from '../edge/tiers.js';
import { outcomeOf, send } from '../http/support.js';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect, dial, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { connectJsonAs, range } from './support.js';

const topics = [
  { match: 'chat/plain' },
  { match: ['chat/*', '*/news'], sender: true, history: { size: 1000 } },
  { match: 'short/*', history: { size: 3 } },
];
const confirm = { confirm: true };
const emitAll = (client, name, values) => Promise.all(values.map((value) => client.events.emit(name, value, confirm)));
const stored = async (client, name, options) => (await client.events.history(name, options)).map(({ data }) => data);

onEachTopology('history', (start) => {
  async function setUp(options) {
    const { near, far } = await start({ topics, ...options });
    const proxy = await startProxy(near);
    const [ada, bo] = await Promise.all([connect(proxy, { token: 'ada' }), connect(far, { token: 'bo' })]);
    return { near, far, proxy, ada, bo };
  }

  it('scrolls back from the end or from an event, and continues after one', async () => {
    const { ada, bo } = await setUp();
    assert.deepEqual(await stored(ada, 'chat/7'), []);
    const live = await collect(ada, 'chat/7');
    for (const n of range(7)) await Promise.all([emitAll(bo, 'chat/7', [n]), emitAll(bo, 'chat/8', ['other'])]);
    await until(() => live.data.length === 7);
    const last = await ada.events.history('chat/7', { limit: 3 });
    const asSeen = ({ sender, time, position }, at) => ({ data: 4 + at, sender, time, position });
    assert.deepEqual(last, live.infos.slice(4).map(asSeen));
    assert.equal(last[0].sender, 'bo');
    assert.deepEqual(await stored(ada, 'chat/7', { before: last[0].position, limit: 3 }), [1, 2, 3]);
    assert.deepEqual(await stored(bo, 'chat/7', { before: live.infos[0].position }), []);
    assert.deepEqual((await collect(bo, 'chat/7', { from: last[0].position })).data, [5, 6]);
    const replayed = await collect(bo, 'chat/7', { replay: 3 });
    assert.equal(replayed.infos[0].position, last[0].position);
  });

  it('continues a subscription to many names after each of its events @slow', async () => {
    const { ada, bo } = await setUp();
    for (const name of ['a/news', 'b/news', 'c/news']) await emitAll(bo, name, [`${name} 1`, `${name} 2`]);
    const first = await collect(ada, 'a/*', { replay: 2 });
    assert.deepEqual((await collect(bo, 'a/*', { from: first.infos[0].position })).data, ['a/news 2']);
    const all = await collect(ada, '*/news');
    for (const name of ['c/news', 'a/news', 'b/news']) await emitAll(bo, name, [name]);
    await until(() => all.data.length === 3);
    for (const [at, { position }] of all.infos.entries()) {
      const { data, gaps } = await collect(bo, '*/news', { from: position });
      assert.deepEqual([data.toSorted(), gaps], [all.data.slice(at + 1).toSorted(), 0]);
      assert.match(position, /^[\w.~-]{1,1000}$/);
    }
  });

  it('returns more events than fit in a page @slow', async () => {
    const { ada, bo } = await setUp();
    const values = range(30).map((n) => String(n).padEnd(n === 20 ? 300_000 : 20_000));
    await emitAll(bo, 'chat/7', values);
    assert.deepEqual(await stored(ada, 'chat/7', { limit: 25 }), values.slice(5));
  });

  it('tells of a position that is lost, and refuses bad options and names that are denied @slow', async () => {
    const { ada, bo } = await setUp({
      rules: [
        { match: 'chat/secret', read: false },
        { match: '**', read: true, emit: true },
      ],
    });
    await emitAll(bo, 'short/a', [0]);
    const [{ position }] = await ada.events.history('short/a');
    await emitAll(bo, 'short/a', [1, 2, 3, 4]);
    const readyOf = (selector, from) => ada.events.subscribe(selector, () => {}, { from }).ready;
    const foreign = position.replace(/\.\w+\./, '.zz.');
    for (const from of [position, foreign, '99.a.1'])
      await assert.rejects(readyOf('short/a', from), { code: 'POSITION_LOST' });
    const { data, gaps } = await collect(ada, 'short/a', { from: position });
    assert.deepEqual([data, gaps], [[2, 3, 4], 1]);
    await assert.rejects(stored(ada, 'short/a', { before: foreign }), { code: 'POSITION_LOST' });
    await assert.rejects(stored(ada, 'chat/secret'), { code: 'DENIED' });
    await assert.rejects(stored(ada, 'chat/*'), { code: 'INVALID_NAME' });
    const attempts = [
      () => readyOf('short/a', 'then'),
      () => readyOf('chat/plain', position),
      () => stored(ada, 'chat/plain'),
      () => stored(ada, 'chat/7', { before: 7 }),
      () => stored(ada, 'chat/7', { limit: -1 }),
      () => ada.events.emit('chat/7', 1, { confirm: true, id: '' }),
    ];
    for (const attempt of attempts) await assert.rejects(attempt(), { code: 'INVALID_OPTION' });
  });

  it('stores a confirmed emit once and in order, whether it or its answer was lost with a connection @slow', async () => {
    const { proxy, ada, bo } = await setUp();
    const seen = await collect(bo, 'chat/7');
    proxy.stall('down');
    const arrived = emitAll(ada, 'chat/7', [0, 1]);
    const plain = assert.rejects(ada.events.emit('chat/plain', 0, confirm), { code: 'OUTCOME_UNKNOWN' });
    await until(() => seen.data.length === 2);
    proxy.stall('up');
    const lost = Promise.all([emitAll(ada, 'chat/7', [2]), ada.events.emit('chat/7', 3, { confirm: true, id: 'a' })]);
    proxy.refuse();
    await plain;
    const queued = emitAll(ada, 'chat/7', [4]);
    proxy.restore();
    await Promise.all([arrived, lost, queued]);
    await until(() => seen.data.length >= 5);
    assert.deepEqual([await stored(bo, 'chat/7'), seen.data], [range(5), range(5)]);
  });

  it('stores the emits of one user to one name with the same id or Idempotency-Key once @slow', async () => {
    const { near, far, ada, bo } = await setUp();
    const again = await connect(far, { token: 'ada' });
    const emit = (client, name, data) => client.events.emit(name, data, { confirm: true, id: 7 });
    await Promise.all([emit(ada, 'chat/7', 'first'), emit(ada, 'chat/7', 'same batch')]);
    await emit(again, 'chat/7', 'other client');
    await emit(bo, 'chat/7', 'other user');
    await emit(ada, 'chat/8', 'other name');
    const batch = ['chat/7', 'chat/8', 'chat/7'].map((name, data) => ({ name, data }));
    for (const node of [near, far]) {
      const post = (path, key, json) =>
        outcomeOf(node, 'POST', path, { token: 'ada', headers: { 'idempotency-key': key }, json });
      assert.deepEqual([await post('/events/chat/7', 'a', 'posted'), await post('/events', 'b', batch)].map(String), [
        '204',
        '204',
      ]);
    }
    assert.deepEqual(await stored(bo, 'chat/7'), ['first', 'other user', 'posted', 0, 2]);
    assert.deepEqual(await stored(bo, 'chat/8'), ['other name', 1]);
  });

  it('stores no repeat that is too old to recognise, or that was passed over @slow', async () => {
    const { near, bo } = await setUp();
    const json = await connectJsonAs(near, 'ada');
    const outcomes = [];
    for (const [number, age] of [
      [1, 0],
      [3, 0],
      [3, 700_000],
      [2, 1],
      [4, 700_000],
      [0, 0],
    ]) {
      json.send('KeyedEmit', 1, 0, 'chat/7', 'key', number, age, number);
      const [type, , code = type] = await json.next();
      outcomes.push(code);
    }
    assert.deepEqual(outcomes, ['Ok', 'Ok', 'Ok', 'OUTCOME_UNKNOWN', 'OUTCOME_UNKNOWN', 'INVALID_MESSAGE']);
    assert.deepEqual(await stored(bo, 'chat/7'), [1, 3]);
  });

  it('pages over HTTP @slow', async () => {
    const { near, bo } = await setUp();
    await emitAll(bo, 'chat/7', [0, 1, new Date(0)]);
    const get = (query) => send(near, 'GET', `/history/chat/7?${query}`, { token: 'ada' });
    const [oldest, second, third] = await bo.events.history('chat/7');
    const events = [second, { ...third, data: { $date: '1970-01-01T00:00:00.000Z' } }];
    assert.deepEqual((await get('limit=2')).body, { events, hasMore: true });
    assert.deepEqual((await get(`limit=1&before=${second.position}`)).body, { events: [oldest], hasMore: false });
    assert.deepEqual([(await get('before=99.a.1')).status, (await get('before=x')).status], [410, 400]);
  });
});

describe('a confirmed emit with history @slow', () => {
  /** Emits before the client has logged in, and lets the node store the event without the client hearing of it. */
  async function emitUnanswered(options) {
    const node = await startNode({ topics, ...options });
    const proxy = await startProxy(node);
    const client = dial(proxy);
    client.on('status', (status) => status === 'open' && client.statuses.length === 1 && proxy.stall('down'));
    const outcome = client.events.emit('chat/7', 'hi', confirm).catch(({ code }) => code);
    const observer = await connect(node);
    await until(async () => (await stored(observer, 'chat/7')).length === 1);
    proxy.refuse();
    return { node, proxy, client, outcome };
  }

  for (const [where, expected, left] of [
    ['a data folder', undefined, ['hi']],
    ['memory', 'OUTCOME_UNKNOWN', []],
  ]) {
    it(`is not stored again after the restart of a node with history in ${where}`, async () => {
      const data = where !== 'memory' && temporaryFolder();
      const { node, proxy, client, outcome } = await emitUnanswered({ data });
      await node.close({ drainMs: 0 });
      await startNode({ topics, data, port: node.port });
      proxy.restore();
      assert.deepEqual([await outcome, await stored(client, 'chat/7')], [expected, left]);
    });
  }

  it('rejects once it has had no answer for repeatMs, after which its id may be used again', async () => {
    const { node, outcome } = await emitUnanswered({ limits: { repeatMs: 400 } });
    assert.equal(await outcome, 'OUTCOME_UNKNOWN');
    const client = await connect(node);
    await until(async () => {
      await client.events.emit('chat/8', 'hi', { confirm: true, id: 'a' });
      return (await stored(client, 'chat/8')).length === 2;
    });
  });

  it('is sent again by an edge that loses its origin', async () => {
    const { edge, near, far } = await startPair({ topics });
    edge.link.stall('down');
    const emitted = emitAll(near, 'chat/7', [0, 1]);
    await until(async () => (await stored(far, 'chat/7')).length === 2);
    await cutOff(edge);
    edge.link.restore();
    await emitted;
    assert.deepEqual(await stored(far, 'chat/7'), [0, 1]);
  });
});
