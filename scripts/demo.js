// Starts a node in memory and a few probes, each a process of its own, and ends them all when one ends or on Ctrl-C.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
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
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => ending.abort());

/**
 * Runs `millrace ...args`, and resolves with the first line of `stream`, which says that it is ready.
 * @param {'stdout' | 'stderr'} stream
 * @param {string[]} args
 */
async function start(stream, ...args) {
  const child = spawn(CLI, args, { cwd, env, stdio: ['ignore', 'pipe', 'pipe'] });
  let lastWords = '';
  createInterface(child.stderr).on('line', (line) => (lastWords = line));
  const onClose = () =>
    ending.abort(child.exitCode ? new ScriptError(lastWords.replace(/^millrace: /, '')) : undefined);
  started.push({ child, ended: once(child, 'close').then(onClose) });
  const [line] = await once(createInterface(child[stream]), 'line', { signal: ending.signal });
  return String(line);
}

async function demo() {
  const ready = await start('stdout', 'start', '--memory', '--port', '0', ...process.argv.slice(2));
  const url = ready.slice(ready.indexOf('ws://'));
  await Promise.all(PROBES.map((name) => start('stderr', 'probe', '--control', url, '--name', name)));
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
