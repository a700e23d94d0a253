import assert from 'node:assert/strict';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect, createNode, observe, startNode } from '../support/nodes.js';
import { runScript, stopProcesses } from '../support/processes.js';
import { connectRaw, openRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';

const times = (length, open) => Promise.all(Array.from({ length }, open));

describe('listening', () => {
  it('gives the same URL when it is asked for twice', async () => {
    const node = await startNode();
    assert.deepEqual(await node.listen(), { url: `ws://127.0.0.1:${node.port}` });
  });

  it('on a port in use says so, and closes the server', async () => {
    const { port } = await startNode();
    const second = createNode({ port });
    await assert.rejects(second.listen(), { code: 'UNAVAILABLE', message: new RegExp(`^Port ${port} is in use`) });
    await assert.rejects(second.listen(), { code: 'CLOSED' });
  });

  it('beyond loopback without auth is refused, naming the way out', async () => {
    await assert.rejects(startNode({ host: '0.0.0.0' }), { code: 'INVALID_OPTION', message: /allowAnonymous/ });
  });
});

describe('the in-process client', () => {
  it('works without a port', async () => {
    const backend = observe(createNode().client());
    const seen = await collect(backend, 'a');
    await backend.events.emit('a', Uint8Array.of(1), { confirm: true });
    assert.deepEqual([seen.data, backend.user.id], [[Uint8Array.of(1)], 'server']);
  });

  it('exchanges a long burst with a remote client, in order both ways', async () => {
    const node = await startNode();
    const clients = [observe(node.client()), await connect(node)];
    const seen = await Promise.all(clients.map((client) => collect(client, 'a')));
    const sent = Array.from({ length: 20_000 }, (_, serial) => String(serial).padEnd(100));
    for (const client of clients) for (const data of sent) client.events.emit('a', data, { echo: false });
    await until(() => seen.every(({ data }) => data.length === sent.length));
    for (const { data } of seen) assert.deepEqual(data, sent);
  });

  it('keeps up with the echo of a burst larger than a reader may fall behind', async () => {
    const backend = observe(createNode().client());
    let received = 0;
    await backend.events.subscribe('a', () => received++).ready;
    for (let count = 0; count < 2400; count++) backend.events.emit('a', new Uint8Array(10_000));
    await backend.flush();
    assert.deepEqual([received, backend.errors], [2400, []]);
  });

  it('is closed with the server, after what it sent has reached subscribers', async () => {
    const node = await startNode();
    const seen = await collect(await connect(node), 'a');
    const backend = observe(node.client());
    backend.events.emit('a', 'last words');
    await node.close();
    await until(() => seen.data.length === 1);
    assert.deepEqual([backend.status, backend.errors], ['closed', []]);
    assert.throws(() => node.client(), { code: 'CLOSED' });
  });

  it('is closed, and told why, when the node cannot start', async () => {
    const node = createNode({ data: join(temporaryFolder({ file: '' }), 'file') });
    const backend = observe(node.client());
    await assert.rejects(backend.ready, ({ code, cause }) => code === 'CLOSED' && /file/.test(cause.message));
    assert.ok(node.logs.some(({ level, err }) => level === 50 && /file/.test(err.message)));
  });
});

describe('closing a server', () => {
  afterEach(stopProcesses);

  it('tells each connection to come back, logged in or not', async () => {
    const node = await startNode();
    const peers = [await connectRaw(node), await openRaw(node)];
    await node.close();
    for (const raw of peers) {
      const { closeCode, code, reconnect } = await raw.closed();
      assert.deepEqual([closeCode, code, reconnect], [1001, 'UNAVAILABLE', true]);
    }
  });

  it('with drainMs moves clients to the next node a few at a time, serving those who are left', async () => {
    const [node, next] = await Promise.all([startNode(), startNode()]);
    const clients = [];
    for (let count = 0; count < 10; count++) clients.push(await connect([node.url, next.url]));
    const closing = node.close({ drainMs: 1000 });
    await until(() => clients[0].statuses.includes('reconnecting'));
    await clients.at(-1).events.emit('a', 1, { confirm: true });
    assert.deepEqual(clients.at(-1).statuses, ['open']);
    await assert.rejects(openRaw(node));
    await closing;
    await until(() => clients.every(({ statuses }) => statuses.join() === 'open,reconnecting,open'));
  });

  it('again, with a shorter drainMs, hurries the drain', async () => {
    const node = await startNode();
    const peers = await times(3, () => connectRaw(node));
    const closing = node.close({ drainMs: 3_600_000 });
    await until(() => peers.some(({ isClosed }) => isClosed));
    await Promise.all([node.close(), closing]);
    for (const raw of peers) assert.equal((await raw.closed()).closeCode, 1001);
  });

  it('stops draining once everybody has left', async () => {
    const node = await startNode();
    const clients = await times(3, () => connect(node));
    const closing = node.close({ drainMs: 3_600_000 });
    await until(() => clients.some(({ status }) => status === 'reconnecting'));
    await Promise.all([closing, ...clients.map((client) => client.close())]);
    assert.equal(node.logs.filter(({ reason }) => reason === 'shutdown').length, 1);
  });

  it('while it is still starting frees the port', async () => {
    const node = createNode();
    const [{ url }] = await Promise.all([node.listen(), node.close()]);
    await assert.rejects(openRaw(url), { code: 'ECONNREFUSED' });
  });

  it('does not wait for a peer that never hangs up', async () => {
    const node = await startNode();
    const raw = await connectRaw(node);
    raw.socket.pause();
    await node.close();
    raw.socket.resume();
    assert.equal((await raw.closed()).closeCode, 1001);
  });

  it('gives back every file descriptor', async () => {
    const descriptors = () => readdirSync('/dev/fd').length;
    const cycle = async () => {
      const node = await startNode();
      const clients = await times(20, () => connect(node));
      await node.close();
      await Promise.all(clients.map((client) => client.close()));
    };
    await cycle();
    const before = descriptors();
    await cycle();
    await until(() => descriptors() <= before);
  });

  it('from an event handler lets the process end by itself', async () => {
    const script = `
      import { createServer } from 'millrace';
      const server = createServer({ port: 0, data: false, log: { level: 'silent' } });
      await server.listen();
      const backend = server.client();
      backend.events.subscribe('stop', () => server.close().then(() => console.log('closed')));
      backend.events.emit('stop');`;
    const { code, stdout, stderr } = await runScript(script);
    assert.deepEqual({ code, stdout, stderr }, { code: 0, stdout: 'closed\n', stderr: '' });
  });
});
