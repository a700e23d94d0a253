import assert from 'node:assert/strict';
import { byName, never } from '../access/support.js';
import { startListener } from '../listen/listeners.js';
import { joinRoom, watchRoom } from '../presence/rooms.js';
import { afterTest } from '../support/cleanup.js';
import { collect, connect } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { breaksOf, clusterOn, operate, outcomeOf, range, sharedRedis } from './support.js';

describe('a cluster', () => {
  const redis = sharedRedis();
  let cluster;
  beforeEach(() => (cluster = clusterOn(redis, { auth: byName })));

  const logIn = (node, token) => connect(node, { token });
  const usersOnNewNodes = (...users) => Promise.all(users.map(async (user) => logIn(await cluster.start(), user)));

  describe('with requests', () => {
    it("spreads calls over all nodes' providers, with the caller's identity and progress", async () => {
      const clients = await usersOnNewNodes('ada', 'bob', 'cy');
      for (const client of clients.toReversed()) {
        await client.rpc.provide('who', (n, { user, progress }) => (progress(n), `${client.user.id} for ${user.id}`))
          .ready;
      }
      const steps = [];
      const answers = [];
      for (const n of range(30))
        answers.push(await clients[0].rpc.call('who', n, { onProgress: (step) => steps.push(step) }));
      assert.deepEqual(steps, range(30));
      for (const id of ['ada', 'bob', 'cy'])
        assert.equal(answers.filter((each) => each === `${id} for ada`).length, 10);
    });

    it('sends a burst of large calls no faster than the other node reads them @slow', async () => {
      const [home, slow] = await Promise.all([cluster.start(), cluster.startBehindProxy()]);
      await (await logIn(slow, 'bob')).rpc.provide('echo', (text) => text).ready;
      const operator = operate(redis);
      await operator.config('SET', 'client-output-buffer-limit', 'pubsub 8mb 0 0');
      afterTest(() => operator.config('SET', 'client-output-buffer-limit', 'pubsub 32mb 8mb 60'));
      slow.proxy.throttle(20e6, 'down');
      const callers = await Promise.all(range(6).map(() => logIn(home, 'ada')));
      const calls = callers.flatMap(({ rpc }) => range(5).map(() => outcomeOf(rpc.call('echo', 'x'.repeat(1e6)))));
      assert.deepEqual(await Promise.all(calls), Array(30).fill('ok'));
      assert.deepEqual([home, slow].flatMap(breaksOf), []);
    });

    it('fails a call, and aborts it at the provider, when the connection between the two breaks', async () => {
      const [caller] = await usersOnNewNodes('ada');
      const shaky = await cluster.startBehindProxy();
      const signals = [];
      await (
        await logIn(shaky, 'bob')
      ).rpc.provide('slow', (isQuick, { signal }) => isQuick || (signals.push(signal), never())).ready;
      const outcome = outcomeOf(caller.rpc.call('slow', false));
      await until(() => signals.length === 1);
      shaky.proxy.cut();
      assert.equal(await outcome, 'PROVIDER_LOST');
      await until(() => signals[0].aborted);
      await until(async () => (await outcomeOf(caller.rpc.call('slow', true))) === 'ok');
      assert.equal(signals.length, 1);
    });
  });

  describe('with presence', () => {
    it('shows a user once, with the meta of the latest join on any node', async () => {
      const [first, second, reader] = await usersOnNewNodes('ada', 'ada', 'bob');
      const { log } = await watchRoom(reader, 'room');
      const early = await joinRoom(first, 'room', 'first');
      await until(() => log.length === 1);
      const late = await joinRoom(second, 'room', 'second');
      await until(() => log.length === 2);
      late.close();
      await until(() => log.length === 3);
      early.close();
      await until(() => log.length === 4);
      assert.deepEqual(
        log.map(([type, , meta]) => `${type} ${meta}`),
        ['join first', 'update second', 'update first', 'leave first'],
      );
      assert.deepEqual((await reader.presence.list('$online')).map(({ id }) => id).sort(), ['ada', 'bob']);
    });

    it("orders two joins correctly, although a slow round trip has hidden Redis's clock from a node", async () => {
      const blurred = await cluster.startBehindProxy();
      const first = await logIn(blurred, 'ada');
      const second = await logIn(await cluster.start(), 'ada');
      const operator = operate(redis);
      const renewals = new Set();
      blurred.proxy.stall('up');
      // Two of the other node's renewals span a whole period, in which one of this node's has got stuck.
      await until(async () => renewals.add(await operator.get(`${cluster.prefix}:renewed`)).size === 3);
      blurred.proxy.restore();
      await first.events.emit('unstuck', 1, { confirm: true });

      await first.presence.join('room', 'first').ready;
      await second.presence.join('room', 'second').ready;
      assert.deepEqual(await second.presence.list('room'), [{ id: 'ada', meta: 'second' }]);
    });

    it('reads rooms that hold more than Redis buffers for a node', async () => {
      const home = await cluster.start();
      for (const n of range(48)) await joinRoom(await logIn(home, `user${n}`), 'room', 'x'.repeat(1e6));
      const late = await cluster.start();
      assert.equal((await (await logIn(late, 'ada')).presence.list('room')).length, 48);
      assert.deepEqual(breaksOf(late), []);
    });

    it('keeps no member who came and went around a change of subscription', async () => {
      const [visitor] = await usersOnNewNodes('ada');
      const slow = await cluster.startBehindProxy();
      const reader = await logIn(slow, 'bob');
      const before = await watchRoom(reader, 'room');
      slow.proxy.stall('down');
      const seat = await joinRoom(visitor, 'room');
      const operator = operate(redis);
      before.handle.close();
      await until(async () => (await operator.pubsub('SHARDNUMSUB', `${cluster.prefix}:0:board:room:room`))[1] === 0);
      seat.close();
      await joinRoom(visitor, 'barrier');
      const after = watchRoom(reader, 'room');
      await until(async () => (await operator.pubsub('SHARDNUMSUB', `${cluster.prefix}:0:board:room:room`))[1] === 1);
      slow.proxy.restore();
      assert.deepEqual([...(await after).members.keys()], []);
    });
  });

  describe('with listeners', () => {
    it('gives each name to exactly one, spreads the names, and moves those of one that goes', async () => {
      const [reader, ...listeners] = await usersOnNewNodes('ada', 'one', 'two');
      const [one, two] = await Promise.all(listeners.map((listener) => startListener(listener, 'events', 'fx/*')));
      const names = range(60).map((n) => `fx/${n}`);
      const subscriptions = await Promise.all(names.map((name) => collect(reader, name)));
      await until(() => subscriptions.every(({ handle }) => handle.hasProvider));
      assert.deepEqual([...one.log, ...two.log].sort(), names.map((name) => `+${name}`).sort());
      assert.ok(one.active.size > 0 && two.active.size > 0, `${one.active.size} and ${two.active.size} names`);

      await one.client.close();
      await until(() => two.active.size === 60);
      for (const { handle } of subscriptions) handle.close();
      await until(() => two.active.size === 0);
      assert.equal(two.log.length, 120);
    });
  });

  describe('with revocations', () => {
    it('disconnects a user on every node, and ends what the rules no longer allow', async () => {
      let mayRead = true;
      cluster = clusterOn(redis, { auth: byName, rules: [{ match: '**', read: () => mayRead }] });
      const nodes = await cluster.startMany(2);
      const [adas, bob] = await Promise.all([
        Promise.all(nodes.map((node) => logIn(node, 'ada'))),
        logIn(nodes[1], 'bob'),
      ]);
      const { handle } = await collect(bob, 'secret');
      await nodes[0].disconnect('ada');
      await until(() => adas.every(({ status }) => status === 'closed'));
      mayRead = false;
      await nodes[0].reauthorize('bob');
      await until(() => handle.error?.code === 'DENIED');
      assert.equal(bob.status, 'open');
    });

    it('carries out one that a node missed while cut off, and none from before it started', async () => {
      const steady = await cluster.start();
      await steady.disconnect('bob');
      const shaky = await cluster.startBehindProxy();
      const [ada, bob] = await Promise.all([logIn(shaky, 'ada'), logIn(shaky, 'bob')]);
      shaky.proxy.refuse();
      await steady.disconnect('ada');
      assert.equal(await outcomeOf(shaky.disconnect('cy')), 'UNAVAILABLE');
      assert.equal(ada.status, 'open');
      shaky.proxy.restore();
      await until(() => ada.status === 'closed');
      await bob.flush();
    });
  });

  it('tells a node that starts later of all providers, listeners, members and demand', async () => {
    const [early] = await usersOnNewNodes('ada');
    const listener = await startListener(early, 'records', 'fx/*');
    await Promise.all([
      ...range(2500).map((n) => early.rpc.provide(`job/${n}`, () => n).ready),
      ...range(600).map((n) => joinRoom(early, `room/${n}`, n)),
      collect(early, 'news/today'),
    ]);

    const [late] = await usersOnNewNodes('bob');
    assert.deepEqual(await Promise.all(range(2500).map((n) => late.rpc.call(`job/${n}`, null))), range(2500));
    assert.deepEqual(
      await Promise.all(range(600).map((n) => late.presence.list(`room/${n}`))),
      range(600).map((meta) => [{ id: 'ada', meta }]),
    );
    const price = late.records.open('fx/gbpusd');
    const news = await startListener(late, 'events', 'news/*');
    await until(() => price.hasProvider && listener.active.has('fx/gbpusd') && news.active.has('news/today'));
  });
});
