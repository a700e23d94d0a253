import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryFolder } from '../../support/folders.js';
import { spawnNode } from '../../support/processes.js';
import { WAIT_TIMEOUT_MS } from '../wait.js';

/** Long enough for any round, so an event that a subscriber lacks has been lost. */
const history = { size: 10_000, ttl: 300_000 };
const changes = { size: 10_000 };

const SETTINGS = {
  // Clients leave a frozen node well before its lease ends.
  heartbeatMs: 2000,
  topics: [
    { match: 'with-history/**', history },
    { match: ['records/**', 'bank/**'], changes },
  ],
};

/** On Redis Cluster a transaction's records must share a partition. One for each sender spreads history too. */
export const PARTITIONED_TOPICS = [
  { match: 'with-history/**', history, partition: 3 },
  { match: 'records/**', changes },
  { match: 'bank/**', changes, partition: 2 },
  { match: 'on-call/**', partition: 2 },
];
const ERROR_LEVEL = /^\{"level":(50|60|"error"|"fatal")/;

/** A node or an edge: a `millrace start` that keeps its URL when it is started again. */
export class Host {
  url;
  #config;
  #process;

  /** The host reaches Redis or its origins through `proxies`, and the addresses in `options` point to those proxies. */
  constructor(name, proxies, options) {
    this.name = name;
    this.proxies = proxies;
    const config = `import { RULES } from '${new URL('../workload/write-rule.js', import.meta.url).href}';
      export default { ...${JSON.stringify({ ...SETTINGS, ...options })}, rules: RULES };`;
    const folder = temporaryFolder({ 'config.mjs': config });
    this.#config = join(folder, 'config.mjs');
  }

  async start() {
    const port = this.url ? new URL(this.url).port : '0';
    this.#process = await spawnNode(['--config', this.#config, '--port', port], { deadlineMs: WAIT_TIMEOUT_MS });
    this.url = this.#process.url;
  }

  /** Resolves with the exit's `code` and `signal`. */
  async stop(signal) {
    return this.#process?.stop(signal);
  }

  signal(signal) {
    this.#process.child.kill(signal);
  }

  /** Calls one method of every proxy, such as 'stall'. */
  applyToProxies(method, direction) {
    for (const proxy of this.proxies) proxy[method](direction);
  }

  /** Ends all network faults. A connection that lost bytes cannot continue, so every connection is cut first. */
  healNetwork() {
    this.applyToProxies('cut');
    this.applyToProxies('restore');
  }

  /** What the current process has logged since `clearLog`. */
  get log() {
    return this.#process?.stderr ?? '';
  }

  /** Whether the log shows that the node lost Redis and then reconnected. */
  get hasReconnected() {
    return /Lost Redis[^]*Redis is back/.test(this.log);
  }

  clearLog() {
    this.#process.stderr = '';
  }

  /** The errors in the log, and the exit of the process if it has ended. */
  get errors() {
    const { exitCode, signalCode } = this.#process.child;
    const errors = this.log.split('\n').filter((line) => ERROR_LEVEL.test(line));
    if (exitCode !== null || signalCode !== null) errors.push(`ended with ${signalCode ?? exitCode}`);
    return errors.map((error) => `${this.name}: ${error}`);
  }

  get residentBytes() {
    return 1024 * /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${this.#process.child.pid}/status`, 'utf8'))[1];
  }
}
