import assert from 'node:assert/strict';
import { once } from 'node:events';
import { WebSocket } from 'ws';
import { clusterOn, sharedRedis } from '../cluster/support.js';
import { logged, LOGINS, startEdge } from '../edge/tiers.js';
import { outcomeOf, readyStream, send } from '../http/support.js';
import { collectGarbage } from '../support/garbage.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { connectRaw, message, openRaw } from '../support/raw-client.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';

const [ADA, ADMIN] = [{ token: 'ada' }, { token: 'admin' }];

onEachTopology('server.connections', (start) => {
  it('lists the clients of all nodes, and no edge, in-process client or socket without a login', async () => {
    const { near, far } = await start();
    const startedAt = Date.now();
    await Promise.all([far.client().ready, openRaw(near)]);
    const ada = await connectRaw(near, ADA);
    ada.send('Subscribe', 1, 'a');
    ada.send('Emit', 2, 0, 'b', 'x'.repeat(1000));
    await until(() => ada.messages.filter(({ name }) => name === 'Ok').length === 2);
    await readyStream(far, 'events=a', { token: 'bob' });

    for (const node of [near, far]) {
      const all = await node.connections();
      assert.deepEqual(all.map(({ user, type }) => `${user} ${type}`).toSorted(), ['ada websocket', 'bob sse']);
      assert.equal(all[0].node === all[1].node, near === far);
      const [{ id, node: nodeId, since, bytesIn, ...rest }, ...others] = await node.connections({ user: 'ada' });
      const expected = { type: 'websocket', user: 'ada', address: '127.0.0.1', handles: 1, unsentBytes: 0, lagMs: 0 };
      assert.deepEqual([rest, others], [{ ...expected, messagesIn: 3 }, []]);
      assert.ok(id.startsWith(nodeId) && since >= startedAt && since <= Date.now() && bytesIn > 1000);
    }
    assert.deepEqual(await near.connections({ user: 'nobody' }), []);
  });

  it('lists more than one value can hold', async () => {
    const { near, far } = await start({ limits: { valueBytes: 500 } });
    await Promise.all(Array.from({ length: 20 }, (_, index) => connectRaw(near, { token: `user${index}` })));
    const users = (await far.connections()).map(({ user }) => user);
    assert.deepEqual([users.length, new Set(users).size], [20, 20]);
  });
});

onEachTopology('server.disconnections', (start) => {
  it("tells why a user's last three connections ended, newest first", async () => {
    const { near, far } = await start();
    const endings = {
      dropped: (raw) => raw.socket.destroy(),
      badLength: (raw) => raw.sendBytes(Buffer.of(0)),
      disconnected: () => far.disconnect('ada'),
      banned: () => far.ban('ada'),
    };
    for (const [index, [reason, end]] of Object.entries(endings).entries()) {
      await end(await connectRaw(index % 2 ? far : near, ADA));
      const [{ time }] = await until(async () => {
        const all = await far.disconnections('ada');
        return all[0]?.reason === reason && all;
      });
      await until(() => Date.now() > time);
    }
    const all = await near.disconnections('ada');
    assert.deepEqual(
      all.map(({ reason }) => reason),
      ['banned', 'disconnected', 'badLength'],
    );
    assert.deepEqual([all[0].user, all[0].address, all[0].message], ['ada', '127.0.0.1', 'The user is banned']);
    assert.deepEqual(await near.disconnections('bob'), []);
  });
});

describe('server.connections', () => {
  const redis = sharedRedis();

  it("reaches from one node's edge to another's, and leaves out a node that does not answer", async () => {
    const cluster = clusterOn(redis, LOGINS);
    const [one, other] = await Promise.all((await cluster.startMany(2)).map((node) => startEdge(node, LOGINS)));
    await Promise.all([connect(one, ADA), connect(other, ADA)]);
    assert.equal((await one.connections({ user: 'ada' })).length, 2);
    other.link.stall();
    assert.equal((await one.connections({ user: 'ada' })).length, 1);
    assert.equal(logged(one, /^A node did not answer/).length, 1);
    other.link.refuse();
  });

  it('does not keep the headers that the addresses of disconnected users came in @slow', async () => {
    const node = await startNode({ ...LOGINS, trustProxy: 1 });
    const visit = async (users, padding) => {
      for (let index = 0; index < users; index++) {
        const token = `user-${padding}-${index}`;
        const headers = { 'x-forwarded-for': `${'x'.repeat(padding)}, 203.100.113.200` };
        const socket = new WebSocket(node.url, 'millrace.v1', { headers });
        await once(socket, 'open');
        socket.send(message('Hello', { token }));
        await once(socket, 'message');
        socket.terminate();
      }
    };
    const heapBytes = () => {
      collectGarbage();
      return process.memoryUsage().heapUsed;
    };
    await visit(100, 1);
    const before = heapBytes();
    await visit(600, 15_000);
    // The room of those online holds a connection for a moment after its end.
    const { presence } = node.client();
    await until(async () => (await presence.list('$online')).length === 0);
    const growth = heapBytes() - before;
    assert.equal((await node.disconnections('user-15000-0'))[0].address, '203.100.113.200');
    assert.ok(growth < 4_500_000, `The heap grew by ${growth} bytes`);
  });

  it('is refused with a wrong option', async () => {
    const node = await startNode();
    for (const options of ['ada', { user: 7 }, { user: '' }, { userId: 'ada' }]) {
      await assert.rejects(node.connections(options), { code: 'INVALID_OPTION' });
    }
  });
});

describe('the admin routes', () => {
  const id = 'a/b?c';
  const path = `/admin/users/${encodeURIComponent(id)}`;
  const get = async (node, route) => (await send(node, 'GET', route, ADMIN)).body;

  it('mirror the methods', async () => {
    const node = await startNode(LOGINS);
    await collect(await connect(node, { token: id }), 'a');
    await connect(node, ADA);
    assert.deepEqual(await get(node, '/admin/connections'), await node.connections());
    assert.equal((await get(node, `/admin/connections?user=${encodeURIComponent(id)}`)).length, 1);
    for (const [query, json, forMs] of [
      ['?forMs=60000', undefined, 60_000],
      ['', { forMs: 90_000 }, 90_000],
      ['', undefined, null],
    ]) {
      assert.equal(await outcomeOf(node, 'POST', `${path}/ban${query}`, { ...ADMIN, json }), '204');
      const [ban] = await get(node, '/admin/bans');
      assert.deepEqual([ban.user, ban.until && ban.until - ban.since], [id, forMs]);
    }
    assert.equal((await get(node, `${path}/disconnections`))[0].reason, 'banned');
    assert.equal(await outcomeOf(node, 'POST', `${path}/unban`, ADMIN), '204');
    assert.deepEqual(await get(node, '/admin/bans'), []);
  });

  it('refuse others than admins, and bad input', async () => {
    const node = await startNode(LOGINS);
    for (const [method, route, options, outcome] of [
      ['GET', '/admin/connections', ADA, '403 DENIED'],
      ['GET', '/admin/bans', {}, '401 UNAUTHENTICATED'],
      ['POST', `${path}/ban`, ADA, '403 DENIED'],
      ['GET', `${path}/ban`, ADMIN, '404 NOT_FOUND'],
      ['GET', '/admin/connections?usr=ada', ADMIN, '400 INVALID_OPTION'],
      ['POST', `${path}/ban?forMs=1h`, ADMIN, '400 INVALID_OPTION'],
      ['POST', `${path}/ban`, { ...ADMIN, json: { forms: 1 } }, '400 INVALID_OPTION'],
      ['POST', `${path}/ban?forMs=1`, { ...ADMIN, json: { forMs: 2 } }, '400 INVALID_OPTION'],
    ]) {
      assert.equal(await outcomeOf(node, method, route, options), outcome, route);
    }
    assert.deepEqual(await node.bans(), []);
  });
});
