import assert from 'node:assert/strict';
import { once } from 'node:events';
import { get } from 'node:https';
import { afterTest } from '../support/cleanup.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { stopProcesses } from '../support/processes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { connectJson } from './json-client.js';
import { startNginx } from './nginx.js';

async function openStream({ httpUrl }, query) {
  const request = get(`${httpUrl}/sse?${query}`, { agent: false });
  afterTest(() => request.destroy());
  const [response] = await once(request, 'response');
  const stream = { text: '', hasEnded: false };
  response.setEncoding('utf8').on('data', (text) => (stream.text += text));
  response.on('error', () => {}).on('close', () => (stream.hasEnded = true));
  await until(() => stream.text.includes('event: ready'));
  return stream;
}

describe("a node behind nginx, with the deployment page's configuration", () => {
  needs('nginx');
  needs('openssl');
  afterEach(stopProcesses);

  const auth = () => ({ id: 'ada' });

  it('passes an event at once between both subprotocols, a request and a stream', async () => {
    const nginx = await startNginx(await startNode({ auth, compression: true }));
    const [client, json, stream] = [
      await connect(nginx),
      await connectJson(nginx),
      await openStream(nginx, 'events=a'),
    ];
    const seen = await collect(client, 'a');
    const large = 'x'.repeat(1_000_000);

    json.send('Event', 'a', 'from JSON');
    await until(() => stream.text.includes('from JSON'));
    assert.equal((await fetch(`${nginx.httpUrl}/events/a`, { method: 'POST', body: `"${large}"` })).status, 204);
    await until(() => seen.data.length === 2 && stream.text.includes(large));
    assert.deepEqual(seen.data, ['from JSON', large]);
  });

  it("admits its own pages and no others, and learns the client's address", async () => {
    const addresses = [];
    const node = await startNode({
      trustProxy: 'loopback',
      auth: ({ request }) => addresses.push(request.address) && auth(),
    });
    const nginx = await startNginx(node);
    const headers = { host: 'live.example.com' };
    // The certificate is for the address, and not for that name.
    const checkServerIdentity = () => undefined;
    const from = (origin) => connectJson(nginx, { origin, headers, checkServerIdentity, localAddress: '127.0.0.2' });

    await from('https://live.example.com');
    await assert.rejects(from('https://other.example.com'), /403/);
    assert.deepEqual(addresses, ['127.0.0.2']);
  });

  it("keeps quiet connections open past the proxy's timeout by its heartbeats", async () => {
    const node = await startNode({ auth, heartbeatMs: 300 });
    const nginx = await startNginx(node, (config) => config.replace(/proxy_read_timeout \w+/, 'proxy_read_timeout 1s'));
    const [json, stream] = [await connectJson(nginx), await openStream(nginx, 'events=a')];
    await until(() => json.texts.length >= 5);
    assert.deepEqual([json.socket.readyState, stream.hasEnded], [json.socket.OPEN, false]);
  });

  it('is found again by its clients after a restart', async () => {
    const node = await startNode({ auth });
    const client = await connect(await startNginx(node));
    const seen = await collect(client, 'a');
    await node.close();
    const restarted = await startNode({ auth, port: node.port });
    await until(() => seen.gaps === 1 && seen.handle.status === 'live');
    restarted.client().events.emit('a', 'again');
    await until(() => seen.data.includes('again'));
  });
});
