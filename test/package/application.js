import assert from 'node:assert/strict';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../../scripts/support/shell.js';
import { temporaryFolder } from '../support/folders.js';
import { TestProcess } from '../support/processes.js';
import { run, SYSTEM_PATH } from './toolchains.js';

export const FILES = join(import.meta.dirname, 'app');

/** An application in a folder of its own, which starts as a copy of `files`. */
export function application(files, toolchain) {
  const cwd = temporaryFolder({ 'package.json': '{ "private": true }' });
  cpSync(files, cwd, { recursive: true, verbatimSymlinks: true });
  const command = join(cwd, 'node_modules/.bin/millrace');
  return {
    cwd,
    toolchain,
    installed: (file) => join(cwd, 'node_modules/millrace', file),
    run: (args, options) => run(args, { cwd, path: [toolchain], ...options }),
    spawn: (...args) => new TestProcess(command, args, { cwd, env: { PATH: toolchain } }),
  };
}

export async function assertPasses(app, script, options) {
  assert.equal((await app.run(['node', script], options)).stdout, 'passed\n');
}

/** Copies the clone's tests into the installed package, where `millrace` and `dist/` then mean that package. */
export function addTests(app) {
  for (const file of ['test', 'scripts', '.mocharc.json']) {
    cpSync(join(root, file), app.installed(file), { recursive: true });
  }
  for (const name of ['mocha', 'fast-check']) {
    symlinkSync(join(root, 'node_modules', name), join(app.cwd, 'node_modules', name));
  }
}

/** Runs some of those tests with the `node` of the application's toolchain, and prints how many passed. */
export async function assertTestsPass(app, args, env) {
  const options = { cwd: app.installed(''), path: [app.toolchain, ...SYSTEM_PATH], env };
  const mocha = join(root, 'node_modules/mocha/bin/mocha.js');
  const { stdout } = await app.run(['node', mocha, ...args], options);
  const [counts] = /^[1-9]\d* passed, 0 failed.*/m.exec(stdout) ?? assert.fail(stdout);
  console.log(`        ${counts}`);
}

const quick = (...files) => ['--fgrep', '@slow', '--invert', ...files.map((file) => `test/${file}`)];

/** The arguments of `assertTestsPass` for a part of the tests that takes minutes on an emulated processor. */
export const FEATURE_TESTS = {
  'events, calls, presence and listening': quick('events', 'rpc', 'presence', 'listen'),
  'records and transactions': quick(
    'records/values.test.js',
    'records/conflicts.test.js',
    'transactions/transactions.test.js',
  ),
  'the data folder': quick('storage/contract.test.js', 'storage/data-folder.test.js'),
};
