import assert from 'node:assert/strict';
import { collectGarbage } from '../support/garbage.js';
import { connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';

describe('a login that has ended', () => {
  it('is not kept in memory by the names that it was allowed to emit to', async () => {
    const users = [];
    const emit = ({ user }) => users.push(new WeakRef(user)) > 0;
    const node = await startNode({ rules: [{ match: 'chat/*', emit }] });
    for (let room = 0; room < 10; room++) {
      const client = await connect(node);
      // The second event finds the rule's verdict cached.
      for (const text of ['first', 'second']) await client.events.emit(`chat/${room}`, text, { confirm: true });
      await client.close();
    }
    assert.equal(users.length, 10);
    // The node may still refer to the connections that it dealt with last.
    await until(() => {
      collectGarbage();
      return users.filter((user) => user.deref()).length <= 2;
    });
  });
});
