// What every script needs to run other programs. These files use Node alone: they run before anything is installed.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { accessSync, constants, readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { delimiter, join, resolve } from 'node:path';

export const root = resolve(import.meta.dirname, '../..');
const isWindows = process.platform === 'win32';

/** A failure that its message explains in full, so no stack is shown. */
export class ScriptError extends Error {}

/**
 * Reports progress. Scripts write to stderr only, which leaves stdout to the command that follows them.
 * @param {string} message
 */
export function say(message) {
  console.error(`millrace: ${message}`);
}

/**
 * Runs a script's body, and turns a `ScriptError` into one line and exit code 1.
 * @param {() => Promise<void>} body
 */
export async function main(body) {
  try {
    await body();
  } catch (error) {
    if (!(error instanceof ScriptError)) throw error;
    say(error.message);
    process.exitCode = 1;
  }
}

/**
 * Runs a program in the project's root, with its output on stderr.
 * @param {string[]} command The program and its arguments. No shell reads them.
 * @returns {Promise<boolean>} Whether it succeeded.
 */
export async function succeeds(command) {
  const [program = '', ...args] =
    command[0] === 'npm' && isWindows ? [...npmOnWindows(), ...command.slice(1)] : command;
  const [code] = await once(spawn(program, args, { cwd: root, stdio: ['ignore', 2, 2] }), 'close');
  return code === 0;
}

/** There `npm` is a batch file, which only a shell can run. This is the npm that runs the script, or else Node's own. */
function npmOnWindows() {
  const running = process.env.npm_execpath;
  const bundled = resolve(process.execPath, '../node_modules/npm/bin/npm-cli.js');
  return [process.execPath, running?.endsWith('npm-cli.js') ? running : bundled];
}

/**
 * Runs all of `commands`, also after one has failed, with as many at a time as there are cores.
 * @param {string[][]} commands
 */
export async function allSucceed(commands) {
  const waiting = [...commands];
  let failures = 0;
  const work = async () => {
    for (let command; (command = waiting.shift());) {
      if (!(await succeeds(command))) failures++;
    }
  };
  await Promise.all(Array.from({ length: availableParallelism() }, work));
  return failures === 0;
}

/**
 * The command that runs a dependency's program with this Node.
 * @param {string} dependency
 * @param {string} program
 */
export function packageProgram(dependency, program = dependency) {
  const folder = join(root, 'node_modules', dependency);
  const { bin } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  return [process.execPath, join(folder, typeof bin === 'string' ? bin : bin[program])];
}

/**
 * The full path of a program on PATH, if it is there.
 * @param {string} program A name, or an absolute path to check.
 */
export function findProgram(program) {
  const folders = (process.env.PATH ?? '').split(delimiter);
  const name = isWindows && !/\.exe$/i.test(program) ? `${program}.exe` : program;
  return folders.map((folder) => resolve(folder, name)).find(isExecutable);
}

/** @param {string} path */
function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
