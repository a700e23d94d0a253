import { Cluster as Groups } from '../../../dist/server/adapters/redis/cluster.js';
import { historyShardOf, recordShardOf } from '../../../dist/server/adapters/shards.js';
import { parseConfig } from '../../../dist/server/config/config.js';
import { startRedisCluster } from '../../support/redis-cluster.js';
import { waitFor } from '../wait.js';

/** How long a server must be silent for the others to call it failed. */
const TIMEOUT_MS = 3000;
const SILENT_LOG = { warn() {}, info() {} };

const infoOf = async ({ client }, field) =>
  new RegExp(`^${field}:(.*)`, 'm').exec(await client.info('replication'))?.[1];

/**
 * A Redis Cluster of three primaries with a replica each. A replica takes over only during `failOver`, so a busy machine
 * cannot cause a failover, and an outage lasts for as long as a fault needs it to.
 */
export class ShardedRedis {
  /** The running servers, from test/support/redis-cluster.js. */
  deployment;
  #topics;
  #groups;

  /** `topics` is the nodes' option, which decides where names are kept. */
  async start(topics) {
    // By default a replica no longer stands for election once its primary has been silent for ten timeouts.
    const args = ['--cluster-replica-no-failover', 'yes', '--cluster-replica-validity-factor', '0'];
    this.deployment = await startRedisCluster({ replicas: 1, timeoutMs: TIMEOUT_MS, args });
    const config = parseConfig({ redis: this.deployment.url, topics });
    this.#topics = config.topics;
    this.#groups = await Groups.open(config.redis, config, SILENT_LOG);
  }

  async stop() {
    await this.deployment?.stop();
  }

  /** The slots that nodes use. */
  get slots() {
    return this.#groups.allGroups.map(({ bus }) => bus.slot.number);
  }

  /** The slot of a 'record', of the 'history' of a name, or of its other 'services', such as plain events and calls. */
  slotOf(kind, name) {
    if (kind === 'services') return this.#groups.serviceGroupOf(name).bus.slot.number;
    const shardOf = kind === 'record' ? recordShardOf : historyShardOf;
    return this.#groups.groupOf(shardOf(name, this.#topics)).bus.slot.number;
  }

  /** The slots that nodes use on `primary`, in the view of `asked`. */
  async slotsOn(primary, asked = primary) {
    const owners = await Promise.all(this.slots.map((slot) => this.deployment.ownerOf(slot, asked)));
    return this.slots.filter((_, at) => owners[at] === primary);
  }

  /** Resolves with the primary's replica, once that has every write so far. */
  async syncReplicaOf(primary) {
    const { servers } = this.deployment;
    const primaryPorts = await Promise.all(servers.map((server) => infoOf(server, 'master_port')));
    const replica = servers[primaryPorts.indexOf(String(primary.port))];
    const offset = await this.offsetOf(primary);
    await waitFor(
      'the replica has every write so far',
      async () => (await infoOf(replica, 'master_link_status')) === 'up' && (await this.offsetOf(replica)) >= offset,
    );
    return replica;
  }

  /** How many bytes of writes the server has made or received. */
  async offsetOf(server) {
    return Number(await infoOf(server, 'master_repl_offset'));
  }

  /** Lets the replica of a `failed` primary be elected. Resolves when every other server knows that it has `slot`. */
  async failOver(failed, replica, slot) {
    await replica.client.config('SET', 'cluster-replica-no-failover', 'no');
    for (const server of this.deployment.servers.filter((each) => each !== failed)) {
      const isPromoted = async () => (await this.deployment.ownerOf(slot, server)) === replica;
      await waitFor('the replica was promoted', isPromoted).catch(async (cause) => {
        const view = await server.client.cluster('NODES');
        throw new Error(`${cause.message}\n${view}\nThe replica's log:\n${replica.stdout.slice(-3000)}`, { cause });
      });
    }
    await replica.client.config('SET', 'cluster-replica-no-failover', 'yes');
  }

  /** Resolves when a former primary that is running again has become a replica, and no server calls it failed. */
  async waitForRejoin(former) {
    await waitFor('the old primary is a replica', async () => (await infoOf(former, 'master_link_status')) === 'up');
    for (const { client } of this.deployment.servers) {
      await waitFor('no server is called failed', async () => !(await client.cluster('NODES')).includes(',fail'));
    }
  }
}
