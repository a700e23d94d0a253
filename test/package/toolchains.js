import { execFile } from 'node:child_process';
import { symlinkSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { promisify } from 'node:util';
import { findProgram } from '../../scripts/support/shell.js';
import { temporaryFolder } from '../support/folders.js';

const NEWEST_NODE = `node-${process.platform}-${process.arch}`;
export const NPM_FLAGS = ['--no-audit', '--no-fund', '--prefer-offline'];

/** What `npm run` tells a script about the clone, which a user's shell would not have. Registry settings stay. */
const OF_THE_CLONE = /^(npm_(?!config_)|npm_config_(local_prefix|node_gyp|user_agent|npm_version)$|MILLRACE_|NODE$)/;
const environment = Object.fromEntries(Object.entries(process.env).filter(([name]) => !OF_THE_CLONE.test(name)));

/** The user's own PATH, which has the compiler, without the programs of the clone's dependencies. */
export const SYSTEM_PATH = process.env.PATH.split(delimiter).filter((folder) => !folder.includes('node_modules'));

/** Resolves with `{ stdout, stderr }`, and rejects with both if the program fails. `path` lists folders. */
export function run([program, ...args], { cwd, path = SYSTEM_PATH, env }) {
  const options = { cwd, env: { ...environment, PATH: path.join(delimiter), ...env }, timeout: 300_000 };
  return promisify(execFile)(program, args, options).catch((error) => {
    error.message += error.stdout;
    throw error;
  });
}

/** Installs packages from the registry into a folder of their own, and returns its node_modules. */
export async function fetchTools(...packages) {
  const cwd = temporaryFolder({ 'package.json': '{}' });
  await run(['npm', 'install', '--ignore-scripts', '--no-audit', '--no-fund', ...packages], { cwd });
  return join(cwd, 'node_modules');
}

/** A folder for PATH with this Node and npm 11. */
export async function withNpm11() {
  return toolchain(process.execPath, await fetchTools('npm@11'));
}

/** A folder for PATH with the newest Node and npm 12. */
export async function withNpm12() {
  const tools = await fetchTools('npm@12', `${NEWEST_NODE}@latest`);
  return toolchain(join(tools, NEWEST_NODE, 'bin/node'), tools);
}

/** Besides Node and npm there are only a shell, flock, and git with what it runs: no compiler, make or Python. */
function toolchain(node, tools) {
  const npm = (name) => join(tools, `npm/bin/${name}-cli.js`);
  const others = ['flock', 'git', 'basename', 'sed', 'uname'].map((name) => [name, findProgram(name)]);
  return folderOfPrograms({ node, npm: npm('npm'), npx: npm('npx'), ...Object.fromEntries(others) });
}

/** A folder for PATH with a shell and these programs, by name. */
export function folderOfPrograms(others) {
  const folder = temporaryFolder();
  const programs = { sh: findProgram('sh'), ...others };
  for (const [name, target] of Object.entries(programs)) symlinkSync(target, join(folder, name));
  return folder;
}
