import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { afterTest } from '../support/cleanup.js';
import { connect, startNode } from '../support/nodes.js';
import { TestProcess } from '../support/processes.js';
import { until } from '../support/wait.js';
import { button, counts, field, rows, saved, shows, useDashboard } from './support.js';

function startDemo(...flags) {
  const demo = new TestProcess(process.execPath, [
    fileURLToPath(new URL('../../scripts/demo.js', import.meta.url)),
    ...flags,
  ]);
  afterTest(() => demo.stop());
  return demo;
}

describe('the demo @slow', function () {
  this.timeout(60_000);
  const { open } = useDashboard();

  it('prints the URL of a dashboard with three probes, outlives one that is killed, and ends the rest on Ctrl-C', async () => {
    const demo = startDemo();
    const [url, origin] = await demo.waitFor('stdout', /(http:\S+)\/dashboard/);
    assert.match(await (await fetch(url)).text(), /<title>Millrace/);

    const admin = await connect(origin);
    const pids = new Set([(await admin.presence.list('$admin/nodes'))[0].meta.pid]);
    const connected = new Set();
    admin.records.listen('$admin/probes/*/settings', (name, { signal }) => {
      connected.add(name);
      signal.addEventListener('abort', () => connected.delete(name));
    });
    admin.records.watch('$admin/probes/*/metrics', (metrics) => metrics && pids.add(metrics.pid));
    await until(() => pids.size === 4);

    process.kill([...pids].at(-1), 'SIGKILL');
    await demo.waitFor('stdout', /probe-\d has ended, and the demo goes on[^]*probe --control ws:/);
    await until(() => connected.size === 2);
    await admin.close();
    const page = await open({ url: origin });
    await counts(rows(page, 'Probes'), 2);
    await button(page, 'fx').click();
    await shows(page, '300 prices at 1,000 events a second');
    await field(page, 'Messages/s').fill('10');
    await field(page, 'Seconds').fill('1');
    await button(page, 'Start').click();
    const { state, summary } = await saved(page);
    assert.deepEqual([state, summary.delivered], ['finished', summary.sent * 100]);

    const { code, stderr } = await demo.stop('SIGINT');
    assert.deepEqual([code, stderr], [0, '']);
    for (const pid of pids) assert.throws(() => process.kill(pid, 0), { code: 'ESRCH' });
  });

  it('ends with an error when its node is killed', async () => {
    const demo = startDemo();
    const [, origin] = await demo.waitFor('stdout', /(http:\S+)\/dashboard/);
    const admin = await connect(origin);
    const [{ meta }] = await admin.presence.list('$admin/nodes');
    await admin.close();
    process.kill(meta.pid, 'SIGKILL');
    const { code, stderr } = await demo.ended;
    assert.deepEqual([code, stderr], [1, 'millrace: "millrace start" was killed or has crashed\n']);
  });

  it('says why its node cannot start', async () => {
    const { port } = await startNode();
    const { code, stderr } = await startDemo('--port', String(port)).ended;
    assert.match(stderr, /is in use/);
    assert.equal(code, 1);
  });
});
