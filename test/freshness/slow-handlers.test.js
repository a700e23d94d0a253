import assert from 'node:assert/strict';
import { becomes, open, range } from '../records/support.js';
import { connect, startNode } from '../support/nodes.js';

const VERSIONS = range(60).map((n) => n + 1);
const neverSet = new Int32Array(new SharedArrayBuffer(4));

/** All versions of a record fit the first window and arrive together, so only the client can spare its slow handler any. */
async function valuesSeen(topics, subscribe) {
  const node = await startNode({ topics });
  const [writer, reader] = [await connect(node), await connect(node)];
  const seen = [];
  await subscribe(reader, (value) => {
    if (value === undefined) return;
    seen.push(value);
    Atomics.wait(neverSet, 0, 0, 12);
  });
  await Promise.all(VERSIONS.map((n) => writer.records.set('fx/a', n)));
  await becomes(() => seen.at(-1), VERSIONS.at(-1));
  return seen;
}

const WAYS = {
  'a watch': (client, handler) => client.records.watch('fx/*', handler).ready,
  'an open record': async (client, handler) => (await open(client, 'fx/a')).subscribe(handler),
};

for (const [way, subscribe] of Object.entries(WAYS)) {
  describe(`a slow handler of ${way}`, () => {
    it('is spared the versions that have waited for it', async () => {
      const seen = await valuesSeen([{ match: 'other/*', conflate: false }], subscribe);
      assert.ok(seen.length < 35, String(seen));
      assert.deepEqual(
        seen,
        VERSIONS.filter((n) => seen.includes(n)),
      );
    });

    it('gets every version where conflate is off', async () => {
      assert.deepEqual(await valuesSeen([{ match: 'fx/a', conflate: false }], subscribe), VERSIONS);
    });
  });
}
