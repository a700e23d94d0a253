// Starts a node in memory and a few probes, each a process of its own. Ctrl-C, or the end of the node, ends them all.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join, relative } from 'node:path';
import { createInterface } from 'node:readline';
import { main, root, ScriptError } from './support/shell.js';

const PROBES = ['probe-1', 'probe-2', 'probe-3'];
const CLI = join(root, 'dist/server/cli/main.js');

// The demo is the same everywhere: it takes no variable of Millrace's, and runs where there is no config file.
const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !name.startsWith('MILLRACE_')));
const cwd = join(root, 'scripts');

/** @type {{ child: import('node:child_process').ChildProcess, ended: Promise<unknown> }[]} */
const started = [];
const ending = new AbortController();
const ended = once(ending.signal, 'abort');
// Node raises the first and the last on Windows too, for Ctrl-C and for a closed console.
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => ending.abort());

/**
 * Runs `millrace ...args`, and resolves with its first line that matches `ready`. An end before that ends the demo.
 * @param {string[]} args
 * @param {RegExp} ready
 * @param {(problem: string | undefined) => void} onEnd Is told of a later end, and of its cause unless it was orderly.
 * @returns {Promise<RegExpExecArray>}
 */
function start(args, ready, onEnd) {
  const child = spawn(process.execPath, [CLI, ...args], { cwd, env, stdio: ['ignore', 'pipe', 'pipe'] });
  let lastError = '';
  let isReady = false;
  const onClose = () => {
    const problem = child.exitCode === 0 ? undefined : lastError || `"millrace ${args[0]}" was killed or has crashed`;
    if (!isReady) end(problem);
    else if (!ending.signal.aborted) onEnd(problem);
  };
  started.push({ child, ended: once(child, 'close').then(onClose) });
  return new Promise((resolve, reject) => {
    void ended.then(reject);
    for (const stream of [child.stdout, child.stderr]) {
      createInterface(stream).on('line', (line) => {
        lastError = /^millrace: (.*)/.exec(line)?.[1] ?? lastError;
        const match = isReady ? null : ready.exec(line);
        if (!match) return;
        [isReady, lastError] = [true, ''];
        resolve(match);
      });
    }
  });
}

/** @param {string | undefined} problem */
function end(problem) {
  ending.abort(problem === undefined ? undefined : new ScriptError(problem));
}

/**
 * @param {string} url
 * @param {string} name
 */
function startProbe(url, name) {
  const args = ['probe', '--control', url, '--name', name];
  return start(args, /is waiting for orders/, () => {
    console.log(`${name} has ended, and the demo goes on. To start it again:\n`);
    console.log(`  node ${relative(root, CLI)} ${args.join(' ')}\n`);
  });
}

async function demo() {
  const [url] = await start(['start', '--memory', '--port', '0', ...process.argv.slice(2)], /wss?:\/\/[^\s"]+$/, end);
  await Promise.all(PROBES.map((name) => startProbe(url, name)));
  console.log(`A node and ${PROBES.length} probes are running. Ctrl-C ends them.\n`);
  console.log(`  Open ${url.replace(/^ws/, 'http')}/dashboard, choose a preset, and press Start.\n`);
  await ended;
}

await main(async () => {
  try {
    await demo();
  } catch (error) {
    if (!ending.signal.aborted) throw error;
  } finally {
    for (const { child } of started) child.kill();
    await Promise.all(started.map((each) => each.ended));
  }
  if (ending.signal.reason instanceof ScriptError) throw ending.signal.reason;
});
