import assert from 'node:assert/strict';
import { follow } from '../changes/support.js';
import { clusterOn, range } from './support.js';
import { becomes, open, watch } from '../records/support.js';
import { connect } from '../support/nodes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { ownRedisCluster, recordSlots } from './redis-cluster-support.js';

const TOPICS = [{ match: 'orders/*', changes: {} }];
const INCREMENT = [{ op: 'increment', path: 'n' }];
const NAMES = range(60).map((n) => `orders/${n}`);
const slotOf = recordSlots(TOPICS);

/** Waits until the primary's replica has all that the primary has now. */
async function untilReplicated({ client }) {
  const offset = async (pattern) => Number(pattern.exec(await client.info('replication'))[1]);
  const written = await offset(/master_repl_offset:(\d+)/);
  await until(async () => (await offset(/,offset=(\d+)/)) >= written);
}

describe('records on a Redis Cluster that loses a primary @slow', function () {
  this.timeout(60_000);
  needs('redis-server');

  /** The second primary is the one to fail. `lost` are the names that it has, and `kept` the others. */
  async function setUp(options) {
    const redis = await ownRedisCluster(options);
    const nodes = await clusterOn(redis, { topics: TOPICS, limits: { outageMs: 40_000 } }).startMany(2);
    const [writer, reader] = await Promise.all(nodes.map((node) => connect(node)));
    const victim = redis.servers[1];
    const owners = await Promise.all(NAMES.map((name) => redis.ownerOf(slotOf(name))));
    const [lost, kept] = [true, false].map((is) => NAMES.filter((_, index) => (owners[index] === victim) === is));
    const incrementAll = (names) => Promise.all(names.map((name) => writer.records.patch(name, INCREMENT)));
    const [{ values }, feed] = [await watch(reader, 'orders/*'), await follow(reader, 'orders/*')];
    await incrementAll(NAMES);
    await feed.reach(NAMES.length);
    return { writer, reader, victim, lost, kept, incrementAll, values, feed };
  }

  async function assertCounted({ values, feed }, countOf) {
    await becomes(() => values, new Map(NAMES.map((name) => [name, { n: countOf(name) }])), 20_000);
    const versionsOf = (name) => feed.changes.flatMap((change) => (change.name === name ? change.version : []));
    await becomes(
      () => NAMES.map(versionsOf),
      NAMES.map((name) => range(countOf(name)).map((n) => n + 1)),
    );
  }

  it("go on in the other primaries' slots while it is frozen, and count its writes once when it thaws", async () => {
    const scene = await setUp();
    const { reader, victim, lost, kept, incrementAll, feed } = scene;
    const [stuck, healthy] = [await open(reader, lost[0]), await open(reader, kept[0])];
    victim.child.kill('SIGSTOP');
    const waiting = incrementAll(lost);
    for (const _ of range(10)) await incrementAll(kept);
    await until(() => healthy.value.n === 11);
    assert.equal(stuck.status, 'live', 'all that was done before the nodes had noticed');

    await until(() => stuck.status === 'stale');
    await incrementAll(kept);
    await feed.reach(NAMES.length + 11 * kept.length);
    assert.deepEqual([healthy.status, feed.isCurrent], ['live', false]);
    victim.child.kill('SIGCONT');
    await waiting;
    await assertCounted(scene, (name) => (lost.includes(name) ? 2 : 12));
    await until(() => feed.isCurrent);
  });

  it('show nothing that it publishes when it thaws after its replica has taken over', async () => {
    const { writer, reader, victim, lost, values } = await setUp({ replicas: 1, timeoutMs: 2000 });
    const [name, other] = lost;
    await untilReplicated(victim);
    victim.child.kill('SIGSTOP');
    // This write stays in the frozen primary's socket, and is made again on the new one.
    await writer.records.set(name, 'outdated');
    await writer.records.delete(name);
    await becomes(() => values.has(name), false, 20_000);

    victim.child.kill('SIGCONT');
    await until(async () => (await victim.client.info('replication')).includes('master_link_status:up'), 20_000);
    await writer.records.set(other, 'later');
    await becomes(() => values.get(other), 'later');
    assert.deepEqual([values.get(name), await reader.records.get(name)], [undefined, undefined]);
  });

  it('lose nothing that its replica had, and feeds keep their positions', async () => {
    const scene = await setUp({ replicas: 1, timeoutMs: 1500 });
    const { victim, incrementAll } = scene;
    await untilReplicated(victim);
    await victim.stop('SIGKILL');
    await incrementAll(NAMES);
    await assertCounted(scene, () => 2);
  });

  it('go back to what its replica had, and a feed that saw more loses its position', async () => {
    const { writer, victim, lost, incrementAll, values, feed } = await setUp({ replicas: 1, timeoutMs: 1500 });
    await untilReplicated(victim);
    // Without these commands the replica cannot catch up again.
    await victim.client.acl('SETUSER', 'default', '-psync', '-sync');
    await victim.client.client('KILL', 'TYPE', 'replica');
    await incrementAll(lost);
    await feed.reach(NAMES.length + lost.length);
    await victim.stop('SIGKILL');
    assert.deepEqual((await writer.records.get(lost[0])).value, { n: 1 });
    await becomes(() => values, new Map(NAMES.map((name) => [name, { n: 1 }])));
    await until(() => feed.error?.code === 'POSITION_LOST');
  });
});
