import assert from 'node:assert/strict';
import { cpSync, existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram, root } from '../../scripts/support/shell.js';
import { temporaryFolder } from '../support/folders.js';
import { stopProcesses, TestProcess } from '../support/processes.js';

describe('scripts/prepare.js @slow', function () {
  this.timeout(60_000);
  let project;
  const path = (file) => join(project, file);
  const prepare = (env) => new TestProcess(process.execPath, [path('scripts/prepare.js')], { env }).ended;

  // The real scripts around the smallest sources that they can build.
  beforeEach(() => {
    project = temporaryFolder({
      'package-lock.json': '{ "packages": {} }',
      'binding.gyp': '{ "targets": [{ "target_name": "millrace", "sources": ["src/native/core.cc"] }] }',
      'src/native/core.cc': 'int Answer() { return 1; }',
      'src/client/index.ts': "export const greeting: string = 'first';",
      'src/react/index.ts': 'export {};',
      'src/server/cli/main.ts': 'export {};',
      'dashboard/main.tsx': 'export {};',
      'dashboard/styles/app.css': '',
      'dashboard/index.html': '',
      'dashboard/icon.svg': '',
    });
    for (const file of ['scripts', 'package.json', 'tsconfig.json', 'src/protocol']) {
      cpSync(join(root, file), path(file), { recursive: true });
    }
    symlinkSync(join(root, 'node_modules'), path('node_modules'));
  });
  afterEach(stopProcesses);

  it('builds once when it is run twice at the same time, and is silent afterwards', async () => {
    const results = await Promise.all([prepare(), prepare()]);
    for (const { code, stdout, stderr } of results) assert.deepEqual({ code, stdout }, { code: 0, stdout: '' }, stderr);
    const progress = results.flatMap(({ stderr }) => stderr.match(/compiling .*/g) ?? []);
    assert.deepEqual(progress, ['compiling the native core', 'compiling TypeScript']);
    assert.ok(existsSync(path('build/Release/millrace.node')));
    assert.deepEqual(await prepare(), { code: 0, signal: null, stdout: '', stderr: '' });
  });

  it('rebuilds only what changed, and leaves nothing of a deleted source', async () => {
    writeFileSync(path('src/server/old.ts'), 'export {};');
    await prepare();
    assert.ok(existsSync(path('dist/server/old.js')));

    rmSync(path('src/server/old.ts'));
    writeFileSync(path('src/client/index.ts'), "export const greeting: string = 'second';");
    assert.equal((await prepare()).stderr, 'millrace: compiling TypeScript\n');
    assert.ok(!existsSync(path('dist/server/old.js')));
    assert.match(readFileSync(path('dist/client.js'), 'utf8'), /second/);
  });

  for (const [file, pattern] of [
    ['src/client/index.ts', /TypeScript did not compile/],
    ['src/native/core.cc', /native core did not compile/],
  ]) {
    it(`keeps failing for as long as ${file} is broken`, async () => {
      await prepare();
      writeFileSync(path(file), 'broken');
      for (const { code, stderr } of [await prepare(), await prepare()]) {
        assert.match(stderr, pattern);
        assert.equal(code, 1);
      }
    });
  }

  describe('with no compiler, make or Python on PATH', () => {
    let PATH;
    const npm = (...args) => new TestProcess(join(PATH, 'npm'), args, { cwd: project, env: { PATH } }).ended;
    const NOTICE = /^millrace: the portable core will run, because .*\(no .*make, python3\)/m;

    before(() => {
      PATH = temporaryFolder();
      for (const program of ['node', 'npm', 'sh']) symlinkSync(findProgram(program), join(PATH, program));
    });

    it('lets npm start and npm pack go on, says that the portable core runs, and packs that', async () => {
      cpSync(join(root, 'wasm'), path('wasm'), { recursive: true });
      const started = await npm('start');
      assert.equal(started.code, 0, started.stderr);
      assert.match(started.stderr, NOTICE);

      const packed = await npm('pack', '--json');
      assert.equal(packed.code, 0, packed.stderr);
      const binaries = JSON.parse(packed.stdout)[0].files.filter((file) => /\.(node|wasm)$/.test(file.path));
      assert.deepEqual(
        binaries.map((file) => file.path),
        ['wasm/millrace.wasm'],
      );
    });

    it('keeps a binary of the present sources, and removes one of others', async () => {
      await prepare();
      assert.equal((await prepare({ PATH })).stderr, '');
      cpSync(path('build/Release'), path('prebuilds/any'), { recursive: true });
      writeFileSync(path('src/native/core.cc'), 'int Answer() { return 2; }');
      assert.match((await prepare({ PATH })).stderr, NOTICE);
      assert.ok(!existsSync(path('build/Release/millrace.node')) && !existsSync(path('prebuilds')));
    });

    it('fails, and says how to install them, if the native core is required', async () => {
      const { code, stderr } = await prepare({ CXX: 'absent++', MILLRACE_CORE: 'native' });
      assert.match(stderr, /^millrace: .*no absent\+\+.*Install it with.*\n$/);
      assert.equal(code, 1);
    });
  });
});
