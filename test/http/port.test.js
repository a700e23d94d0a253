import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect as connectTcp } from 'node:net';
import { text } from 'node:stream/consumers';
import { ownRedis } from '../cluster/support.js';
import { afterTest } from '../support/cleanup.js';
import { connect, createNode, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { acceptedSocket, outcomeOf, readyStream, send } from './support.js';

const OFFERS = {
  'HTTP/2': { connection: 'Upgrade, HTTP2-Settings', upgrade: 'h2c', 'http2-settings': 'AAMAAABk' },
  TLS: { connection: 'Upgrade', upgrade: 'TLS/1.2' },
};

async function listenAsApp() {
  const http = createServer((_request, response) => response.end('from the app'));
  await once(http.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => http.close().closeAllConnections());
  return Object.assign(http, { port: http.address().port });
}

async function readinessOf(node) {
  const { status, body } = await send(node, 'GET', '/readyz');
  return [status, body.status];
}

describe('/readyz', () => {
  it('is 200 without a token, and 503 during a drain', async () => {
    const node = await startNode({ auth: ({ token }) => token && { id: token } });
    assert.deepEqual((await send(node, 'GET', '/readyz')).body, { status: 'ready', bus: 'up', store: 'writable' });
    await Promise.all([connect(node, { token: 'ada' }), connect(node, { token: 'bob' })]);
    void node.close({ drainMs: 60_000 });
    assert.deepEqual(await readinessOf(node), [503, 'draining']);
    assert.equal(await outcomeOf(node, 'GET', '/healthz'), '200');
    assert.equal(await outcomeOf(node, 'POST', '/events/a', { token: 'ada' }), '503 UNAVAILABLE');
  });

  describe('on a cluster node', () => {
    needs('redis-server');

    it('is 503 until Redis has answered', async () => {
      const proxy = await startProxy(await ownRedis());
      const spare = await listenAsApp();
      await once(spare.close(), 'close');
      proxy.stall();
      const started = createNode({ redis: proxy.url, port: spare.port }).listen();
      await until(() => proxy.accepted > 0);
      assert.deepEqual(await readinessOf(spare), [503, 'starting']);
      proxy.restore();
      await started;
      assert.deepEqual(await readinessOf(spare), [200, 'ready']);
    });
  });
});

describe('a node that closes', () => {
  it('answers a write that is under way', async () => {
    let closed;
    const write = async () => {
      closed = node.close();
      await until(async () => (await readinessOf(node))[0] === 503);
      return true;
    };
    const node = await startNode({ rules: [{ match: '**', write }] });
    assert.equal(await outcomeOf(node, 'PUT', '/records/a', { json: 1 }), '201');
    await closed;
  });
});

describe('a caller that ends its side of the socket with the request', () => {
  for (const [line, status] of Object.entries({ 'GET /healthz': '200', 'POST /events/a': '204' })) {
    it(`gets the reply to ${line}`, async () => {
      const socket = await acceptedSocket(await startNode());
      const reply = await socket.end(`${line} HTTP/1.1\r\nhost: localhost\r\n\r\n`).toArray();
      assert.equal(Buffer.concat(reply).toString().split(' ')[1], status);
    });
  }
});

for (const [protocol, headers] of Object.entries(OFFERS)) {
  describe(`a request that offers ${protocol}`, () => {
    it('is answered in HTTP/1.1, body and all', async () => {
      const node = await startNode();
      for (const json of ['in the same packet as its head', 'é'.repeat(200_000)]) {
        assert.equal(await outcomeOf(node, 'PUT', `/records/${json.length}`, { json, headers }), '201');
        assert.equal((await send(node, 'GET', `/records/${json.length}`, { headers })).body, json);
      }
    });

    it('still reaches an application that has a node attached', async () => {
      const app = await listenAsApp();
      await createNode().attach(app, { path: '/live' });
      assert.equal((await send(app, 'POST', '/own', { json: 1, headers })).body, 'from the app');
      assert.equal(await outcomeOf(app, 'POST', '/live/events/a', { json: 1, headers }), '204');
    });

    it("is left to an application's own listener for upgrades, outside the node's routes", async () => {
      const app = await listenAsApp();
      app.on('upgrade', (_request, socket) => socket.end('HTTP/1.1 418 Teapot\r\ncontent-length: 0\r\n\r\n'));
      await createNode().attach(app, { path: '/live' });
      assert.equal(await outcomeOf(app, 'GET', '/own', { headers }), '418');
      assert.equal(await outcomeOf(app, 'POST', '/live/events/a', { json: 1, headers }), '204');
    });
  });
}

describe('a request that offers another protocol, with more headers than Node keeps', () => {
  it('does not have its body taken for a second request', async () => {
    const app = await listenAsApp();
    await createNode().attach(app, { path: '/live' });
    const paths = [];
    app.on('request', ({ url }) => paths.push(url));
    const body = 'GET /inner HTTP/1.1\r\nhost: a\r\n\r\n';
    const headers = `host: a\r\nconnection: upgrade\r\nupgrade: h2c\r\n${'a: b\r\n'.repeat(1100)}`;
    const socket = connectTcp(app.port, '127.0.0.1');
    socket.end(`POST /outer HTTP/1.1\r\n${headers}content-length: ${body.length}\r\n\r\n${body}`);
    // A Node that can ignore the offer itself answers it.
    assert.match(await text(socket), /^HTTP\/1.1 (431|200)/);
    assert.ok(!paths.includes('/inner'));
  });
});

describe('an attached node', () => {
  it('serves the routes below its path', async () => {
    const app = await listenAsApp();
    await createNode().attach(app, { path: '/' });
    await createNode().attach(app, { path: '/live' });
    const stream = await readyStream(app, 'events=a');
    await send(app, 'POST', '/live/events/a', { json: 'for the other node' });
    await send(app, 'POST', '/events/a', { json: 'for this one' });
    assert.equal((await stream.first(1))[0].data, 'for this one');
    assert.equal((await send(app, 'GET', '/live/own')).body, 'from the app');
  });

  it('serves none without a path', async () => {
    const app = await listenAsApp();
    await createNode().attach(app);
    assert.equal((await send(app, 'GET', '/records/a')).body, 'from the app');
  });
});
