// `npm run check:wine`: installs and uses Millrace with the Windows build of Node, under Wine. It needs the registry.
import assert from 'node:assert/strict';
import { cpSync, existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram, root } from '../../scripts/support/shell.js';
import { commitWorkingTree, packTarball } from '../package/sources.js';
import { run } from '../package/toolchains.js';
import { changeFile } from '../storage/damage.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { connect } from '../support/nodes.js';
import { runCli } from '../support/processes.js';
import { until } from '../support/wait.js';
import { NODE, NPM, NPM_CACHE, startWine, stopWine, SYSTEM_FOLDER, windowsPath, WineProcess } from './wine.js';

const CLI = 'node_modules/millrace/dist/server/cli/main.js';
const LISTENING = /listening on (ws:\/\/127\.0\.0\.1:\d+)\s/;
const CTRL_C = '\u0003';
const WITHOUT_HELP = { NODE_OPTIONS: '' };
const FOR_WINDOWS = ['--os=win32', '--cpu=x64', '--ignore-scripts', '--no-audit', '--no-fund', '--cache', NPM_CACHE];

const journalsIn = (data) => readdirSync(data).filter((name) => name.startsWith('journal-'));

/** Node's flags that set TEMP, which Wine does not take from the environment that it is given. */
function withTemp(folder) {
  const source = `process.env.TEMP = ${JSON.stringify(windowsPath(folder))}`;
  return ['--import', `data:text/javascript,${encodeURIComponent(source)}`];
}

/** Fills the cache from which the npm of Windows installs, so that Wine needs no proxy settings or certificates. */
async function download(cwd) {
  await run(['npm', 'ci', ...FOR_WINDOWS], { cwd });
  rmSync(join(cwd, 'node_modules'), { recursive: true });
}

async function listening(node) {
  afterTest(() => node.stop('SIGKILL'));
  const [, url] = await node.waitFor('stdout', LISTENING);
  return Object.assign(node, { url });
}

describe('Windows, under Wine', function () {
  this.timeout(600_000);
  before(startWine);
  after(stopWine);

  describe('the tarball', () => {
    let app;
    const script = (source, options) => new WineProcess([NODE, '-e', source], { cwd: app, ...options }).succeeded();
    const millrace = (args, { temporary, ...options } = {}) =>
      new WineProcess([NODE, ...(temporary ? withTemp(temporary) : []), CLI, ...args], { cwd: app, ...options });
    const start = (data, flags = [], options = {}) =>
      listening(millrace(['start', '--port', '0', ...flags, '--data', windowsPath(data)], options));

    before(async () => {
      app = temporaryFolder({ 'package.json': '{ "private": true }' });
      cpSync(await packTarball(), join(app, 'millrace.tgz'));
      cpSync(join(root, 'test/package/app/smoke.mjs'), join(app, 'smoke.mjs'));
      await run(['npm', 'install', '--package-lock-only', ...FOR_WINDOWS, './millrace.tgz'], { cwd: app });
      await download(app);
      await new WineProcess([...NPM, 'ci', '--ignore-scripts', '--no-audit'], { cwd: app }).succeeded();
    });

    it('runs a node in memory with no help, and passes events and records between commands', async () => {
      const options = { env: WITHOUT_HELP };
      const { url } = await listening(millrace(['start', '--port', '0', '--memory'], options));
      const command = (args, input) => millrace([...args, '--url', url], { ...options, input });
      const sub = command(['sub', 'chat/*', '--count', '2']);
      await sub.waitFor('stderr', /Subscribed/);
      await command(['pub', 'chat/7'], '"één"\r\n2\r\n').succeeded();
      const { stdout } = await sub.succeeded();
      assert.equal(stdout, '{"name":"chat/7","data":"één"}\n{"name":"chat/7","data":2}\n');
      await command(['set', 'doc/1', '{"a": 1}']).succeeded();
      assert.match((await command(['get', 'doc/1']).succeeded()).stdout, /"a": ?1/);
      const page = await fetch(`${url.replace(/^ws/, 'http')}/dashboard`);
      assert.match(await page.text(), /<title>/);
    });

    it('has a batch file that runs the command with Node', async () => {
      const shim = readFileSync(join(app, 'node_modules/.bin/millrace.cmd'), 'utf8');
      // Wine's cmd.exe stops at this jump, which npm writes into the batch file of every package.
      const withoutJump = shim.replace('goto #_undefined_# 2>NUL || ', '');
      writeFileSync(join(app, 'node_modules/.bin/direct.cmd'), withoutJump);
      const command = new WineProcess(['cmd', '/c', 'node_modules\\.bin\\direct.cmd', '--version'], { cwd: app });
      assert.match((await command.succeeded()).stdout, /^\d+\.\d+\.\d+/);
    });

    it('can be embedded, with compression and a data folder', async () => {
      assert.equal((await new WineProcess([NODE, 'smoke.mjs'], { cwd: app }).succeeded()).stdout, 'passed\n');
    });

    it('reads a config file by its drive and path', async () => {
      const folder = temporaryFolder({ 'my #1.mjs': 'export default {\r\n  port: 0,\r\n  data: false,\r\n};\r\n' });
      await listening(millrace(['start', '--config', windowsPath(join(folder, 'my #1.mjs'))]));
    });

    for (const [what, path] of Object.entries({
      accents: ['données'],
      'a long path': Array(3).fill('x'.repeat(100)),
    })) {
      it(`keeps records across Ctrl-C, in a folder with ${what}`, async () => {
        const data = join(temporaryFolder(), ...path);
        const first = await start(data);
        await (await connect(first)).records.set('doc', { kept: true });
        assert.equal((await first.stop()).code, 0);
        assert.deepEqual(journalsIn(data), []);
        const { records } = await connect(await start(data));
        assert.deepEqual(await records.get('doc'), { value: { kept: true }, version: 1 });
      });
    }

    it('deletes a full journal while it runs, and loses nothing when it is killed', async () => {
      const data = temporaryFolder();
      const first = await start(data);
      const writer = await connect(first);
      await writer.records.set('early', 1);
      let version;
      while (!journalsIn(data).includes('journal-2')) version = await writer.records.set('large', 'x'.repeat(500_000));
      await until(() => !journalsIn(data).includes('journal-1'));
      await first.stop('SIGKILL');
      const { records } = await connect(await start(data));
      assert.deepEqual([(await records.get('early')).value, (await records.get('large')).version], [1, version]);
    });

    it('gives a folder to one of three nodes that start at once after a crash, and to no command', async () => {
      const data = temporaryFolder();
      await (await start(data)).stop('SIGKILL');
      const outcomes = await Promise.allSettled([start(data), start(data), start(data)]);
      const refusals = outcomes.flatMap(({ reason }) => reason?.message ?? []);
      for (const command of ['export', 'check']) {
        refusals.push((await millrace([command, '--data', windowsPath(data)]).ended).stderr);
      }
      assert.equal(refusals.length, 4);
      for (const refusal of refusals) assert.match(refusal, /is in use by another Millrace node or command/);
    });

    it('refuses a folder to a second node in the same process, until the first has closed', async () => {
      const { stdout } = await script(`import('millrace').then(async ({ createServer }) => {
        const make = () => createServer({ port: 0, data: 'twice' });
        const first = make();
        await first.listen();
        await make().listen().catch(({ message }) => console.log(message));
        await first.close();
        const second = make();
        await second.listen();
        await second.close();
      })`);
      assert.match(stdout, /is in use/);
    });

    it('closes its folder on Ctrl-C in a console', async () => {
      const data = temporaryFolder();
      const node = await start(data, [], { terminal: true });
      await (await connect(node)).records.set('doc', 1);
      node.child.stdin.write(CTRL_C);
      await node.ended;
      assert.deepEqual(journalsIn(data), []);
    });

    // Wine 8 raises no console event but Ctrl-C, so the config file emits the signal that Node would make of it.
    for (const [signal, event] of Object.entries({ SIGBREAK: 'Ctrl-Break', SIGHUP: 'a closed console' })) {
      it(`closes its folder on ${signal}, the signal of ${event}`, async () => {
        const data = temporaryFolder();
        const folder = temporaryFolder({
          'config.mjs': `import { existsSync } from 'node:fs';
            setInterval(() => existsSync(new URL('now', import.meta.url)) && process.emit('${signal}'), 20);
            export default {};`,
        });
        const node = await start(data, ['--config', windowsPath(join(folder, 'config.mjs'))]);
        await (await connect(node)).records.set('doc', 1);
        writeFileSync(join(folder, 'now'), '');
        await until(() => journalsIn(data).length === 0, 60_000);
        await node.succeeded();
      });
    }

    it('runs workers, which a process manager stops with a message', async () => {
      const data = temporaryFolder();
      const args = ['start', '--port', '0', '--workers', '2', '--data', windowsPath(data)];
      const source = `const node = child_process.fork('${CLI}', ${JSON.stringify(args)}, { execArgv: [] });
        process.on('SIGINT', () => node.send('shutdown'));
        node.on('exit', (code) => process.exit(code ?? 1));`;
      const manager = await listening(new WineProcess([NODE, '-e', source], { cwd: app }));
      // The primary hands connections to its workers in turn.
      const [first, second] = [await connect(manager), await connect(manager)];
      await first.records.set('doc', 1);
      assert.equal(await second.records.set('doc', 2), 2);
      assert.equal((await manager.stop()).code, 0);
      assert.deepEqual(journalsIn(data), []);
    });

    it('backs up a running node, imports that, and exports it again', async () => {
      const [files, temporary] = [temporaryFolder(), temporaryFolder()];
      const command = (...args) => millrace(args, { temporary }).succeeded();
      const [backup, restored] = ['backup.jsonl', 'restored'].map((name) => windowsPath(join(files, name)));
      const node = await start(temporaryFolder());
      await (await connect(node)).records.set('doc', 'kept');
      await command('export', '--url', node.url, backup);
      await command('import', '--data', restored, backup);
      const { stdout } = await command('export', '--data', restored);
      assert.match(stdout, /"name":"doc","version":1,"value":"kept"/);
      assert.equal(stdout, readFileSync(join(files, 'backup.jsonl'), 'utf8'));
      assert.equal((await runCli(['export', '--data', join(files, 'restored')])).stdout, stdout);
      assert.deepEqual(readdirSync(temporary), []);
    });

    it('removes the temporary store of an import that Ctrl-C ends', async () => {
      const temporary = temporaryFolder();
      const args = ['import', '--data', windowsPath(temporaryFolder())];
      const command = millrace(args, { temporary, terminal: true });
      await until(() => readdirSync(temporary).some((name) => existsSync(join(temporary, name, 'data.mdb'))), 60_000);
      command.child.stdin.write(CTRL_C);
      await command.ended;
      await until(() => readdirSync(temporary).length === 0, 60_000);
    });

    it('migrates a folder of the last release', async () => {
      const [ours, theirs] = [temporaryFolder(), temporaryFolder()];
      for (const data of [ours, theirs]) cpSync(join(root, 'test/fixtures/format-1/folder'), data, { recursive: true });
      const { stdout } = await millrace(['export', '--data', windowsPath(ours)]).succeeded();
      assert.equal(stdout, (await runCli(['export', '--data', theirs])).stdout);
      assert.equal(readFileSync(join(ours, 'millrace-format'), 'utf8'), '2\n');
    });

    it('repairs a damaged folder', async () => {
      const data = temporaryFolder();
      const first = await start(data);
      const writer = await connect(first);
      for (const name of ['first', 'second', 'third']) await writer.records.set(name, `the ${name} value`);
      await first.stop('SIGKILL');
      changeFile(data, 'journal-1', (bytes) => void bytes.write('?', bytes.indexOf('second value')));
      assert.match((await millrace(['repair', '--data', windowsPath(data)]).succeeded()).stdout, /"second" is lost/);
      assert.deepEqual(await (await connect(await start(data))).records.list('*'), ['first', 'third']);
    });

    // When one of these fails, Wine has learnt it, and its part of gaps.cjs can go.
    describe('needs gaps.cjs, because without Millrace', () => {
      it('Wine cannot connect a socket that has keep-alive, as that of fetch has', async () => {
        const source = `const server = net.createServer().listen(0, '127.0.0.1', () => {
          const socket = net.connect({ host: 'localhost', family: 4, port: server.address().port });
          socket.setKeepAlive(true, 60000).on('error', ({ code }) => console.log(code)).on('connect', () => socket.destroy());
          socket.on('close', () => process.exit());
        })`;
        assert.equal((await script(source, { env: WITHOUT_HELP })).stdout, 'UNKNOWN\n');
      });

      it('Wine refuses the map that LMDB makes with its default options, which is larger than the file', async () => {
        const source = `try { require('lmdb').open('plain') } catch ({ code }) { console.log(code) }`;
        assert.match((await script(source, { env: WITHOUT_HELP })).stdout, /\b5\b/);
      });
    });
  });

  describe('a clone', () => {
    // TypeScript and esbuild are written in Go, which asks this library for random numbers. Wine 8 has only the older call.
    before(async () => {
      const library = join(SYSTEM_FOLDER, 'bcryptprimitives.dll');
      if (existsSync(library)) return;
      const linker = ['lld-link', 'lld-link-19'].find((name) => findProgram(name));
      assert.ok(linker, "lld-link is missing: install your system's package lld");
      const cwd = temporaryFolder({
        'forward.def': 'EXPORTS\nProcessPrng = advapi32.SystemFunction036\n',
        // The linker wants an object file. This is the header of an empty one for x64.
        'empty.obj': Buffer.concat([Buffer.of(0x64, 0x86), Buffer.alloc(18)]),
      });
      await run([linker, '/dll', '/noentry', '/machine:x64', '/def:forward.def', '/out:forward.dll', 'empty.obj'], {
        cwd,
      });
      writeFileSync(library, readFileSync(join(cwd, 'forward.dll')));
    });

    it('installs, builds and starts with "npm start", with no compiler', async () => {
      const clone = temporaryFolder();
      const repository = (await commitWorkingTree()).replace('git+', '');
      // As Git for Windows is set by default.
      await run(['git', 'clone', '--quiet', '--config', 'core.autocrlf=true', repository, '.'], { cwd: clone });
      assert.doesNotMatch(readFileSync(join(clone, 'src/server/cli/main.ts'), 'utf8'), /\r/);
      rmSync(join(clone, 'build'), { recursive: true, force: true });
      await download(clone);
      const npm = new WineProcess([...NPM, 'start', '--', '--port', '0'], { cwd: clone });
      const { records } = await connect(await listening(npm));
      assert.equal(await records.set('doc', 1), 1);
      assert.deepEqual(journalsIn(join(clone, 'data')), ['journal-1']);
    });
  });
});
