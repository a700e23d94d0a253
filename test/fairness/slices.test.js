import assert from 'node:assert/strict';
import { setImmediate } from 'node:timers/promises';
import { FairQueue } from '../../dist/server/support/fair-queue.js';
import { asJob, nextSlice, waitIfBusy } from '../../dist/server/support/slices.js';
import { Worklist } from '../../dist/server/support/worklist.js';
import { until } from '../support/wait.js';

const range = (count, make) => Array.from({ length: count }, (_, index) => make(index));

function spin(ms) {
  for (const end = performance.now() + ms; performance.now() < end;);
}

describe('slices', () => {
  it('run a job of one kind before a flood of another that has the same size', async () => {
    const done = [];
    function* note(name) {
      yield;
      done.push(name);
    }
    await Promise.all([...range(500, (index) => asJob(100, note(index), 'flood')), asJob(100, note('lone'), 'other')]);
    assert.equal(done.indexOf('lone'), 1);
  });

  it("let owners take turns among jobs of one kind and size, and keep each one's order", async () => {
    const done = [];
    function* note(name) {
      yield;
      done.push(name);
    }
    const [busy, quiet] = [{}, {}];
    await Promise.all([
      ...range(500, (index) => asJob(100, note(index), '', busy)),
      asJob(100, note('lone'), '', quiet),
    ]);
    assert.deepEqual(done, range(500, (index) => index).toSpliced(2, 0, 'lone'));
  });

  it('count what a caller does after its wait, however many promises that takes', async () => {
    const turns = new Set();
    let turn = 0;
    const step = async () => {
      await nextSlice();
      for (let hop = 0; hop < 10; hop++) await Promise.resolve();
      spin(5);
      turns.add(turn);
    };
    const steps = Promise.all(range(4, step));
    for (; turn < 1000 && turns.size < 4; turn++) await setImmediate();
    await steps;
    assert.equal(turns.size, 4);
  });

  it('let only so many bytes start in one turn, though no time has passed', async () => {
    const waits = range(3, () => waitIfBusy('large', 1024 * 1024));
    assert.ok(waits[1] && waits[2]);
    await Promise.all(waits);
  });
});

describe('a worklist', () => {
  it('logs a visit that throws, and goes on with other items and later ones', async () => {
    const [visited, logged] = [[], []];
    const visit = (item) => (item === 'bad' ? assert.fail('A bug') : visited.push(item));
    const list = new Worklist(visit, { error: ({ err }) => logged.push(err.message) }, () => ['bad', 'swept'].values());
    for (const item of ['bad', 'next']) list.add(item);
    await until(() => visited.length === 1);
    list.addAll();
    await until(() => visited.length === 2);
    assert.deepEqual(
      [visited, logged],
      [
        ['next', 'swept'],
        ['A bug', 'A bug'],
      ],
    );
  });
});

describe('a fair queue', () => {
  it('takes from its owners in turn, and from each in order', () => {
    const queue = new FairQueue();
    for (const item of ['a1', 'a2', 'a3', 'b1', 'c1', 'c2']) queue.push(item[0], item);
    assert.deepEqual(
      range(7, () => queue.shift()),
      ['a1', 'b1', 'c1', 'a2', 'c2', 'a3', undefined],
    );
  });
});
