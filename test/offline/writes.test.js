import assert from 'node:assert/strict';
import { becomes, goOffline, goOnline, open, outcomes, range } from '../records/support.js';
import { afterTest } from '../support/cleanup.js';
import { connect, startNode } from '../support/nodes.js';
import { SEED, fc } from '../support/random.js';
import { until } from '../support/wait.js';
import { append, codesOf, Disk, leave, openTab, reopen, valueOf, visit } from './support.js';

describe("the offline store's writes", () => {
  let node, other, disk;
  const start = async (options) => {
    node = await startNode(options);
    other = await connect(node);
    disk = new Disk();
  };
  beforeEach(() => start());

  /** Leaves writes that the node has applied, and whose confirmation never came. */
  async function loseConfirmation(write, isApplied) {
    const tab = await openTab(node, disk);
    await tab.ready;
    tab.proxy.silence('down');
    write(tab);
    await until(isApplied);
    tab.crash();
  }

  it('are sent after a crash, ahead of the next tab’s own, and then leave the store', async () => {
    await leave(node, disk, (tab) => range(3).forEach((n) => append(tab, 'list', n)));
    const tab = await openTab(node, disk);
    assert.equal(await append(tab, 'list', 'new'), 4);
    assert.deepEqual(await valueOf(other, 'list'), [0, 1, 2, 'new']);
    await tab.stored();
    assert.deepEqual([disk.keys('write'), disk.keys('tab'), tab.errors], [[], [], []]);
  });

  it('are counted, those of closed tabs too', async () => {
    await leave(node, disk, (tab) => void append(tab, 'list', 0));
    const tab = await openTab(node, disk, { isOffline: true });
    const counts = [];
    tab.on('pending', (count) => counts.push(count));
    await until(() => tab.pendingWrites === 1);
    void append(tab, 'list', 1);
    void tab.transaction((tx) => ['a', 'b'].forEach((name) => tx.set(name, 1)));
    await until(() => counts.length === 2);
    await goOnline(tab);
    await tab.flush();
    assert.deepEqual([counts.slice(0, 3), counts.at(-1)], [[1, 3, 2], 0]);
  });

  it('are counted without a store', async () => {
    const write = append(other, 'list', 0);
    assert.equal(other.pendingWrites, 1);
    await write;
    assert.equal(other.pendingWrites, 0);
    await assert.rejects(other.stored(), { code: 'INVALID_OPTION' });
  });

  it('do not leave before they are stored as sent', async () => {
    const tab = await reopen(node, disk);
    const thaw = tab.storage.freeze();
    const sentBefore = tab.proxy.bytes.up;
    const write = append(tab, 'list', 0);
    for (const _ of range(3)) assert.equal(await valueOf(other, 'list'), undefined);
    assert.equal(tab.proxy.bytes.up, sentBefore);
    thaw();
    assert.equal(await write, 1);
  });

  it('apply once if the confirmation was lost', async () => {
    await loseConfirmation(
      (tab) => range(2).forEach((n) => append(tab, 'list', n)),
      async () => (await valueOf(other, 'list'))?.length === 2,
    );
    assert.equal(disk.keys('write').length, 2);
    const tab = await reopen(node, disk);
    assert.deepEqual([await valueOf(other, 'list'), tab.errors], [[0, 1], []]);
  });

  it('are reported and not sent again if the node can no longer tell, while unsent ones apply', async () => {
    await start({ limits: { repeatMs: 100 } });
    const first = await reopen(node, disk);
    first.proxy.silence('up');
    void append(first, 'list', 'sent');
    await first.stored();
    const sentAt = Date.now();
    await goOffline(first);
    void append(first, 'list', 'unsent');
    await first.stored();
    first.crash();
    await until(() => Date.now() > sentAt + 100);

    const tab = await reopen(node, disk);
    assert.deepEqual([await valueOf(other, 'list'), codesOf(tab)], [['unsent'], ['OUTCOME_UNKNOWN']]);
    const operations = [{ op: 'insert', path: [], item: 'sent' }];
    assert.deepEqual(tab.errors[0].data, [{ type: 'patch', name: 'list', operations }]);
  });

  it('apply once if the tab that sends them crashes too', async () => {
    await leave(node, disk, (tab) => range(3).forEach((n) => append(tab, 'list', n)));
    const second = await openTab(node, disk);
    // It crashes when it is about to store an outcome.
    second.storage.beforeCall = async (kind) => kind === 'write' && (await valueOf(other, 'list')) && second.crash();
    await until(() => disk.keys('write').length === 3 && disk.locks.size === 0 && valueOf(other, 'list'));
    const third = await reopen(node, disk);
    assert.deepEqual([await valueOf(other, 'list'), third.errors], [[0, 1, 2], []]);
  });

  it('of three closed tabs apply once and in order when two tabs open at once', async () => {
    const tabs = await Promise.all(range(3).map(() => openTab(node, disk, { isOffline: true })));
    const items = [];
    for (const round of range(2)) {
      for (const [index, tab] of tabs.entries()) {
        const madeAt = Date.now();
        await until(() => Date.now() > madeAt);
        void append(tab, 'list', items[items.push(`${round}${index}`) - 1]);
        await tab.stored();
      }
    }
    for (const tab of tabs) tab.crash();
    const opened = await Promise.all(range(2).map(() => openTab(node, disk)));
    await Promise.all(opened.map((tab) => append(tab, 'list', 'new')));
    assert.deepEqual(await valueOf(other, 'list'), [...items, 'new', 'new']);
    assert.deepEqual(opened.flatMap(codesOf), []);
  });

  it('keep their order over reloads between which the clock is set back', async () => {
    const { now } = Date;
    afterTest(() => (Date.now = now));
    for (const item of range(3)) {
      Date.now = () => now() - 1000 * item;
      await leave(node, disk, (tab) => void append(tab, 'list', item));
    }
    await reopen(node, disk);
    assert.deepEqual(await valueOf(other, 'list'), [0, 1, 2]);
  });

  it('of a tab that closes are sent by one that is open already @slow', async () => {
    const tab = await reopen(node, disk);
    await leave(node, disk, (closing) => void append(closing, 'list', 0));
    await becomes(() => valueOf(other, 'list'), [0]);
    assert.deepEqual(tab.errors, []);
  });

  it('of a frozen tab are left to it, and hold up no other', async () => {
    const frozen = await openTab(node, disk, { isOffline: true });
    const write = append(frozen, 'list', 'frozen');
    await frozen.stored();
    const thaw = frozen.storage.freeze();
    const tab = await openTab(node, disk);
    void append(tab, 'list', 'awake');
    await tab.flush();
    assert.deepEqual(await valueOf(other, 'list'), ['awake']);
    thaw();
    frozen.proxy.restore();
    await write;
    assert.deepEqual(await valueOf(other, 'list'), ['awake', 'frozen']);
  });

  it('are rolled back and reported with their content if they are refused', async () => {
    await other.records.set('doc', { n: 1 });
    await visit(node, disk, ['doc']);
    await leave(node, disk, (tab) => {
      void tab.records.set('doc', { n: 2 }, { ifVersion: 7 });
      void tab.records.patch('doc', [{ op: 'increment', path: 'm' }]);
    });
    const tab = await openTab(node, disk, { isOffline: true });
    const doc = await open(tab, 'doc');
    assert.deepEqual(doc.value, { n: 2, m: 1 });
    await goOnline(tab);
    await becomes(() => [doc.status, doc.value], ['live', { n: 1, m: 1 }]);
    const errors = tab.errors.map(({ code, topic, data }) => [code, topic, data]);
    assert.deepEqual(errors, [['CONFLICT', 'doc', [{ type: 'set', name: 'doc', value: { n: 2 } }]]]);
  });

  it('are reported with their content by the tab that made them too', async () => {
    const tab = await openTab(node, disk, { isOffline: true });
    void tab.records.set('doc', { n: 2 }, { ifVersion: 7 });
    void tab.transaction((tx) => (tx.delete('other', { ifVersion: 7 }), tx.emit('gone', 1)));
    await tab.stored();
    await goOnline(tab);
    await until(() => tab.errors.length === 2);
    assert.deepEqual(
      new Set(tab.errors.map(({ code, data }) => [code, data])),
      new Set([
        ['CONFLICT', [{ type: 'set', name: 'doc', value: { n: 2 } }]],
        [
          'CONFLICT',
          [
            { type: 'delete', name: 'other' },
            { type: 'emit', name: 'gone', data: 1 },
          ],
        ],
      ]),
    );
  });

  it('keep their ttl', async () => {
    await leave(node, disk, (tab) => void tab.records.set('brief', 1, { ttl: 50 }));
    const seen = [];
    await other.records.watch('brief', (value) => seen.push(value)).ready;
    await reopen(node, disk);
    await becomes(() => seen, [1, undefined]);
  });

  it('stay in the store when the client is closed, and their promises say so', async () => {
    const tab = await openTab(node, disk, { isOffline: true });
    const results = outcomes([append(tab, 'list', 0), tab.transaction((tx) => tx.set('a', 1))]);
    await tab.close();
    assert.deepEqual([await results, disk.locks.size], [['OUTCOME_UNKNOWN', 'OUTCOME_UNKNOWN'], 0]);
    await reopen(node, disk);
    assert.deepEqual([await valueOf(other, 'list'), await valueOf(other, 'a')], [[0], 1]);
  });

  it('that are damaged are reported, and the rest are sent', async () => {
    await leave(node, disk, (tab) => range(2).forEach((n) => append(tab, 'list', n)));
    disk.entries.set(disk.keys('write')[0], Uint8Array.of(0x95, 1));
    const tab = await reopen(node, disk);
    assert.deepEqual([await valueOf(other, 'list'), codesOf(tab), disk.keys('write')], [[1], ['INVALID_VALUE'], []]);
  });

  describe('of a whole value', () => {
    const setMine = (doc) => doc.set({ ...doc.value, mine: 1 });
    const updateMine = (doc) => doc.update((value) => ({ ...value, mine: 1 }));
    const [before, theirs] = [
      { mine: 0, theirs: 0 },
      { mine: 0, theirs: 1 },
    ];
    const custom = { merge: ({ local }) => local };

    for (const [title, write, options, isChanged, expected, codes] of [
      ['are merged by fields', setMine, {}, true, { mine: 1, theirs: 1 }, []],
      ['follow localWins', setMine, { merge: 'localWins' }, true, { mine: 1, theirs: 0 }, []],
      ['follow remoteWins', setMine, { merge: 'remoteWins' }, true, theirs, []],
      ['with a merge function apply to an unchanged record', setMine, custom, false, { mine: 1, theirs: 0 }, []],
      ['with a merge function are refused on a changed one', setMine, custom, true, theirs, ['CONFLICT']],
      ['from update apply to an unchanged record', updateMine, {}, false, { mine: 1, theirs: 0 }, []],
      ['from update are refused on a changed one', updateMine, {}, true, theirs, ['CONFLICT']],
    ]) {
      it(title, async () => {
        await other.records.set('doc', before);
        await visit(node, disk, ['doc']);
        await leave(node, disk, async (tab) => void write(await open(tab, 'doc', options)));
        if (isChanged) await other.records.set('doc', theirs);
        const tab = await reopen(node, disk);
        assert.deepEqual([await valueOf(other, 'doc'), codesOf(tab)], [expected, codes]);
      });
    }

    it('from an update that never ran are reported, and change nothing', async () => {
      await other.records.set('doc', before);
      await leave(node, disk, (tab) => void updateMine(tab.records.open('doc')));
      const tab = await reopen(node, disk);
      assert.deepEqual([await valueOf(other, 'doc'), tab.errors[0].data], [before, [{ type: 'update', name: 'doc' }]]);
    });

    it('do not carry along another tab’s pending write that they were made on top of @slow', async () => {
      await other.records.set('doc', before);
      await visit(node, disk, ['doc']);
      const [first, second] = await Promise.all(range(2).map(() => openTab(node, disk, { isOffline: true })));
      void first.records.patch('doc', [{ op: 'increment', path: 'theirs' }]);
      const doc = await open(second, 'doc');
      await becomes(() => doc.value, theirs);
      void setMine(doc);
      for (const tab of [second, first]) await goOnline(tab).then(() => tab.flush());
      assert.deepEqual(await valueOf(other, 'doc'), { mine: 1, theirs: 1 });
    });
  });

  describe('in a transaction', () => {
    const move = (tx) => {
      tx.patch('a', [{ op: 'increment', path: 'n', by: -1 }]);
      tx.patch('b', [{ op: 'increment', path: 'n' }]);
      tx.emit('moved', 1);
    };
    const moveIfRead = async (tx) => void ((await tx.get('a')) && move(tx));
    const balances = () => Promise.all(['a', 'b'].map(async (name) => (await valueOf(other, name)).n));
    let events;
    beforeEach(async () => {
      events = [];
      await Promise.all(['a', 'b'].map((name) => other.records.set(name, { n: 5 })));
      await other.events.subscribe('moved', (data) => events.push(data)).ready;
    });

    it('show whole after a reload, and apply whole', async () => {
      await visit(node, disk, ['a', 'b']);
      await leave(node, disk, (tab) => void tab.transaction(move));
      const tab = await openTab(node, disk, { isOffline: true });
      const handles = await Promise.all(['a', 'b'].map((name) => open(tab, name)));
      assert.deepEqual(
        handles.map(({ value }) => value.n),
        [4, 6],
      );
      await goOnline(tab);
      assert.deepEqual([await balances(), events, tab.errors], [[4, 6], [1], []]);
    });

    it('apply once if the confirmation was lost', async () => {
      await loseConfirmation(
        (tab) => tab.transaction(move),
        () => events.length,
      );
      const tab = await reopen(node, disk);
      assert.deepEqual([await balances(), events, tab.errors], [[4, 6], [1], []]);
    });

    it('are refused whole, and reported whole', async () => {
      await leave(node, disk, (tab) => void tab.transaction((tx) => (move(tx), tx.delete('c', { ifVersion: 3 }))));
      const tab = await reopen(node, disk);
      assert.deepEqual([await balances(), events, codesOf(tab)], [[5, 5], [], ['CONFLICT']]);
      assert.deepEqual(
        tab.errors[0].data.map(({ type }) => type),
        ['patch', 'patch', 'delete', 'emit'],
      );
    });

    for (const [title, isChanged, expected, codes] of [
      ['that has read apply if its reads still hold', false, [4, 6], []],
      ['that has read are refused if they do not', true, [9, 5], ['CONFLICT']],
    ]) {
      it(title, async () => {
        const first = await reopen(node, disk);
        void first.transaction((tx) => moveIfRead(tx).then(() => first.proxy.silence('up')));
        await until(() => disk.keys('write').length);
        first.crash();
        if (isChanged) await other.records.set('a', { n: 9 });
        const tab = await reopen(node, disk);
        assert.deepEqual([await balances(), codesOf(tab)], [expected, codes]);
      });
    }
  });

  it('apply exactly once and in order, wherever tabs crash @slow', async function () {
    this.timeout(60_000);
    const step = fc.constantFrom('write', 'write', 'write', 'commit', 'wait', 'loseUp', 'loseDown', 'cut');
    const life = fc.record({ steps: fc.array(step, { minLength: 3, maxLength: 10 }), isOffline: fc.boolean() });
    const [made, stored] = [[], new Set()];
    for (const { steps, isOffline } of fc.sample(life, { numRuns: 60, seed: SEED })) {
      const tab = await openTab(node, disk, { isOffline });
      const own = [];
      for (const name of steps) {
        if (name === 'write' || name === 'commit') own.push(made.push(made.length) - 1);
        const operations = [{ op: 'insert', path: [], item: own.at(-1) }];
        if (name === 'write') void tab.records.patch('list', operations);
        if (name === 'commit') void tab.transaction((tx) => tx.patch('list', operations));
        if (name === 'wait') await tab.stored().then(() => own.forEach((item) => stored.add(item)));
        if (name.startsWith('lose')) tab.proxy.silence(name === 'loseUp' ? 'up' : 'down');
        if (name === 'cut') tab.proxy.cut();
        await valueOf(other, 'list');
      }
      tab.crash();
      void tab.close();
    }
    const last = await reopen(node, disk);
    const list = await valueOf(other, 'list');
    assert.ok(stored.size > 20);
    assert.deepEqual(
      list,
      made.filter((item) => stored.has(item) || list.includes(item)),
    );
    assert.deepEqual(last.errors, []);
  });
});
