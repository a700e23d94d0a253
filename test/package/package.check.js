// `npm run check:package`: installs Millrace outside the clone as a user would, and uses it there. It needs the registry.
import assert from 'node:assert/strict';
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { packageProgram, root } from '../../scripts/support/shell.js';
import { stopProcesses } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { needs } from '../support/system-tools.js';
import { application, FILES } from './application.js';
import { commitWorkingTree, packTarball } from './sources.js';
import { fetchTools, NPM_FLAGS, SYSTEM_PATH, withNpm11, withNpm12 } from './toolchains.js';

async function installTarball(toolchain, tarball) {
  const app = application(FILES, await toolchain);
  await app.run(['npm', 'install', ...NPM_FLAGS, await tarball]);
  return app;
}

async function installFromGit(toolchain, url, path = SYSTEM_PATH) {
  const app = application(FILES, await toolchain);
  await app.run(['npm', 'install', ...NPM_FLAGS, '--allow-git=root', await url], {
    path: [app.toolchain, ...path],
  });
  return app;
}

/** On the native core: a binary that does not load must not be hidden by the portable one. */
async function assertPasses(app, script, { env } = {}) {
  assert.equal((await app.run(['node', script], { env: { ...env, MILLRACE_CORE: 'native' } })).stdout, 'passed\n');
}

/** Makes a copy of an application as it is on a platform that the tarball has no binary for, and builds one. */
async function rebuild({ cwd, toolchain }) {
  const app = application(cwd, toolchain);
  rmSync(app.installed('prebuilds'), { recursive: true });
  const failure = (command) =>
    app.run(command).then(
      () => assert.fail(`${command.join(' ')} succeeded`),
      (error) => error,
    );
  const portable = await app.run(['node', 'smoke.mjs']);
  const withoutCompiler = await failure(['npx', '--no', 'millrace', 'build']);
  const built = await app.run(['npx', '--no', 'millrace', 'build'], { path: [toolchain, ...SYSTEM_PATH] });
  return { app, portable, withoutCompiler, built };
}

describe('the package', function () {
  this.timeout(400_000);
  /** Promises. The slow steps all start at once, and each test waits for the one that it checks. */
  const steps = {};

  before(() => {
    const [npm11, npm12, tarball, repository] = [withNpm11(), withNpm12(), packTarball(), commitWorkingTree()];
    Object.assign(steps, {
      tarball,
      linters: fetchTools('publint@0.3.25', '@arethetypeswrong/cli@0.18.5'),
      'a tarball, with npm 11': installTarball(npm11, tarball),
      'a tarball, with npm 12 on the newest Node': installTarball(npm12, tarball),
      'git, with npm 11': installFromGit(npm11, repository),
      'git, with npm 12 on the newest Node': installFromGit(npm12, repository),
      'git, with no compiler': installFromGit(npm11, commitWorkingTree({ hasAddon: false }), []),
    });
    steps.rebuilt = steps['a tarball, with npm 12 on the newest Node'].then(rebuild);
    for (const step of Object.values(steps)) step.catch(() => {});
  });
  after(() => Promise.allSettled(Object.values(steps)));
  afterEach(stopProcesses);

  for (const way of ['a tarball, with npm 11', 'a tarball, with npm 12 on the newest Node']) {
    describe(`installed from ${way}`, () => {
      needs('redis-server');
      let app;
      before(async () => (app = await steps[way]));

      it('has no install script, and brings neither React nor build tools', () => {
        const { packages } = JSON.parse(readFileSync(join(app.cwd, 'package-lock.json'), 'utf8'));
        assert.equal(packages['node_modules/millrace'].hasInstallScript, undefined);
        for (const name of ['react', 'typescript', 'node-gyp']) assert.ok(!(`node_modules/${name}` in packages), name);
      });

      it('starts a node on disk, and passes a compressed event and a record', () => assertPasses(app, 'smoke.mjs'));

      it('does the same on Redis, with its Lua scripts', async () => {
        await assertPasses(app, 'smoke.mjs', { env: { REDIS_URL: (await startRedis()).url } });
      });

      it('works through require, as the same copy that import gives', () => assertPasses(app, 'require.cjs'));

      it('has a command that serves the client and the dashboard, and runs a probe', async () => {
        const [url] = await app.spawn('start', '--port', '0', '--memory').waitFor('stdout', /ws:\S+(?=\n)/);
        for (const file of ['client.js', 'dashboard/index.html', 'dashboard/app.js', 'dashboard/app.css']) {
          const response = await fetch(`${url.replace(/^ws/, 'http')}/${file.replace('/index.html', '')}`);
          assert.equal(await response.text(), readFileSync(join(root, 'dist', file), 'utf8'), file);
        }
        await app.spawn('probe', '--control', url).waitFor('stderr', /is waiting for orders/);
      });

      it('does not load the core for a program that imports only the client', async () => {
        const [url] = await app.spawn('start', '--port', '0', '--memory').waitFor('stdout', /ws:\S+(?=\n)/);
        const addonsOf = async (...flags) => (await app.run(['node', ...flags, 'client-only.mjs', url])).stdout;
        const CORE = /millrace[\w.]*\.node"/;
        assert.doesNotMatch(await addonsOf(), CORE);
        assert.match(await addonsOf('--import', './smoke.mjs'), CORE);
      });
    });
  }

  it('passes publint, and attw for every way to resolve types', async () => {
    const [tarball, linters, { run: runInApp }] = await Promise.all([
      steps.tarball,
      steps.linters,
      steps['a tarball, with npm 11'],
    ]);
    await runInApp([join(linters, '.bin/publint'), 'run', '--strict', tarball]);
    await runInApp([join(linters, '.bin/attw'), '--no-definitely-typed', tarball]);
  });

  it('has types for all that it exports, which compile for import and for require', async () => {
    const app = await steps['a tarball, with npm 11'];
    mkdirSync(join(app.cwd, 'node_modules/@types'), { recursive: true });
    for (const name of ['@types/node', '@types/react']) {
      if (!existsSync(join(app.cwd, 'node_modules', name)))
        symlinkSync(join(root, 'node_modules', name), join(app.cwd, 'node_modules', name));
    }
    const lines = ['millrace', 'millrace/client', 'millrace/react'].flatMap((entry, index) => {
      const names = Object.keys(createRequire(import.meta.url)(entry));
      return [`import * as entry${index} from '${entry}';`, ...names.map((name) => `entry${index}.${name}.name;`)];
    });
    lines.push("const client: entry1.Client<{ events: { tick: number } }> = entry1.createClient('');");
    lines.push('// @ts-expect-error', "client.events.emit('tick', 'one');");
    for (const file of ['types.mts', 'types.cts']) writeFileSync(join(app.cwd, file), lines.join('\n'));

    // Without skipLibCheck, so that a declaration that needs a missing package fails.
    const options = ['--noEmit', '--strict', '--module', 'node18', '--types', 'node'];
    await app.run([...packageProgram('typescript', 'tsc'), ...options, 'types.mts', 'types.cts']);
  });

  for (const way of ['git, with npm 11', 'git, with npm 12 on the newest Node']) {
    it(`starts a node and passes an event when installed from ${way}`, async () => {
      const app = await steps[way];
      assert.ok(!existsSync(app.installed('build')) && existsSync(app.installed('prebuilds')));
      await assertPasses(app, 'smoke.mjs');
    });
  }

  it('runs on the portable core when installed from git with no compiler, make or Python', async () => {
    const app = await steps['git, with no compiler'];
    assert.ok(!existsSync(app.installed('prebuilds')));
    const { stdout, stderr } = await app.run(['node', 'smoke.mjs']);
    assert.equal(stdout, 'passed\n');
    assert.match(stderr, /Starting on the portable core/);
  });

  it('runs on the portable core where no binary fits, and names a command that builds the native one', async () => {
    const { app, portable, withoutCompiler, built } = await steps.rebuilt;
    assert.equal(portable.stdout, 'passed\n');
    assert.match(portable.stderr, /Starting on the portable core, because .*npx millrace build/);
    assert.match(withoutCompiler.stderr, /toolchain is incomplete \(no g\+\+, make, python3\)/);
    assert.match(built.stderr, /The native core is built/);
    await assertPasses(app, 'smoke.mjs');
  });
});
