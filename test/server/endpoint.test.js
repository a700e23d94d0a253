import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import { gzipSync } from 'node:zlib';
import { afterTest } from '../support/cleanup.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { frame, message, openRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';

describe("a node's routes", () => {
  let node;

  beforeEach(async () => {
    node = await startNode();
  });

  it('answer /healthz, and refuse other methods and paths', async () => {
    const health = await fetch(`${node.httpUrl}/healthz?probe=1`);
    assert.deepEqual([health.status, await health.text()], [200, 'ok\n']);
    const posted = await fetch(`${node.httpUrl}/healthz`, { method: 'POST' });
    assert.deepEqual([posted.status, posted.headers.get('allow')], [405, 'GET, HEAD']);
    assert.equal((await fetch(`${node.httpUrl}/package.json`)).status, 404);
  });

  it('serve the client as one module of under 48 KB gzipped', async () => {
    const response = await fetch(`${node.httpUrl}/client.js`);
    const source = await response.text();
    assert.match(response.headers.get('content-type'), /^text\/javascript/);
    const size = gzipSync(source).length;
    assert.ok(size < 48_000, `It is ${size} bytes`);
    const module = await import(`data:text/javascript,${encodeURIComponent(source)}`);
    assert.deepEqual(Object.keys(module), Object.keys(await import('millrace/client')));
  });

  it('do not send the client again to a browser that has it', async () => {
    const { headers } = await fetch(`${node.httpUrl}/client.js`, { method: 'HEAD' });
    const again = await fetch(`${node.httpUrl}/client.js`, { headers: { 'if-none-match': headers.get('etag') } });
    assert.equal(again.status, 304);
  });
});

describe('the handshake', () => {
  for (const [what, headers, status, body] of [
    ['no subprotocol', { 'Sec-WebSocket-Protocol': undefined }, 400, /millrace\.v1/],
    ['another subprotocol', { 'Sec-WebSocket-Protocol': 'millrace.v10' }, 400, /millrace\.v1/],
    ['a bad key', { 'Sec-WebSocket-Key': 'short' }, 400, /not a WebSocket handshake/],
    ['an old version', { 'Sec-WebSocket-Version': '8' }, 426, /version 13/],
  ]) {
    it(`is refused with ${status} for ${what}`, async () => {
      await assert.rejects(openRaw(await startNode(), headers), { status, body });
    });
  }

  it('may share a packet with the first frames', async () => {
    const node = await startNode();
    const seen = await collect(await connect(node), 'a');
    const socket = connectTcp(node.port, '127.0.0.1');
    afterTest(() => socket.destroy());
    const request = [
      'GET / HTTP/1.1',
      'Host: localhost',
      'Connection: keep-alive, Upgrade',
      'Upgrade: WebSocket',
      'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==',
      'Sec-WebSocket-Version: 13',
      'Sec-WebSocket-Protocol: other, millrace.v1',
    ];
    const frames = [frame(message('Hello', {})), frame(message('Event', 'a', 'early'))];
    socket.write(Buffer.concat([Buffer.from(`${request.join('\r\n')}\r\n\r\n`), ...frames]));
    // The key and its answer are the example of RFC 6455, section 1.3.
    assert.match(String(await once(socket, 'data')), /^HTTP\/1.1 101 .*Accept: s3pPLMBiTxaQ9kYGzzhZRbK\+xOo=\r\n/s);
    await until(() => seen.data[0] === 'early');
  });
});

describe('the origin check', () => {
  const app = { origins: ['https://App.example.com:443/'] };
  const sameSite = { Origin: 'http://site.example:81', Host: 'site.example:81' };

  for (const [what, options, headers] of [
    ['a client that sends no origin', {}, {}],
    ['a page on localhost', {}, { Origin: 'http://localhost:5173' }],
    ['a page on the IPv6 loopback address', {}, { Origin: 'http://[::1]:5173' }],
    ['a listed origin, however it was spelt', app, { Origin: 'https://app.example.com' }],
    ['any page with "*"', { origins: ['*'] }, { Origin: 'https://other.example' }],
    ["a public node's own page", { allowAnonymous: true }, sameSite],
  ]) {
    it(`admits ${what}`, async () => {
      const raw = await openRaw(await startNode(options), headers);
      raw.send('Hello', {});
      assert.match((await raw.next('Welcome'))[0].user.id, /^anonymous-/);
    });
  }

  for (const [what, options, headers] of [
    ['another site', {}, { Origin: 'https://other.example' }],
    ['a sandboxed page', {}, { Origin: 'null' }],
    ['a name that only starts like localhost', {}, { Origin: 'http://localhost.other.example' }],
    ['a name that only starts like a listed one', app, { Origin: 'https://app.example.com.other.example' }],
    ['a listed host on another scheme', app, { Origin: 'http://app.example.com' }],
    ['a site whose name was pointed at a private node', {}, sameSite],
  ]) {
    it(`refuses ${what}, and logs it`, async () => {
      const node = await startNode(options);
      await assert.rejects(openRaw(node, headers), { status: 403, body: /"origins"/ });
      assert.ok(node.logs.at(-1).msg.includes(headers.Origin));
    });
  }
});
