// `npm run check:managers`: installs the tarball with the other package managers, with no compiler on PATH, and uses it
// as their users would. Bun is also tried in place of Node. It needs the registry.
import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram, root } from '../../scripts/support/shell.js';
import { afterTest } from '../support/cleanup.js';
import { readPage } from '../support/docs.js';
import { temporaryFolder } from '../support/folders.js';
import { stopProcesses, TestProcess } from '../support/processes.js';
import { startRedis } from '../support/redis.js';
import { makeCertificate } from '../transports/certificates.js';
import { addTests, application, assertPasses, assertTestsPass, FEATURE_TESTS, FILES } from './application.js';
import { packTarball } from './sources.js';
import { fetchTools, folderOfPrograms, run } from './toolchains.js';

const PNPM = `@pnpm/exe.${process.platform}-${process.arch}`;
const BUN = `@oven/bun-${process.platform}-${process.arch}`;
const REGISTRY = (await run(['npm', 'config', 'get', 'registry'], { cwd: root })).stdout.trim();

/** `program` is a path in the package `tool`. `env` picks npm's registry, and turns off telemetry and update checks. */
const MANAGERS = {
  'pnpm 12': {
    name: 'pnpm',
    tool: `${PNPM}@12`,
    program: `${PNPM}/pnpm`,
    env: { pnpm_config_registry: REGISTRY, pnpm_config_update_notifier: 'false' },
    files: { 'pnpm-workspace.yaml': /```yaml\n(allowBuilds[^`]+)/.exec(readPage('docs/installation.md'))[1] },
  },
  'Yarn 1': {
    name: 'yarn',
    tool: 'yarn@1',
    program: 'yarn/bin/yarn.js',
    env: { YARN_REGISTRY: REGISTRY, YARN_DISABLE_SELF_UPDATE_CHECK: 'true' },
  },
  "Yarn 4 with Plug'n'Play": {
    name: 'yarn',
    tool: '@yarnpkg/cli-dist@4',
    program: '@yarnpkg/cli-dist/bin/yarn.js',
    env: { YARN_NPM_REGISTRY_SERVER: REGISTRY, YARN_ENABLE_TELEMETRY: 'false' },
    isPnp: true,
  },
  Bun: {
    name: 'bun',
    tool: `${BUN}@1`,
    program: `${BUN}/bin/bun`,
    env: { BUN_CONFIG_REGISTRY: REGISTRY, DO_NOT_TRACK: '1', BUN_ENABLE_CRASH_REPORTING: '0' },
  },
};

let tarball;

/** The result's `env` has to be given to each program. Its home is new, so the manager's cache is empty. */
async function install({ name, tool, program, env, files = {} }, programs) {
  const manager = join(await fetchTools(tool), program);
  const app = application(FILES, folderOfPrograms({ [name]: manager, ...programs(manager) }));
  app.env = { HOME: temporaryFolder(), ...env };
  for (const [file, text] of Object.entries(files)) writeFileSync(join(app.cwd, file), text);
  await app.run([name, 'add', `millrace@file:${await (tarball ??= packTarball())}`], { env: app.env });
  return app;
}

/** Starts a node with the package's command, and uses it with that command. Resolves with the node's log. */
async function useCommand({ cwd, toolchain, env, ...app }, [program, ...command]) {
  // Not every manager passes a signal on, so it goes to a process group.
  const options = { cwd, env: { ...env, PATH: toolchain }, detached: true };
  const node = new TestProcess(join(toolchain, program), [...command, 'start', '--port', '0'], options);
  afterTest(() => process.kill(-node.child.pid, 'SIGKILL') && node.ended);
  const [url] = await node.waitFor('stdout', /ws:\S+(?=\n)/);

  const millrace = (...args) => app.run([program, ...command, ...args, '--url', url], { env });
  await millrace('set', 'doc/2', '"stored"');
  assert.match((await millrace('get', 'doc/2')).stdout, /stored/);
  for (const [path, file] of Object.entries({ 'client.js': 'client.js', dashboard: 'dashboard/index.html' })) {
    const response = await fetch(`${url.replace(/^ws/, 'http')}/${path}`);
    assert.equal(await response.text(), readFileSync(join(root, 'dist', file), 'utf8'), file);
  }
  return node.stderr;
}

for (const [title, manager] of Object.entries(MANAGERS)) {
  describe(`the tarball, installed with ${title}`, function () {
    this.timeout(400_000);
    let app;
    before(async () => (app = await install(manager, () => ({ node: process.execPath }))));

    const outputOf = async (script) => {
      const node = manager.isPnp ? ['yarn', 'node'] : ['node'];
      return (await app.run([...node, script], { env: { ...app.env, MILLRACE_CORE: 'native' } })).stdout;
    };

    it('starts a node on disk with the native core, and passes an event and a record', async () => {
      assert.equal(existsSync(join(app.cwd, '.pnp.cjs')), Boolean(manager.isPnp));
      assert.equal(await outputOf('smoke.mjs'), 'passed\n');
    });

    // Node does not ask Yarn's loader when it requires an ES module.
    if (!manager.isPnp)
      it('works through require', async () => assert.equal(await outputOf('require.cjs'), 'passed\n'));

    it('has a command that starts a node, and writes and reads a record', async () => {
      const log = await useCommand(app, [manager.name, manager.name === 'pnpm' ? 'exec' : 'run', 'millrace']);
      assert.doesNotMatch(log, /portable core/);
    });
  });
}

describe('the tarball, with Bun in place of Node', function () {
  this.timeout(400_000);
  let app;
  before(async () => {
    app = await install(MANAGERS.Bun, (bun) => ({ node: bun, flock: findProgram('flock') }));
    addTests(app);
  });
  after(stopProcesses);

  it('starts a node on disk, and passes an event and a record', () => assertPasses(app, 'smoke.mjs', { env: app.env }));

  // The tests of TLS trust their certificate by patching node:tls, which Bun's WebSocket does not use.
  it('does the same over TLS', async () => {
    const { cert, key, certFile } = makeCertificate();
    const env = { ...app.env, TLS_CERT: String(cert), TLS_KEY: String(key), NODE_EXTRA_CA_CERTS: certFile };
    await assertPasses(app, 'smoke.mjs', { env });
  });

  it('does the same on Redis', async () => {
    await assertPasses(app, 'smoke.mjs', { env: { ...app.env, REDIS_URL: (await startRedis()).url } });
  });

  it('works through require', () => assertPasses(app, 'require.cjs', { env: app.env }));

  it('has a command that starts a node on the portable core, and says why', async () => {
    assert.match(await useCommand(app, ['bun', 'run', 'millrace']), /portable core, because Bun lacks/);
  });

  it("passes the tests of its port, and of an application's server", () =>
    assertTestsPass(app, ['test/http/port.test.js'], app.env));

  for (const [subject, args] of Object.entries(FEATURE_TESTS)) {
    it(`passes the tests of ${subject}`, () => assertTestsPass(app, args, app.env));
  }
});
