import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporaryFolder } from '../../support/folders.js';
import { spawnNode } from '../../support/processes.js';

const SETTINGS = {
  // Clients leave a frozen node well before its lease ends.
  heartbeatMs: 2000,
  // History reaches over any round, so whatever a subscriber lacks is lost.
  topics: [{ match: 'kept/**', history: { size: 10_000, ttl: 300_000 } }],
};
const ERROR_LEVEL = /^\{"level":(50|60|"error"|"fatal")/;

/** A node or an edge: a `millrace start` that keeps its URL when it is started again. */
export class Host {
  url;
  #config;
  #process;

  /** `links` are the proxies through which it reaches Redis or its origins, and `options` point to them. */
  constructor(name, links, options) {
    this.name = name;
    this.links = links;
    const folder = temporaryFolder({ 'config.mjs': `export default ${JSON.stringify({ ...SETTINGS, ...options })};` });
    this.#config = join(folder, 'config.mjs');
  }

  async start() {
    const port = this.url ? new URL(this.url).port : '0';
    this.#process = await spawnNode(['--config', this.#config, '--port', port]);
    this.url = this.#process.url;
  }

  /** Resolves with the exit's `code` and `signal`. */
  async stop(signal) {
    return this.#process?.stop(signal);
  }

  signal(signal) {
    this.#process.child.kill(signal);
  }

  /** Calls a method of every link, such as 'stall'. */
  spoilLinks(method, direction) {
    for (const link of this.links) link[method](direction);
  }

  /** Connections that lost bytes cannot go on, so they are cut. */
  mendLinks() {
    this.spoilLinks('cut');
    this.spoilLinks('restore');
  }

  /** What the present process has logged since `forgetLog`. */
  get log() {
    return this.#process?.stderr ?? '';
  }

  /** Whether the log shows a break with Redis, and its end. */
  get hasRejoined() {
    return /Lost Redis[^]*Redis is back/.test(this.log);
  }

  forgetLog() {
    this.#process.stderr = '';
  }

  /** Errors in the log, and an exit that nobody asked for. */
  get complaints() {
    const { exitCode, signalCode } = this.#process.child;
    const errors = this.log.split('\n').filter((line) => ERROR_LEVEL.test(line));
    if (exitCode !== null || signalCode !== null) errors.push(`ended with ${signalCode ?? exitCode}`);
    return errors.map((error) => `${this.name}: ${error}`);
  }

  get residentBytes() {
    return 1024 * /VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${this.#process.child.pid}/status`, 'utf8'))[1];
  }
}
