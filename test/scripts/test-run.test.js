import assert from 'node:assert/strict';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { findProgram, packageProgram, root } from '../../scripts/support/shell.js';
import { temporaryFolder } from '../support/folders.js';
import { stopProcesses, TestProcess } from '../support/processes.js';

/** Runs mocha, with the project's settings, on a file that holds `source`. */
async function runTests(source, env = {}) {
  const tools = new URL('../support/system-tools.js', import.meta.url);
  const folder = temporaryFolder({ 'sample.mjs': `import { needs } from '${tools.href}';\n${source}` });
  const [node, mocha] = packageProgram('mocha');
  const run = new TestProcess(node, [mocha, join(folder, 'sample.mjs')], { cwd: root, env: { CI: '', ...env } });
  const result = await run.ended;
  return { ...result, verdict: [result.stdout.trimEnd().split('\n').at(-1), result.code] };
}

/** A PATH with nothing but stand-ins for sudo and apt-get, whose `install` makes an empty redis-server. */
function pathWithoutRedis() {
  const scripts = {
    sudo: '#!/bin/sh\n[ "$1" = -n ] || exec "$@"\n',
    'apt-get': `#!/bin/sh\necho "apt-get ran $1"\n[ "$1" = update ] || '${findProgram('cp')}' "$0" "$PATH/redis-server"\n`,
  };
  const folder = temporaryFolder(scripts);
  for (const name of Object.keys(scripts)) chmodSync(join(folder, name), 0o755);
  return folder;
}

describe('a test run', () => {
  afterEach(stopProcesses);

  it('ends with its counts, and fails when a test does', async () => {
    const { verdict } = await runTests(`it('a', () => {}); it('b', () => { throw new Error('b'); }); it('c');`);
    assert.deepEqual(verdict, ['1 passed, 1 failed, 1 skipped', 1]);
  });

  it('allows a skipped test, except with CI=true', async () => {
    const source = `it('a', () => {}); it('b');`;
    assert.deepEqual((await runTests(source)).verdict, ['1 passed, 0 failed, 1 skipped', 0]);
    assert.deepEqual((await runTests(source, { CI: 'true' })).verdict, ['1 passed, 0 failed, 1 skipped', 1]);
  });

  it('fails for an unhandled rejection', async () => {
    const { stdout, code } = await runTests(`it('a', (done) => { Promise.reject(new Error('nobody waits')); });`);
    assert.match(stdout, /Uncaught Error: nobody waits/);
    assert.equal(code, 1);
  });

  it('fails for a handle that is left open', async () => {
    const { stdout, verdict } = await runTests(`it('a', () => { setInterval(() => {}, 1000); });`);
    assert.match(stdout, /left something open.*Timeout/);
    assert.deepEqual(verdict, ['1 passed, 1 failed, 0 skipped', 1]);
  });

  it('fails when it stops half way', async () => {
    assert.equal((await runTests(`it('a', () => process.exit());`)).code, 1);
  });

  describe('that lacks a tool', () => {
    const source = `describe('suite', () => { needs('redis-server'); it('a', () => {}); });`;

    it('says so, and then installs it', async () => {
      const { stderr, verdict } = await runTests(source, { PATH: pathWithoutRedis() });
      assert.match(
        stderr,
        /^millrace: redis-server is missing\. Installing .*\napt-get ran update\napt-get ran install\n$/,
      );
      assert.deepEqual(verdict, ['1 passed, 0 failed, 0 skipped', 0]);
    });

    it('names the command and skips the suite when it may not install it', async () => {
      const { stderr, verdict } = await runTests(source, { PATH: pathWithoutRedis(), MILLRACE_INSTALL_TOOLS: 'false' });
      assert.match(stderr, /^millrace: .*skipped\. Install it with: .*apt-get install .*redis-server\n$/);
      assert.deepEqual(verdict, ['0 passed, 0 failed, 1 skipped', 0]);
    });
  });
});
