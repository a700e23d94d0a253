import assert from 'node:assert/strict';
import { clusterOn, range, sharedRedis } from '../cluster/support.js';
import { send } from '../http/support.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';

const APPEND = [{ op: 'add', path: '/-', value: 'x' }];

/** Sends a request with a key to the record `doc`, and gives what a repeat must get too. */
async function keyed(node, key, method, json, { token = 'ada', path = '/records/doc', ...headers } = {}) {
  const reply = await send(node, method, path, { token, json, headers: { 'idempotency-key': key, ...headers } });
  return reply.status < 400 ? [reply.status, reply.body.version, reply.headers.etag] : reply.outcome;
}

onEachTopology('An Idempotency-Key', (start) => {
  it('makes each kind of write apply once, and gives a repeat the first reply', async () => {
    const { near, far } = await start();
    const { records } = await connect(far, { token: 'bob' });
    const requests = [
      ['PUT', ['a'], { 'if-none-match': '*' }],
      ['PUT', ['b']],
      ['PUT', ['c'], { 'if-match': '"2"' }],
      ['PUT', ['d'], { 'if-match': '"3", "99"' }],
      ['PATCH', APPEND],
      ['PATCH', [{ op: 'test', path: '', value: ['d', 'x'] }, ...APPEND]],
      ['DELETE', undefined, { 'if-match': '*' }],
      ['DELETE'],
    ];
    const firsts = [];
    for (const [index, request] of requests.entries()) {
      firsts.push(await keyed(near, `key ${index}`, ...request));
      assert.deepEqual(await keyed(far, `"key ${index}"`, ...request), firsts[index]);
    }
    assert.deepEqual(
      firsts.map(([status, version]) => `${status} ${version ?? 0}`),
      ['201 1', '200 2', '200 3', '200 4', '200 5', '200 6', '204 0', '204 0'],
    );

    await records.set('doc', ['later']);
    for (const [index, request] of requests.entries()) {
      const [status, version, etag] = firsts[index];
      const expected = [status, version, request[0] === 'PATCH' ? `"${version}"` : etag];
      assert.deepEqual(await keyed(near, `key ${index}`, ...request), expected);
    }
    assert.deepEqual(await records.get('doc'), { value: ['later'], version: 1 });
  });

  it('applies one of many requests that come at once, and counts for one user, record and request', async () => {
    const { near, far } = await start();
    const { records } = await connect(far, { token: 'bob' });
    assert.equal(await keyed(near, 'k', 'PATCH', APPEND), '404 NOT_FOUND');
    await records.set('doc', []);
    const replies = await Promise.all(range(6).map((index) => keyed(index % 2 ? near : far, 'k', 'PATCH', APPEND)));
    assert.equal(new Set(replies.map(String)).size, 1);
    assert.equal(replies[0][1], 2);

    const others = [
      ['PATCH', [...APPEND, ...APPEND]],
      ['PATCH', [{ op: 'remove', path: '/7' }]],
      ['PUT', 1],
      ['DELETE'],
    ];
    for (const request of others) assert.equal(await keyed(near, 'k', ...request), '400 INVALID_OPTION');
    assert.equal(await keyed(near, 'k', 'PATCH', APPEND, { path: '/records/doc?ttl=5' }), '400 INVALID_OPTION');
    assert.equal((await keyed(near, 'k', 'PATCH', APPEND, { token: 'eve' }))[1], 3);
    assert.equal((await keyed(near, 'k', 'PUT', 1, { path: '/records/other' }))[1], 1);
    assert.deepEqual(await records.get('doc'), { value: ['x', 'x'], version: 3 });
  });
});

describe('An Idempotency-Key', () => {
  const redis = sharedRedis();

  it('outlives the expiry of its record and a restart, without auth too', async () => {
    const data = temporaryFolder();
    const before = await startNode({ data });
    const request = ['k', 'PUT', 1, { path: '/records/doc?ttl=1' }];
    const first = await keyed(before, ...request);
    await until(async () => (await send(before, 'GET', '/records/doc')).status === 404);
    await send(before, 'PUT', '/records/doc', { json: 2 });
    await before.close();
    const after = await startNode({ data });
    assert.deepEqual(await keyed(after, ...request), first);
    assert.equal((await send(after, 'GET', '/records/doc')).body, 2);
  });

  it('holds across the nodes of a cluster without auth', async () => {
    const [one, other] = await clusterOn(redis).startMany(2);
    assert.deepEqual(await keyed(one, 'k', 'PUT', 1), await keyed(other, 'k', 'PUT', 1));
  });

  it('is refused if it is empty, too long or not ASCII', async () => {
    const node = await startNode();
    for (const key of ['', '""', 'k'.repeat(256), 'é']) {
      assert.equal(await keyed(node, key, 'PUT', 1), '400 INVALID_OPTION');
    }
    assert.equal((await keyed(node, 'k'.repeat(255), 'PUT', 1))[0], 201);
  });
});
