import assert from 'node:assert/strict';
import { current, needsReleased, released } from '../support/released.js';

const edgeOf = async (build, origin) => build.startNode({ upstream: { url: (await origin).url } });

describe('a query', () => {
  needsReleased();

  for (const [title, start] of Object.entries({
    'a released node': () => released.startNode(),
    'a released edge': () => edgeOf(released, current.startNode()),
    'an edge of a released origin': () => edgeOf(current, released.startNode()),
  })) {
    it(`is refused by ${title}, with advice to upgrade`, async () => {
      const { records, errors } = await current.connect(await start());
      const refusal = { code: 'UNKNOWN_MESSAGE', message: /"queries": upgrade/ };
      const handle = records.query('orders/*');
      for (const call of [handle.ready, records.find('orders/*')]) await assert.rejects(call, refusal);
      assert.deepEqual([handle.status, await records.set('orders/1', 1), errors], ['closed', 1, []]);
    });
  }
});
