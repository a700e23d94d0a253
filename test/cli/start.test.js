import assert from 'node:assert/strict';
import { readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { getPriority } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { temporaryFolder } from '../support/folders.js';
import { freePort, runCli, spawnCli, spawnNode, stopProcesses, TestProcess } from '../support/processes.js';
import { assertRefused } from './assertions.js';

const CLI = fileURLToPath(new URL('../../dist/server/cli/main.js', import.meta.url));

const portOf = (node) => Number(new URL(node.url).port);
const withConfig = (contents) => temporaryFolder({ 'millrace.config.mjs': contents });
const health = (node) => fetch(`http://127.0.0.1:${portOf(node)}/healthz`);

describe('millrace start', () => {
  afterEach(stopProcesses);

  it('prints its URL once it answers there', async () => {
    const node = await spawnNode();
    assert.match(node.stdout, /^Millrace is listening on ws:\/\/127\.0\.0\.1:\d+\n$/);
    assert.equal((await health(node)).status, 200);
  });

  it('says so only once, on stdout and stderr together', async () => {
    const { stdout, stderr } = await (await spawnNode()).stop();
    assert.equal((stdout + stderr).match(/listening on/gi).length, 1);
  });

  it("keeps V8's young generation to 8 MiB, also through a link whose path has a space", async () => {
    const cwd = withConfig(`
      import { getHeapSpaceStatistics } from 'node:v8';
      const survivors = Array.from({ length: 1e6 }, (_, index) => ({ index }));
      console.error('young', getHeapSpaceStatistics().find((space) => space.space_name === 'new_space').space_size);
      export default { port: 0, data: false };`);
    const link = join(cwd, 'mill race');
    symlinkSync(CLI, link);
    const [, bytes] = await new TestProcess(link, ['start'], { cwd }).waitFor('stderr', /young (\d+)\n/);
    assert.ok(Number(bytes) <= 8 * 2 ** 20, bytes);
  });

  it("lowers the priority of V8's threads, and of no others, if it has one core @slow", async () => {
    const [, core] = /^Cpus_allowed_list:\s*(\d+)/m.exec(readFileSync('/proc/self/status', 'utf8'));
    const cwd = withConfig(`console.error('pid', process.pid); export default { port: 0, data: false };`);
    const node = new TestProcess('taskset', ['--cpu-list', core, process.execPath, CLI, 'start'], { cwd });
    const [, pid] = await node.waitFor('stderr', /pid (\d+)\n/);
    await node.waitFor('stdout', /listening on/);
    const lowered = readdirSync(`/proc/${pid}/task`).filter((id) => getPriority(Number(id)) > getPriority());
    assert.deepEqual([lowered.length, lowered.includes(pid)], [5, false]);
  });

  for (const [mib, how, flags] of [
    [8, 'when node runs its file', []],
    [16, 'when node is given that size', ['--max-semi-space-size=8']],
  ]) {
    it(`lets the young generation grow to ${mib} MiB and no further ${how}`, async () => {
      const cwd = withConfig(`
        import { setImmediate } from 'node:timers/promises';
        import { getHeapSpaceStatistics } from 'node:v8';
        process.on('SIGUSR2', async () => {
          const survivors = [];
          for (let turn = 0; turn < 200; turn++) {
            survivors.push(Array.from({ length: 5000 }, (_, index) => ({ index })));
            await setImmediate();
          }
          const young = getHeapSpaceStatistics().find((space) => space.space_name === 'new_space');
          console.error('young', 2 * (young.space_used_size + young.space_available_size));
        });
        console.error('pid', process.pid);
        export default { port: 0, data: false };`);
      const node = new TestProcess(process.execPath, [...flags, CLI, 'start'], { cwd });
      const [, pid] = await node.waitFor('stderr', /pid (\d+)\n/);
      await node.waitFor('stdout', /listening on/);
      process.kill(Number(pid), 'SIGUSR2');
      const [, bytes] = await node.waitFor('stderr', /young (\d+)\n/);
      assert.equal(Math.round(Number(bytes) / 2 ** 20), mib);
    });
  }

  for (const [how, flags, expected] of [
    ['lets the old generation double only while full collections are frequent', [], ['2.0', '1.3', '2.0']],
    ['keeps to the growth of the old generation that node is given', ['--heap-growing-percent=50'], ['1.5']],
  ]) {
    it(`${how} @slow`, async () => {
      const cwd = withConfig(`
        import { setTimeout as sleep } from 'node:timers/promises';
        // Node reports a collection only once something wakes the event loop.
        setInterval(() => {}, 10);
        process.on('SIGUSR2', async () => {
          for (const isRare of [false, true, false]) {
            if (isRare) await sleep(1000 + process.memoryUsage().heapUsed / 4000);
            await new Promise((resolve) => {
              new PerformanceObserver(resolve).observe({ type: 'gc' });
              gc();
            });
          }
          console.log('collected');
        });
        export default { port: 0, data: false };`);
      const tracing = ['--expose-gc', '--trace-gc-verbose', '--no-memory-reducer'];
      const node = new TestProcess(process.execPath, [...tracing, ...flags, CLI, 'start'], { cwd });
      await node.waitFor('stdout', /listening on/);
      node.child.kill('SIGUSR2');
      const [, trace] = await node.waitFor('stdout', /listening on([^]*)collected/, 20_000);
      const factors = Array.from(trace.matchAll(/\[HeapController\] Limit: .*\((.+)\)/g), ([, factor]) => factor);
      assert.deepEqual(
        factors.filter((factor, at) => factor !== factors[at - 1]),
        expected,
      );
    });
  }

  it('starts without a shell', () => {
    assert.equal(readFileSync(CLI, 'utf8').split('\n', 1)[0], '#!/usr/bin/env node');
  });

  for (const signal of ['SIGINT', 'SIGTERM']) {
    it(`closes cleanly on ${signal} with a client connected @slow`, async () => {
      const node = await spawnNode();
      await spawnCli(['sub', 'a', '--url', node.url]).waitFor('stderr', /Subscribed/);
      assert.equal((await node.stop(signal)).code, 0);
    });
  }

  for (const flags of [[], ['--workers', '2']]) {
    it(`closes its folder when a process manager sends "shutdown" ${flags.join(' ')} @slow`, async () => {
      const data = temporaryFolder();
      const stdio = ['pipe', 'pipe', 'pipe', 'ipc'];
      const node = await spawnNode(['--port', '0', '--data', data, ...flags], { stdio });
      node.child.send({ some: 'other message' });
      assert.equal((await runCli(['set', 'doc', '1', '--url', node.url])).code, 0);
      node.child.send('shutdown');
      assert.equal((await node.ended).code, 0);
      assert.deepEqual(readdirSync(data).toSorted(), ['data.mdb', 'lock.mdb', 'millrace-format']);
    });
  }

  it('exits on a signal even though the config file left a timer running', async () => {
    const cwd = withConfig('setInterval(() => {}, 1000); export default { port: 0 };');
    const node = await spawnNode(['--memory'], { cwd });
    assert.equal((await node.stop()).code, 0);
  });

  it('gets its flags and signals through "npm start" @slow', async () => {
    const port = await freePort();
    const npm = new TestProcess('npm', ['start', '--', '--memory', '--port', String(port)]);
    try {
      await npm.waitFor('stdout', new RegExp(`listening on ws://127.0.0.1:${port}\n`));
    } finally {
      assert.equal((await npm.stop()).code, 0);
    }
  });

  it('says in one line that the port is in use @slow', async () => {
    const port = String(portOf(await spawnNode()));
    assertRefused(await runCli(['start', '--memory', '--port', port]), new RegExp(`${port}.*in use`));
  });

  describe('options', () => {
    it('come from flags first, then variables, then the config file @slow', async () => {
      const [inFile, inVariable, inFlag] = await Promise.all([freePort(), freePort(), freePort()]);
      const cwd = withConfig(`export default { port: ${inFile}, data: false };`);
      const env = { MILLRACE_PORT: String(inVariable) };
      assert.equal(portOf(await spawnNode([], { cwd })), inFile);
      assert.equal(portOf(await spawnNode([], { cwd, env })), inVariable);
      assert.equal(portOf(await spawnNode(['--port', String(inFlag)], { cwd, env })), inFlag);
    });

    for (const value of ['tcp://127.0.0.1:6020', '']) {
      it(`ignore MILLRACE_PORT="${value}", as Kubernetes and Compose may set it`, async () => {
        const port = await freePort();
        const cwd = withConfig(`export default { port: ${port} };`);
        assert.equal(portOf(await spawnNode(['--memory'], { cwd, env: { MILLRACE_PORT: value } })), port);
      });
    }

    it('take MILLRACE_ALLOW_ANONYMOUS=false as false, even against the config file', async () => {
      const cwd = withConfig('export default { allowAnonymous: true };');
      const env = { MILLRACE_HOST: '0.0.0.0', MILLRACE_ALLOW_ANONYMOUS: 'false' };
      assertRefused(await runCli(['start', '--memory', '--port', '0'], { cwd, env }), /allow-?anonymous/i);
    });

    for (const [env, pattern] of [
      [{ MILLRACE_PORT: 'http' }, /MILLRACE_PORT must be a whole number/],
      [{ MILLRACE_MEMORY: 'maybe' }, /MILLRACE_MEMORY must be true or false, not "maybe"/],
      [{ MILLRACE_MEMORY: 'true', MILLRACE_DATA: 'here' }, /exclude each other/],
      [{ MILLRACE_CONFIG: 'absent.mjs' }, /absent\.mjs does not exist/],
    ]) {
      it(`refuse ${JSON.stringify(env)} in one line`, async () => {
        const cwd = withConfig('export default { port: 0, data: false };');
        assertRefused(await runCli(['start'], { cwd, env }), pattern);
      });
    }
  });

  describe('config file', () => {
    it('is read from --config, with a byte order mark and CRLF', async () => {
      const port = await freePort();
      const cwd = temporaryFolder({ 'my #1.mjs': `\uFEFFexport default {\r\n  port: ${port},\r\n};\r\n` });
      assert.equal(portOf(await spawnNode(['--memory', '--config', 'my #1.mjs'], { cwd })), port);
    });

    for (const [fault, contents, pattern] of [
      ['a syntax error', 'export default {\n  port: 0\n  data: false,\n};', /at line 3: SyntaxError/],
      ['code that throws', '\nthrow new Error("no\\nsecret");', /at line 2: Error: no secret/],
      ['a missing import', 'import "./absent.mjs";', /failed to load.*absent\.mjs/],
      ['no default export', 'export const port = 0;', /must have an object as its default export/],
      ['a function as its export', 'export default () => ({});', /must have an object as its default export/],
      ['UTF-16', Buffer.from('\uFEFFexport default {};', 'utf16le'), /save it as UTF-8/],
      ['Latin-1', Buffer.from('export default { data: "données" };', 'latin1'), /save it as UTF-8/],
      ['a misspelt option', 'export default { prot: 0 };', /prot.*port/],
    ]) {
      it(`is refused in one line for ${fault}`, async () => {
        assertRefused(await runCli(['start', '--memory'], { cwd: withConfig(contents) }), pattern);
      });
    }

    it('is refused when it is JSON, a folder or a broken link', async () => {
      const cwd = temporaryFolder({ 'config.json': '{}' });
      assertRefused(await runCli(['start', '--config', 'config.json'], { cwd }), /must be a JavaScript module/);
      assertRefused(await runCli(['start', '--config', '.'], { cwd }), /cannot be read/);
      symlinkSync('gone.mjs', join(cwd, 'millrace.config.mjs'));
      assertRefused(await runCli(['start'], { cwd }), /millrace\.config\.mjs does not exist/);
    });
  });
});
