import assert from 'node:assert/strict';
import { byName, inMs, JWT, latch, sign } from '../access/support.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { begin, outcomeOf, readyStream, replyTo, send } from './support.js';

const REQUESTS = [
  ['POST', '/events/x'],
  ['POST', '/events', [{ name: 'x' }]],
  ['GET', '/records/x'],
  ['PUT', '/records/x', 1],
  ['PATCH', '/records/x', []],
  ['DELETE', '/records/x'],
  ['POST', '/rpc/x'],
  ['GET', '/presence/x'],
  ['GET', '/sse?events=x'],
  ['GET', '/sse?records=x'],
  ['POST', '/admin/users/x/disconnect'],
  ['POST', '/admin/users/x/reauthorize'],
];

async function assertAllRefused(node, options, outcome) {
  for (const [method, path, json] of REQUESTS) {
    assert.equal(await outcomeOf(node, method, path, { json, ...options }), outcome, `${method} ${path}`);
  }
}

describe('every HTTP route', () => {
  it('needs a good token', async () => {
    const node = await startNode({ auth: JWT });
    for (const token of [undefined, 'wrong', await sign({ sub: 'ada', exp: inMs(-1000) })]) {
      await assertAllRefused(node, { token }, '401 UNAUTHENTICATED');
    }
    const token = await sign({ sub: 'ada' });
    assert.equal(await outcomeOf(node, 'POST', '/events/x', { token }), '204');
    const { status, headers } = await send(node, 'POST', `/events/x?token=${token}`);
    assert.deepEqual([status, headers['www-authenticate']], [401, 'Bearer']);
  });

  it('obeys the rules', async () => {
    const node = await startNode({ auth: byName, rules: [{ match: 'other', read: true }] });
    await assertAllRefused(node, { token: 'ada' }, '403 DENIED');
  });

  it("refuses other sites' pages, however they ask", async () => {
    const node = await startNode();
    const seen = await collect(node.client(), '**');
    for (const headers of [
      { origin: 'https://other.example', 'content-type': 'text/plain' },
      { origin: 'null' },
      { 'sec-fetch-site': 'cross-site' },
      { host: 'rebound.example' },
      { host: 'rebound.example', origin: 'http://rebound.example' },
    ]) {
      await assertAllRefused(node, { headers }, '403 DENIED');
    }
    await send(node, 'POST', '/events/x', { json: 'own' });
    assert.deepEqual(await until(() => seen.data.length > 0 && seen.data), ['own']);
    assert.equal(await node.client().records.get('x'), undefined);
  });
});

describe('the caller of an HTTP route', () => {
  it('is turned away before it has sent its body', async () => {
    const outgoing = begin(await startNode({ auth: byName }), 'PUT', '/records/a');
    outgoing.flushHeaders();
    assert.equal((await replyTo(outgoing)).status, 401);
  });

  it('is the user whom subscribers, providers and write rules see', async () => {
    const rules = [{ match: '**', emit: true, call: true, write: ({ user, after }) => after.by === user.id }];
    const node = await startNode({ auth: byName, rules, topics: [{ match: 'a', sender: true }] });
    const seen = await collect(node.client(), 'a');
    await node.client().rpc.provide('who', (_data, { user }) => user.id).ready;
    for (const token of ['ada', 'bob']) {
      await send(node, 'POST', '/events/a', { token });
      assert.equal((await send(node, 'POST', '/rpc/who', { token })).body, token);
      assert.equal(
        (await send(node, 'PUT', '/records/a', { token, json: { by: 'ada' } })).status > 400,
        token === 'bob',
      );
    }
    await until(() => seen.infos.length === 2);
    assert.deepEqual([seen.infos[0].sender, seen.infos[1].sender], ['ada', 'bob']);
  });

  it('learns nothing from a patch of a record that it may not read', async () => {
    const node = await startNode({ auth: byName, rules: [{ match: '**', write: true }] });
    const options = { token: 'ada', json: { secret: 1 }, headers: { 'if-none-match': '*' } };
    assert.equal(await outcomeOf(node, 'PUT', '/records/a', options), '201');
    const json = [{ op: 'test', path: '/secret', value: 2 }];
    assert.equal(await outcomeOf(node, 'PATCH', '/records/a', { token: 'ada', json }), '403 DENIED');
  });

  it('emits nothing of a batch in which one event is denied', async () => {
    const node = await startNode({ auth: byName, rules: [{ match: '**', emit: async ({ name }) => name === 'a' }] });
    const seen = await collect(node.client(), '**');
    const { body } = await send(node, 'POST', '/events', {
      token: 'ada',
      json: [{ name: 'a', data: 1 }, { name: 'b' }],
    });
    assert.deepEqual([body.error.code, body.error.topic], ['DENIED', 'b']);
    await send(node, 'POST', '/events', { token: 'ada', json: [{ name: 'a', data: 2 }] });
    assert.deepEqual(await until(() => seen.data.length > 0 && seen.data), [2]);
  });

  it('is not online', async () => {
    const node = await startNode({ auth: byName });
    await connect(node, { token: 'bob' });
    await readyStream(node, 'events=a', { token: 'eve' });
    assert.deepEqual((await send(node, 'GET', '/presence/$online', { token: 'ada' })).body, [
      { id: 'bob', meta: null },
    ]);
  });

  it("gets 429 beyond the user's rate, which its clients share", async () => {
    const node = await startNode({ auth: byName, limits: { bytesPerSecond: 1000 } });
    await (await connect(node, { token: 'ada' })).events.emit('a', 'x'.repeat(60_000), { confirm: true });
    const { outcome, headers } = await send(node, 'POST', '/events/a', { token: 'ada' });
    assert.deepEqual([outcome, headers['retry-after'] > 40], ['429 LIMIT_EXCEEDED', true]);
    assert.equal(await outcomeOf(node, 'POST', '/events/a', { token: 'bob' }), '204');
  });

  it('has one rate for all its requests without auth too', async () => {
    const node = await startNode({ limits: { bytesPerSecond: 1000 } });
    assert.equal(await outcomeOf(node, 'POST', '/events/a', { json: 'x'.repeat(60_000) }), '204');
    assert.equal(await outcomeOf(node, 'GET', '/records/a'), '429 LIMIT_EXCEEDED');
  });

  it('cannot outrun its rate with a batch', async () => {
    const node = await startNode({ limits: { messagesPerSecond: 200 } });
    const began = performance.now();
    assert.equal(await outcomeOf(node, 'POST', '/events', { json: Array(240).fill({ name: 'a' }) }), '204');
    assert.ok(performance.now() - began > 190);
  });

  it('writes nothing once it is disconnected', async () => {
    const hasLoggedIn = latch();
    const node = await startNode({ auth: byName, limits: { messagesPerSecond: () => hasLoggedIn.resolve() } });
    const outgoing = begin(node, 'PUT', '/records/a', { token: 'ada' });
    outgoing.flushHeaders();
    await hasLoggedIn;
    await node.disconnect('ada');
    assert.equal((await replyTo(outgoing.end('1'))).outcome, '403 DENIED');
    assert.equal(await node.client().records.get('a'), undefined);
  });
});

describe('the admin routes', () => {
  it('disconnect and reauthorize a user', async () => {
    let mayRead = true;
    const rules = [{ match: 'a', read: () => mayRead }];
    const node = await startNode({ auth: byName, admin: ({ user }) => user.id === 'root', rules });
    const client = await connect(node, { token: 'a/é' });
    const { handle } = await collect(client, 'a');
    const post = (action) => outcomeOf(node, 'POST', `/admin/users/a%2F%C3%A9/${action}`, { token: 'root' });
    mayRead = false;
    assert.equal(await post('reauthorize'), '204');
    await until(() => handle.error?.code === 'DENIED');
    assert.equal(client.status, 'open');
    assert.equal(await post('disconnect'), '204');
    await until(() => client.status === 'closed');
    assert.equal(await post('promote'), '404 NOT_FOUND');
  });

  it('are for nobody on a node that lets anybody in', async () => {
    const node = await startNode({ allowAnonymous: true });
    assert.equal(await outcomeOf(node, 'POST', '/admin/users/a/disconnect'), '403 DENIED');
  });
});

describe('CORS', () => {
  const APP = 'https://app.example';
  const auth = ({ token, request }) => byName({ token: token ?? request.cookies.user });

  it('lets a listed origin ask, send cookies, and read failures too', async () => {
    const node = await startNode({ auth, origins: [APP] });
    const asked = { origin: APP, 'access-control-request-headers': 'authorization,if-match' };
    const { status, headers } = await send(node, 'OPTIONS', '/records/a', { headers: asked });
    assert.deepEqual([status, headers['access-control-allow-headers']], [204, 'authorization,if-match']);
    assert.equal(headers['access-control-allow-methods'], 'GET, PUT, PATCH, DELETE');
    for (const [cookie, expected] of [
      ['user=ada', 204],
      ['', 401],
    ]) {
      const reply = await send(node, 'POST', '/events/a', { headers: { origin: APP, cookie } });
      assert.deepEqual([reply.status, reply.headers['access-control-allow-origin']], [expected, APP]);
    }
  });

  it('gives another origin nothing', async () => {
    const node = await startNode({ auth, origins: [APP] });
    for (const method of ['OPTIONS', 'POST']) {
      const headers = { origin: 'https://other.example', cookie: 'user=ada' };
      const reply = await send(node, method, '/events/a', { headers });
      assert.deepEqual([reply.status, reply.headers['access-control-allow-origin']], [403, undefined]);
    }
  });

  it('lets any page use a token under "*", and only listed ones a cookie', async () => {
    const node = await startNode({ auth, origins: ['*', APP] });
    const post = (headers, token) =>
      send(node, 'POST', '/events/a', { token, headers: { cookie: 'user=ada', ...headers } });
    const other = { origin: 'https://other.example' };
    assert.equal((await post(other)).status, 401);
    assert.equal((await post({ 'sec-fetch-site': 'cross-site' })).status, 401);
    assert.equal((await post({ origin: APP })).status, 204);
    const { status, headers } = await post(other, 'bob');
    assert.deepEqual([status, headers['access-control-allow-origin']], [204, '*']);
  });
});
