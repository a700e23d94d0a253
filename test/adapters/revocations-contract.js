import assert from 'node:assert/strict';
import { until } from '../support/wait.js';

/**
 * What every `RevocationAdapter` must do. `open(count)` resolves with that many connected adapters, which it closes
 * when the test ends. `nodes` is how many to ask for: 1 for a kind that stands alone. With `isOrderedByUser`, only the
 * revocations of one user keep their order.
 */
export function revocationsContract(open, { nodes, isOrderedByUser = false }) {
  async function start(enforce = async () => {}) {
    return (await open(nodes)).map(({ revocations }) => {
      const heard = [];
      revocations.deliverTo({ enforce: (revocation) => (heard.push(revocation), enforce()) });
      return { revocations, heard };
    });
  }

  it('brings the revocations of each node to every node once, in order', async () => {
    const all = await start();
    for (const { revocations } of all) {
      const sent = Array.from({ length: 50 }, (_, n) => ({
        type: n % 2 ? 'disconnect' : 'reauthorize',
        userId: `${n % 25}`,
      }));
      await Promise.all(sent.map((revocation) => revocations.publish(revocation)));
      await until(() => all.every(({ heard }) => heard.length >= sent.length));
      const inOrder = (list) => (isOrderedByUser ? list.toSorted((one, other) => one.userId - other.userId) : list);
      for (const { heard } of all) assert.deepEqual(inOrder(heard.splice(0)), inOrder(sent));
    }
  });

  it("keeps a user's id as it is, and delivers a repeated revocation again", async () => {
    const all = await start();
    const revocation = { type: 'disconnect', userId: ' auth0|é/*:{"😀"} ' };
    await all[0].revocations.publish(revocation);
    await all[0].revocations.publish(revocation);
    await until(() => all.every(({ heard }) => heard.length >= 2));
    for (const { heard } of all) assert.deepEqual(heard, [revocation, revocation]);
  });

  it('resolves only when the publishing node has enforced it, and does not hold up the next', async () => {
    const finishers = [];
    const all = await start(() => new Promise((resolve) => finishers.push(resolve)));
    let resolved = 0;
    const publish = (userId) => all[0].revocations.publish({ type: 'reauthorize', userId }).then(() => resolved++);
    const published = Promise.all([publish('ada'), publish('bob')]);
    await until(() => finishers.length === 2 * nodes);
    await new Promise(setImmediate);
    assert.equal(resolved, 0);
    for (const finish of finishers) finish();
    await published;
  });
}
