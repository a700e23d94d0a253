import assert from 'node:assert/strict';
import { goOffline, open } from '../records/support.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { needsReleased, released } from '../support/released.js';
import { onEachTopology } from '../support/topologies.js';
import { until } from '../support/wait.js';
import { append, Disk, openTab, reopen, valueOf } from './support.js';

/** A tab on `near` crashes with an unconfirmed write and two unsent ones. A tab on the node `next()` sends them. */
async function checkSuccession(near, next, options) {
  const disk = new Disk();
  const first = await openTab(near, disk, options);
  const other = await connect(near, options);
  await other.records.set('doc', { mine: 0, theirs: 0 });
  const doc = await open(first, 'doc');
  first.proxy.silence('down');
  void append(first, 'list', 'sent');
  await until(() => valueOf(other, 'list'));
  await goOffline(first);
  void append(first, 'list', 'unsent');
  void doc.set({ mine: 1, theirs: 0 });
  await first.stored();
  first.crash();
  await other.records.set('doc', { mine: 0, theirs: 1 });

  const tab = await reopen(await next(), disk, options);
  assert.deepEqual(
    [await valueOf(tab, 'list'), await valueOf(tab, 'doc'), tab.errors],
    [['sent', 'unsent'], { mine: 1, theirs: 1 }, []],
  );
}

describe('what a closed tab left in the offline store @slow', () => {
  onEachTopology('applies once through another node', (start) => {
    it('with a merge', async () => {
      const { near, far } = await start({ rules: [{ match: '**', read: true, write: true }] });
      await checkSuccession(far, () => near, { token: 'ada' });
    });
  });

  it('applies once after the node has restarted on its data folder', async () => {
    const data = temporaryFolder();
    const node = await startNode({ data });
    await checkSuccession(node, () => node.close({ drainMs: 0 }).then(() => startNode({ data })));
  });

  describe('on a released node', () => {
    needsReleased();

    it('applies once', async () => {
      const node = await released.startNode();
      await checkSuccession(node, () => node);
    });
  });
});
