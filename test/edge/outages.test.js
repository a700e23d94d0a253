import assert from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { temporaryFolder } from '../support/folders.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { cutOff, idsIn, logged, LOGINS, open, startEdge, startPair, watch } from './tiers.js';

const INCREMENT = [{ op: 'increment', path: 'n' }];

/** Makes a write that the origin stores, and whose answer does not reach the edge. */
async function leaveWriteUnconfirmed(edge, near, far) {
  edge.link.silence('down');
  const written = near.records.patch('doc', INCREMENT);
  await until(() => far.records.get('doc'));
  return { written };
}

describe('an edge whose origin is away @slow', () => {
  it('keeps records readable and says that they are stale, to newcomers too', async () => {
    const { edge, near, far } = await startPair();
    await Promise.all([far.records.set('doc/1', { n: 1 }), far.records.set('doc/2', { n: 1 })]);
    const handles = [await open(near, 'doc/1'), await watch(near, 'doc/*')];
    await far.records.patch('doc/1', INCREMENT);
    await until(() => handles[0].value.n === 2);
    await cutOff(edge);

    const late = await connect(edge);
    handles.push(await open(late, 'doc/1'), await watch(await connect(edge), 'doc/*'));
    const unknown = late.records.open('other');
    await until(() => handles.every(({ status }) => status === 'stale'));
    assert.deepEqual([handles[2].value, handles[3].values], [{ n: 2 }, { 'doc/1': { n: 2 }, 'doc/2': { n: 1 } }]);
    assert.equal(unknown.status, 'loading');

    await Promise.all([
      far.records.patch('doc/1', INCREMENT),
      far.records.delete('doc/2'),
      far.records.set('doc/3', 3),
    ]);
    edge.link.restore();
    await until(() => [...handles, unknown].every(({ status }) => status === 'live'));
    await until(() => handles[0].value.n === 3 && handles[2].value.n === 3);
    for (const { values } of [handles[1], handles[3]]) assert.deepEqual(values, { 'doc/1': { n: 3 }, 'doc/3': 3 });
  });

  it('resynchronises once for all its clients', async () => {
    const { edge, far } = await startPair();
    const clients = await Promise.all(Array.from({ length: 20 }, () => connect(edge)));
    const records = await Promise.all(clients.map((client) => open(client, 'doc')));
    const watches = await Promise.all(clients.map((client) => watch(client, 'list/*')));
    await cutOff(edge);
    const text = 'x'.repeat(50_000);
    await Promise.all([far.records.set('doc', text), far.records.set('list/1', text)]);
    const before = edge.link.bytes.down;
    edge.link.restore();
    await until(() => records.every(({ value }) => value === text) && watches.every(({ values }) => values['list/1']));
    assert.equal(Math.round((edge.link.bytes.down - before) / text.length), 2);
  });

  it('holds writes and stored events until it is back, and fails calls at once', async () => {
    const { edge, near, far } = await startPair({ topics: [{ match: 'log', history: {} }] });
    const log = await collect(far, 'log');
    await cutOff(edge);
    const waiting = [1, 2, 3].map(() => near.records.patch('doc', INCREMENT));
    waiting.push(near.records.get('doc'), near.events.emit('log', 1, { confirm: true }));
    await assert.rejects(near.rpc.call('job'), { code: 'UNAVAILABLE' });
    edge.link.restore();
    assert.deepEqual((await Promise.all(waiting)).slice(0, 4), [1, 2, 3, { value: { n: 3 }, version: 3 }]);
    await until(() => log.data.length === 1);
  });

  it('gives up on them after limits.outageMs, and says which may have been applied', async () => {
    const { edge, near, far } = await startPair({ limits: { outageMs: 200 } });
    const { written } = await leaveWriteUnconfirmed(edge, near, far);
    await cutOff(edge);
    await Promise.all([
      assert.rejects(written, { code: 'OUTCOME_UNKNOWN' }),
      assert.rejects(near.records.set('other', 1), { code: 'UNAVAILABLE', message: /outageMs/ }),
      assert.rejects(near.records.get('third'), { code: 'UNAVAILABLE' }),
    ]);
    edge.link.restore();
    await until(() => logged(edge, /^Attached/).length === 2);
    assert.equal(await near.records.get('other'), undefined);
  });

  it('applies a write once when its answer is lost with the link', async () => {
    const { edge, near, far } = await startPair();
    const record = await open(near, 'doc');
    const { written } = await leaveWriteUnconfirmed(edge, near, far);
    edge.link.cut();
    edge.link.restore();
    assert.deepEqual([await written, await record.increment('n')], [1, 2]);
    await until(() => record.status === 'live');
    assert.deepEqual([record.value, (await far.records.get('doc')).value], [{ n: 2 }, { n: 2 }]);
  });

  for (const target of ['another edge', 'the origin']) {
    it(`applies it once when the client moves to ${target}`, async () => {
      const { origin, edge, far } = await startPair();
      const next = target === 'the origin' ? origin : await startEdge(origin);
      const proxies = [await startProxy(edge), await startProxy(next)];
      proxies[1].refuse();
      const near = await connect(proxies.map(({ url }) => url));
      const { written } = await leaveWriteUnconfirmed(edge, near, far);
      proxies[1].restore();
      proxies[0].refuse();
      assert.deepEqual([await written, await near.records.get('doc')], [1, { value: { n: 1 }, version: 1 }]);
    });
  }

  it('tells subscribers on both sides of a gap, and replays history without one', async () => {
    const { edge, near, far } = await startPair({ topics: [{ match: 'log', history: {} }] });
    const [here, log] = [await collect(near, 'chat'), await collect(near, 'log')];
    await cutOff(edge);
    await until(async () => (await idsIn(far, '$admin/nodes')).length === 1);
    const there = await collect(far, 'chat');
    await assert.rejects(near.events.emit('chat', 'local', { confirm: true }), { code: 'OUTCOME_UNKNOWN' });
    await far.events.emit('log', 1, { confirm: true });
    edge.link.restore();
    await until(() => here.gaps > 0 && there.gaps > 0 && log.data.length > 0);
    assert.deepEqual([here.data, there.data, log.data, log.gaps], [['local'], [], [1], 0]);
  });

  it('finds a silent link, and stops its providers before the origin lets go of them and of its users', async function () {
    this.timeout(20_000);
    const { origin, edge, near, far } = await startPair(LOGINS);
    const story = [];
    const listen = (client) =>
      client.events.listen('fx/*', (_name, { signal }) => {
        story.push(`${client.user.id} starts`);
        signal.addEventListener('abort', () => story.push(`${client.user.id} stops`));
      });
    const calls = [];
    const provision = near.rpc.provide('job', (data) => (data ? new Promise(() => calls.push(data)) : 'done'));
    const registrations = [listen(near), near.presence.join('room'), provision];
    await Promise.all(registrations.map(({ ready }) => ready));
    const inbox = await collect(far, 'other');
    await collect(await connect(origin, { token: 'dee' }), 'fx/eur');
    await until(() => story.length === 1);
    await listen(far).ready;
    const call = assert.rejects(far.rpc.call('job', 'never', { timeout: 15_000 }), { code: 'PROVIDER_LOST' });
    await until(() => calls.length === 1);

    edge.link.silence();
    await until(async () => (await idsIn(far, 'room')).length === 0, 10_000);
    await call;
    await assert.rejects(far.rpc.call('job'), { code: 'NO_PROVIDER' });
    assert.deepEqual(story, ['ada starts', 'ada stops', 'bob starts']);
    assert.deepEqual([await idsIn(far, '$online'), inbox.gaps], [['bob', 'dee'], 1]);
    assert.ok(registrations.every(({ status }) => status === 'stale'));

    edge.link.cut();
    edge.link.restore();
    await until(() => registrations.every(({ status }) => status === 'live'));
    assert.deepEqual([await idsIn(far, 'room'), await far.rpc.call('job')], [['ada'], 'done']);
  });

  it('lets no room flicker over a short break, and tells of those who left meanwhile', async () => {
    const { edge, near, far } = await startPair(LOGINS);
    const [atOrigin, atEdge] = [[], []];
    const membership = far.presence.join('room');
    await Promise.all([membership.ready, near.presence.join('room').ready]);
    await far.presence.subscribe('room', ({ type, id }) => atOrigin.push(`${type} ${id}`)).ready;
    await near.presence.subscribe('room', ({ type, id }) => atEdge.push(`${type} ${id}`)).ready;
    await cutOff(edge);
    membership.close();
    await far.flush();
    edge.link.restore();
    await until(() => atEdge.length === 3 && atOrigin.length === 3);
    assert.deepEqual([atOrigin[2], atEdge[2]], ['leave bob', 'leave bob']);
  });

  it('carries on when the origin has restarted, and warns if its topics have changed', async () => {
    const data = temporaryFolder();
    const origin = await startNode({ data });
    const edge = await startEdge(origin);
    const record = await open(await connect(edge), 'doc');
    await record.increment('n');
    await origin.close();
    const written = record.increment('n');
    await startNode({ data, port: origin.port, topics: [{ match: 'a', sender: true }] });
    assert.deepEqual([await written, record.value], [2, { n: 2 }]);
    assert.equal(logged(edge, /restart the edge/).length, 1);
  });

  describe('in front of a cluster', () => {
    needs('redis-server');
    let redis;
    before(async () => (redis = await startRedis()));
    after(() => redis?.stop());

    it('moves to the next node, with a gap for all and the revocations that it missed', async () => {
      const cluster = { ...LOGINS, redis: redis.url, prefix: randomUUID() };
      const nodes = await Promise.all([1, 2, 3].map(() => startNode(cluster)));
      const links = await Promise.all(nodes.slice(0, 2).map(startProxy));
      const edge = await startNode({ ...LOGINS, upstream: { url: links.map(({ url }) => url), token: 'admin' } });
      edge.link = links[0];
      const [near, doomed] = [await connect(edge, { token: 'ada' }), await connect(edge, { token: 'cy' })];
      const far = await connect(nodes[2], { token: 'bob' });
      const inbox = await collect(far, 'chat');

      const { written } = await leaveWriteUnconfirmed(edge, near, far);
      await nodes[2].disconnect('cy');
      links[0].refuse();
      assert.equal(await written, 1);
      await until(() => doomed.status === 'closed' && inbox.gaps > 0);
      assert.deepEqual([(await far.records.get('doc')).value, links[1].accepted], [{ n: 1 }, 1]);
    });
  });
});
