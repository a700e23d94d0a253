import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Redis } from 'ioredis';
import { freePort } from './processes.js';
import { startRedis } from './redis.js';
import { until } from './wait.js';

const SLOTS = 16_384;
const EPOCH_COLUMN = 6;
const SETTINGS = {
  'cluster-enabled': 'yes',
  // Otherwise all slots are refused while one has no primary.
  'cluster-require-full-coverage': 'no',
  'cluster-allow-replica-migration': 'no',
  'repl-diskless-sync-delay': '0',
};

/**
 * Starts an empty Redis Cluster on loopback, whose primaries have equal ranges of slots and `replicas` replicas each. A
 * server that is silent for `timeoutMs` is replaced. The suite calls `needs('redis-server')`, and stops the cluster.
 */
export async function startRedisCluster({ primaries = 3, replicas = 0, timeoutMs = 15_000, args = [] } = {}) {
  const cluster = new RedisCluster([...args, '--cluster-node-timeout', String(timeoutMs)]);
  try {
    await cluster.form(primaries, replicas);
    return cluster;
  } catch (error) {
    await cluster.stop();
    throw error;
  }
}

/**
 * A primary that takes a slot claims it with an epoch above all that it knows. If it has yet to hear of the former owner's
 * latest epoch, a late message from that one takes the slot back, and each then names the other as the owner for good.
 */
async function knowEachOthersEpochs(primaries) {
  const views = await Promise.all(
    primaries.map(async ({ client }) => {
      const rows = (await client.cluster('NODES')).split('\n').map((line) => line.split(' '));
      return primaries.map(({ id }) => rows.find(([rowId]) => rowId === id)?.[EPOCH_COLUMN]);
    }),
  );
  return new Set(views.map(String)).size === 1 && new Set(views[0]).size === primaries.length;
}

class RedisCluster {
  /** The first primaries, and then their replicas. Each is a `TestProcess` with `port`, `url`, `id` and a `client`. */
  servers = [];
  #args;
  #folder = mkdtempSync(join(tmpdir(), 'millrace-redis-'));

  constructor(args) {
    this.#args = args;
  }

  get url() {
    return this.servers[0].url;
  }

  get port() {
    return this.servers[0].port;
  }

  async form(primaries, replicas) {
    const servers = [];
    for (let count = primaries * (1 + replicas); count > 0; count--) servers.push(await this.#startServer());
    for (const [index, { client }] of servers.entries()) {
      const [first, end] = [index, index + 1].map((share) => Math.round((share * SLOTS) / primaries));
      await client.cluster('SET-CONFIG-EPOCH', index + 1);
      if (index < primaries) await client.cluster('ADDSLOTSRANGE', first, end - 1);
    }
    for (const server of servers) await this.#introduce(server);
    await this.#untilAll((info) => info.includes(`cluster_known_nodes:${servers.length}\r`));
    for (const [index, { client }] of servers.slice(primaries).entries()) {
      await until(() => client.cluster('REPLICATE', servers[index % primaries].id).catch(() => false));
      await until(async () => (await client.info('replication')).includes('master_link_status:up'));
    }
    await this.#untilAll((info) => info.includes('cluster_state:ok') && info.includes(`cluster_slots_ok:${SLOTS}`));
  }

  /** Adds a primary that has no slots. */
  async addPrimary() {
    const server = await this.#startServer();
    await this.#introduce(server);
    await this.#untilAll((info) => info.includes('cluster_state:ok') && info.includes(`cluster_slots_ok:${SLOTS}`));
    for (const { client } of this.#running())
      await until(async () => (await client.cluster('NODES')).includes(server.id));
    return server;
  }

  /** Removes a primary that has no slots. */
  async removePrimary(server) {
    this.servers.splice(this.servers.indexOf(server), 1);
    server.client.disconnect();
    await server.stop('SIGKILL');
    for (const { client } of this.#running()) await client.cluster('FORGET', server.id);
  }

  /** Starts a server that has ended again, with its identity and ports but no data. It takes its place in `servers`. */
  async restart(server) {
    server.client.disconnect();
    return (this.servers[this.servers.indexOf(server)] = await this.#spawn(server));
  }

  slotOf(key) {
    return this.#running()[0].client.cluster('KEYSLOT', key);
  }

  /** The primary that has the slot, if any, in the view of `asked`. */
  async ownerOf(slot, asked = this.#running()[0]) {
    const ranges = await asked.client.cluster('SLOTS');
    const port = ranges.find(([first, last]) => first <= slot && slot <= last)?.[2][1];
    return this.servers.find((server) => server.port === port);
  }

  /** Moves a slot as `redis-cli --cluster reshard` does: to the server `to`, or else to some other primary. */
  async moveSlot(slot, to) {
    await (await this.beginMove(slot, to)).finish();
  }

  /** Begins `moveSlot`, and pauses it once half of the keys have moved. */
  async beginMove(slot, to) {
    const from = await this.ownerOf(slot);
    const primaries = await this.#primaries();
    await until(() => knowEachOthersEpochs(primaries));
    to ??= primaries[(primaries.indexOf(from) + 1) % primaries.length];
    await to.client.cluster('SETSLOT', slot, 'IMPORTING', from.id);
    await from.client.cluster('SETSLOT', slot, 'MIGRATING', to.id);
    async function moveKeys(count) {
      const keys = await from.client.callBuffer('CLUSTER', 'GETKEYSINSLOT', slot, count);
      if (keys.length > 0) await from.client.call('MIGRATE', '127.0.0.1', to.port, '', 0, 5000, 'KEYS', ...keys);
      return keys.length > 0;
    }
    await moveKeys(Math.ceil((await from.client.cluster('COUNTKEYSINSLOT', slot)) / 2));
    async function finish() {
      while (await moveKeys(1000));
      for (const { client } of new Set([to, from, ...primaries])) await client.cluster('SETSLOT', slot, 'NODE', to.id);
    }
    return { from, to, finish };
  }

  async stop() {
    for (const { client } of this.servers) client.disconnect();
    await Promise.all(this.servers.map((server) => server.stop('SIGKILL')));
    rmSync(this.#folder, { recursive: true });
  }

  async #startServer() {
    const server = await this.#spawn({ dir: mkdtempSync(join(this.#folder, 'server-')), busPort: await freePort() });
    this.servers.push(server);
    return server;
  }

  async #spawn({ dir, port, busPort }) {
    const settings = Object.entries({ ...SETTINGS, dir, 'cluster-port': String(busPort) });
    const server = await startRedis({
      port,
      args: [...settings.flatMap(([name, value]) => [`--${name}`, value]), ...this.#args],
    });
    const client = new Redis({ host: '127.0.0.1', port: server.port, protocol: 2, retryStrategy: null });
    client.on('error', () => {});
    return Object.assign(server, { dir, busPort, client, id: await client.cluster('MYID') });
  }

  /** Meeting each server is faster than waiting for gossip. */
  async #introduce(server) {
    for (const { port, busPort } of this.#running().slice(0, this.#running().indexOf(server))) {
      await server.client.cluster('MEET', '127.0.0.1', port, busPort);
    }
  }

  #running() {
    return this.servers.filter(({ client }) => client.status !== 'end');
  }

  async #primaries() {
    const running = this.#running();
    const roles = await Promise.all(running.map(({ client }) => client.role()));
    return running.filter((_, index) => roles[index][0] === 'master');
  }

  async #untilAll(isReady) {
    for (const { client } of this.#running()) await until(async () => isReady(await client.cluster('INFO')));
  }
}
