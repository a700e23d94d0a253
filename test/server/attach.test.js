import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { WebSocket, WebSocketServer } from 'ws';
import { afterTest } from '../support/cleanup.js';
import { collect, connect, createNode } from '../support/nodes.js';
import { openRaw } from '../support/raw-client.js';

describe("a node attached to an application's server", () => {
  let http, url;

  beforeEach(async () => {
    http = createServer((_request, response) => response.end('the application'));
    await once(http.listen(0, '127.0.0.1'), 'listening');
    url = `ws://127.0.0.1:${http.address().port}`;
    afterTest(() => http.close().closeAllConnections());
  });

  const get = async (path) => (await fetch(url.replace('ws', 'http') + path)).text();

  async function assertServesEvents(address) {
    const client = await connect(address);
    const seen = await collect(client, 'a');
    await client.events.emit('a', address, { confirm: true });
    assert.deepEqual(seen.data, [address]);
    return seen;
  }

  it('takes upgrades and routes at its path, and leaves the rest', async () => {
    await createNode().attach(http, { path: '/live/' });
    await assertServesEvents(`${url}/live?v=1`);
    assert.equal(await get('/live/healthz'), 'ok\n');
    assert.match(await get('/live/client.js'), /createClient/);
    for (const path of ['/', '/healthz', '/client.js', '/lively/healthz'])
      assert.equal(await get(path), 'the application');
    await assert.rejects(openRaw(`${url}/other`), { status: 404 });
  });

  it('without a path takes its own subprotocol and /client.js', async () => {
    await createNode().attach(http);
    await assertServesEvents(`${url}/anywhere`);
    assert.match(await get('/client.js'), /createClient/);
    assert.equal(await get('/healthz'), 'the application');
  });

  it("leaves the application's own WebSockets alone", async () => {
    await createNode().attach(http);
    new WebSocketServer({ server: http }).on('connection', (socket) => socket.close(4321));
    await assertServesEvents(url);
    assert.equal((await once(new WebSocket(url), 'close'))[0], 4321);
  });

  it('shares the server with a second node, and an upgrade for neither is still refused', async () => {
    await createNode().attach(http, { path: '/one' });
    await createNode().attach(http, { path: '/two' });
    const one = await assertServesEvents(`${url}/one`);
    await assertServesEvents(`${url}/two`);
    await assert.rejects(openRaw(`${url}/three`), { status: 404 });
    assert.equal(one.data.length, 1);
  });

  it('answers 503 while it drains, and then gives the server back', async () => {
    const node = createNode();
    await node.attach(http, { path: '/live' });
    await Promise.all([connect(`${url}/live`), connect(`${url}/live`)]);
    const closing = node.close({ drainMs: 1000 });
    await assert.rejects(openRaw(`${url}/live`), { status: 503 });
    await closing;
    assert.equal(await get('/live/healthz'), 'the application');
    assert.equal(http.listenerCount('upgrade'), 0);
  });

  it('refuses a request handler in place of a server, and a path without a slash', async () => {
    await assert.rejects(
      createNode().attach(() => {}),
      { code: 'INVALID_OPTION', message: /http\.Server/ },
    );
    await assert.rejects(createNode().attach(http, { path: 'live' }), { code: 'INVALID_OPTION', message: /"path"/ });
  });
});
