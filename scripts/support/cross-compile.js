// Compiles the native core for other platforms. Zig is clang and libc++ together with the system headers of macOS and
// of each version of glibc, so the result does not depend on the machine that makes it.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { nodeHeaders } from './addon.js';
import { installFromPyPi } from './pypi.js';
import { root } from './shell.js';

/** As its makers publish it on PyPI. */
const ZIG_VERSION = '0.17.1';
const ZIG_FOLDER = join(root, 'build/zig', ZIG_VERSION);

/** @type {{ sources: string[], defines: string[], xcode_settings: { MACOSX_DEPLOYMENT_TARGET: string } }} */
export const gypTarget = JSON.parse(readFileSync(join(root, 'binding.gyp'), 'utf8')).targets[0];

/**
 * The start of a command that compiles for `target` as node-gyp would, with warnings as errors. Installs Zig on first use.
 * @param {string} target In Zig's notation.
 */
export async function compilerFor(target) {
  const zig = join(ZIG_FOLDER, 'ziglang/zig');
  if (!existsSync(zig)) await installFromPyPi(ZIG_FOLDER, `ziglang==${ZIG_VERSION}`);
  process.env.ZIG_GLOBAL_CACHE_DIR = process.env.ZIG_LOCAL_CACHE_DIR = join(ZIG_FOLDER, 'cache');
  const language = ['-std=c++20', '-fno-exceptions', '-fno-rtti', '-fno-strict-aliasing', '-fvisibility=hidden'];
  const libraries = [nodeHeaders, 'node_modules/node-addon-api'].flatMap((folder) => ['-isystem', folder]);
  const defines = gypTarget.defines.map((define) => `-D${define}`);
  return [zig, 'c++', '-target', target, ...language, '-Wall', '-Wextra', '-Werror', ...libraries, ...defines];
}
