import assert from 'node:assert/strict';
import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import tls from 'node:tls';
import { temporaryFolder } from '../support/folders.js';
import { connect, startNode } from '../support/nodes.js';
import { stopProcesses } from '../support/processes.js';
import { needs } from '../support/system-tools.js';
import { until } from '../support/wait.js';
import { makeCertificate } from '../transports/certificates.js';
import {
  ask,
  connectToEach,
  folderWith,
  isRunning,
  killWorker,
  metricsOf,
  OPEN_AUTH,
  pidsOf,
  readiness,
  startWorkers,
  untilAllReady,
} from './support.js';

/** No worker can start while the file "broken" exists. */
const BREAKABLE = `
  import { existsSync } from 'node:fs';
  if (existsSync('broken')) throw new Error('broken');`;
/** A worker that has read its certificate goes no further while the file "hold" exists. */
const HOLDS_CERTIFICATE = `
  import { existsSync, readFileSync } from 'node:fs';
  let isStarting = true;
  function readCertificate() {
    const certificate = JSON.parse(readFileSync('tls.json', 'utf8'));
    if (isStarting && existsSync('hold')) console.error('holding');
    while (isStarting && existsSync('hold')) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
    isStarting = false;
    return certificate;
  }`;
/** In the primary, a timer of one second runs at each SIGUSR2 and at no other time. */
const FAST_FORWARD = `
  const { setInterval } = globalThis;
  let second = 0;
  if (!process.env.MILLRACE_WORKER) {
    globalThis.setInterval = (callback, ms) => {
      if (ms !== 1000) return setInterval(callback, ms);
      process.on('SIGUSR2', callback).on('SIGUSR2', () => console.error('Second', ++second));
      return setInterval(() => {}, ms);
    };
  }`;
const INCREMENT = [{ op: 'increment', path: 'n' }];

describe('the primary of workers @slow', function () {
  this.timeout(40_000);
  needs('openssl');
  afterEach(stopProcesses);

  it('replaces the worker with the data, while the clients of the others stay and no write is lost or doubled', async () => {
    const primary = await startWorkers();
    const clients = await connectToEach(primary);
    const write = () =>
      Array.from({ length: 50 }, () => clients.map(({ records }) => records.patch('count', INCREMENT)));
    await Promise.all(write().flat());
    const inFlight = write();
    await killWorker(primary, 1);
    await Promise.all([...inFlight, ...write()].flat());
    assert.deepEqual((await clients[1].records.get('count')).value, { n: 300 });
    assert.deepEqual(clients[1].statuses, ['open']);
    await untilAllReady(primary);
  });

  it('keeps the port that the system picked, even if all workers die at once', async () => {
    const primary = await startWorkers();
    await Promise.all([killWorker(primary, 1), killWorker(primary, 2)]);
    await untilAllReady(primary);
    await connectToEach(primary);
    assert.equal(primary.stdout.match(/listening/g).length, 1);
  });

  it('waits longer and longer in a crash loop, and says in /readyz and /metrics what is missing', async () => {
    const primary = await startWorkers({ cwd: folderWith(OPEN_AUTH, BREAKABLE) });
    const [one] = await connectToEach(primary);
    for (let count = 0; count < 100; count++) one.events.emit('noise', count);
    await one.flush();
    const before = await metricsOf(primary);
    writeFileSync(join(primary.cwd, 'broken'), '');
    await killWorker(primary, 1);

    const workers = { ready: 1, total: 2 };
    assert.deepEqual(await readiness(primary), { status: 'ready', bus: 'lost', store: 'unwritable', workers });
    const during = await metricsOf(primary);
    assert.deepEqual([during.millrace_workers, during.millrace_workers_ready, during.millrace_bus_up], [2, 1, 0]);
    assert.ok(during.millrace_received_messages_total >= before.millrace_received_messages_total);

    const waits = () => Array.from(primary.stderr.matchAll(/"waitMs":(\d+)/g), ([, ms]) => Number(ms));
    await until(() => waits().length >= 5, 20_000);
    rmSync(join(primary.cwd, 'broken'));
    assert.ok(waits()[0] <= 100 && waits()[4] >= 400, String(waits()));
    assert.match(primary.stderr, /"reason":"The config file .* Error: broken"/);
    await untilAllReady(primary);
    assert.ok((await metricsOf(primary)).millrace_worker_restarts_total >= 5);
  });

  it('answers without a worker that is stuck, and replaces it after 30 s', async () => {
    const clock = join(temporaryFolder({ 'clock.cjs': FAST_FORWARD }), 'clock.cjs');
    const primary = await startWorkers({ env: { NODE_OPTIONS: `--require "${clock}"` } });
    const { 1: healthy, 2: stuck } = pidsOf(primary);
    process.kill(stuck, 'SIGSTOP');
    try {
      // The stuck worker is handed one connection, and no more until it has taken that.
      const { body } = await Promise.any([ask(primary, '/readyz'), ask(primary, '/readyz')]);
      assert.deepEqual(body.workers, { ready: 1, total: 2 });
      assert.equal((await metricsOf(primary)).millrace_workers_ready, 1);

      const passSecond = async (second) => {
        primary.child.kill('SIGUSR2');
        await primary.waitFor('stderr', new RegExp(`Second ${second}\\n`));
        assert.equal((await readiness(primary)).workers.ready, 1);
      };
      for (let second = 1; second <= 30; second++) await passSecond(second);
      assert.ok(isRunning(stuck));
      primary.child.kill('SIGUSR2');
      await primary.waitFor('stderr', /Worker 2 was killed, since it gave no answer for 30 s/);
    } finally {
      if (isRunning(stuck)) process.kill(stuck, 'SIGKILL');
    }
    await untilAllReady(primary);
    assert.equal(pidsOf(primary)[1], healthy);
  });

  it('passes SIGHUP on to a worker that was starting, and had read the old certificate', async () => {
    const [first, next] = [makeCertificate(), makeCertificate()];
    const cwd = folderWith('tls: readCertificate', HOLDS_CERTIFICATE);
    const install = ({ cert, key }) =>
      writeFileSync(join(cwd, 'tls.json'), JSON.stringify({ cert: `${cert}`, key: `${key}` }));
    const reloads = (count) => primary.waitFor('stderr', new RegExp(`(Reloaded the TLS certificate[^]*){${count}}`));
    install(first);
    const primary = await startWorkers({ cwd });
    writeFileSync(join(cwd, 'hold'), '');
    await killWorker(primary, 2);
    await primary.waitFor('stderr', /holding/);

    install(next);
    primary.child.kill('SIGHUP');
    await reloads(1);
    rmSync(join(cwd, 'hold'));
    await reloads(2);
    for (const _worker of [1, 2]) {
      const socket = tls.connect({ host: '127.0.0.1', port: new URL(primary.url).port, rejectUnauthorized: false });
      await once(socket, 'secureConnect');
      const { serialNumber } = socket.getPeerCertificate();
      socket.destroy();
      assert.equal(serialNumber, new X509Certificate(next.cert).serialNumber);
    }
  });

  for (const [target, stop] of [
    ['the primary', ({ child }) => child.kill('SIGTERM')],
    ['every process, as Ctrl-C does', ({ child }) => process.kill(-child.pid, 'SIGINT')],
  ]) {
    it(`keeps the data until the other workers have drained, at a signal to ${target}`, async () => {
      const primary = await startWorkers({ args: ['--drain-ms', '20000'], detached: true });
      const [, provider] = await connectToEach(primary);
      const [unused, caller] = await connectToEach(primary);
      await unused.close();
      let finish;
      await provider.rpc.provide('slow', () => new Promise((resolve) => (finish = resolve))).ready;
      const call = caller.rpc.call('slow');
      await until(() => finish);

      stop(primary);
      for (let count = 0; count < 2; count++) await until(async () => (await ask(primary, '/readyz')).status === 503);
      assert.deepEqual(await readiness(primary), { status: 'draining' });
      await provider.records.set('last', 'words');
      finish('done');
      assert.equal(await call, 'done');
      await provider.close();

      const { code, stderr } = await primary.ended;
      assert.equal(code, 0);
      assert.doesNotMatch(stderr, /Lost the origin|will be replaced/);
      const reader = (await startNode({ data: join(primary.cwd, 'data') })).client();
      assert.equal((await reader.records.get('last')).value, 'words');
    });
  }

  it('lets a worker that is signalled alone drain while the others get all connections, and replaces it', async () => {
    const primary = await startWorkers({ args: ['--drain-ms', '20000'] });
    const onSecond = [(await connectToEach(primary))[1], (await connectToEach(primary))[1]];
    process.kill(pidsOf(primary)[2], 'SIGTERM');
    await until(() => onSecond[0].statuses.length > 1);
    for (let count = 0; count < 4; count++) {
      assert.equal((await ask(primary, '/events/a', { token: 'ada', method: 'POST', body: 1 })).status, 204);
    }
    await onSecond[1].close();
    await primary.waitFor('stderr', /Worker 2 ended with exit code 0/);
    await untilAllReady(primary);
  });

  it('is outlived by no worker, even if it is killed and one is stuck', async () => {
    const primary = await startWorkers();
    await (await connect(primary, { token: 'ada' })).records.set('kept', 1);
    const pids = Object.values(pidsOf(primary));
    assert.equal(pids.filter(isRunning).length, 2);
    process.kill(pids[1], 'SIGSTOP');
    try {
      primary.child.kill('SIGKILL');
      await until(() => !pids.some(isRunning));
    } finally {
      if (isRunning(pids[1])) process.kill(pids[1], 'SIGKILL');
    }
    const reader = (await startNode({ data: join(primary.cwd, 'data') })).client();
    assert.equal((await reader.records.get('kept')).value, 1);
  });
});
