import assert from 'node:assert/strict';
import { appendFileSync, cpSync, readdirSync, readFileSync, statSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { DiskTable } from '../../dist/server/adapters/local/disk-table.js';
import { parseConfig } from '../../dist/server/config/config.js';
import { temporaryFolder } from '../support/folders.js';
import { runCli } from '../support/processes.js';
import { until } from '../support/wait.js';
import { commit, entry, loggedNames, logging, lastWriteOf, namesOf, open, plain, scanAll, updateOf } from './stores.js';

const journalsIn = (data) => readdirSync(data).filter((name) => name.startsWith('journal-'));

/** What a node that died now would leave. */
function snapshotOf(data) {
  const copy = temporaryFolder();
  cpSync(data, copy, { recursive: true });
  return copy;
}

describe('a data folder', () => {
  it('is made where it is missing, whatever its name, and keeps its records when it is closed', async () => {
    const data = join(temporaryFolder(), 'new/my data.v1');
    const [first, written] = [await open({ data }), entry('v')];
    await commit(first, [['a', written]]);
    await first.close();
    assert.deepEqual(readdirSync(data).toSorted(), ['data.mdb', 'lock.mdb', 'millrace-format']);
    assert.deepEqual(plain((await open({ data })).peek('a')), plain(written));
  });

  it('is refused to a second store until the first has closed', async () => {
    const data = temporaryFolder();
    const first = await open({ data });
    for (const path of [data, `${data}/.`]) await assert.rejects(open({ data: path }), /is in use by another/);
    await first.close();
    await open({ data });
  });

  it('may be a fresh volume', async () => {
    await open({
      data: temporaryFolder({
        'lost+found/x': '',
        '.gitkeep': '',
        'System Volume Information/x': '',
        'desktop.ini': '',
      }),
    });
  });

  for (const [what, files, message] of [
    ['a newer format', { 'millrace-format': '3\n', other: '' }, /has format 3, .* upgrade Millrace/],
    ['a damaged format file', { 'millrace-format': '', 'data.mdb': 'x' }, /has no format version/],
    ["somebody else's files", { 'data.mdb': 'x' }, /not a Millrace store/],
  ]) {
    it(`is refused and left alone when it has ${what}`, async () => {
      const data = temporaryFolder(files);
      await assert.rejects(open({ data }), { code: 'UNAVAILABLE', message });
      const found = readdirSync(data).map((name) => [name, readFileSync(join(data, name), 'utf8')]);
      assert.deepEqual(Object.fromEntries(found), files);
    });
  }

  it('is refused when it is a file', async () => {
    await assert.rejects(open({ data: join(temporaryFolder({ file: '' }), 'file') }), /file cannot be opened/);
  });

  for (const [what, files] of Object.entries({ missing: {}, empty: { 'data.mdb': '' } })) {
    it(`opens with a warning when its table is ${what}`, async () => {
      const store = await open({ data: temporaryFolder({ 'millrace-format': '1\n', ...files }) });
      assert.match(store.logs.join(), /data\.mdb is missing or empty/);
    });
  }

  it('is refused when its table is not LMDB', async () => {
    const data = temporaryFolder({ 'millrace-format': '1\n', 'data.mdb': 'x'.repeat(100_000) });
    await assert.rejects(open({ data }), { code: 'UNAVAILABLE', message: /damaged \(data\.mdb/ });
  });

  it('is refused, and not taken for damaged, when a 32-bit system wrote it', async () => {
    // How both header pages begin on ARMv7.
    const header = Buffer.concat([Buffer.from('00000000000000000000080000000000dec0efbe02000000', 'hex')], 8192);
    const data = temporaryFolder({ 'millrace-format': '2\n', 'data.mdb': Buffer.concat([header, header]) });
    const message = /written by a 32-bit system: run "millrace export"/;
    await assert.rejects(open({ data }), { code: 'UNAVAILABLE', message });
    assert.match((await runCli(['repair', '--data', data])).stderr, message);
    assert.deepEqual(readdirSync(data).toSorted(), ['data.mdb', 'millrace-format']);
  });

  it('hides a stored record while its name is not persistent, and loses nothing', async () => {
    const data = temporaryFolder();
    const [before, stored] = [await open({ data }), entry('stored')];
    await commit(before, [
      ['fx/1', stored],
      ['fx/2', stored],
    ]);
    await before.close();

    const meanwhile = await open({ data, isPersistent: () => false });
    assert.deepEqual(await scanAll(meanwhile), []);
    await commit(meanwhile, [
      ['fx/1', entry('passing')],
      ['fx/3', entry('passing')],
    ]);
    assert.deepEqual(namesOf(await scanAll(meanwhile)), ['fx/1', 'fx/3']);
    await meanwhile.close();

    const after = await open({ data });
    assert.deepEqual(namesOf(await scanAll(after)), ['fx/1', 'fx/2']);
    assert.deepEqual(plain(after.peek('fx/1')), plain(stored));
  });

  it('removes the last writes that an earlier run left', async () => {
    const data = temporaryFolder();
    const first = await open({ data });
    await commit(first, [['a', entry()]]);
    await first.close();
    const second = await open({ data, repeatMs: 1 });
    assert.ok(lastWriteOf(second, 'a', 'ada'));
    await until(() => !lastWriteOf(second, 'a', 'ada'));
  });

  it('shows the latest of every record while journals move to the table, and keeps at most two @slow', async () => {
    const data = temporaryFolder();
    const store = await open({ data, repeatMs: 0 });
    const model = new Map();
    for (let batch = 0; batch < 60; batch++) {
      const group = Array.from({ length: 100 }, (_, index) => {
        const value = index % 10 === batch % 10 ? undefined : `${batch}`.padEnd(5000);
        return [`n/${(batch * 37 + index * 7) % 1000}`, entry(value)];
      });
      await commit(store, group);
      for (const [name, { value }] of group) model.set(name, value?.bytes);
      const found = (await scanAll(store)).map(({ name, value }) => [name, value]);
      assert.deepEqual(new Map(found), new Map([...model].filter(([, value]) => value)));
      assert.ok(journalsIn(data).length <= 2);
    }
    await until(() => !journalsIn(data).includes('journal-1'));
  });

  for (const [damage, inflict] of Object.entries({
    'cut short': (path) => truncateSync(path, statSync(path).size - 1),
    'partly zeros': (path) => writeFileSync(path, readFileSync(path).fill(0, 512, 1024)),
  })) {
    it(`drops the whole of a last write that is ${damage}, says so, and carries on`, async () => {
      const original = temporaryFolder();
      const first = await open({ data: original });
      await commit(first, [['a', entry('first')]]);
      await commit(first, [
        ['a', entry('second')],
        ['b', entry('third'.repeat(300))],
      ]);
      const data = snapshotOf(original);
      inflict(join(data, 'journal-1'));

      const second = await open({ data });
      assert.match(second.logs.join(), /^Ignored \d+ bytes of unfinished writes/);
      await commit(second, [['c', entry('fourth')]]);
      const third = await open({ data: snapshotOf(data) });
      assert.deepEqual(
        (await scanAll(third)).map(({ value }) => String(value)),
        ['first', 'fourth'],
      );
      assert.deepEqual(third.logs, []);
    });
  }

  it('has all or none of a commit of several records, with its logged changes and expiry times', async () => {
    const original = temporaryFolder();
    const { topics } = parseConfig({ topics: [{ match: '*', changes: {} }] });
    const store = await open({ data: original, topics });
    const updates = ['a', 'b'].map((name, index) => {
      const next = entry(name, { expiresAt: 0x100 - index });
      return updateOf(store, [name, next, logging(next)]);
    });
    assert.deepEqual(await new Promise((done) => store.commit([updates], done)), [undefined]);
    const rowsAfter = async (cutBytes) => {
      const data = snapshotOf(original);
      truncateSync(join(data, 'journal-1'), statSync(join(data, 'journal-1')).size - cutBytes);
      const table = await DiskTable.open(data, { warn() {} });
      const keys = [...table.keys('')].filter((key) => !key.startsWith('\u0006'));
      await table.release();
      return [keys, await loggedNames(await open({ data, topics }), topics)];
    };
    assert.deepEqual(await rowsAfter(1), [[], []]);
    assert.deepEqual(await rowsAfter(0), [
      ['\u00050000000000ffb', '\u0005000000000100a', 'a', 'b'],
      ['a', 'b'],
    ]);
  });

  it('ignores the zeros that a power cut can leave at the end of a journal', async () => {
    const original = temporaryFolder();
    await commit(await open({ data: original }), [['a', entry('v')]]);
    const data = snapshotOf(original);
    appendFileSync(join(data, 'journal-1'), Buffer.alloc(4096));
    const store = await open({ data });
    assert.deepEqual(namesOf(await scanAll(store)), ['a']);
    assert.match(store.logs.join(), /^Ignored 4096 bytes/);
  });
});
