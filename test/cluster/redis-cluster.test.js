// Everything but records on a real Redis Cluster. The contract suites in test/adapters run on one too.
import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { createServer } from 'millrace';
import { byName } from '../access/support.js';
import { startListener } from '../listen/listeners.js';
import { joinRoom, watchRoom } from '../presence/rooms.js';
import { afterTest } from '../support/cleanup.js';
import { collect, connect } from '../support/nodes.js';
import { freePort } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { ALL_SLOTS, findName, ownRedisCluster, sharedRedisCluster, slotsOn } from './redis-cluster-support.js';
import { clusterOn, outcomeOf, ownRedis, range, warningsOf } from './support.js';

const OPTIONS = { auth: byName, topics: [{ match: '*/log/**', history: { size: 100_000, ttl: 600_000 } }] };
const complaintsOf = (node) => warningsOf(node).filter((text) => !/appendonly|min-replicas/.test(text));

/** Two nodes, with the clients `ada` on one and `bob` on the other. */
async function startPair(redis, options) {
  const cluster = clusterOn(redis, { ...OPTIONS, ...options });
  const nodes = await cluster.startMany(2);
  const [ada, bob] = await Promise.all([connect(nodes[0], { token: 'ada' }), connect(nodes[1], { token: 'bob' })]);
  return { cluster, nodes, ada, bob };
}

/** Calls `step` with 0, 1, 2 and so on. `stop` resolves with the outcome of each. */
function keepDoing(step, pauseMs = 2) {
  const outcomes = [];
  const timer = setInterval(() => outcomes.push(outcomeOf(step(outcomes.length))), pauseMs);
  afterTest(() => clearInterval(timer));
  return {
    more(count = 20) {
      const goal = outcomes.length + count;
      return until(() => outcomes.length >= goal);
    },
    stop() {
      clearInterval(timer);
      return Promise.all(outcomes);
    },
  };
}

/** Has `ada` use every service of the name, which `bob` observes on another node, until `stop`. */
async function useServices({ ada, bob }, name) {
  const runs = [];
  const listener = await startListener(bob, 'events', name);
  const [events, room] = await Promise.all([
    collect(bob, name),
    watchRoom(bob, name),
    joinRoom(ada, name),
    collect(ada, name),
    bob.rpc.provide(name, (serial) => void runs.push(serial)).ready,
  ]);
  await until(() => room.members.has('ada') && listener.active.has(name));
  const emitting = keepDoing((serial) => ada.events.emit(name, serial, { confirm: true }), 10);
  const calling = keepDoing((serial) => ada.rpc.call(name, serial), 10);

  /** Checks what must hold whatever has happened, and that it all works again. */
  async function stop() {
    const [emits, calls] = await Promise.all([emitting.stop(), calling.stop()]);
    await until(async () => (await outcomeOf(ada.rpc.call(name, 'last'))) === 'ok', 20_000);
    await until(() => events.handle.status === 'live' && room.handle.status === 'live', 20_000);
    ada.events.emit(name, 'last');
    await until(() => events.data.at(-1) === 'last' && room.members.has('ada') && listener.active.has(name));
    const [delivered, ran] = [events.data, runs].map((list) => list.filter(Number.isInteger));
    for (const list of [delivered, ran]) assert.ok(list.every((serial, at) => at === 0 || serial > list[at - 1]));
    assert.ok(delivered.length === emits.length || events.gaps > 0, 'A lost event is reported as a gap');
    for (const [serial, outcome] of calls.entries()) {
      if (outcome !== 'PROVIDER_LOST') assert.equal(ran.includes(serial), outcome === 'ok', `${serial}: ${outcome}`);
    }
    const failures = [...emits, ...calls].filter((outcome) => outcome !== 'ok');
    return { gaps: events.gaps, failures, roomChanges: room.log.length - 1, handovers: listener.log.length - 1 };
  }
  return { events, stop };
}

const UNDISTURBED = { gaps: 0, failures: [], roomChanges: 0, handovers: 0 };

/** Has `ada` emit events with history under the selector, to several names, which `bob` observes until `stop`. */
async function useHistory({ ada, bob }, start) {
  const seen = await collect(bob, `${start}/*`);
  const emitting = keepDoing((serial) => ada.events.emit(`${start}/{${serial % 10}}`, serial, { confirm: true }), 5);
  /** Checks that every event was stored and delivered once, and in order. */
  async function stop() {
    const outcomes = await emitting.stop();
    assert.deepEqual(new Set(outcomes), new Set(['ok']));
    await until(() => seen.data.length >= outcomes.length);
    assert.deepEqual([seen.data, seen.gaps], [range(outcomes.length), 0]);
  }
  return { seen, emitting, stop };
}

describe('a cluster on Redis Cluster @slow', () => {
  const shared = sharedRedisCluster();
  let redis;
  let slots;
  before(async () => (slots = await slotsOn((redis = shared()))));

  it('uses evenly spaced slots, whatever braces the names hold, and takes none in a prefix', async () => {
    const { cluster, ada, bob } = await startPair(redis);
    const names = ['{a}', '{}{b}', '}{', 'a{1}/{2}'];
    for (const name of names) {
      const [plain, stored] = await Promise.all([collect(bob, name), collect(bob, `x/log/${name}`)]);
      const [room] = await Promise.all([
        watchRoom(bob, name),
        joinRoom(ada, name),
        bob.rpc.provide(name, () => 1).ready,
      ]);
      for (const each of [name, `x/log/${name}`]) ada.events.emit(each, 1);
      await until(() => plain.data.length + stored.data.length + room.members.size === 3);
      assert.equal(await ada.rpc.call(name), 1);
    }
    const keys = await Promise.all(redis.servers.map(({ client }) => client.keys(`${cluster.prefix}:*`)));
    const used = await Promise.all(keys.map((list) => Promise.all(list.map((key) => redis.slotOf(key)))));
    assert.deepEqual(new Set(used.flat()), new Set(ALL_SLOTS));
    assert.deepEqual(
      used.map((list) => new Set(list).size),
      [10, 12, 10],
    );
    assert.throws(() => createServer({ redis: redis.url, prefix: '{a}' }), { code: 'INVALID_OPTION' });
  });

  it('has scripts that declare the keys that they write to, and spreads rooms and logins over the slots', async () => {
    const { cluster, nodes, ada, bob } = await startPair(redis);
    const logs = [];
    for (const { client } of redis.servers) {
      const [monitor, commands] = [await client.monitor(), []];
      afterTest(() => monitor.disconnect());
      monitor.on('monitor', (_time, args, source) => commands.push({ args, source }));
      logs.push(commands);
    }
    const rooms = range(200).map((n) => `room/${n}`);
    const seen = await collect(bob, 'room/*');
    await Promise.all(rooms.map((room) => joinRoom(ada, room)));
    await Promise.all(range(100).map((n) => connect(nodes[0], { token: `user-${n}` })));
    await Promise.all([ada.events.emit('x/log/1', 1, { confirm: true }), nodes[0].disconnect('nobody')]);
    for (const room of rooms) ada.events.emit(room, 1);
    await until(() => seen.data.length === rooms.length);
    await until(async () => (await bob.presence.list('$online')).length === 102);

    const tagsOf = (pattern) => new Set(logs.flat().flatMap(({ args }) => pattern.exec(args.join(' '))?.[1] ?? []));
    for (const pattern of [
      /^SPUBLISH \S+{(\d+)}:\w+:events:/,
      /^HSET \S+{(\d+)}:board:room:room/,
      /^HSET \S+{(\d+)}:board:room:\$/,
    ]) {
      await until(() => tagsOf(pattern).size === ALL_SLOTS.length / 2);
    }
    for (const commands of logs) {
      let declared;
      for (const { args, source } of commands) {
        if (source !== 'lua') declared = args.slice(3, 3 + Number(args[2]));
        // A renewal finds the entries of expired nodes in an index.
        const isOwnKey =
          args[1]?.startsWith(`${cluster.prefix}:{`) && !declared?.some((key) => key.endsWith(':renewed'));
        if (source === 'lua' && declared && isOwnKey) assert.ok(declared.includes(args[1]), args.join(' '));
      }
    }
  });

  it('stores and delivers each event once while its busy slot has moved halfway, and disturbs no other', async () => {
    const pair = await startPair(redis);
    const slot = slots.history('a/log');
    const elsewhere = await findName(
      (n) => `b${n}/log`,
      (name) => slots.history(name) !== slot,
    );
    const [moved, other] = await Promise.all([useHistory(pair, 'a/log'), useHistory(pair, elsewhere)]);
    const services = await useServices(pair, 'a/chat');
    await moved.emitting.more();

    const { finish } = await redis.beginMove(slot);
    await until(() => moved.seen.handle.status === 'stale');
    const count = other.seen.data.length;
    await until(() => other.seen.data.length > count + 50);
    const newcomer = await connect(await pair.cluster.start(), { token: 'cy' });
    const replaying = collect(newcomer, 'a/log/{0}', { replay: 100_000 });
    await finish();
    await moved.emitting.more();

    await Promise.all([moved.stop(), other.stop()]);
    assert.deepEqual(await services.stop(), UNDISTURBED);
    const [replayed, expected] = [await replaying, moved.seen.data.filter((serial) => serial % 10 === 0)];
    await until(() => replayed.data.length >= expected.length);
    assert.deepEqual([replayed.data, pair.nodes.flatMap(complaintsOf)], [expected, []]);
  });

  it('refuses an event whose slot takes longer to move than limits.outageMs, and never stores it', async () => {
    const { ada } = await startPair(redis, { limits: { outageMs: 200 } });
    const { finish } = await redis.beginMove(slots.history('a/log/1'));
    assert.equal(await outcomeOf(ada.events.emit('a/log/1', 'refused', { confirm: true })), 'UNAVAILABLE');
    await finish();
    await until(async () => (await outcomeOf(ada.events.emit('a/log/1', 'stored', { confirm: true }))) === 'ok');
    assert.deepEqual((await collect(ada, 'a/log/1', { replay: 10 })).data, ['stored']);
  });

  it('reports a gap at the handover of a quiet slot, and keeps its members and providers', async () => {
    const { ada, bob, nodes } = await startPair(redis);
    const [seen, room] = await Promise.all([collect(bob, 'quiet'), watchRoom(bob, 'quiet'), joinRoom(ada, 'quiet')]);
    await ada.rpc.provide('quiet', () => 1).ready;
    await redis.moveSlot(slots.services('quiet'));
    await until(async () => seen.gaps > 0 && (await outcomeOf(bob.rpc.call('quiet'))) === 'ok');
    assert.deepEqual([room.log.map(([type]) => type), nodes.flatMap(complaintsOf)], [['join'], []]);
  });

  it('lets no lease run out, and gives no name two providers, in a move that outlasts a lease', async () => {
    const pair = await startPair(redis);
    const slot = slots.services('fx/a');
    const elsewhere = await findName(
      (n) => `fx/${n}`,
      (name) => slots.services(name) !== slot,
    );
    const other = await useServices(pair, elsewhere);
    const { ada, bob } = pair;
    const [room, first] = await Promise.all([watchRoom(bob, 'fx/a'), startListener(ada, 'events', 'fx/a')]);
    await Promise.all([joinRoom(ada, 'fx/a'), collect(bob, 'fx/a')]);
    await until(() => first.active.size === 1);
    const second = await startListener(bob, 'events', 'fx/a');

    const { finish } = await redis.beginMove(slot);
    await assert.rejects(pair.cluster.start(), { code: 'UNAVAILABLE', message: /slot \d+ is moving/ });
    await sleep(4000);
    assert.equal(first.active.size + second.active.size, 0);
    await finish();
    await until(() => first.active.size + second.active.size > 0 && room.handle.status === 'live');
    await sleep(1500);
    assert.deepEqual([first.active.size + second.active.size, room.log.length], [1, 1]);
    assert.deepEqual(await other.stop(), UNDISTURBED);
  });

  it('keeps every guarantee while all slots move under load, some to a new primary', async () => {
    const own = await ownRedisCluster();
    const pair = await startPair(own);
    const histories = await Promise.all(range(3).map((n) => useHistory(pair, `h${n}/log`)));
    const services = await Promise.all(range(4).map((n) => useServices(pair, `room/${n}`)));
    const watching = keepDoing(async (n) => (await watchRoom(pair.bob, `brief/${n}`)).handle.close());
    const added = await own.addPrimary();
    for (const slot of ALL_SLOTS) await own.moveSlot(slot, slot % 3 === 0 ? added : undefined);
    for (const slot of ALL_SLOTS) await own.moveSlot(slot);
    assert.deepEqual(new Set(await watching.stop()), new Set(['ok']));
    await Promise.all(histories.map(({ stop }) => stop()));
    for (const { stop } of services) assert.equal((await stop()).roomChanges, 0);
  });

  it('loads its scripts again on a primary that has lost them', async () => {
    const pair = await startPair(redis);
    const history = await useHistory(pair, 'a/log');
    await history.emitting.more();
    await (await redis.ownerOf(slots.history('a/log'))).client.script('FLUSH');
    await history.emitting.more();
    await history.stop();
    assert.match(pair.nodes.flatMap(complaintsOf).join(), /NOSCRIPT/);
  });

  it('stores an event once whose reply is lost, and reaches the primaries through natMap', async () => {
    const proxies = await Promise.all(redis.servers.map((server) => startProxy(server)));
    const endpoints = proxies.map(({ port }) => ({ host: '127.0.0.1', port }));
    const natMap = Object.fromEntries(redis.servers.map(({ port }, at) => [`127.0.0.1:${port}`, endpoints[at]]));
    const cluster = clusterOn(redis, OPTIONS);
    const seeds = [{ host: '127.0.0.1', port: await freePort() }, endpoints[0]];
    const ada = await connect(await cluster.start({ redis: { cluster: seeds, natMap } }), { token: 'ada' });
    const seen = await collect(await connect(await cluster.start(), { token: 'bob' }), 'a/log/1');

    const proxy = proxies[redis.servers.indexOf(await redis.ownerOf(slots.history('a/log/1')))];
    proxy.silence('down');
    const emitted = ada.events.emit('a/log/1', 1, { confirm: true });
    await until(() => seen.data.length === 1);
    proxy.cut();
    proxy.restore();
    await emitted;
    await ada.events.emit('a/log/1', 2, { confirm: true });
    await until(() => seen.data.length >= 2);
    assert.deepEqual(seen.data, [1, 2]);
  });

  it('works for a user with the documented rights', async () => {
    const rights = ['on', '>secret', '~limited:*', '&limited:*', '+@all', '-@dangerous', '+info'];
    for (const { client } of redis.servers) await client.acl('SETUSER', 'limited', ...rights);
    const { ada, bob } = await startPair(redis, {
      prefix: 'limited',
      redis: redis.url.replace('//', '//limited:secret@'),
    });
    const seen = await collect(bob, 'a/**');
    await bob.rpc.provide('echo', (data) => data).ready;
    for (const name of ['a/chat', 'a/log/1']) ada.events.emit(name, await ada.rpc.call('echo', name));
    await until(() => seen.data.length === 2);
  });

  it('says why it cannot start', async () => {
    const { port, url } = await ownRedis();
    const start = (target) => clusterOn({ url }).start({ redis: target });
    await assert.rejects(start({ cluster: [{ host: '127.0.0.1', port }] }), /it is not in cluster mode/);
    const unreachable = { host: '127.0.0.1', port: await freePort() };
    const natMap = { [`127.0.0.1:${redis.servers[1].port}`]: unreachable };
    await assert.rejects(start({ host: '127.0.0.1', port: redis.port, natMap }), {
      message: new RegExp(`Cannot use Redis at 127.0.0.1:${unreachable.port}: .*ECONNREFUSED`),
    });
    for (const cluster of [[], 'localhost', [{ host: 'localhost' }]]) {
      assert.throws(() => createServer({ redis: { cluster } }), /"cluster" to be a list of { host, port }/);
    }
  });
});

describe('a cluster on Redis Cluster, when one primary fails @slow', () => {
  needs('redis-server');

  for (const [how, fail] of Object.entries({
    'is killed': (primary) => primary.stop('SIGKILL'),
    freezes(primary) {
      primary.client.disconnect();
      primary.child.kill('SIGSTOP');
    },
    'hands over to its replica': (_primary, replica) => replica.client.cluster('FAILOVER'),
  })) {
    it(`goes on undisturbed on the others if it ${how}, and then on the replica`, async function () {
      this.timeout(60_000);
      const redis = await ownRedisCluster({ replicas: 1, timeoutMs: 3000 });
      const slots = await slotsOn(redis);
      const pair = await startPair(redis);
      // It is also the server that the nodes were given.
      const [primary, , , replica] = redis.servers;
      const isOnIt = async (slot) => (await redis.ownerOf(slot)) === primary;
      const roomWhere = (isOn) =>
        findName(
          (n) => `room/${n}`,
          async (name) => (await isOnIt(slots.services(name))) === isOn,
        );
      const logElsewhere = await findName(
        (n) => `h${n}/log`,
        async (name) => !(await isOnIt(slots.history(name))) && !(await isOnIt(slots.services(name))),
      );
      const logOnIt = await findName(
        (n) => `h${n}/log/1`,
        (name) => isOnIt(slots.history(name)),
      );
      const [hit, spared] = [
        await useServices(pair, await roomWhere(true)),
        await useServices(pair, await roomWhere(false)),
      ];
      const history = await useHistory(pair, logElsewhere);
      const stored = await collect(pair.bob, logOnIt);
      await pair.ada.events.emit(logOnIt, 'before', { confirm: true });
      const offsetOf = async ({ client }) =>
        Number(/master_repl_offset:(\d+)/.exec(await client.info('replication'))[1]);
      const offset = await offsetOf(primary);
      await until(async () => (await offsetOf(replica)) >= offset);

      await fail(primary, replica);
      await until(async () => (await replica.client.role())[0] === 'master', 30_000);
      await until(() => hit.events.gaps > 0, 20_000);
      await hit.stop();
      assert.deepEqual(await spared.stop(), UNDISTURBED);
      await history.stop();
      await pair.ada.events.emit(logOnIt, 'after', { confirm: true });
      await until(() => stored.data.length === 2);
      assert.deepEqual([stored.data, stored.gaps], [['before', 'after'], 0]);
    });
  }
});
