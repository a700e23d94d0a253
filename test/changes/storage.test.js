import assert from 'node:assert/strict';
import { cpSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { clusterOn, operate, redisWithLog, sharedRedis } from '../cluster/support.js';
import { scrape } from '../stats/support.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { runCli, spawnNode, stopProcesses } from '../support/processes.js';
import { until } from '../support/wait.js';
import { connectJson } from '../transports/json-client.js';
import { follow, gate, range, readAll, setAll, TOPICS } from './support.js';

const LOST = { code: 'POSITION_LOST' };
/** A node trims nothing in its first seconds. */
const TRIM_MS = 20_000;
const valuesOf = async (...args) => (await readAll(...args)).map(({ value }) => value);
const increment = (client, name) => client.records.patch(name, [{ op: 'increment', path: 'n', by: 1 }]);

describe('the log of changes in a data folder @slow', () => {
  afterEach(stopProcesses);

  /** Runs `work` with a client of a node on the folder, and stops the node. */
  async function withNode(data, work, topics = TOPICS) {
    const node = await startNode({ data, topics });
    const client = await connect(node);
    const result = await work(client, node);
    await client.close();
    await node.close({ drainMs: 0 });
    return result;
  }
  const positionOf = async (client, selector) => (await follow(client, selector)).position;

  it('has every confirmed write after kill -9, and its feeds and consumers go on', async () => {
    const data = temporaryFolder();
    const config = join(
      temporaryFolder({ 'config.mjs': `export default ${JSON.stringify({ topics: TOPICS })}` }),
      'config.mjs',
    );
    const spawn = (port) => spawnNode(['--port', port, '--data', data, '--config', config]);
    const node = await spawn('0');
    const client = await connect(node);
    const [plain, consumer] = [await follow(client, 'orders/*'), await follow(client, 'orders/*', { consumer: 'c' })];
    for (const n of range(300)) await client.records.set('orders/1', n);
    const unanswered = setAll(client, 'orders/1', range(600).slice(300));
    await node.stop('SIGKILL');
    await spawn(new URL(node.url).port);
    await unanswered;
    await Promise.all([plain.reach(600), consumer.reach(600)]);
    const all = await valuesOf(client, 'orders/*', { from: 'start' });
    assert.deepEqual([plain.values(), consumer.values(), all], [range(600), range(600), range(600)]);
  });

  it('keeps the position of a quiet consumer over a restart, though other names outran the retention', async () => {
    const data = temporaryFolder();
    await withNode(data, async (client) => {
      const feed = await follow(client, 'short/quiet', { consumer: 'c' });
      await setAll(client, 'short/busy', range(200));
      const end = await positionOf(client, 'short/quiet');
      await until(() => feed.position === end);
    });
    await withNode(data, async (client) => {
      await client.records.set('short/quiet', 'at last');
      assert.deepEqual(await valuesOf(client, 'short/quiet', { consumer: 'c' }), ['at last']);
    });
  });

  it('loses the positions of names that are not persistent at a restart, and no others', async () => {
    const data = temporaryFolder();
    const [ofOrders, ofAll] = await withNode(data, async (client) => {
      await Promise.all(['orders/1', 'memory/1', 'orders/2', 'memory/2'].map((name) => client.records.set(name, name)));
      assert.deepEqual(await valuesOf(client, '*/*', { from: 'start' }), [
        'orders/1',
        'memory/1',
        'orders/2',
        'memory/2',
      ]);
      return [await positionOf(client, 'orders/*'), await positionOf(client, '*/*')];
    });
    await withNode(data, async (client) => {
      await client.records.set('orders/3', 3);
      assert.deepEqual(await valuesOf(client, 'orders/*', { from: ofOrders }), [3]);
      await assert.rejects(readAll(client, '*/*', { from: ofAll }), LOST);
    });
  });

  it('loses a position that an older copy of the folder never had, or that an import has passed', async () => {
    const [data, copy] = [temporaryFolder(), temporaryFolder()];
    const write = async (client) => (await client.records.set('orders/1', 1)) && positionOf(client, 'orders/*');
    const early = await withNode(data, write);
    cpSync(data, copy, { recursive: true });
    const late = await withNode(data, write);
    await withNode(copy, async (client) => {
      await setAll(client, 'orders/1', [2, 3]);
      assert.deepEqual(await valuesOf(client, 'orders/*', { from: early }), [2, 3]);
      await assert.rejects(readAll(client, 'orders/*', { from: late }), LOST);
    });
    const { stdout: input } = await runCli(['export', '--data', copy]);
    assert.equal((await runCli(['import', '--data', data, '--overwrite'], { input })).code, 0);
    await withNode(data, async (client) => {
      await assert.rejects(readAll(client, 'orders/*', { from: late }), LOST);
      assert.deepEqual(await valuesOf(client, 'orders/*', { from: 'start' }), []);
    });
  });

  it('loses a position if changes after it were not logged, or were under another selector', async () => {
    const data = temporaryFolder();
    const [behind, current] = await withNode(data, async (client) => {
      await setAll(client, 'orders/1', [1, 2]);
      return (await readAll(client, 'orders/*', { from: 'start' })).map(({ position }) => position);
    });
    const renamed = async (client) => {
      await client.records.set('orders/1', 3);
      await assert.rejects(readAll(client, 'orders/*', { from: behind }), LOST);
      assert.deepEqual(await valuesOf(client, 'orders/*', { from: current }), [3]);
      return positionOf(client, 'orders/*');
    };
    const topics = [{ match: 'orders/*', changes: {} }];
    const from = await withNode(data, renamed, topics);
    await withNode(data, (client) => client.records.set('orders/1', 4), []);
    await withNode(data, (client) => assert.rejects(readAll(client, 'orders/*', { from }), LOST), topics);
  });

  it("stores a large value's patches, and not the value each time", async () => {
    const data = temporaryFolder();
    await withNode(data, async (client) => {
      await client.records.set('docs/a', { text: 'x'.repeat(200_000), n: 0 });
      for (const _ of range(300)) await increment(client, 'docs/a');
      const bytes = readdirSync(data).reduce((sum, file) => sum + statSync(join(data, file)).size, 0);
      assert.ok(bytes < 1_500_000, `${bytes} bytes`);
    });
    const counts = [];
    const handler = ({ value }) => counts.push(value.n);
    await withNode(data, async (client) => {
      client.records.changes('docs/*', handler, { from: 'start' });
      await until(() => counts.length === 301);
    });
    assert.deepEqual(counts, range(301));
  });
});

describe('a feed that is stalled @slow', () => {
  it('is sent two pages at most, and then goes on', async () => {
    const node = await startNode({ topics: TOPICS });
    const [reader, writer] = [await connect(node), await connect(node)];
    const blocked = gate();
    const feed = await follow(reader, 'orders/*', { handler: () => blocked });
    for (const n of range(40)) await setAll(writer, `orders/${n}`, Array(100).fill('x'.repeat(3000)));
    const { millrace_sent_bytes_total: sent, millrace_buffered_bytes: buffered } = await scrape(node);
    assert.ok(sent < 400_000 && buffered === 0, `${sent} and ${buffered} bytes`);
    blocked.open();
    await feed.reach(4000);
  });
});

describe('the log of changes in Redis @slow', () => {
  const redis = sharedRedis();

  it('is trimmed like that of one node, and keeps the copies on which its patches build', async function () {
    this.timeout(3 * TRIM_MS);
    const cluster = clusterOn(redis, { topics: TOPICS });
    const nodes = [await cluster.start(), await startNode({ topics: TOPICS, data: temporaryFolder() })];
    const operator = operate(redis);
    const check = async (node) => {
      const client = await connect(node);
      const blocked = gate();
      const stalled = await follow(client, 'short/*', { handler: () => blocked });
      await client.records.set('short/doc', { text: 'x'.repeat(20_000), n: 0 });
      for (const _ of range(40)) await increment(client, 'short/doc');
      // A feed that resumes gets whatever is still stored, so it shows when the log has been trimmed.
      const json = await connectJson(node);
      let id = 0;
      await until(async () => {
        json.send('Release', id);
        json.send('Follow', ++id, 'short/*', { from: stalled.changes[0].position, resumed: true });
        await sleep(100);
        return (await json.next())[2] === 'POSITION_LOST';
      }, TRIM_MS);
      blocked.open();
      await until(() => stalled.error?.code === 'POSITION_LOST');
      for (const _ of range(3)) await increment(client, 'short/doc');
      const values = await valuesOf(client, 'short/*', { from: 'start' });
      assert.deepEqual(
        values.map(({ n }) => n),
        range(44).slice(34),
      );
      for (const n of range(20)) await client.records.set('short/small', n);
    };
    await Promise.all(nodes.map(check));
    const [stream] = await operator.keys(`${cluster.prefix}:changes:[0-9]*`);
    await until(async () => (await operator.xlen(stream)) === 10);
  });

  it('keeps its positions over a restart of Redis, except for names that are not persistent', async () => {
    const own = await redisWithLog();
    const client = await connect(await clusterOn(own, { topics: TOPICS }).start());
    const [orders, memory] = [await follow(client, 'orders/*'), await follow(client, 'memory/*')];
    await Promise.all([client.records.set('orders/1', 1), client.records.set('memory/1', 1)]);
    await Promise.all([orders.reach(1), memory.reach(1)]);
    await own.restart();
    await client.records.set('orders/1', 2);
    await until(() => orders.changes.length === 2 && memory.error?.code === 'POSITION_LOST');
    await operate(own).flushall();
    await until(() => orders.error?.code === 'POSITION_LOST');
    assert.deepEqual(orders.values(), [1, 2]);
  });

  it('lets another client have a consumer whose node is cut off from it', async function () {
    this.timeout(30_000);
    const cluster = clusterOn(redis, { topics: TOPICS });
    const [lonely, other] = [await cluster.startBehindProxy(), await cluster.start()];
    const first = await follow(await connect(lonely), 'orders/*', { consumer: 'c' });
    const client = await connect(other);
    const second = await follow(client, 'orders/*', { consumer: 'c' });
    lonely.proxy.silence();
    await client.records.set('orders/1', 1);
    await until(() => second.changes.length === 1, 15_000);
    assert.deepEqual([first.status, first.changes], ['stale', []]);
    lonely.proxy.cut();
    lonely.proxy.restore();
  });
});
