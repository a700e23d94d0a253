import assert from 'node:assert/strict';
import { MessageType } from '../../dist/protocol/codec.generated.js';
import { becomes, goOffline, goOnline, history, open, range, watch } from '../records/support.js';
import { connect, startNode } from '../support/nodes.js';
import { until } from '../support/wait.js';
import { append, Disk, leave, openTab, visit } from './support.js';

describe("the offline store's copies", () => {
  let node, other, disk;
  const offlineTab = () => openTab(node, disk, { isOffline: true });
  const setAll = (names, valueOf) => Promise.all(names.map((name) => other.records.set(name, valueOf(name))));
  const storedValues = async (names) => {
    const tab = await offlineTab();
    return Promise.all(names.map(async (name) => (await open(tab, name)).value));
  };
  beforeEach(async () => {
    node = await startNode();
    other = await connect(node);
    disk = new Disk();
  });

  it('make a handle ready and stale without a connection, and live with one', async () => {
    const value = { at: new Date(5), bytes: Uint8Array.of(1, 2), big: 2n ** 60n, text: 'é' };
    await other.records.set('doc', value);
    await visit(node, disk, ['doc', 'absent']);
    const tab = await offlineTab();
    const [doc, absent, unknown] = ['doc', 'absent', 'unknown'].map((name) => tab.records.open(name));
    const [values, statuses] = [history(doc), []];
    doc.on('status', (status) => statuses.push(status));
    await Promise.all([doc.ready, absent.ready]);
    assert.deepEqual([doc.version, absent.value, absent.status, unknown.status], [1, undefined, 'stale', 'loading']);
    assert.ok(Object.isFrozen(doc.value));
    await goOnline(tab);
    await becomes(() => statuses, ['stale', 'live']);
    assert.deepEqual([values, doc.version], [[(await other.records.get('doc')).value], 1]);
  });

  it('are not shown in place of the node’s value when there is a connection', async () => {
    await other.records.set('doc', 1);
    await visit(node, disk, ['doc']);
    await other.records.set('doc', 2);
    const doc = (await openTab(node, disk)).records.open('doc');
    const values = history(doc);
    await doc.ready;
    assert.deepEqual([doc.status, values], ['live', [2]]);
  });

  it('show the pending writes of closed and of open tabs, and each of them once throughout @slow', async () => {
    await other.records.set('list', []);
    await visit(node, disk, ['list']);
    await leave(node, disk, (tab) => void append(tab, 'list', 'closed'));
    const [running, tab] = [await offlineTab(), await offlineTab()];
    const list = await open(tab, 'list');
    const values = history(list);
    assert.deepEqual(list.value, ['closed']);
    void append(running, 'list', 'running');
    await becomes(() => list.value, ['closed', 'running']);
    running.crash();
    void list.insert([], 'own');
    await goOnline(tab);
    await becomes(() => [list.status, list.version], ['live', 4]);
    assert.deepEqual(values, [['closed'], ['closed', 'running'], ['closed', 'running', 'own']]);
  });

  it('include a confirmed write to a record that was not open', async () => {
    await other.records.set('list', []);
    await visit(node, disk, ['list']);
    const tab = await openTab(node, disk);
    await append(tab, 'list', 0);
    await tab.close();
    assert.deepEqual(await storedValues(['list']), [[0]]);
  });

  it('do not show a write twice whose confirmation was lost, if another tab has stored its effect', async () => {
    await other.records.set('list', []);
    const [writer, reader] = [await openTab(node, disk), await openTab(node, disk)];
    const list = await open(reader, 'list');
    await writer.ready;
    writer.proxy.silence('down');
    void append(writer, 'list', 0);
    await becomes(() => list.value, [0]);
    await reader.close();
    writer.crash();
    assert.deepEqual([await storedValues(['list']), disk.keys('write').length], [[[0]], 1]);
  });

  it('are corrected if one record was deleted, and another made again at the same version', async () => {
    await setAll(['r/gone', 'r/again'], () => 'old');
    const first = await openTab(node, disk);
    await watch(first, 'r/*');
    await first.close();
    await Promise.all(['r/gone', 'r/again'].map((name) => other.records.delete(name)));
    assert.equal(await other.records.set('r/again', 'new'), 1);

    const watching = Object.assign(new Disk(), { entries: new Map(disk.entries) });
    await visit(node, disk, ['r/gone', 'r/again']);
    assert.deepEqual(await storedValues(['r/gone', 'r/again']), [undefined, 'new']);

    for (const isOffline of [false, true]) {
      const tab = await openTab(node, watching, { isOffline });
      assert.deepEqual((await watch(tab, 'r/*')).calls, [['r/again', 'new', 1]]);
      await tab.close();
    }
  });

  it('give a watch what it last had, and then what has changed', async () => {
    await setAll(['r/a', 'r/b', 'r/c'], () => 1);
    const first = await openTab(node, disk);
    await watch(first, 'r/*');
    await first.close();
    await Promise.all([other.records.delete('r/a'), other.records.set('r/b', 2)]);
    const tab = await offlineTab();
    const never = tab.records.watch('**', assert.fail);
    const { handle, calls } = await watch(tab, 'r/*');
    assert.deepEqual([handle.status, never.status, calls.splice(0).length], ['stale', 'loading', 3]);
    never.close();
    await goOnline(tab);
    await until(() => handle.status === 'live');
    assert.deepEqual(calls.toSorted(), [
      ['r/a', undefined, 0],
      ['r/b', 2, 2],
    ]);
  });

  it('give a query its last rows, and leave one that was never answered loading', async () => {
    await setAll(['r/a', 'r/b'], (name) => ({ name }));
    const first = await openTab(node, disk);
    const answered = first.records.query('r/*', { limit: 5 });
    await Promise.all([answered.ready, watch(first, 'r/*')]);
    await other.records.set('r/c', {});
    await until(() => answered.count === 3);
    await first.close();
    await other.records.delete('r/a');

    const tab = await offlineTab();
    const [never, query] = [tab.records.query('r/*', { limit: 4 }), tab.records.query('r/*', { limit: 5 })];
    await query.ready;
    assert.deepEqual([query.status, query.rows, query.count], ['stale', answered.rows, 3]);
    assert.deepEqual([never.status, never.rows], ['loading', []]);
    await goOnline(tab);
    await becomes(() => [query.status, query.rows.map(({ name }) => name)], ['live', ['r/b', 'r/c']]);
  });

  it('never hold part of a transaction, while the client catches up', async () => {
    const padding = (n) => String(n).repeat(20_000);
    const setBoth = (n) => other.transaction((tx) => ['a', 'b'].forEach((name) => tx.set(name, padding(n))));
    await setBoth(1);
    const tab = await openTab(node, disk);
    await Promise.all(['a', 'b'].map((name) => open(tab, name)));
    await goOffline(tab);
    await setBoth(2);
    // The snapshots arrive one by one.
    const seen = new Set();
    const lastByte = (name) => String.fromCharCode(disk.entries.get(`value\n${name}\n`).at(-1));
    await tab.stored();
    tab.proxy.restore();
    tab.proxy.throttle(100_000, 'down');
    await until(async () => {
      await tab.stored();
      return seen.add(lastByte('a') + lastByte('b')).has('22');
    });
    assert.deepEqual([...seen], ['11', '22']);
  });

  it('are not stored between the start and the end of a group of changes', async () => {
    await setAll(['a', 'b'], () => 1);
    const tab = await openTab(node, disk);
    await Promise.all(['a', 'b'].map((name) => open(tab, name)));
    tab.proxy.inject(Uint8Array.of(0x82, 2, 1, MessageType.Begin));
    await other.records.set('a', 2);
    await tab.flush();
    await tab.stored();
    await goOffline(tab);
    await tab.close();
    assert.deepEqual(await storedValues(['a', 'b']), [1, 1]);
  });

  it('are not overwritten with older ones by a tab that thaws', async () => {
    await other.records.set('doc', 1);
    const frozen = await openTab(node, disk);
    const doc = await open(frozen, 'doc');
    const thaw = frozen.storage.freeze();
    await other.records.set('doc', 2);
    await until(() => doc.value === 2);
    await goOffline(frozen);
    await other.records.set('doc', 3);
    await visit(node, disk, ['doc']);
    thaw();
    await frozen.stored();
    assert.deepEqual(await storedValues(['doc']), [3]);
    await becomes(() => doc.value, 3);
  });

  it('are dropped when the record may no longer be read', async () => {
    let mayRead = true;
    node = await startNode({ rules: [{ match: '**', read: () => mayRead, write: true }] });
    await (await connect(node)).records.set('doc', 'secret');
    await visit(node, disk, ['doc']);
    assert.equal(disk.keys('value').length, 1);
    mayRead = false;
    const tab = await openTab(node, disk);
    await assert.rejects(open(tab, 'doc'), { code: 'DENIED' });
    await tab.stored();
    assert.deepEqual(disk.keys('value'), []);
  });

  for (const [how, load] of [
    ['opens', (tab, names) => Promise.all(names.map((name) => open(tab, name)))],
    ['a watch', (tab) => watch(tab, 'r/*')],
  ]) {
    it(`spare a reload of 1,000 unchanged records all their values, with ${how} @slow`, async () => {
      const names = range(1000).map((n) => `r/${n}`);
      await setAll(names, (name) => name.padEnd(1000, '.'));
      const received = [];
      for (const _ of range(2)) {
        const tab = await openTab(node, disk);
        await load(tab, names);
        await tab.close();
        received.push(tab.proxy.bytes.down);
      }
      assert.ok(received[0] > 1_000_000 && received[1] < 30_000, String(received));
    });
  }

  it('are bounded in size, and the least used go first, but no pending write does @slow', async () => {
    const names = range(24).map((n) => `r/${n}`);
    await setAll(names, (name) => name.padEnd(1_000_000, '.'));
    const waiting = await offlineTab();
    void append(waiting, 'list', 0);
    await waiting.stored();
    for (const name of names) await visit(node, disk, [name, 'r/0']);
    const kept = names.filter((name) => disk.entries.has(`value\n${name}\n`));
    assert.ok(disk.bytes < 16 * 2 ** 20 && kept.length > 12);
    assert.deepEqual([kept, disk.keys('write').length], [['r/0', ...names.slice(1 - kept.length)], 1]);
  });

  it('are bounded in number, and a watch that has lost some stays loading @slow', async function () {
    this.timeout(30_000);
    await setAll(
      range(10_100).map((n) => `r/${n}`),
      () => 1,
    );
    await other.records.set('doc', 1);
    const first = await openTab(node, disk);
    await Promise.all([watch(first, 'r/*'), open(first, 'absent')]);
    await first.close();
    await visit(node, disk, ['doc']);
    assert.ok(disk.keys('index').length <= 10_000 && disk.keys('index').length > 8000);
    const tab = await offlineTab();
    const handle = tab.records.watch('r/*', assert.fail);
    await open(tab, 'doc');
    assert.equal(handle.status, 'loading');
  });
});
