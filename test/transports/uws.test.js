import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createConnection } from 'node:net';
import { WebSocket } from 'ws';
import { SHARED_COMPRESSION } from '../../dist/server/uws/uws-api.js';
import { afterTest } from '../support/cleanup.js';
import { collect, connect, createNode } from '../support/nodes.js';
import { connectRaw, frame, message, Opcode, openRaw } from '../support/raw-client.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { transportContract, reasonsOf } from './contract.js';
import { listenUws, startOnSecureUws, startOnUws } from './nodes.js';
import { connectJson, connectThroughJson } from './json-client.js';
import { loadUws, needsUws } from './third-party.js';

const MIB = 1024 * 1024;

describe('a node attached to an SSLApp of uWebSockets.js', () => {
  needsUws();
  needs('openssl');
  transportContract({ start: startOnSecureUws, canPause: false });
});

describe('millrace.json through uWebSockets.js', () => {
  needsUws();
  transportContract({ start: startOnUws, connect: connectThroughJson, canPause: false });

  it("takes a pong for a heartbeat's answer", async () => {
    const json = await connectJson(await startOnUws({ heartbeatMs: 100 }));
    for (let beat = 0; beat < 5; beat++) assert.deepEqual(await json.next(), ['Heartbeat']);
  });
});

describe('a node attached to an App of uWebSockets.js', () => {
  needsUws();
  transportContract({ start: startOnUws, canPause: false });

  /** An application that answers every GET, and closes its own WebSockets with 4321. */
  async function startApplication(wsPattern) {
    const app = loadUws().App();
    app.get('/*', (response) => response.end('the application'));
    app.ws(wsPattern, { open: (socket) => socket.end(4321) });
    const url = `ws://127.0.0.1:${await listenUws(app)}`;
    const get = async (path) => (await fetch(url.replace('ws', 'http') + path)).text();
    const closeCodeAt = async (path) => (await once(new WebSocket(url + path), 'close'))[0];
    return { app, url, get, closeCodeAt };
  }

  it('takes upgrades and routes at its path, leaves the rest, and gives all back when it closes', async () => {
    const { app, url, get, closeCodeAt } = await startApplication('/*');
    const node = createNode();
    await node.attach(app, { path: '/live' });
    await Promise.all([connect(`${url}/live`), connect(`${url}/live/?v=1`)]);
    assert.equal(await get('/live/healthz'), 'ok\n');
    for (const path of ['/healthz', '/live/other', '/lively/healthz']) assert.equal(await get(path), 'the application');
    assert.equal(await closeCodeAt('/chat'), 4321);

    await node.close();
    assert.equal(await get('/live/healthz'), 'the application');
    assert.equal(await closeCodeAt('/live'), 4321);
  });

  it('without a path takes its own subprotocols and /client.js', async () => {
    const { app, url, get, closeCodeAt } = await startApplication('/chat');
    await createNode().attach(app);
    await Promise.all([connect(url), connectJson(`${url}/anywhere`)]);
    assert.match(await get('/client.js'), /createClient/);
    assert.equal(await get('/healthz'), 'the application');
    assert.equal(await closeCodeAt('/chat'), 4321);
  });

  it('gives each request the address of its own caller, and answers those that are pipelined', async () => {
    const addresses = [];
    const auth = ({ request }) => addresses.push(request.address) && { id: 'ada' };
    const { httpUrl } = await startOnUws({ auth });
    const { port } = new URL(httpUrl);
    // uWebSockets.js closes a socket whose next request comes before the reply, so the routes have to be loaded.
    await fetch(`${httpUrl}/events/a`, { method: 'OPTIONS' });
    const request = 'POST /live/events/a HTTP/1.1\r\nhost: localhost\r\ncontent-length: 1\r\n\r\n1';
    for (const localAddress of ['127.0.0.1', '127.0.0.2', '127.0.0.1']) {
      const socket = createConnection({ host: '127.0.0.1', port, localAddress });
      afterTest(() => socket.destroy());
      let replies = '';
      socket.on('data', (text) => (replies += text)).write(request.repeat(2));
      await until(() => replies.match(/^HTTP\/1.1 /gm)?.length === 2);
    }
    assert.deepEqual(addresses, ['127.0.0.1', '127.0.0.1', '127.0.0.2', '127.0.0.2', '127.0.0.1', '127.0.0.1']);
  });

  it('refuses the upgrades that its own port would', async () => {
    const node = await startOnUws();
    await assert.rejects(openRaw(node, { Origin: 'https://example.com' }), { status: 403, body: /"origins"/ });
    await assert.rejects(openRaw(node, { 'Sec-WebSocket-Protocol': 'chat' }), { status: 400, body: /millrace\.v1/ });
    await assert.rejects(openRaw(node, { 'Sec-WebSocket-Version': '8' }), { status: 426 });
  });

  it('closes for a bad message with the reason that its own port would give', async () => {
    const node = await startOnUws();
    const [texter, cutter] = [await connectRaw(node), await connectRaw(node)];
    texter.socket.write(frame(Buffer.from('hello'), { opcode: Opcode.Text }));
    cutter.sendBytes(message('Flush', 300).subarray(0, -1));
    assert.deepEqual([(await texter.closed()).closeCode, (await cutter.closed()).code], [1003, 'PROTOCOL_ERROR']);
    assert.deepEqual(reasonsOf(node).toSorted(), ['cutMessage', 'textMessage']);
  });

  it('cuts off a peer that announces more than limits.batchBytes, and logs it', async () => {
    const node = await startOnUws();
    const raw = await connectRaw(node);
    raw.socket.write(frame(Buffer.alloc(100), { length: 5 * MIB }));
    await raw.closed();
    assert.ok(node.logs.some(({ msg }) => /uWebSockets\.js closed a connection: .*too big/.test(msg)));
  });

  /** Writes some 12 MB of small events at once. */
  function flood(raw) {
    const batch = frame(Buffer.concat(Array(5000).fill(message('Event', 'a', 1.5))));
    raw.socket.write(Buffer.concat(Array(180).fill(batch)));
  }

  it('slows a writer that is faster than the node, and does not hoard its input', async () => {
    const node = await startOnUws({ limits: { bufferedBytes: MIB } });
    const raw = await connectRaw(node);
    flood(raw);
    raw.send('Flush', 1);
    assert.deepEqual(await raw.next('Ok'), [1]);
  });

  it("lets another client's messages go between those of a burst, which keep their order", async () => {
    const asked = [];
    const emit = ({ name }) => {
      for (const end = performance.now() + 0.02; performance.now() < end;);
      return asked.push(name) > 0;
    };
    const node = await startOnUws({ rules: [{ match: '**', emit }] });
    const [busy, bystander] = [await connectRaw(node), await connect(node)];
    const names = Array.from({ length: 10_000 }, (_, index) => `a/${index}`);
    busy.sendBytes(...names.map((name) => message('Emit', 0, 0, name, 1)), message('Flush', 1));
    await until(() => asked.length > 0);
    await bystander.events.emit('b', 1, { confirm: true });
    await busy.next('Ok');
    assert.ok(asked.indexOf('b') < 9000, 'The bystander waited for the whole burst');
    assert.deepEqual(asked.toSpliced(asked.indexOf('b'), 1), names);
  });

  it('serves a flood of messages that would be sliced, though it is many times limits.bufferedBytes', async () => {
    const node = await startOnUws({ limits: { bufferedBytes: MIB } });
    const raw = await connectRaw(node);
    const batch = frame(Buffer.concat(Array(5000).fill(message('Emit', 0, 0, 'a', 1.5))));
    raw.socket.write(Buffer.concat(Array(120).fill(batch)));
    raw.send('Flush', 1);
    assert.deepEqual(await raw.next('Ok'), [1]);
  });

  it('closes a writer that goes on while it has to wait, once it holds the budget, and no other', async () => {
    const rules = [{ match: 'a', read: true, emit: true }];
    const messagesPerSecond = ({ user }) => (user.id === 'flooder' ? 2000 : undefined);
    const auth = ({ token }) => ({ id: token });
    const node = await startOnUws({ auth, rules, limits: { bufferedBytes: 4 * MIB, messagesPerSecond } });
    const bystander = await connect(node, { token: 'bystander' });
    const raw = await connectRaw(node, { token: 'flooder' });
    const batch = frame(message('Event', 'a', 'x'.repeat(1000)));
    raw.socket.write(Buffer.concat(Array(12_000).fill(batch)));

    assert.equal((await raw.closed()).code, 'SLOW_READER');
    await collect(bystander, 'a');
    assert.deepEqual(reasonsOf(node), ['overBudget']);
  });

  it('asks for the compression that uWebSockets.js calls shared', () => {
    const { SHARED_COMPRESSOR, SHARED_DECOMPRESSOR } = loadUws();
    assert.equal(SHARED_COMPRESSION, SHARED_COMPRESSOR | SHARED_DECOMPRESSOR);
  });
});
