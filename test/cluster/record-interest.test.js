import assert from 'node:assert/strict';
import { MessageReader } from '../../dist/protocol/message-reader.js';
import { decodeUpdate } from '../../dist/protocol/record-copy.js';
import { parseConfig } from '../../dist/server/config/config.js';
import { openAdapter } from '../../dist/server/node/node.js';
import { createLog } from '../../dist/server/support/log.js';
import { clusterOn, operate, ownRedis, range, sharedRedis } from './support.js';
import { becomes, open, watch } from '../records/support.js';
import { afterTest } from '../support/cleanup.js';
import { connect } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { sharedRedisCluster } from './redis-cluster-support.js';

describe("records' changes on one primary", () => {
  const redis = sharedRedis();
  followInterest(
    () => redis,
    () => [operate(redis)],
  );

  it('are not overtaken by a read on a node whose interests Redis has lost', async () => {
    const own = await ownRedis();
    const cluster = clusterOn(own);
    const reader = await connect(await cluster.start());
    const left = await open(reader, 'accounts/left');
    await operate(own).flushall();
    const writer = await connect(await cluster.start());
    await writer.transaction((tx) => [tx.set('accounts/left', 1), tx.set('accounts/right', 1)]);
    assert.equal((await reader.records.get('accounts/right')).value, 1);
    assert.ok(left.status === 'stale' || left.value === 1, 'A live handle lacks a commit that a read has shown');
    await until(() => left.status === 'live' && left.value === 1);
  });
});

describe("records' changes on Redis Cluster @slow", () => {
  const redis = sharedRedisCluster();
  followInterest(redis, () => redis().servers.map(({ client }) => client));
});

function followInterest(redis, operatorsOf) {
  async function setUp(options) {
    const cluster = clusterOn(redis(), options);
    const [writer, reader] = await Promise.all((await cluster.startMany(2)).map((node) => connect(node)));
    return { cluster, writer, reader, operators: operatorsOf() };
  }

  const sumOver = async (operators, read) => (await Promise.all(operators.map(read))).reduce((sum, n) => sum + n);

  it('cost a node with clients in 100 of 10,000 busy rooms under 5% of their bytes @slow', async () => {
    const { writer, reader, operators } = await setUp();
    const [rooms, text] = [range(10_000), 'x'.repeat(400)];
    const joined = rooms.filter((room) => room % 100 === 0);
    const shown = await Promise.all(
      joined.map(async (room) => {
        const name = `rooms/${room}/state`;
        if (room % 200 === 0) return open(reader, name).then((handle) => () => handle.value);
        return watch(reader, `rooms/${room}/**`).then(
          ({ values }) =>
            () =>
              values.get(name),
        );
      }),
    );
    // All that Redis sends, which includes its answers to the writer's node.
    const sent = () =>
      sumOver(operators, async (operator) =>
        Number(/total_net_output_bytes:(\d+)/.exec(await operator.info('stats'))[1]),
      );
    const writeAll = async (round) => {
      await Promise.all(rooms.map((room) => writer.records.set(`rooms/${room}/state`, { round, text })));
      await until(() => shown.every((value) => value()?.round === round));
    };
    await writeAll(1);
    const before = await sent();
    await writeAll(2);
    const share = ((await sent()) - before) / (rooms.length * text.length);
    assert.ok(share > 0.01 && share < 0.05, `${share}`);
  });

  it('reach a handle from the moment that it is ready, and only once however many cover them', async () => {
    const { writer, reader } = await setUp();
    const selectors = ['**', 'a/*/c', 'a/**', 'a/{b}/*', 'a/{b}/c'];
    const watches = [];
    for (const [index, selector] of selectors.entries()) {
      watches.push(await watch(reader, selector));
      await writer.records.set('a/{b}/c', index);
      await until(() => watches.every(({ values }) => values.get('a/{b}/c') === index));
    }
    assert.deepEqual(
      watches[0].calls.map(([, value]) => value),
      range(5),
    );
    for (const { handle } of watches.slice(0, -1)) handle.close();
    await reader.flush();
    await writer.records.set('a/{b}/c', 'last');
    await becomes(() => watches.at(-1).values.get('a/{b}/c'), 'last');
  });

  it('leave nothing in Redis once thousands of handles have come and gone, and take few scripts @slow', async () => {
    const { cluster, reader, operators } = await setUp();
    const scripts = () =>
      sumOver(operators, async (operator) =>
        Number(/evalsha:calls=(\d+)/.exec(await operator.info('commandstats'))[1]),
      );
    const keys = () =>
      sumOver(operators, async (operator) => (await operator.keys(`${cluster.prefix}:*interest:records`)).length);
    const before = await scripts();
    for (const round of range(4)) {
      const handles = await Promise.all(range(1000).map((n) => open(reader, `rooms/${round}.${n}`)));
      assert.ok((await keys()) > 0);
      for (const handle of handles) handle.close();
    }
    await becomes(keys, 0);
    const count = (await scripts()) - before;
    assert.ok(count < 4000, `${count}`);
  });

  it('stay in order with scans, which hold exactly what was delivered before them @slow', async () => {
    const { cluster, writer } = await setUp();
    const { records, delivered } = await openRecords(redis(), cluster.prefix);
    await new Promise((onLive) => records.subscribe('**', { onLive, onStale() {}, onGap: assert.fail }));
    let isWriting = true;
    const writing = (async () => {
      for (const n of range(300)) {
        await Promise.all([
          writer.records.set(`new/${n}`, { n }),
          writer.records.patch(`new/${n >> 1}`, [{ op: 'increment', path: 'n' }]),
          n % 3 === 0 && writer.records.delete(`new/${n >> 2}`),
        ]);
      }
      isWriting = false;
    })();
    const scan = { selector: 'new/*', after: undefined, withValues: true, names: 5000, bytes: 2 ** 20 };
    while (isWriting) {
      const [page, expected] = await new Promise((done) =>
        records.scan(scan, (result) => done([result, new Map(delivered)])),
      );
      assert.deepEqual(new Map(page.records.map(({ name, version }) => [name, version])), expected);
    }
    await writing;
  });
}

/** A node's adapter. `delivered` has the version of each record, by the changes that the adapter has delivered. */
async function openRecords({ url }, prefix) {
  const config = parseConfig({ redis: url, prefix, log: { level: 'silent' } });
  const adapter = await openAdapter(config, createLog(config.log));
  afterTest(() => adapter.close());
  const delivered = new Map();
  adapter.records.deliverTo({
    deliver(name, { bytes, start, end }) {
      for (const message = new MessageReader(bytes.subarray(start, end)); message.next();) {
        const { version } = decodeUpdate(message);
        if (version > 0) delivered.set(name, version);
        else delivered.delete(name);
      }
    },
  });
  return { records: adapter.records, delivered };
}
