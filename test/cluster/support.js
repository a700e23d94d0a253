import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { startNode } from '../support/nodes.js';
import { spawnNode } from '../support/processes.js';
import { startProxy } from '../support/proxy.js';
import { startRedis } from '../support/redis.js';
import { needs } from '../support/system-tools.js';

export const range = (count) => [...Array(count).keys()];

/** 'ok', or the code of the error. */
export const outcomeOf = (promise) =>
  promise.then(
    () => 'ok',
    (error) => error.code,
  );

export const warningsOf = (node) => node.logs.filter(({ level }) => level === 40).map(({ msg }) => msg);
export const breaksOf = (node) => warningsOf(node).filter((text) => text.startsWith('Lost Redis'));

/** Call first in a `describe`. The result has the `port` and `url` of a Redis that its tests share. */
export function sharedRedis() {
  needs('redis-server');
  const shared = {};
  let redis;
  before(async () => {
    redis = await startRedis();
    Object.assign(shared, { port: redis.port, url: redis.url });
  });
  after(() => redis?.stop());
  return shared;
}

/** A Redis for one test. */
export async function ownRedis(options) {
  const redis = await startRedis(options);
  afterTest(() => redis.stop('SIGKILL'));
  return redis;
}

/** A Redis for one test that has an append-only file. `restart` kills it, and starts it again from that file. */
export async function redisWithLog() {
  const args = ['--appendonly', 'yes', '--dir', temporaryFolder()];
  let redis = await ownRedis({ args });
  const { port, url } = redis;
  async function restart() {
    await redis.stop('SIGKILL');
    redis = await ownRedis({ args, port });
  }
  return { port, url, restart };
}

/** How many bytes about records `work` adds to the append-only file of a `redisWithLog`. */
export async function loggedBytes(redis, work) {
  const [, dir] = await operate(redis).config('GET', 'dir');
  const read = () => readFileSync(join(dir, 'appendonlydir', 'appendonly.aof.1.incr.aof'), 'latin1');
  const before = read().length;
  await work();
  const commands = read()
    .slice(before)
    .split(/(?=\*\d+\r\n\$)/);
  return commands
    .filter((command) => /:(entry:|value:|writes:|changes:|(names|expiry|generations)\r)/.test(command))
    .join('').length;
}

/** An operator's connection to Redis. */
export function operate({ port }) {
  const operator = new Redis({ host: '127.0.0.1', port, protocol: 2 }).on('error', () => {});
  afterTest(() => operator.disconnect());
  return operator;
}

/** Whether this version of Redis refuses SSUBSCRIBE while it is full. */
export async function refusesSubscriptions(redis) {
  const [[, , flags]] = await operate(redis).command('INFO', 'ssubscribe');
  return flags.includes('denyoom');
}

/** A new cluster on `redis`, which has no nodes yet. */
export function clusterOn(redis, options = {}) {
  const prefix = randomUUID();
  const start = (more) => startNode({ redis: redis.url, prefix, ...options, ...more });
  return {
    prefix,
    start,
    startMany: (count) => Promise.all(range(count).map(() => start())),

    /** A node that reaches Redis through `proxy`, which a test can stall or cut. */
    async startBehindProxy(more) {
      const proxy = await startProxy(redis);
      return Object.assign(await start({ redis: proxy.url, ...more }), { proxy });
    },

    /** A node in a process of its own, which gets no `options`. */
    async spawn(...flags) {
      const node = await spawnNode(['--port', '0', '--redis', redis.url, '--prefix', prefix, ...flags]);
      afterTest(() => node.stop('SIGKILL'));
      return node;
    },
  };
}

/** Declares a test for each entry of `scenarios`, and runs them all at once, for those that mostly wait out a lease. */
export function sideBySide(scenarios) {
  let results;
  before('run the scenarios', async function () {
    this.timeout(60_000);
    results = await Promise.allSettled(Object.values(scenarios).map((scenario) => scenario()));
  });
  for (const [index, title] of Object.keys(scenarios).entries()) {
    it(title, () => {
      if (results[index].status === 'rejected') throw results[index].reason;
    });
  }
}
