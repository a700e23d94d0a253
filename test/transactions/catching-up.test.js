import assert from 'node:assert/strict';
import { Disk, openTab } from '../offline/support.js';
import { becomes, open, watch } from '../records/support.js';
import { collect, connect, startNode } from '../support/nodes.js';
import { frame, message } from '../support/raw-client.js';
import { until } from '../support/wait.js';
import { move, totalOf } from './support.js';

const NAMES = ['accounts/a', 'accounts/b'];
const [A, B] = NAMES;
const OTHER = 'other';

// The stamps are made up, so a patch never fits its copy, as after a change that was missed.
const snapshot = (name, balance) => message('Snapshot', name, 9, 900 + balance, { balance });
const replaced = (name, balance) => message('Replaced', name, 9, 900 + balance, 1, { balance });
const misfit = (name) => message('Patched', name, 9, 2, 1);
const [BEGIN, END] = [message('Begin'), message('End')];

describe('a reader that takes over 2 s to catch up with a commit @slow', function () {
  this.timeout(20_000);
  let node, disk, reader, handles, totals;
  const statuses = () => handles.map(({ status }) => status);
  const balances = () => handles.map(({ value }) => value.balance);

  /** Plays the node's part, and resolves once the reader has handled the messages. */
  let receive;

  beforeEach(async () => {
    node = await startNode();
    const writer = await connect(node);
    await Promise.all([...NAMES, OTHER].map((name) => writer.records.set(name, { balance: 0 })));
    disk = new Disk();
    reader = await openTab(node, disk);
    handles = await Promise.all(NAMES.map((name) => open(reader, name)));
    totals = new Set();
    const audit = () => statuses().includes('stale') || totals.add(totalOf(handles.map(({ value }) => value)));
    for (const handle of handles) {
      handle.subscribe(audit);
      handle.on('status', audit);
    }
    const { data } = await collect(reader, 'handled');
    receive = async (...messages) => {
      const count = data.length;
      reader.proxy.stall();
      reader.proxy.inject(frame(Buffer.concat([...messages, message('Event', 'handled', 0)]), { isMasked: false }));
      await until(() => data.length > count);
    };
  });
  afterEach(() => reader.crash());

  it('calls the handle stale that still waits for its snapshot', async () => {
    await receive(BEGIN, misfit(A), replaced(B, 4), END);
    await becomes(balances, [0, 4]);
    assert.deepEqual(statuses(), ['stale', 'live']);
    await receive(snapshot(A, -4));
    assert.deepEqual([balances(), statuses(), [...totals]], [[-4, 4], ['live', 'live'], [0]]);
  });

  it('keeps a handle stale whose snapshot has come but is not shown yet, also when the client writes to it', async () => {
    await open(reader, OTHER);
    // This is how a node resumes after it has lost its Redis.
    await receive(message('Stale', handles[0].id), replaced(B, 4));
    await becomes(balances, [0, 4]);
    await receive(message('Current', A, 1), message('Ok', handles[0].id));
    await receive(BEGIN, misfit(OTHER), END, snapshot(A, -4));
    move(reader, A, B).catch(() => {});
    await becomes(balances, [-1, 5]);
    assert.deepEqual(statuses(), ['stale', 'live']);
    await receive(snapshot(OTHER, 0));
    assert.deepEqual([balances(), statuses(), [...totals]], [[-5, 5], ['live', 'live'], [0]]);
  });

  it('keeps its handles stale after a late End, until they show the whole group', async () => {
    await open(reader, OTHER);
    await receive(BEGIN, replaced(B, 4));
    await becomes(statuses, ['stale', 'stale']);
    await receive(BEGIN, misfit(OTHER), snapshot(A, -4), END, END);
    assert.deepEqual(
      [balances(), statuses()],
      [
        [0, 4],
        ['stale', 'stale'],
      ],
    );
    await receive(snapshot(OTHER, 0));
    assert.deepEqual([balances(), statuses(), [...totals]], [[-4, 4], ['live', 'live'], [0]]);
  });

  for (const [when, before, after] of [
    ['in a group that has ended', [BEGIN, misfit(A), replaced(B, 4), END], []],
    ['in a group that is late', [BEGIN, replaced(B, 4)], [misfit(A), END]],
  ]) {
    it(`calls a watch stale until its handler has a record that was missed ${when}`, async () => {
      const { handle, values } = await watch(reader, 'accounts/*');
      handle.on('status', (status) => status === 'live' && totals.add(totalOf(values.values())));
      await receive(...before);
      await until(() => values.get(B).balance === 4);
      await receive(...after);
      assert.equal(handle.status, 'stale');
      await receive(snapshot(A, -4));
      assert.deepEqual([handle.status, [...totals]], ['live', [0]]);
    });
  }

  it('holds its handles back for a query that has missed a change, and then calls the query stale', async () => {
    const query = reader.records.query('accounts/*');
    await query.ready;
    await receive(message('Rows', query.id, 0, 'window', 0, 5, 0));
    await receive(BEGIN, replaced(A, -4), replaced(B, 4), message('RowsChanged', 'window', 6, 7, 1), END);
    assert.deepEqual([balances(), query.status], [[0, 0], 'live']);
    await becomes(() => [balances(), query.status], [[-4, 4], 'stale']);
    await receive(message('Rows', query.id, 0, 'window', 0, 7, 1));
    assert.deepEqual([query.count, query.status], [1, 'live']);
  });

  it('puts no part of the commit into its offline store', async () => {
    const storedBalances = async () => {
      await reader.stored();
      const tab = await openTab(node, disk, { isOffline: true });
      return Promise.all(NAMES.map(async (name) => (await open(tab, name)).value.balance));
    };
    await receive(message('Stale', handles[0].id), replaced(B, 4));
    await becomes(balances, [0, 4]);
    await receive(message('Current', A, 1), message('Ok', handles[0].id));
    assert.deepEqual(await storedBalances(), [0, 0]);
    await receive(snapshot(A, -4));
    assert.deepEqual(await storedBalances(), [-4, 4]);
  });
});
