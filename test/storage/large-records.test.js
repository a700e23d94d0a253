import assert from 'node:assert/strict';
import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { DiskTable } from '../../dist/server/adapters/local/disk-table.js';
import { MemoryTable } from '../../dist/server/adapters/local/memory-table.js';
import { TableChangeLog } from '../../dist/server/features/records/local/change-log.js';
import { TableStore } from '../../dist/server/features/records/local/table-store.js';
import { range } from '../records/support.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { copyOf } from './damage.js';
import { commit, entry, plain } from './stores.js';

const set = (path, value) => [{ op: 'set', path, value }];
const keysOf = (count) => Object.fromEntries(range(count).map((index) => [`key${index}`, index]));

describe('a large record in a data folder', () => {
  it('stores a patch in fewer bytes than a record of 1 KB does', async () => {
    const data = temporaryFolder();
    const { records } = await connect(await startNode({ data }));
    const bytesForPatch = async (value) => {
      await records.set('doc', value);
      const before = statSync(join(data, 'journal-1')).size;
      await records.patch('doc', set('key7', 'new'));
      return statSync(join(data, 'journal-1')).size - before;
    };
    const small = await bytesForPatch({ text: 'x'.repeat(1000) });
    assert.ok((await bytesForPatch({ text: 'x'.repeat(1_000_000) })) < small);
    assert.ok((await bytesForPatch(keysOf(50_000))) < small);
  });

  /** Applies each patch, and gives the number of them that stored a whole copy of the value. */
  async function countFolds(data, patches, valueBytes) {
    const { records } = await connect(await startNode({ data }));
    const journalBytes = () => statSync(join(data, 'journal-1'), { throwIfNoEntry: false })?.size ?? 0;
    let folds = 0;
    for (const patch of patches) {
      const before = journalBytes();
      await records.patch('doc', patch);
      if (journalBytes() - before > valueBytes) folds++;
    }
    return folds;
  }

  async function folderWith(value) {
    const data = temporaryFolder();
    await (await connect(await startNode({ data }))).records.set('doc', value);
    return copyOf(data);
  }

  it('is folded long before its operations take as many bytes as it does, so that it is quick to load', async () => {
    const data = await folderWith(Array(80_000).fill(0));
    // Each patch takes 3,000 bytes, so every fourth takes them past an eighth of the value.
    const patches = range(12).map((step) => range(500).flatMap((index) => set([1000 + index], step)));
    assert.equal(await countFolds(data, patches, 80_000), 3);
  });

  it('is folded before its operations pass 32 KiB, however large it is within the default limit', async () => {
    const data = await folderWith({ text: 'x'.repeat(1_000_000) });
    const patches = range(12).map((step) => set('n', `${step}`.padEnd(10_000)));
    assert.equal(await countFolds(data, patches, 1_000_000), 3);
  });

  it('is folded by the patch that had to load it from many parts, and not by later ones', async () => {
    const data = await folderWith({ text: 'x'.repeat(80_000) });
    const patches = range(40).map((step) => set('n', step));
    assert.equal(await countFolds(data, patches, 80_000), 0);
    assert.equal(await countFolds(copyOf(data), patches, 80_000), 1);
  });

  it('is whole after a crash at any point between two folds, and leaves no rows when it is deleted', async () => {
    const data = temporaryFolder();
    const node = await startNode({ data });
    const { records } = await connect(node);
    const value = keysOf(600);
    await records.set('doc', value);
    for (const step of range(60)) {
      await records.patch('doc', set(`key${step * 11}`, (value[`key${step * 11}`] = `step ${step}`)));
      if (step % 7 !== 0) continue;
      const restarted = await connect(await startNode({ data: copyOf(data) }));
      assert.deepEqual(await restarted.records.get('doc'), { value, version: step + 2 });
      assert.equal(await restarted.records.patch('doc', set('more', 1)), step + 3);
    }

    await records.delete('doc');
    await node.close({ drainMs: 0 });
    assert.ok(!readdirSync(data).some((name) => name.startsWith('journal')));
    const table = await DiskTable.open(data, { warn() {} });
    const keys = [...table.keys('\u0004')];
    await table.release();
    assert.deepEqual(keys, []);
  });
});

describe('a large value whose commit failed', () => {
  it('is not taken for a later value with the same stamp', async () => {
    const table = new MemoryTable();
    const store = new TableStore(table, 60_000, undefined, new TableChangeLog(table, table));
    afterTest(() => store.close());
    const [failed, error] = [entry('a'.repeat(5000)), new Error('The disk is full')];
    table.write = (_rows, done) => done(error);
    assert.deepEqual(await commit(store, [['doc', failed, { patches: [] }]]), [error]);

    delete table.write;
    const stored = { ...entry('b'.repeat(5000)), stamp: failed.stamp };
    await commit(store, [['doc', stored]]);
    assert.deepEqual(plain(store.peek('doc')), plain(stored));
  });
});
