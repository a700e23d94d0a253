import assert from 'node:assert/strict';
import { latch } from '../access/support.js';
import { clusterOn, sharedRedis } from '../cluster/support.js';
import { cutOff, logged, LOGINS, startEdge } from '../edge/tiers.js';
import { outcomeOf, readyStream } from '../http/support.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, dial, startNode } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';

const ADA = { token: 'ada' };
const BANNED = { code: 'DENIED', message: /^The user is banned/ };
const assertBanned = (node, login = ADA) => assert.rejects(connect(node, login), BANNED);
const usersBannedOn = async (node) => (await node.bans()).map(({ user }) => user);

onEachTopology('a ban', (start) => {
  it('closes clients for good and refuses logins everywhere, from when it resolves until unban does', async () => {
    const { near, far } = await start();
    for (const [banning, unbanning] of [
      [near, far],
      [far, near],
    ]) {
      const clients = [await connect(near, ADA), await connect(far, { token: () => 'ada' })];
      const bob = await connect(near, { token: 'bob' });
      const stream = await readyStream(near, 'events=a', ADA);
      await banning.ban('ada');
      for (const node of [near, far]) {
        assert.deepEqual(await usersBannedOn(node), ['ada']);
        await assertBanned(node);
        assert.equal(await outcomeOf(node, 'GET', '/records/a', ADA), '403 DENIED');
        assert.equal(await outcomeOf(node, 'GET', '/sse?events=a', ADA), '403 DENIED');
      }
      await until(() => stream.hasEnded && clients.every(({ status }) => status === 'closed'));
      for (const { error } of clients) assert.deepEqual([error.code, error.message], ['DENIED', 'The user is banned']);
      assert.equal(bob.status, 'open');

      await unbanning.unban('ada');
      for (const node of [near, far]) assert.deepEqual(await usersBannedOn(node), []);
      await Promise.all([connect(near, ADA), connect(far, ADA)]);
    }
  });

  it('ends after forMs, which a later ban replaces', async () => {
    const { near, far } = await start();
    await far.ban('ada', { forMs: 3_600_000 });
    const [{ since, until: end }] = await near.bans();
    assert.equal(end - since, 3_600_000);
    await assert.rejects(connect(near, ADA), { message: `The user is banned until ${new Date(end).toISOString()}` });
    await far.ban('ada', { forMs: 20 });
    await until(async () => (await near.bans()).length === 0);
    await connect(near, ADA);
  });

  it('takes any id, and needs no rule', async () => {
    const { near, far } = await start({ rules: [], topics: [{ match: '**', persist: false, valueBytes: 1 }] });
    const token = ` auth0|é//*/**{"😀"}${'x'.repeat(200)}`;
    await near.ban(token);
    await assertBanned(far, { token });
    await connect(far, { token: token.trim() });
  });
});

describe('a ban', () => {
  it('stops a login that is being checked, and logs its user', async () => {
    const [asked, gate] = [latch(), latch()];
    const node = await startNode({ auth: () => (asked.resolve(), gate) });
    const refused = assertBanned(node);
    await asked;
    await node.ban('ada');
    gate.resolve({ id: 'ada' });
    await refused;
    assert.equal(logged(node, /^Refused a login: The user is banned/)[0].user, 'ada');
  });

  it('cannot be read or lifted by a client that is no admin', async () => {
    const node = await startNode(LOGINS);
    await node.ban('ada');
    const [name] = await node.client().records.list('$admin/bans/*');
    const { records } = await connect(node, { token: 'bob' });
    assert.deepEqual(await records.list('**'), []);
    await assert.rejects(records.delete(name), { code: 'DENIED' });
  });

  it('is refused with a wrong id or option', async () => {
    const node = await startNode();
    for (const id of [undefined, '', 7, { id: 'ada' }, 'a\n', 'x'.repeat(257)]) {
      await assert.rejects(node.ban(id), { code: 'INVALID_OPTION', message: /^ban takes the id of a user/ });
      await assert.rejects(node.unban(id), { code: 'INVALID_OPTION' });
    }
    for (const options of [1000, null, { forMs: 0 }, { forMs: '1h' }, { forMs: Infinity }, { for: 1000 }]) {
      await assert.rejects(node.ban('ada', options), { code: 'INVALID_OPTION' });
    }
    assert.deepEqual(await node.bans(), []);
  });

  it('outlasts a restart, which deletes those that have run out', async () => {
    const options = { ...LOGINS, data: temporaryFolder() };
    const first = await startNode(options);
    const users = Array.from({ length: 600 }, (_, index) => `user${index}`);
    await Promise.all([first.ban('ada'), first.ban('bob', { forMs: 1 }), ...users.map((user) => first.ban(user))]);
    await first.unban('user0');
    await first.close();
    const second = await startNode(options);
    await assertBanned(second);
    assert.deepEqual((await usersBannedOn(second)).toSorted(), ['ada', ...users.slice(1)].toSorted());
    const { records } = second.client();
    await until(async () => (await records.list('$admin/bans/*')).length === 600);
  });

  it('reaches an edge that starts later, and one that was cut off, as does an unban', async () => {
    const origin = await startNode(LOGINS);
    await origin.ban('bob');
    const edge = await startEdge(origin, LOGINS);
    await assertBanned(edge, { token: 'bob' });
    await cutOff(edge);
    await assert.rejects(edge.connections(), { code: 'UNAVAILABLE' });
    await Promise.all([origin.ban('ada'), origin.unban('bob')]);
    const ada = await connect(edge, ADA);
    edge.link.restore();
    await until(() => ada.status === 'closed');
    await until(async () => String(await usersBannedOn(edge)) === 'ada');
  });
});

describe('a ban, with Redis', () => {
  const redis = sharedRedis();

  it('reaches a node that starts later, its edge, and a node that was cut off', async () => {
    const cluster = clusterOn(redis, LOGINS);
    const [first, away] = [await cluster.start(), await cluster.startBehindProxy({ limits: { outageMs: 50 } })];
    away.proxy.refuse();
    await until(() => logged(away, /^Lost Redis/).length > 0);
    await assert.rejects(away.ban('bob'), { code: 'UNAVAILABLE' });
    await first.ban('ada');
    await assertBanned(await startEdge(await cluster.start(), LOGINS));
    const ada = dial(away, ADA);
    away.proxy.restore();
    await until(async () => ada.status === 'closed' && String(await usersBannedOn(away)) === 'ada');
  });

  it('is kept by export and import, from a folder to Redis and back @slow', async () => {
    const [from, to] = [temporaryFolder(), temporaryFolder()];
    const node = await startNode({ data: from });
    await Promise.all([node.ban('ada'), node.ban('bob', { forMs: 3_600_000 })]);
    const byUser = async (each) => (await each.bans()).toSorted((a, b) => a.user.localeCompare(b.user));
    const bans = await byUser(node);
    await node.close();

    const cluster = clusterOn(redis, LOGINS);
    const inRedis = ['--redis', redis.url, '--prefix', cluster.prefix];
    const { stdout: exported } = await runCli(['export', '--data', from]);
    const edited = await runCli(['import', ...inRedis], { input: exported.replace('"ada"', '"eve"') });
    assert.match(edited.stderr, /is reserved for the ban that it was exported with. Nothing was imported/);
    await runCli(['import', ...inRedis], { input: exported });
    assert.deepEqual(await byUser(await cluster.start()), bans);
    await runCli(['import', '--data', to], { input: (await runCli(['export', ...inRedis])).stdout });
    const restored = await startNode({ ...LOGINS, data: to });
    assert.deepEqual(await byUser(restored), bans);
    await assertBanned(restored);
  });
});

describe('the tightest limits on names', () => {
  it("leave room for bans and for the nodes' requests, on an edge too, and for nothing else", async () => {
    const options = { ...LOGINS, limits: { nameBytes: 1, nameSegments: 1 } };
    const origin = await startNode(options);
    const edge = await startEdge(origin, options);
    const client = await connect(origin, ADA);
    await assert.rejects(client.records.set('ab', 1), { code: 'LIMIT_EXCEEDED' });
    await assert.rejects(client.records.set('$admin/a', 1), { code: 'DENIED' });
    await until(async () => (await edge.connections({ user: 'ada' })).length === 1);
    await edge.ban('ada');
    for (const node of [origin, edge]) await assertBanned(node);
    await edge.unban('ada');
    await connect(origin, ADA);
  });
});
