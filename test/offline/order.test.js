import assert from 'node:assert/strict';
import { becomes, goOnline, range } from '../records/support.js';
import { connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { append, codesOf, Disk, leave, nextMillisecond, openTab, reopen, valueOf } from './support.js';

describe("several tabs' writes to one record apply in the order in which they were made", () => {
  let node, other, disk;
  beforeEach(async () => {
    node = await startNode();
    other = await connect(node);
    disk = new Disk();
  });
  const list = () => valueOf(other, 'list');
  const offlineTabs = (count) => Promise.all(range(count).map(() => openTab(node, disk, { isOffline: true })));
  const inTransaction = (tab, name, item) =>
    tab.transaction((tx) => tx.patch(name, [{ op: 'insert', path: [], item }]));

  /** Each of `tabs` in turn appends its index. */
  async function takeTurns(tabs, write = append) {
    for (const [item, tab] of tabs.entries()) {
      await nextMillisecond();
      void write(tab, 'list', item);
      await tab.stored();
    }
  }

  for (const [kind, write] of Object.entries({ writes: append, transactions: inTransaction })) {
    it(`for the ${kind} of an open and a closed tab`, async () => {
      const [staying, closing] = await offlineTabs(2);
      await takeTurns([staying, closing, staying, closing], write);
      closing.crash();
      await goOnline(staying);
      await until(() => staying.pendingWrites === 0);
      assert.deepEqual([await list(), staying.errors], [[0, 1, 2, 3], []]);
    });
  }

  it('for two open tabs, if the later writer connects first', async () => {
    const [first, second] = await offlineTabs(2);
    await takeTurns([first, second, first]);
    await goOnline(second);
    await append(second, 'unrelated', 0);
    assert.equal(await list(), undefined);
    await goOnline(first);
    await becomes(list, [0, 1, 2]);
  });

  it('if the connection for a closed tab fails, and other records do not wait', async () => {
    await leave(node, disk, (tab) => void append(tab, 'list', 'old'));
    let logins = 1;
    const token = () => (logins-- > 0 ? 'token' : Promise.reject(new Error('no token')));
    const tab = await openTab(node, disk, { token });
    await tab.ready;
    const write = append(tab, 'list', 'new');
    await append(tab, 'unrelated', 0);
    assert.equal(await list(), undefined);
    logins = Infinity;
    await write;
    assert.deepEqual(await list(), ['old', 'new']);
  });

  it('at the next visit, if that connection never succeeded', async () => {
    await leave(node, disk, (tab) => void append(tab, 'list', 'old'));
    const tokens = ['token'];
    const tab = await openTab(node, disk, { token: () => tokens.pop() ?? Promise.reject(new Error('no token')) });
    await tab.ready;
    void append(tab, 'list', 'new');
    await append(tab, 'unrelated', 0);
    tab.crash();
    await reopen(node, disk);
    assert.deepEqual(await list(), ['old', 'new']);
  });

  it('if a tab closes while the later writer is connected', async () => {
    const tab = await reopen(node, disk);
    // The later write is made as early as can be: when the tab has just found the earlier one, and has yet to send it.
    let write;
    tab.storage.beforeCall = () => void (write ??= tab.pendingWrites > 0 ? append(tab, 'list', 'new') : undefined);
    await leave(node, disk, (closing) => void append(closing, 'list', 'old'));
    await until(() => write !== undefined);
    await write;
    assert.deepEqual(await list(), ['old', 'new']);
  });

  for (const fate of ['thaws', 'closes']) {
    it(`or, if a frozen tab is overtaken and then ${fate}, it overwrites nothing @slow`, async () => {
      const [frozen] = await offlineTabs(1);
      const setField = (tab, path, value) => tab.records.patch('doc', [{ op: 'set', path, value }]);
      void frozen.records.set('whole', 'old');
      void frozen.transaction((tx) => ['whole', 'beside'].forEach((name) => tx.set(name, 'old')));
      for (const path of ['same', 'different']) void setField(frozen, path, 'old');
      await frozen.stored();
      const thaw = frozen.storage.freeze();
      const awake = await openTab(node, disk);
      await Promise.all([awake.records.set('whole', 'new'), setField(awake, 'same', 'new')]);
      await awake.stored();
      if (fate === 'closes') frozen.crash();
      else frozen.proxy.restore();
      thaw();
      const { errors } = fate === 'closes' ? awake : frozen;
      await until(() => disk.keys('write').length === 0 && errors.length >= 3);
      assert.deepEqual(await Promise.all(['whole', 'beside', 'doc'].map((name) => valueOf(other, name))), [
        'new',
        undefined,
        { same: 'new', different: 'old' },
      ]);
      const reports = errors.map(({ code, data }) => `${code} ${data.map(({ name }) => name)}`);
      assert.deepEqual(reports.sort(), ['CONFLICT doc', 'CONFLICT whole', 'CONFLICT whole,beside']);
    });
  }

  it('or, if a connected tab is frozen while its write waits, it overwrites nothing when it thaws @slow', async () => {
    const [first] = await offlineTabs(1);
    void first.records.set('doc', 'first');
    await first.stored();
    const frozen = await openTab(node, disk);
    await frozen.ready;
    void frozen.records.set('doc', 'second');
    await frozen.stored();
    const thaw = frozen.storage.freeze();
    first.proxy.restore();
    await becomes(() => valueOf(other, 'doc'), 'first');
    const awake = await openTab(node, disk);
    await awake.records.set('doc', 'third');
    await awake.stored();
    thaw();
    await until(() => frozen.pendingWrites === 0);
    assert.equal(await valueOf(other, 'doc'), 'third');
    await becomes(() => codesOf(frozen), ['CONFLICT']);
  });

  it('but two connected tabs that both keep writing do not wait for each other', async () => {
    const tabs = await Promise.all(range(2).map(() => reopen(node, disk)));
    tabs[0].proxy.stall('up');
    void append(tabs[0], 'list', 'slow');
    await tabs[0].stored();
    let reads = 0;
    tabs[1].storage.beforeCall = (kind) => void (reads += kind === 'read');
    await until(() => reads >= 2);
    void append(tabs[1], 'list', 'fast');
    await tabs[1].rpc.call('nobody').catch(() => {});
    await tabs[1].stored();
    assert.equal(disk.keys('unsent').length, 0);
    tabs[0].proxy.restore();
    await becomes(async () => (await list())?.length, 2);
  });
});
