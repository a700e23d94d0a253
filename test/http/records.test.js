import assert from 'node:assert/strict';
import { connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { outcomeOf, send } from './support.js';

const PATH = '/records/doc/1';

const op = (name, path, more) => ({ op: name, path, ...more });

describe('/records', () => {
  let node;
  const put = (json, headers) => send(node, 'PUT', PATH, { json, headers });
  const get = (headers) => send(node, 'GET', PATH, { headers });
  const patch = (json, headers) => send(node, 'PATCH', PATH, { json, headers });
  const remove = (headers) => send(node, 'DELETE', PATH, { headers });

  beforeEach(async () => {
    node = await startNode({ limits: { depth: 6, valueBytes: 4096, operations: 100 } });
  });

  it('creates, reads, replaces and deletes a record that clients hold', async () => {
    const doc = (await connect(node)).records.open('doc/1');
    assert.equal((await get()).outcome, '404 NOT_FOUND');
    const created = await put({ n: 1 });
    assert.deepEqual([created.status, created.body], [201, { version: 1 }]);
    const { body, headers } = await get();
    assert.deepEqual([body, headers.etag, headers['millrace-version']], [{ n: 1 }, created.headers.etag, '1']);
    assert.equal((await put(null)).status, 200);
    await until(() => doc.value === null);
    assert.equal((await remove()).status, 204);
    await until(() => doc.value === undefined);
    assert.equal((await put()).outcome, '400 INVALID_VALUE');
  });

  it('gives a write the ETag that a read gets, however the body spells its value', async () => {
    const texts = ['{"b":1,"2":2,"b":3}', '[1.0,1e10,0.5]', '-0', '{"$bigint":"5"}', '{"$$date":"é"}', '"\\ufeffx"'];
    for (const text of texts) {
      const { headers } = await send(node, 'PUT', PATH, { text });
      assert.match(headers.etag, /^"\d+-.{16}"$/);
      assert.equal((await get()).headers.etag, headers.etag, text);
    }
  });

  it('gives back what JSON lacks in a form that can be put again', async () => {
    const value = { bytes: Buffer.of(1, 2), date: new Date(0), odd: NaN, own: { $date: 'text' } };
    const { records } = node.client();
    await records.set('doc/1', value);
    const before = await records.get('doc/1');
    await put((await get()).body);
    await patch([op('test', '/date', { value: { $date: '1970-01-01T00:00:00Z' } })]);
    assert.deepEqual(await records.get('doc/1'), { value: before.value, version: 3 });
  });

  it('answers HEAD, and 304 for the current ETag', async () => {
    const { etag } = (await put(1)).headers;
    assert.equal((await send(node, 'HEAD', PATH)).headers.etag, etag);
    for (const tags of [etag, `"x", W/${etag}`, '*']) assert.equal((await get({ 'if-none-match': tags })).status, 304);
    await put(2);
    assert.equal((await get({ 'if-none-match': etag })).body, 2);
    assert.equal((await get({ 'if-match': etag })).outcome, '412 CONFLICT');
  });

  it('writes only what If-Match and If-None-Match allow', async () => {
    assert.equal((await put(0, { 'if-match': '*' })).outcome, '412 CONFLICT');
    const first = (await put(1, { 'if-none-match': '*' })).headers.etag;
    const second = (await put(2, { 'if-match': first })).headers.etag;
    const stale = [{ 'if-match': first }, { 'if-match': '"1"' }, { 'if-none-match': '*' }, { 'if-none-match': second }];
    for (const headers of stale) {
      for (const reply of [await put(9, headers), await patch([], headers), await remove(headers)]) {
        assert.equal(reply.outcome, '412 CONFLICT');
      }
    }
    assert.equal((await put(9, { 'if-match': '2' })).outcome, '400 INVALID_OPTION');
    assert.deepEqual((await put(3, { 'if-match': '"2"' })).body, { version: 3 });
    const { etag } = (await patch([op('replace', '', { value: 4 })], { 'if-match': '*' })).headers;
    assert.equal((await remove({ 'if-match': `${first}, ${etag}` })).status, 204);
  });

  it('does not take a record that was made anew for the one that was deleted', async () => {
    const { etag } = (await put('old')).headers;
    await remove();
    await put('new');
    assert.equal((await get({ 'if-none-match': etag })).body, 'new');
    assert.equal((await put('lost', { 'if-match': etag })).status, 412);
  });

  it('lets one of many writers with the same ETag win', async () => {
    const { etag } = (await put(-1)).headers;
    const replies = await Promise.all(Array.from({ length: 10 }, (_, n) => put(n, { 'if-match': etag })));
    const winners = [...replies.keys()].filter((n) => replies[n].status === 200);
    assert.deepEqual(winners, [(await get()).body]);
  });

  it("loses none of many patches made at once, nor a client's writes between them", async () => {
    await put({ items: [], count: 0 });
    const doc = (await connect(node)).records.open('doc/1');
    const numbers = [...Array(100).keys()];
    const counting = (async () => {
      for (let count = 0; count < 20; count++) await doc.increment('count', 1);
    })();
    const replies = await Promise.all(numbers.map((value) => patch([op('add', '/items/-', { value })])));
    await counting;
    assert.deepEqual(new Set(replies.map(({ status }) => status)), new Set([200]));
    const { items, count } = (await get()).body;
    assert.deepEqual([items.toSorted((a, b) => a - b), count], [numbers, 20]);
  });

  describe('with JSON Patch', () => {
    const start = { list: [1, 2], map: { 'a/b': 1, 'c~d': 2, '': 3, 0: 4, '-': 5 }, text: 'hi' };

    it('does each of the six operations', async () => {
      for (const [operations, changes] of [
        [[op('add', '/list/0', { value: 0 }), op('add', '/list/3', { value: 3 })], { list: [0, 1, 2, 3] }],
        [[op('add', '/text', { value: null, other: 1 })], { text: null }],
        [[op('add', '/map/-', { value: 6 })], { map: { ...start.map, '-': 6 } }],
        [[op('add', '/~01', { value: 1 })], { '~1': 1 }],
        [[op('remove', '/list/0')], { list: [2] }],
        [['/a~1b', '/c~0d', '/', '/0'].map((key) => op('remove', `/map${key}`)), { map: { '-': 5 } }],
        [[op('replace', '/list/1', { value: {} })], { list: [1, {}] }],
        [[op('move', '/list/1', { from: '/list/0' })], { list: [2, 1] }],
        [[op('move', '/text', { from: '/text' }), op('move', '', { from: '' })], {}],
        [[op('copy', '/text', { from: '/list' }), op('remove', '/text/0')], { text: [2] }],
        [[op('copy', '/list/-', { from: '/list' })], { list: [1, 2, [1, 2]] }],
        [[op('test', '', { value: { text: 'hi', map: start.map, list: [1, 2] } })], {}],
      ]) {
        await put(start);
        assert.equal((await patch(operations)).status, 200, JSON.stringify(operations));
        assert.deepEqual((await get()).body, { ...start, ...changes });
      }
    });

    it('changes nothing if any operation fails', async () => {
      const { etag } = (await put(start)).headers;
      const large = op('add', '/large', { value: 'x'.repeat(3000) });
      const copy = op('copy', '/text', { from: '/large' });
      const failures = {
        '409 CONFLICT': [
          [op('test', '/list/0', { value: '1' })],
          [op('test', '/none', { value: null })],
          [op('add', '/none/a', { value: 1 })],
          [op('add', '/text/0', { value: 1 })],
          ...['3', '01', '-1', '4000000000', 'length'].map((key) => [op('add', `/list/${key}`, { value: 1 })]),
          ...['/list/-', '/list/2', '/list/length', '/constructor'].map((path) => [op('remove', path)]),
          [op('replace', '/none', { value: 1 })],
          [op('copy', '/a', { from: '/none' })],
        ],
        '400 INVALID_VALUE': [
          [null],
          [op('merge', '/a')],
          [op('add', '/a')],
          [op('add', 'a', { value: 1 })],
          [op('add', '/~2', { value: 1 })],
          [op('add', '/__proto__/x', { value: 1 })],
          [op('remove', '')],
          [op('copy', '/a')],
          [op('move', '/map/a', { from: '/map' })],
        ],
        '413 LIMIT_EXCEEDED': [
          [op('add', '/map/a', { value: [[[[[]]]]] })],
          [large, copy],
          [large, copy, copy, op('remove', '/large')],
          Array(60).fill(op('copy', '/list/-', { from: '/list' })),
          Array(100).fill(op('test', '/text', { value: 'hi' })),
        ],
      };
      for (const [outcome, patches] of Object.entries(failures)) {
        for (const operations of patches) {
          const reply = await patch([op('add', '/first', { value: 1 }), ...operations]);
          assert.equal(reply.outcome, outcome, JSON.stringify(operations));
        }
      }
      assert.equal((await get()).headers.etag, etag);
    });

    it('needs the record, and no other kind of patch', async () => {
      assert.equal((await patch([])).outcome, '404 NOT_FOUND');
      const headers = { 'content-type': 'application/merge-patch+json' };
      assert.equal(await outcomeOf(node, 'PATCH', PATH, { json: {}, headers }), '415 INVALID_VALUE');
    });
  });
});
