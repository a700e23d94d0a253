import assert from 'node:assert/strict';
import { connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { joinRoom, watchRoom } from './rooms.js';

const auth = ({ token }) => ({ id: token });

describe('presence under rules', () => {
  it('lets $online be read only by a rule of its own', async () => {
    const closed = await startNode({ auth, rules: [{ match: '**', read: true }] });
    await assert.rejects((await connect(closed, { token: 'ada' })).presence.list('$online'), { code: 'DENIED' });
    const open = await startNode({ auth, rules: [{ match: '$online', read: true }] });
    const { members } = await watchRoom(await connect(open, { token: 'ada' }), '$online');
    assert.deepEqual([...members.keys()], ['ada']);
  });

  it('tells an update to try again while the membership waits for a failing rule', async () => {
    let isFailing = true;
    const join = () => (isFailing ? Promise.reject(new Error('The database is down')) : true);
    const node = await startNode({ auth, rules: [{ match: 'room/*', join }] });
    const seat = (await connect(node, { token: 'ada' })).presence.join('room/7');
    await assert.rejects(seat.update(1), { code: 'UNAVAILABLE', topic: 'room/7' });
    isFailing = false;
    await until(() => seat.status === 'live');
    await seat.update(2);
    seat.close();
    await assert.rejects(seat.update(3), { code: 'CLOSED' });
  });

  it('takes a user who loses access out of the room without grace', async () => {
    let mayJoin = true;
    const node = await startNode({ auth, rules: [{ match: 'room/*', read: true, join: () => mayJoin }] });
    const ada = await connect(node, { token: 'ada' });
    const seat = await joinRoom(ada, 'room/7');
    mayJoin = false;
    await node.reauthorize('ada');
    assert.deepEqual(await ada.presence.list('room/7'), []);
    assert.equal(seat.error.code, 'DENIED');
  });
});
