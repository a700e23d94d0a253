import assert from 'node:assert/strict';
import { checkOffline } from '../faults/checker/offline.js';
import { connect, startNode } from '../support/nodes.js';
import { fc, SEED } from '../support/random.js';
import { until } from '../support/wait.js';
import { Disk, nextMillisecond, openTab, reopen } from './support.js';

const TABS = 3;
/** A running tab that is silent for 3 s may be overtaken. This leaves a margin. */
const OVERTAKEN_MS = 2500;

/** Up to three tabs on one store, and a model of what the store has promised for each of their writes. */
class Browser {
  disk = new Disk();
  writes = [];
  reports = [];
  #node;
  #names;
  #tabs = [];
  #closing = [];
  #opened = 0;

  constructor(node, names) {
    this.#node = node;
    this.#names = names;
  }

  async run({ action, slot, record, isOffline }) {
    const tab = (this.#tabs[slot] ??= await this.#open(isOffline));
    if (action === 'write' || action === 'commit') return this.#write(tab, this.#names[record], action === 'commit');
    if (action === 'fill' || action === 'free') this.disk.isFull = action === 'fill';
    if (action === 'loseConfirmations') tab.proxy.silence('down');
    if (action === 'disconnect') this.#disconnect(tab);
    if (action === 'resume') this.#resume(tab);
    if (action === 'freeze' && !tab.thaw) {
      tab.thaw = tab.storage.freeze();
      tab.proxy.stall();
    }
    if (action === 'crash' || action === 'close') {
      this.#tabs[slot] = undefined;
      if (action === 'crash') tab.crash();
      else this.#disconnect(tab);
      tab.hasCrashed = action === 'crash';
      tab.thaw?.();
      const closed = tab.close().then(() => (tab.endedAt ??= performance.now()));
      if (tab.hasCrashed) tab.endedAt = performance.now();
      this.#closing.push(closed);
    }
  }

  /** Ends all faults, and waits until the store is empty. */
  async settle() {
    const tabs = this.#tabs.filter(Boolean);
    this.disk.isFull = false;
    for (const tab of tabs) this.#resume(tab);
    await Promise.all(this.#closing);
    tabs.push(this.#listenTo(await reopen(this.#node, this.disk)));
    await until(() => this.disk.keys('write').length === 0 && tabs.every((tab) => tab.pendingWrites === 0), 20_000);
    await Promise.all(tabs.map((tab) => tab.close()));
  }

  async #open(isOffline) {
    const tab = this.#listenTo(await openTab(this.#node, this.disk, { isOffline }));
    if (!isOffline) await tab.ready;
    return Object.assign(tab, { name: `tab ${++this.#opened}`, isCutOff: isOffline });
  }

  #listenTo(tab) {
    for (const error of tab.errors) if (error.data) this.reports.push(error);
    tab.on('error', (error) => error.data && !tab.hasCrashed && this.reports.push(error));
    return tab;
  }

  #disconnect(tab) {
    tab.proxy.refuse();
    tab.isCutOff = true;
  }

  #resume(tab) {
    tab.thaw?.();
    tab.proxy.cut();
    tab.proxy.restore();
    Object.assign(tab, { thaw: undefined, isCutOff: false });
  }

  async #write(tab, name, isCommit) {
    if (tab.thaw) return;
    await nextMillisecond();
    // A tab without a connection reads the store before it sends anything, so it knows of all that is stored by now.
    const isOffline = tab.isCutOff && tab.status !== 'open';
    const follows = isOffline ? this.writes.filter((earlier) => earlier.name === name && earlier.isStored) : [];
    const write = { id: this.writes.length, sender: tab.name, name, tab, follows, madeAt: performance.now() };
    this.writes.push(write);
    const operations = [{ op: 'insert', path: 'log', item: write.id }];
    const result = isCommit ? tab.transaction((tx) => tx.patch(name, operations)) : tab.records.patch(name, operations);
    result.then(
      () => Object.assign(write, { outcome: 'confirmed', settledAt: performance.now() }),
      () => {},
    );
    write.isStored = await tab.stored().then(
      () => true,
      ({ code }) => assert.equal(code, 'LIMIT_EXCEEDED'),
    );
  }
}

const mayBeOvertaken = ({ tab, madeAt, settledAt }) =>
  Math.min(settledAt ?? Infinity, tab.endedAt ?? Infinity) - madeAt > OVERTAKEN_MS;

describe('tabs that write, freeze, close and reopen on a store that fills @slow', () => {
  const step = fc.record({
    action: fc.constantFrom(
      ...'write write write write write write commit commit disconnect disconnect resume'.split(' '),
      ...'loseConfirmations freeze crash crash close fill free free'.split(' '),
    ),
    slot: fc.nat(TABS - 1),
    record: fc.nat(1),
    isOffline: fc.boolean(),
  });
  const scenarios = fc.sample(fc.array(step, { minLength: 40, maxLength: 40 }), {
    numRuns: 24,
    seed: SEED,
    unbiased: true,
  });

  it('apply each stored write exactly once, and in order', async function () {
    this.timeout(120_000);
    const node = await startNode();
    const reader = await connect(node);
    let orderedPairs = 0;
    async function check(steps, index) {
      const names = [`${index}/a`, `${index}/b`];
      const browser = new Browser(node, names);
      for (const each of steps) await browser.run(each);
      await browser.settle();

      const stored = new Map(await Promise.all(names.map(async (name) => [name, await reader.records.get(name)])));
      const violations = checkOffline({ storedWrites: browser.writes }, stored, []);
      for (const { id, name, tab, follows } of browser.writes) {
        const log = stored.get(name)?.value.log ?? [];
        for (const earlier of log.includes(id) ? follows : []) {
          if (earlier.tab === tab || mayBeOvertaken(earlier)) continue;
          orderedPairs++;
          if (log.indexOf(earlier.id) > log.indexOf(id)) violations.push(`reordered: ${id} overtook ${earlier.id}`);
        }
      }
      assert.deepEqual([...violations, ...browser.reports], [], `Scenario ${index}: ${JSON.stringify(steps)}`);
    }
    // Most of a scenario is waiting, so several run at once.
    const left = scenarios.entries();
    await Promise.all(
      Array.from({ length: 4 }, async () => {
        for (const [index, steps] of left) await check(steps, index);
      }),
    );
    assert.ok(orderedPairs > 50, `Only ${orderedPairs} pairs of different tabs' writes had an order`);
  });
});
