import assert from 'node:assert/strict';
import { cutOff, LOGINS, startPair } from '../edge/tiers.js';
import { until } from '../support/wait.js';
import { outcomeOf, readyStream, send } from './support.js';

describe('HTTP on an edge', () => {
  it('acts on the origin for each caller, and streams from it', async () => {
    const { origin, edge, far } = await startPair({ ...LOGINS, topics: [{ match: 'log', history: { size: 5 } }] });
    await Promise.all([far.rpc.provide('who', (_data, { user }) => user.id).ready, far.presence.join('room', 1).ready]);
    const stream = await readyStream(edge, 'events=log&records=list&token=eve');
    await send(edge, 'PUT', '/records/list', { token: 'eve', json: [] });
    const users = ['eve', 'joe', 'eve'];
    for (const token of users) {
      assert.equal((await send(edge, 'POST', '/rpc/who', { token })).body, token);
      assert.equal(await outcomeOf(edge, 'POST', '/events/log', { token, json: token }), '204');
      const json = [{ op: 'add', path: '/-', value: token }];
      assert.equal(await outcomeOf(edge, 'PATCH', '/records/list', { token, json }), '200');
    }
    assert.deepEqual((await send(origin, 'GET', '/records/list', { token: 'eve' })).body, users);
    assert.deepEqual((await send(edge, 'GET', '/presence/room', { token: 'eve' })).body, [{ id: 'bob', meta: 1 }]);
    assert.deepEqual(
      (await stream.first(3)).map(({ data }) => data),
      users,
    );
    await until(() => stream.dataOf('record').at(-1)?.version === 4);
    const online = await far.presence.list('$online');
    assert.deepEqual(new Set(online.map(({ id }) => id)), new Set(['ada', 'bob']));

    await cutOff(edge);
    assert.equal((await send(edge, 'GET', '/readyz')).body.bus, 'lost');
  });
});
