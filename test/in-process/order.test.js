import assert from 'node:assert/strict';
import { collect, connect, startNode } from '../support/nodes.js';
import { LOGINS } from '../edge/tiers.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';

const topics = [{ match: 'stored', history: { size: 5 } }];

onEachTopology("a revocation between the in-process client's events", (start) => {
  for (const method of ['disconnect', 'reauthorize', 'ban']) {
    it(`lets the earlier arrive and not the later, with ${method}`, async () => {
      let isAllowed = true;
      const rules = [{ match: '*', read: async () => isAllowed }];
      const { near } = await start({ rules, topics });
      const client = await connect(near, { token: 'ada' });
      const seen = await collect(client, '*');
      const backend = near.client();
      await backend.ready;

      isAllowed = false;
      for (const name of ['plain', 'stored']) backend.events.emit(name, `before, ${name}`);
      const revoked = near[method]('ada');
      backend.events.emit('plain', 'after');
      near.client().events.emit('plain', 'after, from a new client');
      await revoked;
      await until(() => seen.handle.status === 'closed');
      assert.deepEqual(seen.data, ['before, plain', 'before, stored']);
      await backend.flush();
    });
  }

  it('lets the earlier reach a user on the other node', async () => {
    const { near, far } = await start();
    const seen = await collect(await connect(near, { token: 'ada' }), 'inbox');
    far.client().events.emit('inbox', 'bye');
    await far.disconnect('ada');
    await until(() => seen.handle.status === 'closed');
    assert.deepEqual(seen.data, ['bye']);
  });
});

describe('revocations and the in-process client', () => {
  for (const isLoggedIn of [true, false]) {
    it(`keep their order when they alternate, ${isLoggedIn ? 'after' : 'before'} its login`, async () => {
      const node = await startNode(LOGINS);
      const users = ['a', 'b', 'c'];
      const inboxes = await Promise.all(users.map(async (token) => collect(await connect(node, { token }), 'news')));
      const backend = node.client();
      if (isLoggedIn) await backend.ready;
      for (const user of users) {
        backend.events.emit('news', user);
        void node.disconnect(user);
      }
      await until(() => inboxes.every(({ handle }) => handle.status === 'closed'));
      assert.deepEqual(
        inboxes.map(({ data }) => data.join('')),
        ['a', 'ab', 'abc'],
      );
    });
  }

  it('show the user an earlier write, and not a later one', async () => {
    const node = await startNode(LOGINS);
    const record = (await connect(node, { token: 'ada' })).records.open('doc');
    const backend = node.client();
    await Promise.all([record.ready, backend.ready]);
    await Promise.all([backend.records.set('doc', 1), node.disconnect('ada'), backend.records.set('doc', 2)]);
    await until(() => record.status === 'closed');
    assert.equal(record.value, 1);
  });

  it('let a rule read through that client', async () => {
    const read = async () => (await backend.records.get('members/ada')) !== undefined;
    const node = await startNode({ ...LOGINS, rules: [{ match: 'news', read }] });
    const backend = node.client();
    await backend.records.set('members/ada', true);
    const { handle } = await collect(await connect(node, { token: 'ada' }), 'news');
    await Promise.all([backend.records.delete('members/ada'), node.reauthorize('ada')]);
    await until(() => handle.status === 'closed');
    assert.equal(handle.error.code, 'DENIED');
  });

  it('do not hold the client for as long as a rule hangs', async () => {
    let release;
    let gate;
    const node = await startNode({ ...LOGINS, rules: [{ match: 'news', read: async () => (await gate, true) }] });
    await collect(await connect(node, { token: 'ada' }), 'news');
    const backend = node.client();
    gate = new Promise((resolve) => (release = resolve));
    const revoked = node.reauthorize('ada');
    await backend.events.emit('other', 1, { confirm: true });
    release();
    await revoked;
  });

  it('keep a ban and an unban in order', async () => {
    const node = await startNode(LOGINS);
    node.client().events.emit('news', 1);
    await Promise.all([node.ban('ada'), node.unban('ada')]);
    assert.deepEqual(await node.bans(), []);
  });
});
