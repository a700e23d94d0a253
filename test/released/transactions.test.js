import assert from 'node:assert/strict';
import { becomes, outcomes } from '../records/support.js';
import { collect } from '../support/nodes.js';
import { current, needsReleased, released } from '../support/released.js';
import { accountNames, audit, move, readAndMove, storedValues } from '../transactions/support.js';

const names = accountNames(2);
const edgeOf = async (build, origin) => build.startNode({ upstream: { url: (await origin).url } });

describe('a transaction beside the first release @slow', () => {
  needsReleased();

  for (const [title, start] of Object.entries({
    'a released node': () => released.startNode(),
    'a released edge': () => edgeOf(released, current.startNode()),
    'an edge of a released origin': () => edgeOf(current, released.startNode()),
  })) {
    it(`is refused by ${title}, and leaves nothing behind`, async () => {
      const client = await current.connect(await start());
      const { values, totals } = await audit(client, names);
      await assert.rejects(move(client, ...names), { code: 'UNKNOWN_MESSAGE', message: /"transactions": upgrade/ });
      assert.deepEqual(await outcomes([readAndMove(client, ...names)]), ['UNKNOWN_MESSAGE']);
      assert.deepEqual([values(), [...totals]], [[undefined, undefined], [0]]);
      assert.equal(await client.records.set(names[0], 1), 1);
      assert.deepEqual([await storedValues(client, names), client.errors], [[1, undefined], []]);
    });
  }

  it('reaches released clients, and the clients of a released edge', async () => {
    const origin = await current.startNode();
    const edges = await Promise.all([released, current].map((build) => edgeOf(build, origin)));
    const readers = await Promise.all([
      ...[origin, ...edges].map((node) => released.connect(node)),
      current.connect(edges[0]),
    ]);
    const audits = await Promise.all(readers.map((reader) => audit(reader, names)));
    const events = await Promise.all(readers.map((reader) => collect(reader, 'news')));
    const writer = await current.connect(origin);
    await move(writer, ...names);
    await readAndMove(writer, ...names);
    await writer.transaction((tx) => tx.emit('news', 'done'));
    for (const [index, { errors, status }] of readers.entries()) {
      await becomes(() => [audits[index].values(), events[index].data], [[{ balance: -2 }, { balance: 2 }], ['done']]);
      assert.deepEqual([errors, status], [[], 'open']);
    }
  });
});
