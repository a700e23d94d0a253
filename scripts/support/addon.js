import { spawnSync } from 'node:child_process';
import { existsSync, rmSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { findProgram, packageProgram, root, say, ScriptError, succeeds } from './shell.js';
import { buildIfStale } from './staleness.js';
import { installAdvice } from './system-packages.js';

const nodePrefix = resolve(process.execPath, '../..');

/** Where the running Node keeps its headers, if it came with them. */
export const nodeHeaders = join(nodePrefix, 'include/node');

export const ADDON = 'build/Release/millrace.node';
export const ADDON_INPUTS = ['binding.gyp', 'src/native', 'node_modules/node-addon-api/package.json'];
export const ADDON_STAMP = 'build/.stamp';
/** Yarn 1 compiles any package that has a binding.gyp at its root, so a package keeps it here until it is needed. */
export const PACKED_GYP_FILE = 'dist/binding.gyp';

/** The native core cannot be compiled here, whatever its sources say. */
class NoToolchain extends ScriptError {}

/**
 * Compiles the C++ core of a clone, if it is stale. Without a toolchain it leaves the clone to the portable core, unless
 * MILLRACE_CORE asks for the native one. An error of the compiler is always a failure.
 */
export async function buildAddon() {
  const step = { inputs: ADDON_INPUTS, output: ADDON, stamp: ADDON_STAMP };
  try {
    await buildIfStale(step, () => compileAddon(packageProgram('node-gyp')));
  } catch (error) {
    if (!(error instanceof NoToolchain) || process.env.MILLRACE_CORE === 'native') throw error;
    // A binary that is left is of other sources, and a node would load it.
    for (const stale of [ADDON, 'prebuilds']) rmSync(join(root, stale), { recursive: true, force: true });
    say(`the portable core will run, because ${error.message}`);
  }
}

/**
 * Compiles the C++ core. It uses Node-API, so one binary serves every version of Node.
 * @param {string[]} nodeGyp The command that runs node-gyp.
 */
export async function compileAddon(nodeGyp) {
  checkToolchain();
  say('compiling the native core');
  // Without --nodedir, node-gyp downloads the headers.
  const headers = existsSync(join(nodeHeaders, 'node_api.h')) ? [`--nodedir=${nodePrefix}`] : [];
  if (!(await succeeds([...nodeGyp, 'configure', 'build', '--jobs=max', '--loglevel=silent', ...headers]))) {
    throw new ScriptError('the native core did not compile: see the errors above');
  }
}

function checkToolchain() {
  if (process.platform === 'win32') throw new NoToolchain('Windows has no native core');
  // CXX may carry a launcher or flags, as in "ccache g++".
  const [compiler = ''] = (process.env.CXX || (process.platform === 'linux' ? 'g++' : 'c++')).split(' ');
  const missing = [compiler, 'make', process.env.PYTHON || 'python3'].filter((program) => !findProgram(program));
  // On a Mac these programs are always there, but without the developer tools they only offer to install them.
  if (process.platform === 'darwin' && spawnSync('xcode-select', ['--print-path']).status !== 0) {
    missing.push('developer tools');
  }
  if (missing.length > 0) {
    throw new NoToolchain(`the C++ toolchain is incomplete (no ${missing.join(', ')}). ${installAdvice('compiler')}`);
  }
}
