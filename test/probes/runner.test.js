import assert from 'node:assert/strict';
import { buildProbes } from '../../probes/prepare.js';
import { stopProcesses, TestProcess } from '../support/processes.js';

(process.platform === 'linux' ? describe : describe.skip)('the benchmark runner @slow', () => {
  const server = { name: 'millrace' };
  const workload = (name, measure, more) => ({
    name,
    summary: '',
    columns: { ms: 'ms' },
    targets: [],
    measure,
    ...more,
  });
  let Runner, runRounds, supervise, report;

  before(async function () {
    this.timeout(180_000);
    await buildProbes();
    ({ Runner } = await import('../../build/probes/bench/runner.js'));
    ({ runRounds } = await import('../../build/probes/bench/rounds.js'));
    ({ supervise } = await import('../../build/probes/bench/watchdog.js'));
    report = await import('../../build/probes/bench/report.js');
  });

  afterEach(stopProcesses);

  it('fails a measurement that lost an event', async () => {
    const lossy = workload('lossy', async () => ({ ms: 1, cpuMs: 1, lost: 2 }));
    const { status, lost, note } = JSON.parse(report.toJson(await new Runner({ say() {} }).run(lossy, server)));
    assert.deepEqual({ status, lost, note }, { status: 'failed', lost: 2, note: '2 lost' });
  });

  it('reports a server that is still busy at the limit, and spares it the next size', async () => {
    const { child } = new TestProcess(process.execPath, ['--eval', 'for (;;);']);
    const small = workload('small', () => supervise(new Promise(() => {}), [child.pid], () => {}, { limitMs: 100 }));
    const large = workload('large', () => assert.fail('it was measured'), { smaller: 'small' });
    const runner = new Runner({ say() {} });
    assert.equal((await runner.run(small, server)).status, 'too-slow');
    assert.equal((await runner.run(large, server)).status, 'too-slow');
  });

  it('gives the spread of the rounds, without the highest and the lowest tenth', async () => {
    const { summarize } = await import('../../build/probes/bench/rounds.js');
    const spreadOf = (...times) => summarize(times.map((ms) => ({ ms }))).msSpread;
    assert.equal(spreadOf(10), undefined);
    assert.equal(spreadOf(12, 10, 9), 30);
    assert.equal(spreadOf(1, 9, 10, 10, 10, 10, 10, 10, 11, 99), 20);
  });

  it('leaves a long workload out of a quick run', async () => {
    const long = workload('long', () => assert.fail('it was measured'), { isLong: true });
    assert.equal((await new Runner({ say() {}, quick: true }).run(long, server)).status, 'skipped');
  });

  it('finds the highest load that holds, within the bounds and the precision of the search', async () => {
    const { findHighest } = await import('../../build/probes/bench/search.js');
    const search = { first: 4000, factor: 2, precision: 1.1, min: 250, max: 50_000 };
    const find = (limit) => findHighest(search, async (size) => (size <= limit ? size : undefined));
    for (const limit of [250, 700, 4000, 23_000]) {
      const found = await find(limit);
      assert.ok(found <= limit && found * 1.1 >= limit, `${found} for a limit of ${limit}`);
    }
    assert.equal(await find(249), undefined);
    assert.equal(await find(Infinity), 50_000);
  });

  describe('with Millrace and the release', () => {
    const released = { name: 'released' };
    async function runAll(measure, systems, options) {
      const results = [];
      for await (const result of new Runner({ say() {}, ...options }).runAll(workload('fx', measure), systems)) {
        results.push([result.server, result.metrics?.ms ?? result.status]);
      }
      return results;
    }

    it('alternates their rounds, and measures other servers alone', async () => {
      let order = '';
      const measure = async ({ name }) => {
        const runRound = async () => ({ ms: (order += name[0]).length });
        await runRounds(runRound, false, { warmUpMs: 0, measureMs: 0, minRounds: 2 });
        return { ms: 1 };
      };
      await runAll(measure, [server, { name: 'nats' }, released]);
      assert.equal(order, 'mrmrmrnnn');
    });

    it('reports the repetition with the median ratio', async () => {
      const times = { millrace: [10, 90, 30], released: [20, 100, 10] };
      const measure = async ({ name }) => ({ ms: times[name].shift() });
      assert.deepEqual(await runAll(measure, [server, released], { repeat: 3 }), [
        ['millrace', 90],
        ['released', 100],
      ]);
    });

    it('reports a repetition that failed, whatever the others gave', async () => {
      const times = { millrace: [1, 2, 3], released: [1] };
      const measure = async ({ name }) => ({ ms: times[name].shift() ?? assert.fail('it crashed') });
      assert.deepEqual(await runAll(measure, [server, released], { repeat: 3 }), [
        ['millrace', 2],
        ['released', 'failed'],
      ]);
    });

    it('measures Millrace alone when the release cannot be built', async () => {
      const missing = { ...released, prepare: () => Promise.reject(new Error('a shallow clone')) };
      assert.deepEqual(await runAll(async () => ({ ms: 1 }), [server, missing]), [
        ['millrace', 1],
        ['released', 'unavailable'],
      ]);
    });
  });

  it('checks each target by the ratio that it names', () => {
    const targets = [
      { metric: 'ms', over: 'floor', atMost: 1.5 },
      { metric: 'ms', under: 'nats', atLeast: 10 },
      { metric: 'ms', under: 'deepstream', atLeast: 1 },
      { metric: 'ms', under: 'socket.io', atLeast: 1 },
    ];
    const markdown = report.toMarkdown(workload('burst', undefined, { targets }), [
      { server: 'floor', status: 'ok', metrics: { ms: 10 } },
      { server: 'millrace', status: 'ok', metrics: { ms: 20 } },
      { server: 'nats', status: 'ok', metrics: { ms: 300 } },
      { server: 'deepstream', status: 'too-slow', note: 'over 30 s' },
      { server: 'socket.io', status: 'unavailable', note: 'not installed' },
    ]);
    assert.deepEqual(markdown.match(/^- .*/gm), [
      '- ms, millrace / floor: 2 (target at most 1.5: MISSED)',
      '- ms, nats / millrace: 15 (target at least 10: met)',
      '- ms, deepstream / millrace: over 2,000 (target at least 1: met)',
    ]);
  });
});
