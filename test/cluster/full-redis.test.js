// These tests hold for every version of Redis. Newer ones refuse subscriptions while they are full, and
// `npm run check:redis` runs the tests on those.
import assert from 'node:assert/strict';
import { byName } from '../access/support.js';
import { startListener } from '../listen/listeners.js';
import { joinRoom, watchRoom } from '../presence/rooms.js';
import { collect, connect } from '../support/nodes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import {
  breaksOf,
  clusterOn,
  operate,
  outcomeOf,
  ownRedis,
  range,
  refusesSubscriptions,
  warningsOf,
} from './support.js';

describe('a cluster whose Redis is full', () => {
  needs('redis-server');
  let cluster;
  let operator;
  let isRefusing;
  let home;
  let ada;
  beforeEach(async () => {
    const redis = await ownRedis();
    [operator, isRefusing] = [operate(redis), await refusesSubscriptions(redis)];
    cluster = clusterOn(redis, { auth: byName, topics: [{ match: 'log', history: { size: 10 } }] });
    home = await cluster.start();
    ada = await connect(home, { token: 'ada' });
    await ada.records.set('doc', 1);
  });

  const fill = () => operator.config('SET', 'maxmemory', 1);
  const makeRoom = () => operator.config('SET', 'maxmemory', 0);
  const bobOn = (node) => connect(node, { token: 'bob' });
  const refusalsOf = (node) => warningsOf(node).filter((text) => text.includes('refuses subscriptions'));
  const isSubscribed = async (channel) =>
    (await operator.pubsub('SHARDNUMSUB', `${cluster.prefix}:0:${channel}`))[1] > 0;

  /** Opens a record and a room that the node has no subscription for, and changes both on another node. */
  async function assertFollowsChanges(client) {
    const doc = client.records.open('doc');
    const [room] = await Promise.all([watchRoom(client, 'room'), doc.ready]);
    assert.deepEqual([doc.value, await client.records.list('**')], [1, ['doc']]);
    const [member] = await Promise.all([joinRoom(ada, 'room'), ada.records.delete('doc')]);
    await until(() => doc.value === undefined && room.members.has('ada'));
    member.close();
    await until(() => room.members.size === 0);

    await makeRoom();
    await Promise.all([joinRoom(ada, 'room'), ada.records.set('doc', 2)]);
    await until(() => doc.value === 2 && room.members.has('ada'));
    await until(() => isSubscribed('board:room:room'));
    assert.deepEqual(
      room.log.map(([type]) => type),
      ['join', 'leave', 'join'],
    );
  }

  describe('on a node that was connected before', () => {
    it('gives old and new subscriptions every event once and in order, also as it gets room again', async () => {
      const node = await cluster.start();
      const bob = await bobOn(node);
      const old = await collect(bob, 'old');
      await fill();
      const added = await collect(bob, 'new');
      let count = 0;
      const emit = () => Promise.all(['old', 'new'].map((name) => ada.events.emit(name, count, { confirm: true })));
      for (; count < 20; count++) await emit();
      await until(() => added.data.length === count);

      await makeRoom();
      for (const last = count + 20; count < last; count++) await emit();
      await until(() => old.data.length >= count && added.data.length >= count);
      for (const { data, gaps } of [old, added]) assert.deepEqual([data, gaps], [range(count), 0]);
      assert.deepEqual([breaksOf(node), refusalsOf(node).length], [[], 0]);
    });

    it('gives a new subscription the events of a node that hears nothing from Redis', async () => {
      const late = await cluster.startBehindProxy();
      const publisher = await bobOn(late);
      await fill();
      late.proxy.stall('down');
      const added = await collect(ada, 'new');
      publisher.events.emit('new', 1);
      await until(() => added.data.length === 1);
      late.proxy.restore();
      assert.equal(added.gaps, 0);
    });

    it('replays history, and delivers what is stored as soon as there is room', async () => {
      const bob = await bobOn(await cluster.start());
      await ada.events.emit('log', 1, { confirm: true });
      await fill();
      const seen = await collect(bob, 'log', { replay: 10 });
      await makeRoom();
      await ada.events.emit('log', 2, { confirm: true });
      await until(() => seen.data.length === 2);
      assert.deepEqual([seen.data, seen.gaps], [[1, 2], 0]);
    });

    it('serves calls and listeners', async () => {
      const bob = await bobOn(await cluster.start());
      await fill();
      await bob.rpc.provide('echo', (data) => data).ready;
      assert.equal(await ada.rpc.call('echo', 1), 1);
      const { active } = await startListener(bob, 'events', 'prices/*');
      await collect(ada, 'prices/a');
      await until(() => active.has('prices/a'));
    });

    it('follows records and rooms', async () => {
      const node = await cluster.start();
      await fill();
      await assertFollowsChanges(await bobOn(node));
      assert.deepEqual(breaksOf(node), []);
    });
  });

  describe('on a node that connects meanwhile', () => {
    it('follows records and rooms, and is not taken for dead', async () => {
      const watched = await collect(ada, 'chat');
      await fill();
      const node = await cluster.start();
      await assertFollowsChanges(await bobOn(node));
      assert.deepEqual([breaksOf(node), watched.gaps], [[], 0]);
      await until(async () => (await operator.exists(`${cluster.prefix}:unsubscribed`)) === 0);
    });

    it('deletes records and carries out revocations', async () => {
      await fill();
      const bob = await bobOn(await cluster.start());
      await bob.records.delete('doc');
      assert.equal(await ada.records.get('doc'), undefined);
      await home.disconnect('bob');
      await until(() => bob.status === 'closed');
    });

    it('runs no call whose answer could not reach it, and gets events and answers once there is room', async () => {
      let runs = 0;
      await ada.rpc.provide('count', () => ++runs).ready;
      await fill();
      const bob = await bobOn(await cluster.start());
      const subscribing = collect(bob, 'chat');
      assert.deepEqual([await outcomeOf(bob.rpc.call('count')), runs], isRefusing ? ['UNAVAILABLE', 0] : ['ok', 1]);
      await makeRoom();
      const seen = await subscribing;
      ada.events.emit('chat', 'hello');
      await until(() => seen.data.length === 1);
      assert.equal(await bob.rpc.call('count'), isRefusing ? 1 : 2);
    });
  });
});
