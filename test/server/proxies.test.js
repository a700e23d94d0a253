import assert from 'node:assert/strict';
import { once } from 'node:events';
import { get } from 'node:http';
import { createServer } from 'millrace';
import { startNode } from '../support/nodes.js';
import { openRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';

// The other addresses here are only ever the text of a header.
const CLIENT = '203.0.113.7';

/** Unlike `fetch`, this can set `Host`. */
async function statusOf(node, headers) {
  const [response] = await once(get(`${node.httpUrl}/metrics`, { headers, agent: false }), 'response');
  return response.resume().statusCode;
}

describe('trustProxy', () => {
  for (const [trustProxy, forwardedFor, expected] of [
    [undefined, CLIENT, '127.0.0.1'],
    ['10.0.0.0/8', CLIENT, '127.0.0.1'],
    ['loopback', undefined, '127.0.0.1'],
    ['loopback', `198.51.100.1, ${CLIENT}`, CLIENT],
    [['127.0.0.1', '10.0.0.0/8'], `198.51.100.1, ${CLIENT}, 10.1.2.3`, CLIENT],
    [1, '198.51.100.1, 2001:db8::7', '2001:db8::7'],
    [2, `198.51.100.1, ${CLIENT}, 198.51.100.2`, CLIENT],
    ['loopback', '<b>unknown</b>', undefined],
  ]) {
    it(`of ${JSON.stringify(trustProxy)} gives auth and the log ${String(expected)} for ${String(forwardedFor)}`, async () => {
      const addresses = [];
      const auth = ({ request }) => void addresses.push(request.address);
      const node = await startNode({ trustProxy, auth });
      const headers = forwardedFor ? { 'X-Forwarded-For': forwardedFor } : {};
      assert.equal(await statusOf(node, headers), 401);
      (await openRaw(node, headers)).send('Hello', {});
      const entry = await until(() => node.logs.find(({ reason }) => reason === 'loginRefused'));
      assert.deepEqual([...addresses, entry.address], [expected, expected, expected]);
    });
  }

  for (const [trustProxy, message] of [
    [true, /"trustProxy" must name the proxies/],
    [0, /"trustProxy" must be a whole number from 1/],
    [[], /"trustProxy" must not be an empty list/],
    ['proxy.example.com', /"trustProxy.0" is invalid.*proxy.example.com/],
    [['loopback', '10.0.0.0/33'], /"trustProxy.1" is invalid.*10.0.0.0\/33/],
  ]) {
    it(`may not be ${JSON.stringify(trustProxy)}`, () => {
      assert.throws(() => createServer({ trustProxy }), { code: 'INVALID_OPTION', message });
    });
  }
});

describe('a proxy on loopback', () => {
  for (const headers of [
    { 'X-Forwarded-For': CLIENT },
    { 'X-Forwarded-For': `127.0.0.1, ${CLIENT}` },
    { 'X-Real-IP': CLIENT },
    { Forwarded: `for=${CLIENT}` },
    { Host: 'live.example.com' },
  ]) {
    it(`does not open a node without auth to the world, with ${JSON.stringify(headers)}`, async () => {
      for (const node of [await startNode(), await startNode({ trustProxy: 'loopback' })]) {
        await assert.rejects(openRaw(node, headers), { status: 403 });
        assert.equal(await statusOf(node, headers), 403);
      }
      await openRaw(await startNode({ allowAnonymous: true }), headers);
    });
  }

  it('may serve such a node to this machine, under a local name or one in origins', async () => {
    const node = await startNode({ origins: ['https://app.test'] });
    for (const Host of ['localhost:5173', '[::1]:8080', 'app.test:6020']) {
      assert.equal(await statusOf(node, { Host, 'X-Forwarded-For': '::1, ::ffff:127.0.0.1' }), 200);
    }
  });

  it("does not make a page on a distant client's own localhost welcome", async () => {
    const node = await startNode({ allowAnonymous: true });
    const page = { Origin: 'http://localhost:3000' };
    await openRaw(node, page);
    await assert.rejects(openRaw(node, { ...page, 'X-Forwarded-For': CLIENT }), { status: 403 });
  });
});
