import assert from 'node:assert/strict';
import { once } from 'node:events';
import { assertStalledUploadsGiveWay, begin, outcomeOf, readyStream, replyTo, send } from '../http/support.js';
import { collect, createNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { reasonsOf } from './contract.js';
import { listenUws } from './nodes.js';
import { loadUws, needsUws } from './third-party.js';

const MIB = 1024 * 1024;
const PADDING = 'x'.repeat(100 * 1024);

describe('HTTP through uWebSockets.js', () => {
  needsUws();

  async function start(options) {
    const app = loadUws().App();
    const port = await listenUws(app);
    const node = createNode(options);
    await node.attach(app, { path: '/' });
    return Object.assign(node, { port });
  }

  it('takes every method, with bodies of many chunks that come before auth has answered', async () => {
    const node = await start({ auth: () => new Promise((resolve) => setImmediate(resolve, { id: 'ada' })) });
    const value = { text: PADDING.repeat(8) };
    assert.equal(await outcomeOf(node, 'PUT', '/records/a%20b', { json: value }), '201');
    const patch = [{ op: 'add', path: '/n', value: 1 }];
    assert.deepEqual((await send(node, 'PATCH', '/records/a%20b', { json: patch })).body, { version: 2 });

    const { body, headers } = await send(node, 'GET', '/records/a%20b');
    assert.deepEqual(body, { ...value, n: 1 });
    const head = await send(node, 'HEAD', '/records/a%20b');
    assert.deepEqual([head.body, head.headers['content-length']], ['', headers['content-length']]);
    assert.equal(await outcomeOf(node, 'GET', '/records/a%20b', { headers: { 'if-none-match': headers.etag } }), '304');
    assert.equal(await outcomeOf(node, 'DELETE', '/records/a%20b'), '204');
    const emitted = await send(node, 'POST', '/events/a');
    assert.deepEqual([emitted.status, emitted.headers['content-length']], [204, undefined]);
    assert.equal(await outcomeOf(node, 'GET', '/records/a%20b'), '404 NOT_FOUND');
    const preflight = { origin: 'http://localhost:3000', 'access-control-request-method': 'PUT' };
    const allowed = await send(node, 'OPTIONS', '/records/a', { headers: preflight });
    assert.equal(allowed.headers['access-control-allow-origin'], preflight.origin);
  });

  it('cuts off callers who do not read large replies, and serves one who does', async () => {
    const node = await start({ limits: { valueBytes: 16 * MIB, bufferedBytes: 24 * MIB } });
    const value = 'x'.repeat(15 * MIB);
    await node.client().records.set('large', value);
    for (let count = 0; count < 4; count++)
      begin(node, 'GET', '/records/large')
        .on('response', () => {})
        .end();
    await until(() => node.logs.some(({ msg }) => /replies were not read/.test(msg)));
    await until(async () => (await send(node, 'GET', '/records/large').catch(() => {}))?.body === value);
  });

  it('refuses stalled uploads to make room for a later body', async () => {
    await assertStalledUploadsGiveWay(await start({ limits: { bufferedBytes: MIB } }));
  });

  it('refuses a body that grows past limits.batchBytes', async () => {
    const outgoing = begin(await start(), 'PUT', '/records/a');
    outgoing.write(' '.repeat(5 * MIB));
    assert.equal((await replyTo(outgoing)).outcome, '413 LIMIT_EXCEEDED');
  });

  it('aborts a call whose caller hangs up, and survives the reply', async () => {
    const node = await start();
    const signals = [];
    await node.client().rpc.provide('wait', (_data, { signal }) => signals.push(signal) && once(signal, 'abort')).ready;
    const outgoing = begin(node, 'POST', '/rpc/wait').end();
    await until(() => signals.length === 1);
    outgoing.destroy();
    await until(() => signals[0].aborted);
    assert.equal(await outcomeOf(node, 'GET', '/healthz'), '200');
  });

  it('streams to a reader who pauses, up to the last byte, and ends the stream with the node', async () => {
    const node = await start({ limits: { unsentBytes: 32 * MIB } });
    const stream = await readyStream(node, 'events=a');
    const writer = node.client();
    const seen = await collect(writer, 'a');
    stream.response.pause();
    for (let number = 0; number < 100; number++) writer.events.emit('a', [number, PADDING]);
    await until(() => seen.data.length === 100);
    stream.response.resume();

    assert.ok((await stream.first(100)).every(({ data }, index) => data[0] === index));
    await node.close();
    await until(() => stream.hasEnded);
    assert.equal(stream.dataOf('failure')[0].code, 'UNAVAILABLE');
  });

  it('closes a stream that falls too far behind', async () => {
    const node = await start({ limits: { unsentBytes: MIB } });
    (await readyStream(node, 'events=a')).response.pause();
    const writer = node.client();
    for (let sent = 0; !reasonsOf(node).includes('slowReader'); sent++) {
      assert.ok(sent < 500, 'The reader was never closed');
      await writer.events.emit('a', PADDING, { confirm: true });
    }
  });
});
