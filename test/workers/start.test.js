import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { connect, dial, startNode } from '../support/nodes.js';
import { freePort, runCli, spawnCli, stopProcesses } from '../support/processes.js';
import { until } from '../support/wait.js';
import { folderWith, isRunning, listenersOf, OPEN_AUTH, pidsOf, readiness, startWorkers } from './support.js';

/** Holds worker 2 back until the file "go" exists. */
const SECOND_WAITS = `
  import { existsSync } from 'node:fs';
  if (process.env.MILLRACE_WORKER === '2') {
    console.error('waiting');
    while (!existsSync('go')) await new Promise((resolve) => setTimeout(resolve, 10));
  }`;

async function assertFails(args, options, message) {
  const { code, stdout, stderr } = await runCli(['start', ...args], { cwd: folderWith(''), ...options });
  assert.deepEqual({ code, stdout }, { code: 1, stdout: '' });
  const notices = stderr.split('\n').filter((line) => line && !line.startsWith('{'));
  assert.equal(notices.length, 1, stderr);
  assert.match(notices[0], message);
}

describe('starting workers @slow', function () {
  this.timeout(40_000);
  afterEach(stopProcesses);

  it('says once that it listens, spreads clients evenly, and opens nothing but its port', async () => {
    const primary = await startWorkers({ count: 3 });
    const reached = [];
    while (reached.length < 6) reached.push((await connect(primary, { token: 'ada' })).user.worker);
    assert.deepEqual(reached.toSorted(), [1, 1, 2, 2, 3, 3]);

    const pids = Object.values(pidsOf(primary));
    assert.deepEqual([primary.child.pid, ...pids].flatMap(listenersOf), [Number(new URL(primary.url).port)]);
    const { code, stdout } = await primary.stop();
    assert.deepEqual({ code, stdout }, { code: 0, stdout: `Millrace is listening on ${primary.url}\n` });
    assert.deepEqual(pids.filter(isRunning), []);
  });

  it('takes no client until the last worker has started', async () => {
    const [cwd, port] = [folderWith(OPEN_AUTH, SECOND_WAITS), await freePort()];
    const primary = spawnCli(['start', '--port', String(port)], { cwd, env: { MILLRACE_WORKERS: '2' } });
    primary.url = `ws://127.0.0.1:${port}`;
    await primary.waitFor('stderr', /waiting/);
    const client = dial(primary, { token: 'ada' });
    assert.deepEqual(await readiness(primary), { status: 'starting' });
    assert.equal((await fetch(`http://127.0.0.1:${port}/records/a`)).status, 503);
    assert.equal(primary.stdout, '');

    writeFileSync(join(cwd, 'go'), '');
    await primary.waitFor('stdout', /listening/);
    assert.deepEqual((await readiness(primary)).workers, { ready: 2, total: 2 });
    await client.ready;
  });

  it('stops without a word of listening at a signal during the start', async () => {
    const primary = spawnCli(['start', '--port', '0', '--workers', '2'], { cwd: folderWith('', SECOND_WAITS) });
    await primary.waitFor('stderr', /waiting/);
    const pids = Object.values(pidsOf(primary));
    const { code, stdout } = await primary.stop();
    assert.deepEqual({ code, stdout }, { code: 0, stdout: '' });
    await until(() => !pids.some(isRunning));
  });

  it('refuses a number of workers that is none', async () => {
    for (const bad of ['0', '-1', '1.5', 'two', '', '257']) {
      await assertFails(['--workers', bad], {}, /^millrace: --workers must be a whole number from 1 to 256, not "/);
    }
    await assertFails([], { env: { MILLRACE_WORKERS: 'many' } }, /MILLRACE_WORKERS must be a whole number/);
  });

  it('reports a bad option, a port in use and a locked folder once', async () => {
    const three = ['--workers', '3', '--port'];
    await assertFails([...three, '0'], { cwd: folderWith('batchMs: -1') }, /The option "batchMs"/);
    await assertFails([...three, '0', '--host', '0.0.0.0'], {}, /could do anything: configure auth/);
    const data = join(folderWith(''), 'data');
    const { port } = await startNode({ data });
    await assertFails([...three, String(port)], {}, new RegExp(`Port ${port} is in use`));
    await assertFails([...three, '0', '--data', data], {}, /is in use by another Millrace node/);
  });

  it('stops the others if a later worker cannot start', async () => {
    const args = ['--workers', '3', '--port', '0'];
    const unlessFirst = (statement) => ({ cwd: folderWith('', `if (process.env.MILLRACE_WORKER > 1) ${statement}`) });
    await assertFails(args, unlessFirst('throw new Error("no")'), /failed to load at line 1: Error: no/);
    await assertFails(args, unlessFirst('process.exit(7)'), /Worker [23] ended with exit code 7/);
  });
});
