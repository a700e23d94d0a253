import assert from 'node:assert/strict';
import { parseConfig } from '../../dist/server/config/config.js';
import { openAdapter } from '../../dist/server/node/node.js';
import { createLog } from '../../dist/server/support/log.js';
import { joinRoom } from '../presence/rooms.js';
import { afterTest } from '../support/cleanup.js';
import { collect, connect, dial } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { breaksOf, clusterOn, operate, ownRedis, range } from './support.js';

const topics = [{ match: 'chat', history: { size: 1000 } }];

describe("large answers of Redis's scripts", () => {
  needs('redis-server');
  let redis;
  let cluster;
  beforeEach(async () => {
    redis = await ownRedis();
    cluster = clusterOn(redis, { topics });
  });

  const emitAll = ({ events }, numbers, bytes) =>
    Promise.all(numbers.map((n) => events.emit('chat', { n, padding: 'x'.repeat(bytes) }, { confirm: true })));

  it("do not count against Redis's limit for subscribers", async () => {
    const home = await cluster.start();
    const members = await Promise.all(range(3).map(() => connect(home)));
    await Promise.all(members.map((member) => joinRoom(member, 'room', 'x'.repeat(300_000))));
    await emitAll(members[0], range(3), 300_000);
    await operate(redis).config('SET', 'client-output-buffer-limit', 'pubsub 100kb 0 0');

    const node = await cluster.start();
    const client = await connect(node);
    assert.equal((await client.presence.list('room')).length, 3);
    assert.equal((await collect(client, 'chat', { replay: 3 })).data.length, 3);
    assert.deepEqual(breaksOf(node), []);
  });

  it('keep their place among the events that overtake them on the other socket', async () => {
    const publisher = await connect(await cluster.start());
    await emitAll(publisher, range(4), 50_000);
    const proxy = await startProxy(redis);
    const config = parseConfig({ redis: proxy.url, prefix: cluster.prefix, topics, log: { level: 'silent' } });
    const { events, history, close } = await openAdapter(config, createLog(config.log));
    afterTest(close);
    const order = [];
    history.deliverTo({ deliver: (_after, head) => order.push(head[2]) });
    await new Promise((onLive) => events.subscribe('chat', { onLive, onStale() {}, onGap() {} }));
    const [log, epoch] = await new Promise((done) => history.head(history.logsOf('chat')[0], done));

    proxy.throttle(1_000_000, 'down');
    let [count, headOfPage] = [4, undefined];
    history.read({ selector: 'chat', from: [log, epoch, 0], count: 0, bytes: 1e6 }, ({ head }) => {
      headOfPage = head[2];
      order.push('page');
    });
    while (!headOfPage) await emitAll(publisher, [count++], 0);
    await until(() => order.includes(count));
    const numbers = range(count + 1).slice(5);
    assert.ok(count > headOfPage + 1);
    assert.deepEqual(order, numbers.toSpliced(headOfPage - 4, 0, 'page'));
  });

  it("are read for each connection in turn, so one's many replays do not hold up another's", async () => {
    const config = parseConfig({ redis: redis.url, prefix: cluster.prefix, topics, log: { level: 'silent' } });
    const { history, close } = await openAdapter(config, createLog(config.log));
    afterTest(close);
    const from = await new Promise((done) => history.head(history.logsOf('chat')[0], done));
    const [busy, quiet, order] = [{}, {}, []];
    for (const connection of [...Array(100).fill(busy), quiet]) {
      history.read({ selector: 'chat', from, count: 0, bytes: 1000, connection }, () => order.push(connection));
    }
    await until(() => order.length === 101);
    assert.ok(order.indexOf(quiet) < 5, `It came after ${order.indexOf(quiet)} others`);
  });

  it('let 1,000 clients replay at once, and recover at once, with little in flight @slow', async () => {
    const publisher = await connect(await cluster.start());
    await emitAll(publisher, range(10), 12_000);
    const node = await cluster.startBehindProxy();
    const clients = range(1000).map(() => dial(node));
    await Promise.all(clients.map(({ ready }) => ready));
    const counts = clients.map(() => 0);
    const operator = operate(redis);
    let [gaps, bufferedBytes] = [0, 0];
    async function untilAllHave(count, breaks) {
      await until(async () => {
        const [, bytes] = /client_recent_max_output_buffer:(\d+)/.exec(await operator.info('clients'));
        bufferedBytes = Math.max(bufferedBytes, Number(bytes));
        assert.equal(breaksOf(node).length, breaks);
        return counts.every((each) => each === count);
      }, 25_000);
    }

    for (const [index, { events }] of clients.entries()) {
      events.subscribe('chat', ({ n }) => n === counts[index] && counts[index]++, { replay: 10, onGap: () => gaps++ });
    }
    await untilAllHave(10, 0);
    node.proxy.refuse();
    await emitAll(publisher, range(20).slice(10), 12_000);
    await until(() => breaksOf(node).length === 1);
    node.proxy.restore();
    await untilAllHave(20, 1);
    assert.equal(gaps, 0);
    assert.ok(bufferedBytes < 8 * 1024 * 1024, `${bufferedBytes} bytes`);
  }).timeout(60_000);
});
