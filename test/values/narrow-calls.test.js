import assert from 'node:assert/strict';
import { send } from '../http/support.js';
import { connect, startNode } from '../support/nodes.js';

const VALUE = { some: { path: 1 }, list: ['a', 'b'] };

describe('a call that looks narrow', () => {
  let node, client, record;
  const assertUnchanged = async () => assert.deepEqual(await client.records.get('doc'), { value: VALUE, version: 1 });

  beforeEach(async () => {
    client = await connect((node = await startNode()));
    await client.records.set('doc', VALUE);
    await (record = client.records.open('doc')).ready;
  });

  it('is refused, and changes nothing, if it would write more than it says', async () => {
    const condition = { ifVersion: 7 };
    for (const [write, message] of [
      [() => record.delete('some.path'), /use remove\(path\)/],
      [() => record.delete(['some', 'path']), /use remove\(path\)/],
      [() => record.delete(condition), /ifVersion/],
      [() => record.remove('list', 'a'), /use pull/],
      [() => record.remove('list', 0), /use pull/],
      [() => record.set('some.path', 2, () => {}), /no options or callback/],
      [() => record.set((value) => value), /use update/],
      [() => record.patch([{ op: 'remove', path: 'list' }], condition), /ifVersion/],
      [() => record.increment('some.path', 1, condition), /ifVersion/],
      [() => record.insert('list', 'c', 0, condition), /ifVersion/],
      [() => record.pull('list', 'a', condition), /ifVersion/],
      [() => record.update(() => 1, condition), /ifVersion/],
      [() => record.patch([{ op: 'remove', path: 'list', index: 0 }]), /takes no index/],
      [() => record.patch([{ op: 'set', path: 'list', index: 0, value: 'c' }]), /takes no index/],
      [() => client.records.delete('doc', 'some.path'), /Options must be an object/],
      [() => client.records.set('doc', 'list', []), /Options must be an object/],
      [() => client.records.set('doc', 'due', new Date()), /Options must be an object/],
    ]) {
      await assert.rejects(write(), { message }, String(write));
      assert.deepEqual(record.value, VALUE);
    }
    await assertUnchanged();
  });

  it('is refused over HTTP too', async () => {
    for (const [method, query] of [
      ['DELETE', 'path=some.path'],
      ['DELETE', 'ifVersion=7'],
      ['PUT', 'a=1&path=list'],
    ]) {
      const json = method === 'PUT' ? 1 : undefined;
      assert.equal((await send(node, method, `/records/doc?${query}`, { json })).outcome, '400 INVALID_OPTION');
    }
    await assertUnchanged();
    assert.equal((await send(node, 'DELETE', '/records/doc?nonce=1')).outcome, '204');
  });

  it('is refused if it would show a whole room, or act as an admin', async () => {
    const refusal = { code: 'INVALID_OPTION' };
    await assert.rejects(client.presence.subscribe('room', () => {}, { user: 'ada' }).ready, refusal);
    await assert.rejects(client.presence.subscribe('room', () => {}, ['ada']).ready, refusal);
    await assert.rejects(client.presence.list('room', { users: ['ada'] }), refusal);
    assert.throws(() => node.client({ token: 'ada' }), refusal);
  });

  it('still works as a bound callback', async () => {
    await Promise.all(['some', 'list'].map(record.remove.bind(record)));
    assert.deepEqual(record.value, {});
    assert.equal(await record.delete(new Event('click')), 0);
  });
});
