import assert from 'node:assert/strict';
import { scrape } from '../stats/support.js';
import { startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { acceptedSocket, begin, openSocket, outcomeOf, readyStream, replyTo } from './support.js';

const KIB = 1024;

const head = (line, ...fields) => [`${line} HTTP/1.1`, 'host: localhost', ...fields, '', ''].join('\r\n');

/** Sends requests on one connection, without waiting for replies. */
function pipeline(node, ...requests) {
  const socket = openSocket(node);
  socket.resume().write(requests.join(''));
  return socket;
}

describe('a caller that goes while a request waits behind another', () => {
  it('leaves no stream open', async () => {
    const node = await startNode();
    const connections = async () => (await scrape(node)).millrace_connections;
    const socket = pipeline(node, head('GET /sse?events=a'), head('GET /sse?events=b'));
    await until(async () => (await connections()) === 2);
    socket.destroy();
    await until(async () => (await connections()) === 0);
  });

  it('gives back what its body took of limits.bufferedBytes', async () => {
    const node = await startNode({ limits: { bufferedBytes: 1024 * KIB } });
    const text = `${' '.repeat(600 * KIB)}1`;
    const emit = () => outcomeOf(node, 'POST', '/events/a', { text });
    const hold = () => new Promise(() => {});
    const calls = [];
    await node.client().rpc.provide('hold', (data) => calls.push(data) && hold()).ready;
    const call = head('POST /rpc/hold', `content-length: ${text.length}`) + text;
    const socket = pipeline(node, head('POST /rpc/hold'), call);
    await until(() => calls.length === 2);
    assert.equal(await emit(), '503 UNAVAILABLE');
    socket.destroy();
    await until(async () => (await emit()) === '204');
  });
});

describe('a caller that does not wait for the reply', () => {
  it('has its event emitted though it closes the socket at once', async () => {
    const node = await startNode();
    const events = [];
    await node.client().events.subscribe('a', (data) => events.push(data)).ready;
    for (const [index, request] of [
      head('POST /events/a', 'content-length: 1') + 1,
      head('POST /events/a'),
    ].entries()) {
      const socket = await acceptedSocket(node);
      // A TLS socket cannot be reset.
      socket.write(request, () => (socket.encrypted ? socket.destroy() : socket.resetAndDestroy()));
      await until(() => events.length > index);
    }
    assert.deepEqual(events, [1, null]);
  });
});

describe('requests that arrive together', () => {
  it('all take effect, and those of one socket in their order', async () => {
    const node = await startNode();
    const stream = await readyStream(node, 'events=a/*');
    const emit = (name, digit) => head(`POST /events/${name}`, 'content-length: 1') + digit;
    const names = Array.from({ length: 40 }, (_, index) => `a/${index}`);
    for (const name of names) pipeline(node, emit(name, 1), emit(name, 2), emit(name, 3));
    const events = await stream.first(3 * names.length);
    for (const name of names) {
      assert.deepEqual(
        events.filter((event) => event.name === name).map(({ data }) => data),
        [1, 2, 3],
      );
    }
  });
});

describe('a stream', () => {
  it('is the same text in chunks of any size, and for a caller of HTTP/1.0 without chunks', async () => {
    const node = await startNode();
    const chunked = await readyStream(node, 'events=a');
    const socket = openSocket(node).setEncoding('utf8');
    let plain = '';
    socket.on('data', (text) => (plain += text)).write(head('GET /sse?events=a').replace('1.1', '1.0'));
    await until(() => plain.includes('event: ready'));

    const sent = [1, 900, 1100, 50_000, 2].map((length) => 'é'.repeat(length));
    const { events } = node.client();
    for (const [index, data] of sent.entries()) {
      events.emit('a', data);
      assert.equal((await chunked.first(index + 1))[index].data, data);
    }
    const text = sent.map((data) => `data: ${JSON.stringify({ name: 'a', data })}\n\n`).join('');
    await until(() => plain.endsWith(text));
  });
});

describe('the query of a stream', () => {
  it('must be percent-encoded UTF-8, or it would stand for another name', async () => {
    const node = await startNode();
    for (const selector of ['caf%E9', '100%']) {
      const outgoing = begin(node, 'HEAD', `/sse?events=${selector}`).end();
      assert.equal((await replyTo(outgoing)).status, 400, selector);
    }
    const stream = await readyStream(node, 'events=caf%C3%A9');
    await outcomeOf(node, 'POST', '/events/caf%C3%A9', { json: 1 });
    assert.deepEqual(await stream.first(1), [{ name: 'café', data: 1 }]);
  });
});
