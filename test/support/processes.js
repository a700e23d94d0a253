import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { createServer } from 'node:net';
import { fileURLToPath } from 'node:url';

const CLI = fileURLToPath(new URL('../../dist/server/cli/main.js', import.meta.url));
const DEADLINE_MS = 10_000;
/** Under qemu a node takes over 10 s to start. */
const START_MS = 25_000;

const running = new Set();
process.on('exit', () => {
  for (const { child } of running) child.kill('SIGKILL');
});

/** A real process whose output is collected as text. */
export class TestProcess {
  stdout = '';
  stderr = '';
  #changes = new EventEmitter();

  /** `env` adds to this process's variables, less any MILLRACE_* but _CORE. Other options are `spawn`'s. */
  constructor(program, args, { env, ...options } = {}) {
    const inherited = Object.entries(process.env).filter(([name]) => !/^MILLRACE_(?!CORE$)/.test(name));
    this.child = spawn(program, args, { ...options, env: { ...Object.fromEntries(inherited), ...env } });
    running.add(this);
    for (const stream of ['stdout', 'stderr']) {
      this.child[stream].setEncoding('utf8').on('data', (text) => {
        this[stream] += text;
        this.#changes.emit('change');
      });
    }
    // A process may end without reading all of its input. Tests see that in its exit code.
    this.child.stdin.on('error', () => {});

    /** Resolves with `{ code, signal, stdout, stderr }` once the process has ended and all its output is read. */
    this.ended = once(this.child, 'close').then(([code, signal]) => {
      running.delete(this);
      this.#changes.emit('change');
      return { code, signal, stdout: this.stdout, stderr: this.stderr };
    });
  }

  /** Resolves with the match once 'stdout' or 'stderr' matches `pattern`. Rejects if the process ends first. */
  async waitFor(stream, pattern, deadlineMs = DEADLINE_MS) {
    const signal = AbortSignal.timeout(deadlineMs);
    for (;;) {
      const match = pattern.exec(this[stream]);
      if (match) return match;
      if (signal.aborted || !running.has(this)) {
        throw new Error(`${stream} never matched ${pattern}\nstdout: ${this.stdout}\nstderr: ${this.stderr}`);
      }
      await once(this.#changes, 'change', { signal }).catch(() => {});
    }
  }

  stop(signal = 'SIGTERM') {
    this.child.kill(signal);
    return this.ended;
  }
}

/** Kills every `TestProcess` that still runs. For an `after` or `afterEach` hook. */
export async function stopProcesses() {
  await Promise.all([...running].map((each) => each.stop('SIGKILL')));
}

/** Runs `source` to its end as a module, in which `millrace` can be imported. */
export function runScript(source) {
  const root = fileURLToPath(new URL('../..', import.meta.url));
  return new TestProcess(process.execPath, ['--input-type=module', '-e', source], { cwd: root }).ended;
}

/** Starts `millrace ...args` by the command's own file. `program` replaces the command with that of another build. */
export function spawnCli(args, { program = CLI, ...options } = {}) {
  return new TestProcess(program, args, options);
}

/** Runs `millrace ...args` to its end, with `input` on stdin. */
export function runCli(args, { input, ...options } = {}) {
  const cli = spawnCli(args, options);
  cli.child.stdin.end(input);
  return cli.ended;
}

/** Starts `millrace start ...args` and waits until it is ready. The result also has the node's `url`. */
export async function spawnNode(args = ['--port', '0', '--memory'], { deadlineMs = START_MS, ...options } = {}) {
  const node = spawnCli(['start', ...args], options);
  const [, url] = await node.waitFor('stdout', /(wss?:\/\/[^\s"]+)\n/, deadlineMs);
  return Object.assign(node, { url });
}

/** A loopback port that was free a moment ago, for programs that cannot pick their own. */
export async function freePort() {
  const listener = createServer().listen(0, '127.0.0.1');
  await once(listener, 'listening');
  const { port } = listener.address();
  await once(listener.close(), 'close');
  return port;
}
