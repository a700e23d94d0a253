import assert from 'node:assert/strict';
import { once } from 'node:events';
import { never } from '../access/support.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { begin, outcomeOf, replyTo, send } from './support.js';

const KIB = 1024;

describe('POST /events', () => {
  let node;
  let seen;

  beforeEach(async () => {
    node = await startNode({ limits: { valueBytes: KIB, depth: 4, operations: 3 } });
    seen = await collect(await connect(node), '**');
  });

  async function assertNothingEmitted() {
    await send(node, 'POST', '/events/last', { json: 'last' });
    await until(() => seen.data.includes('last'));
    assert.deepEqual(seen.data, ['last']);
  }

  it('emits the body under the decoded name, and null for no body', async () => {
    assert.equal(await outcomeOf(node, 'POST', '/events/caf%C3%A9/a%20b?x=1', { json: { n: 1 } }), '204');
    assert.equal(await outcomeOf(node, 'POST', '/events/ping'), '204');
    await until(() => seen.data.length === 2);
    assert.deepEqual(seen.data, [{ n: 1 }, null]);
    assert.equal(seen.infos[0].name, 'café/a b');
  });

  it('emits a batch in order', async () => {
    const json = [{ name: 'a', data: 1 }, { name: 'b' }, { name: 'a', data: [3] }];
    assert.equal(await outcomeOf(node, 'POST', '/events', { json }), '204');
    await until(() => seen.data.length === 3);
    assert.deepEqual(seen.data, [1, null, [3]]);
  });

  it('takes bytes, dates and large integers in their JSON forms', async () => {
    const json = [{ $bytes: 'AQI=' }, { $date: '2030-01-31T12:00:00Z' }, { $bigint: '9007199254740993' }];
    await send(node, 'POST', '/events/a', { json });
    const [bytes, ...others] = await until(() => seen.data[0]);
    assert.deepEqual([[...bytes], ...others], [[1, 2], new Date('2030-01-31T12:00:00Z'), 2n ** 53n + 1n]);
  });

  it('refuses what is not a name or a value, and emits nothing of a batch with such an item', async () => {
    const good = { name: 'a', data: 1 };
    for (const [path, options, outcome] of [
      ['/events/', {}, '400 INVALID_NAME'],
      ['/events/a/*', {}, '400 INVALID_NAME'],
      ['/events/%ff', {}, '400 INVALID_NAME'],
      ['/events/a%0Ab', {}, '400 INVALID_NAME'],
      ['/events/a', { text: '{' }, '400 INVALID_VALUE'],
      ['/events/a', { text: Buffer.from('"\xff"', 'latin1') }, '400 INVALID_VALUE'],
      ['/events/a', { text: '{"__proto__":1}' }, '400 INVALID_VALUE'],
      ['/events/a', { text: '"\\ud800"' }, '400 INVALID_VALUE'],
      ['/events/a', { text: '['.repeat(100_000) + ']'.repeat(100_000) }, '413 LIMIT_EXCEEDED'],
      ['/events/a', { json: 'x'.repeat(KIB) }, '413 LIMIT_EXCEEDED'],
      ['/events/a', { json: 1, headers: { 'content-encoding': 'gzip' } }, '415 INVALID_VALUE'],
      ['/events', { json: good }, '400 INVALID_VALUE'],
      ['/events', { json: [good, { name: 'a', value: 1 }] }, '400 INVALID_VALUE'],
      ['/events', { json: [good, { name: 'a//b' }] }, '400 INVALID_NAME'],
      ['/events', { json: [good, { name: 'a', data: 'x'.repeat(KIB) }] }, '413 LIMIT_EXCEEDED'],
      ['/events', { json: [good, good, good, good] }, '413 LIMIT_EXCEEDED'],
    ]) {
      assert.equal(await outcomeOf(node, 'POST', path, options), outcome, `${path} ${JSON.stringify(options.json)}`);
    }
    await assertNothingEmitted();
  });

  it('emits nothing when the caller goes in the middle of its body', async () => {
    const outgoing = begin(node, 'POST', '/events/a', { headers: { 'content-length': 4, expect: '100-continue' } });
    await once(outgoing, 'continue');
    outgoing.write('12', () => outgoing.destroy());
    await assertNothingEmitted();
  });
});

describe('a request', () => {
  it('gets JSON for a path or a method that does not exist', async () => {
    const node = await startNode();
    assert.equal(await outcomeOf(node, 'GET', '/nothing/here'), '404 NOT_FOUND');
    const { outcome, headers } = await send(node, 'GET', '/events/a');
    assert.deepEqual([outcome, headers.allow], ['405 INVALID_MESSAGE', 'POST, OPTIONS']);
  });

  it('is refused for its size before its body has ended', async () => {
    const node = await startNode({ limits: { valueBytes: KIB, batchBytes: 300 * KIB } });
    const declared = begin(node, 'PUT', '/records/a', { headers: { 'content-length': 2 ** 40 } });
    declared.flushHeaders();
    assert.match((await replyTo(declared)).body.error.message, /limits\.batchBytes/);
    const endless = begin(node, 'PUT', '/records/a');
    endless.write(Buffer.alloc(301 * KIB, ' '));
    assert.equal((await replyTo(endless)).outcome, '413 LIMIT_EXCEEDED');
  });

  it('is asked to come back while other bodies fill limits.bufferedBytes', async () => {
    const node = await startNode({ limits: { bufferedBytes: 1024 * KIB } });
    const text = `${' '.repeat(600 * KIB)}1`;
    const held = [];
    await node.client().rpc.provide('hold', (data) => held.push(data) && never()).ready;
    const holder = begin(node, 'POST', '/rpc/hold').end(text);
    await until(() => held.length > 0);
    assert.equal(await outcomeOf(node, 'POST', '/events/a', { text }), '503 UNAVAILABLE');
    holder.destroy();
    await until(async () => (await outcomeOf(node, 'POST', '/events/a', { text })) === '204');
  });
});

describe('POST /rpc', () => {
  let node;
  let signals;

  beforeEach(async () => {
    node = await startNode();
    signals = [];
    const { rpc } = await connect(node);
    rpc.provide('throw', () => Promise.reject(new Error('No such order')));
    rpc.provide('hang', (_data, { signal }) => signals.push(signal) && never());
    await rpc.provide('math/add', ({ a, b }, { progress }) => {
      progress('half');
      return { sum: a + b, at: new Date(0) };
    }).ready;
  });

  it('answers with the result', async () => {
    const { status, body } = await send(node, 'POST', '/rpc/math/add', { json: { a: 1, b: 2 } });
    assert.deepEqual([status, body], [200, { sum: 3, at: { $date: '1970-01-01T00:00:00.000Z' } }]);
  });

  it('says why there is none', async () => {
    const { status, body } = await send(node, 'POST', '/rpc/throw');
    assert.deepEqual([status, body.error], [502, { code: 'PROVIDER_ERROR', message: 'No such order', topic: 'throw' }]);
    assert.equal(await outcomeOf(node, 'POST', '/rpc/nobody'), '503 NO_PROVIDER');
    assert.equal(await outcomeOf(node, 'POST', '/rpc/hang?timeout=soon'), '400 INVALID_OPTION');
  });

  it('cancels the call at its deadline', async () => {
    assert.equal(await outcomeOf(node, 'POST', '/rpc/hang?timeout=30'), '504 TIMEOUT');
    await until(() => signals[0]?.aborted);
  });

  it('cancels the call when the caller goes', async () => {
    const outgoing = begin(node, 'POST', '/rpc/hang').end();
    assert.equal((await until(() => signals[0])).aborted, false);
    outgoing.destroy();
    await until(() => signals[0].aborted);
  });

  it('does not leave the caller waiting when the node closes', async () => {
    const outcome = outcomeOf(node, 'POST', '/rpc/hang');
    await until(() => signals[0]);
    await node.close();
    assert.equal(await outcome, '502 PROVIDER_LOST');
  });
});

describe('GET /presence', () => {
  it('lists a room of many pages', async () => {
    const node = await startNode();
    const meta = 'x'.repeat(200 * KIB);
    const clients = await Promise.all(Array.from({ length: 6 }, () => connect(node)));
    await Promise.all(clients.map((client) => client.presence.join('room/7', meta).ready));
    const { body } = await send(node, 'GET', '/presence/room/7');
    assert.deepEqual(new Set(body), new Set(clients.map(({ user }) => ({ id: user.id, meta }))));
    assert.deepEqual((await send(node, 'GET', '/presence/empty')).body, []);
  });
});
