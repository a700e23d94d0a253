import assert from 'node:assert/strict';
import { openStream, readyStream, send } from '../http/support.js';
import { scrape } from '../stats/support.js';
import { connect, startNode } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { connectJsonAs, follow, gate, range, readAll, setAll, TOPICS } from './support.js';

const asJson = (changes) => JSON.parse(JSON.stringify(changes));

onEachTopology('changes from outside the client @slow', (start) => {
  async function setUp(options) {
    const { near, far } = await start({ topics: TOPICS, ...options });
    const writer = await connect(far, { token: 'ada' });
    await setAll(writer, 'orders/1', ['a\nb', { large: 'x'.repeat(40_000) }]);
    await writer.records.delete('orders/1');
    return { near, far, writer, changes: asJson(await readAll(writer, 'orders/*', { from: 'start' })) };
  }

  it('come in pages over HTTP', async () => {
    const rules = [
      { match: 'accounts/*', read: false },
      { match: '**', read: true, write: true },
    ];
    const { near, changes } = await setUp({ rules });
    const get = (path) => send(near, 'GET', `/changes/${path}`, { token: 'bo' });
    const { body: first } = await get('orders/*?from=start&limit=1');
    assert.deepEqual(first, { changes: changes.slice(0, 1), position: changes[0].position, hasMore: true });
    const { position } = changes[2];
    assert.deepEqual((await get(`orders/*?from=${first.position}`)).body, {
      changes: changes.slice(1),
      position,
      hasMore: false,
    });
    assert.deepEqual((await get('orders/*')).body, { changes: [], position, hasMore: false });
    const refused = ['orders/*?from=64.zz.1', 'orders/*?from=then', 'orders/*?limit=0', 'plain', 'accounts/*'];
    assert.deepEqual(
      await Promise.all(refused.map(async (path) => (await get(path)).status)),
      [410, 400, 400, 400, 403],
    );
  });

  it('come as server-sent events, which resume from Last-Event-ID', async () => {
    const { near, far, writer, changes } = await setUp();
    const stream = await readyStream(near, 'changes=orders/*&from=start&token=bo');
    await stream.first(1, 'current');
    assert.deepEqual(stream.dataOf('change'), changes);
    const headers = { 'last-event-id': stream.blocks.find(({ event }) => event === 'change').id };
    const resumed = await readyStream(far, 'changes=orders/*&from=start&token=bo', { headers });
    await setAll(writer, 'orders/2', range(3000));
    for (const each of [stream, resumed]) await until(() => each.dataOf('change').at(-1)?.value === 2999);
    assert.equal(stream.dataOf('change').length, 3003);
    assert.deepEqual(resumed.dataOf('change'), stream.dataOf('change').slice(1));

    const statusOf = async (...args) => (await openStream(near, ...args)).response.statusCode;
    assert.equal(await statusOf('changes=orders/*&token=bo', { headers: { 'last-event-id': '64.zz.1' } }), 410);
    assert.equal(await statusOf('changes=orders/*&events=a&token=bo'), 400);
  });

  it('come as JSON messages, one page for each Pull', async () => {
    const { near, changes } = await setUp();
    const json = await connectJsonAs(near, 'bo');
    json.send('Follow', 1, 'orders/*', { from: changes[1].position });
    assert.deepEqual(await json.next(), ['Ok', 1, changes[1].position]);
    json.send('Flush', 2);
    assert.deepEqual(await json.next(), ['Ok', 2]);
    json.send('Pull', 1);
    const { position, time } = changes[2];
    assert.deepEqual(await json.next(), ['Changes', 1, position, true, position, time, 1, 'orders/1', 0, 'ada', null]);
  });

  it('have consumers that an admin can list and remove', async () => {
    const { near, far, writer, changes } = await setUp();
    const blocked = gate();
    await readAll(writer, 'short/*', { consumer: 'lost' });
    await setAll(writer, 'short/a', range(11));
    const handler = ({ version }) => version === 2 && blocked;
    const feed = await follow(writer, 'orders/*', { consumer: 'a/"b"', from: 'start', handler });
    const [slow, lost] = await until(async () => {
      const consumers = await near.consumers();
      return consumers[0].lag === 2 && consumers;
    });
    const { position } = changes[0];
    assert.deepEqual(
      { ...slow, activeAt: 0 },
      { name: 'a/"b"', selector: 'orders/*', position, lag: 2, isActive: true, activeAt: 0 },
    );
    assert.deepEqual([lost.name, lost.lag, lost.isActive], ['lost', null, false]);
    const samples = Object.entries(await scrape(far, 'admin')).filter(([series]) => series.includes('consumer_lag'));
    assert.deepEqual(samples[1], ['millrace_consumer_lag{consumer="a/\\"b\\"",selector="orders/*"}', 2]);
    assert.match(samples[0][0], /"lost"/);

    const admin = (method, path, token = 'admin') => send(near, method, `/admin/consumers${path}`, { token });
    const remove = async (path, token) => (await admin('DELETE', path, token)).status;
    assert.deepEqual((await admin('GET', '')).body[1], lost);
    assert.deepEqual(
      [await remove('/lost', 'bo'), await remove('/lost?selector=x'), await remove('/lost')],
      [403, 404, 204],
    );
    await assert.rejects(near.removeConsumer('a/"b"', 'orders/*'), { code: 'INVALID_OPTION' });
    assert.equal(await near.removeConsumer('a/"b"'), true);
    await until(() => feed.error?.code === 'NOT_FOUND');
    blocked.open();
    assert.deepEqual(await far.consumers(), []);
  });
});

describe('millrace changes @slow', () => {
  it('prints changes as JSON Lines, and as a consumer goes on where it stopped', async () => {
    const node = await startNode({ topics: TOPICS });
    const client = await connect(node);
    await setAll(client, 'orders/1', range(3));
    await client.records.delete('orders/1');
    const run = (...flags) => runCli(['changes', 'orders/*', '--url', node.url, ...flags]);
    let printed = '';
    for (const _ of range(2)) printed += (await run('--from', 'start', '--consumer', 'c', '--count', '2')).stdout;
    const lines = printed.trim().split('\n');
    assert.deepEqual(
      lines.map((line) => JSON.parse(line)),
      asJson(await readAll(client, 'orders/*', { from: 'start' })),
    );
    const { code, stderr } = await run('--from', '64.zz.1');
    assert.deepEqual([code, /another store/.test(stderr)], [1, true]);
  });
});
