import assert from 'node:assert/strict';
import { buildProbes } from '../../probes/prepare.js';
import { stopProcesses, TestProcess } from '../support/processes.js';

(process.platform === 'linux' ? describe : describe.skip)('the benchmark runner', () => {
  const server = { name: 'millrace' };
  const workload = (name, measure, more) => ({
    name,
    summary: '',
    columns: { ms: 'ms' },
    targets: [],
    measure,
    ...more,
  });
  let Runner, supervise, report;

  before(async function () {
    this.timeout(180_000);
    await buildProbes();
    ({ Runner } = await import('../../build/probes/bench/runner.js'));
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

  it('judges each target by the ratio that it names', () => {
    const targets = [
      { figure: 'ms', over: 'floor', atMost: 1.5 },
      { figure: 'ms', under: 'nats', atLeast: 10 },
      { figure: 'ms', under: 'deepstream', atLeast: 1 },
      { figure: 'ms', under: 'socket.io', atLeast: 1 },
    ];
    const markdown = report.toMarkdown(workload('burst', undefined, { targets }), [
      { server: 'floor', status: 'ok', figures: { ms: 10 } },
      { server: 'millrace', status: 'ok', figures: { ms: 20 } },
      { server: 'nats', status: 'ok', figures: { ms: 300 } },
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
