// Runs the Windows build of Node under Wine. Both are kept in build/wine.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, existsSync, openSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { installFromCondaForge } from '../../scripts/support/conda.js';
import { findProgram, root } from '../../scripts/support/shell.js';
import { temporaryFolder } from '../support/folders.js';
import { until } from '../support/wait.js';

const FOLDER = join(root, 'build/wine');
const NODE_FOLDER = join(FOLDER, 'node');
const PREFIX = join(FOLDER, 'prefix');
const DEADLINE_MS = 240_000;

/** Wine shows the root of the file system as the drive Z. */
export const windowsPath = (path) => `Z:${path.replaceAll('/', '\\')}`;

export const NODE = windowsPath(join(NODE_FOLDER, 'node.exe'));
export const NPM = [NODE, windowsPath(join(NODE_FOLDER, 'node_modules/npm/bin/npm-cli.js'))];
/** The npm of Linux downloads into this, and that of Windows installs from it. */
export const NPM_CACHE = join(FOLDER, 'npm-cache');
export const SYSTEM_FOLDER = join(PREFIX, 'drive_c/windows/system32');

const ENVIRONMENT = {
  PATH: process.env.PATH,
  HOME: process.env.HOME,
  LANG: 'C.UTF-8',
  WINEPREFIX: PREFIX,
  WINEPATH: windowsPath(NODE_FOLDER),
  WINEDEBUG: '-all',
  // Or a new prefix offers to download .NET and a browser engine.
  WINEDLLOVERRIDES: 'mscoree,mshtml=',
  NODE_OPTIONS: `--require ${JSON.stringify(windowsPath(join(import.meta.dirname, 'gaps.cjs')))}`,
  npm_config_cache: windowsPath(NPM_CACHE),
  npm_config_registry: execFileSync('npm', ['config', 'get', 'registry'], { encoding: 'utf8' }).trim(),
  npm_config_offline: 'true',
  npm_config_update_notifier: 'false',
};

/** Installs what is missing, and starts Wine's server, which `stopWine` ends. */
export async function startWine() {
  if (!findProgram('wine')) throw new Error("Wine is missing: install your system's package wine");
  if (!existsSync(join(NODE_FOLDER, 'node.exe'))) {
    await installFromCondaForge(NODE_FOLDER, ['nodejs=22'], undefined, 'win-64');
  }
  // Node refuses to start on the Windows 7 that Wine 8 claims to be.
  await new WineProcess(['winecfg', '-v', 'win10']).succeeded();
  // Wine shuts down when its last program ends, and takes seconds to come back.
  await new WineProcess([NODE, '-e', 'console.log(1); setInterval(() => {}, 1e6)']).waitFor('stdout', /1/);
}

/** Ends every program in this check's own prefix. */
export function stopWine() {
  spawnSync('wineserver', ['--kill'], { env: ENVIRONMENT });
}

/** A Windows program. Its input and output are files, since Node cannot use the pipes that Wine is given. */
export class WineProcess {
  #folder;
  #hasEnded = false;

  /** With `terminal`, the program gets a console, and `child.stdin` is its keyboard. */
  constructor(command, { cwd = temporaryFolder(), env, input = '', terminal = false } = {}) {
    this.#folder = temporaryFolder({ stdin: input, stdout: '', stderr: '' });
    const files = ['stdin', 'stdout', 'stderr'].map((name) => openSync(join(this.#folder, name), 'r+'));
    const [program, ...args] = terminal ? inTerminal(['wine', ...command]) : ['wine', ...command];
    const stdio = terminal ? ['pipe', ...files.slice(1)] : files;
    this.child = spawn(program, args, { cwd, env: { ...ENVIRONMENT, ...env }, stdio });
    for (const fd of files) closeSync(fd);
    this.ended = once(this.child, 'close').then(([code]) => {
      this.#hasEnded = true;
      return { code, stdout: this.#read('stdout'), stderr: this.#read('stderr') };
    });
  }

  /** Resolves with the match once 'stdout' or 'stderr' matches `pattern`. Rejects if the process ends first. */
  waitFor(stream, pattern) {
    return until(() => {
      const match = pattern.exec(this.#read(stream));
      if (match || !this.#hasEnded) return match;
      throw new Error(`${stream} never matched ${pattern}\n${this.#read('stdout')}\n${this.#read('stderr')}`);
    }, DEADLINE_MS);
  }

  /** Resolves with the output, and rejects with it unless the exit code is 0. */
  async succeeded() {
    const { code, stdout, stderr } = await this.ended;
    if (code !== 0) throw new Error(`${this.child.spawnargs.join(' ')} ended with ${code}\n${stdout}\n${stderr}`);
    return { stdout, stderr };
  }

  /** Wine turns SIGINT into Ctrl-C. */
  stop(signal = 'SIGINT') {
    this.child.kill(signal);
    return this.ended;
  }

  #read(stream) {
    return readFileSync(join(this.#folder, stream), 'utf8');
  }
}

/** `script`, from util-linux, runs a shell's command line on a pseudo-terminal. */
function inTerminal(command) {
  const quoted = command.map((word) => `'${word.replaceAll("'", "'\\''")}'`).join(' ');
  return [
    'script',
    '--quiet',
    '--return',
    '--flush',
    '--command',
    `stty cols 200 rows 50; exec ${quoted}`,
    '/dev/null',
  ];
}
