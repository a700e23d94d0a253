import assert from 'node:assert/strict';
import { follow, gate, readAll } from './support.js';
import { clusterOn, range } from '../cluster/support.js';
import { becomes } from '../records/support.js';
import { connect } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { sharedRedisCluster } from '../cluster/redis-cluster-support.js';

const TOPICS = [
  { match: 'orders/*', changes: {} },
  { match: 'rooms/*/**', partition: 2, changes: {} },
  { match: 'short/*', changes: { size: 100 } },
];
const LOST = { code: 'POSITION_LOST' };
const valuesOf = (changes) => changes.map(({ value }) => value).sort((one, other) => one - other);

describe('a feed over the logs of a Redis Cluster @slow', () => {
  const redis = sharedRedisCluster();

  async function setUp() {
    const cluster = clusterOn(redis(), { topics: TOPICS });
    const nodes = await cluster.startMany(2);
    const [reader, writer] = await Promise.all(nodes.map((node) => connect(node)));
    const setAll = (start, values) => Promise.all(values.map((n) => writer.records.set(`${start}/${n}`, n)));
    return { cluster, nodes, reader, writer, setAll };
  }

  it('resumes after any change on any node, with exactly the changes that followed it', async () => {
    const { reader, writer, setAll } = await setUp();
    const feed = await follow(reader, 'orders/*');
    await setAll('orders', range(60));
    await feed.reach(60);
    for (const [index, { position }] of feed.changes.entries()) {
      assert.match(position, /^[\w.~-]{100,400}$/);
      const rest = await readAll(writer, 'orders/*', { from: position });
      assert.deepEqual(valuesOf(rest), valuesOf(feed.changes.slice(index + 1)));
    }
  });

  it("keeps a commit's changes together, even if it stops after each and other logs have more", async () => {
    const { nodes, reader, writer } = await setUp();
    let { position: from } = await follow(reader, 'rooms/**');
    const commit = (room) => writer.transaction((tx) => range(4).forEach((n) => tx.set(`rooms/${room}/${n}`, room)));
    await Promise.all(range(20).map(commit));
    const seen = [];
    for (let hasMore = true; hasMore;) {
      const page = await (
        await fetch(`${nodes[seen.length % 2].httpUrl}/changes/rooms/**?from=${from}&limit=1`)
      ).json();
      seen.push(...page.changes.map(({ value, last }) => [value, last]));
      [from, hasMore] = [seen.length % 3 ? page.changes[0].position : page.position, page.hasMore];
    }
    const rooms = seen.flatMap(([room, last]) => (last ? room : []));
    assert.deepEqual(
      seen,
      rooms.flatMap((room) => range(4).map((n) => [room, n === 3])),
    );
    assert.equal(new Set(rooms).size, 20);
  });

  it('has a short position within a partition, and refuses one that lacks a log that it needs', async () => {
    const { reader, writer } = await setUp();
    const [narrow, wide] = [await follow(reader, 'rooms/7/*'), await follow(reader, 'rooms/**')];
    const [short, long] = [narrow.position, wide.position];
    await writer.records.set('rooms/7/a', 1);
    assert.ok(short.length < 30);
    assert.deepEqual(valuesOf(await readAll(reader, 'rooms/7/*', { from: long })), [1]);
    await assert.rejects(readAll(reader, 'rooms/**', { from: short }), LOST);
    const { position } = await follow((await setUp()).reader, 'rooms/**');
    await assert.rejects(readAll(reader, 'rooms/**', { from: position }), LOST);
  });

  it('keeps the last `size` changes of all logs together, however they are spread', async function () {
    this.timeout(30_000);
    const { cluster, reader, writer, setAll } = await setUp();
    const { position: from } = await follow(reader, 'short/*');
    const inNewMs = () =>
      until(
        (
          (time) => () =>
            Date.now() > time + 1
        )(Date.now()),
      );
    await setAll('short', range(100));
    assert.equal((await readAll(reader, 'short/*', { from })).length, 100);
    for (const round of range(9))
      await inNewMs().then(() =>
        setAll(
          'short',
          range(100).map((n) => 100 * (round + 1) + n),
        ),
      );
    await inNewMs();
    for (const n of range(70)) await writer.records.set('short/busy', 1000 + n);
    await assert.rejects(readAll(reader, 'short/*', { from }), LOST);
    const assertKept = async () => {
      const kept = valuesOf(await readAll(reader, 'short/*', { from: 'start' }));
      assert.deepEqual([kept.length, kept[0] >= 900, kept[30]], [100, true, 1000]);
    };
    await assertKept();

    // A block is dropped whole, so the last round may stay.
    const storedChanges = async () => {
      let count = 0;
      for (const { client } of redis().servers) {
        for (const key of await client.keys(`${cluster.prefix}:*:changes:[0-9]*`)) {
          count += (await client.xrangeBuffer(key, '-', '+')).reduce(
            (sum, [, [, block]]) => sum + block.readUInt32LE(32),
            0,
          );
        }
      }
      return count;
    };
    await until(async () => (await storedChanges()) <= 170, 20_000);
    await assertKept();
  });

  it('takes a snapshot while the records are written, with `last` on its final value only', async () => {
    const { reader, writer, setAll } = await setUp();
    await setAll('orders', range(1500));
    const copy = new Map();
    let [isWriting, steps, from] = [true, 0, 'snapshot'];
    const writing = (async () => {
      for (let n = 0; isWriting; n++) await writer.records.set(`orders/${(n * 577) % 1500}`, n);
    })();
    const apply = ({ name, version, time }) => {
      assert.equal(copy.get(name), time === undefined ? undefined : version - 1, name);
      copy.set(name, version);
    };
    while (isWriting) {
      const stopped = gate();
      const handler = (change, feed) => {
        apply(change);
        [from, isWriting] = [change.position, !change.last];
        if (!change.last && ++steps % 170 > 0) return;
        feed.close();
        stopped.open();
      };
      await follow(reader, 'orders/*', { from, handler });
      await stopped;
    }
    assert.equal(copy.size, 1500);
    await writing;
    (await readAll(reader, 'orders/*', { from })).forEach(apply);
    for (const [name, version] of copy) assert.equal((await writer.records.get(name)).version, version);
    assert.deepEqual(reader.errors, []);
  });

  it('marks the final value of a snapshot that leaves most logs empty, on a page of any size', async () => {
    const { nodes, setAll } = await setUp();
    await setAll('orders', range(3));
    const flags = [];
    for (let [from, hasMore] = ['snapshot', true]; hasMore;) {
      const page = await (await fetch(`${nodes[0].httpUrl}/changes/orders/*?from=${from}&limit=1`)).json();
      flags.push(...page.changes.map(({ last }) => last));
      [from, hasMore] = [page.position, page.hasMore];
    }
    assert.deepEqual(flags, [false, false, true]);
  });

  it('hands a consumer on with its position in every log, and counts its lag over all of them', async () => {
    const { nodes, reader, writer, setAll } = await setUp();
    const handler = (_, feed) => feed.changes.length === 25 && feed.close();
    const first = await follow(reader, 'orders/*', { consumer: 'billing', handler });
    await setAll('orders', range(100));
    await becomes(async () => (await nodes[1].consumers()).map(({ lag, isActive }) => [lag, isActive]), [[75, false]]);
    const rest = await readAll(writer, 'orders/*', { consumer: 'billing' });
    assert.deepEqual(valuesOf([...first.changes, ...rest]), range(100));
  });
});
