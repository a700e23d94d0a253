import assert from 'node:assert/strict';
import { assertRefused } from '../cli/assertions.js';
import { LOGINS } from '../edge/tiers.js';
import { outcomeOf, send } from '../http/support.js';
import { startNode } from '../support/nodes.js';
import { runCli, spawnCli, stopProcesses } from '../support/processes.js';
import { until } from '../support/wait.js';
import { Model } from './support.js';

const order = (n) => ({ desk: n % 2 === 0 ? 'fx' : 'rates', price: n, time: new Date(n) });

describe('POST /query', () => {
  it('answers a query under the rules, with values in their JSON forms', async () => {
    const node = await startNode({
      ...LOGINS,
      rules: [{ match: 'orders/*', query: ({ user }) => ({ desk: user.id }) }],
    });
    await new Model(node.client()).fill('orders', 6, order);
    const time = (n) => ({ $date: new Date(n).toISOString() });
    const json = { where: { time: { $gt: time(0) } }, orderBy: [['price', 'desc']], limit: 1, select: ['time'] };
    assert.deepEqual((await send(node, 'POST', '/query/orders/*', { json, token: 'fx' })).body, {
      rows: [{ name: 'orders/4', value: { time: time(4) }, version: 1 }],
      count: 2,
    });
    assert.equal((await send(node, 'POST', '/query/orders/%2A', { token: 'fx' })).body.rows.length, 3);

    for (const [path, options, outcome] of [
      ['orders/*', {}, '401 UNAUTHENTICATED'],
      ['users/*', { token: 'fx' }, '403 DENIED'],
      ['orders/*x', { token: 'fx' }, '400 INVALID_NAME'],
      ['orders/*', { token: 'fx', text: '{' }, '400 INVALID_VALUE'],
      ['orders/*', { token: 'fx', json: [] }, '400 INVALID_OPTION'],
      ['orders/*', { token: 'fx', json: { limit: 1e6 } }, '413 LIMIT_EXCEEDED'],
    ]) {
      assert.equal(await outcomeOf(node, 'POST', `/query/${path}`, options), outcome);
    }
  });

  it('answers many large queries at once', async () => {
    const node = await startNode();
    const model = await new Model(node.client()).fill('docs', 50, (n) => `${n}`.repeat(2000));
    const replies = await Promise.all(Array.from({ length: 8 }, () => send(node, 'POST', '/query/docs/*')));
    for (const { body } of replies) assert.deepEqual(body, model.answer());
  });
});

describe('millrace query @slow', () => {
  let model, env;
  beforeEach(async () => {
    const node = await startNode();
    model = await new Model(node.client()).fill('orders', 6, order);
    env = { MILLRACE_URL: node.url };
  });
  afterEach(stopProcesses);

  it('prints a line for each row, and refuses a bad query in one line', async () => {
    const flags = ['--where', '{"desk":"fx"}', '--order-by', 'price:desc', '--select', 'price', '--limit', '1'];
    const { stdout, stderr } = await runCli(['query', 'orders/*', '{"offset":1,"limit":5}', ...flags], { env });
    assert.equal(stdout, '{"name":"orders/2","value":{"price":2},"version":1}\n');
    assert.match(stderr, /1 of 3 matching records/);
    assertRefused(await runCli(['query', 'orders/*', '--where', 'desk=fx'], { env }), /--where must be a JSON object/);
    assertRefused(await runCli(['query', 'orders/*', '{"sort":1}'], { env }), /"sort" is unknown/);
  });

  it('follows the changes', async () => {
    const follower = spawnCli(['query', 'orders/*', '--limit', '0', '--follow'], { env });
    await until(() => follower.stdout === '{"rows":[],"count":6}\n');
    await model.delete('orders/0');
    await until(() => follower.stdout.endsWith('}\n{"rows":[],"count":5}\n'));
  });
});
