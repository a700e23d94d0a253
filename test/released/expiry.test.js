import assert from 'node:assert/strict';
import { watchAll } from '../expiry/support.js';
import { current, needsReleased, released } from '../support/released.js';
import { until } from '../support/wait.js';

const put = (node, path, headers) =>
  fetch(`${node.url.replace('ws', 'http')}${path}`, { method: 'PUT', body: '1', headers });

describe('expiry beside the first release', () => {
  needsReleased();

  it("is a plain deletion for a released client on a released edge, by the origin's topics", async () => {
    const { url } = await current.startNode({ topics: [{ match: 'session', ttl: 20 }] });
    const client = await released.connect(await released.startNode({ upstream: { url } }));
    const { versions } = await watchAll(client);
    await client.records.set('session', 1);
    await until(() => versions.session?.length === 2);
    assert.deepEqual(versions.session, [1, 0]);
  });

  it('is refused by a released node and by an edge of one, whose other writes go on', async () => {
    const origin = await released.startNode();
    const edge = await current.startNode({ upstream: { url: origin.url } });
    for (const node of [origin, edge]) {
      const { records } = await current.connect(node);
      await assert.rejects(records.set('a', 1, { ttl: 1000 }), {
        code: 'UNKNOWN_MESSAGE',
        message: /"expiry".*upgrade/,
      });
      assert.equal(await records.delete('a'), 0);
    }
    assert.match((await (await put(edge, '/records/a?ttl=1000')).json()).error.message, /"expiry".*upgrade/);
    for (const _ of [1, 2]) assert.equal((await put(edge, '/records/a', { 'idempotency-key': 'k' })).status, 201);
  });
});
