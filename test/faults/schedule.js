import { SeededRandom } from './seeded-random.js';
import * as edgeFaults from './nemesis/edges.js';
import * as networkFaults from './nemesis/network.js';
import * as nodeFaults from './nemesis/nodes.js';
import * as redisFaults from './nemesis/redis.js';
import * as redisClusterFaults from './nemesis/redis-cluster.js';
import { Workload } from './workload/workload.js';
import { Cluster } from './cluster/cluster.js';
import { Round } from './round.js';

/** Each fault is a function that takes a `Round`, injects the fault, checks that it took effect, and heals it. */
export const FAULTS = { ...nodeFaults, ...redisFaults, ...edgeFaults, ...networkFaults, ...redisClusterFaults };

/** These faults need a Redis Cluster, so they cannot share a schedule with those that need one primary. */
export const needsRedisCluster = (fault) => Object.hasOwn(redisClusterFaults, fault);

/** Each scan, feed and subscription spans 16 slots of a Redis Cluster, so two cores carry fewer operations there. */
const STEP_MS = { onePrimary: 100, sharded: 250 };
const SHOWN_LOG_CHARACTERS = 1500;

/**
 * Starts a cluster and runs a round for each of the named `faults`, repeatedly and each time in a new order, until the
 * caller stops iterating. Yields each round's `fault` and `counts`, and the `cluster`. A failed round throws, with the
 * end of each host's log. The seed fixes every random choice, but not how processes interleave.
 */
export async function* runSchedule({ seed, faults, hasLongLivedHosts = false }) {
  const cluster = new Cluster();
  let workload;
  try {
    await cluster.start({
      isSharded: faults.some(needsRedisCluster),
      hasSentinels: faults.includes('failOver'),
      hasLongLivedHosts,
    });
    workload = new Workload(cluster.hosts, seed, cluster.sharded ? STEP_MS.sharded : STEP_MS.onePrimary);
    const order = new SeededRandom(seed, 'order');
    for (let number = 1; ;) {
      for (const fault of order.shuffle(faults)) {
        const round = new Round(cluster, workload, new SeededRandom(seed, number));
        const counts = await round.run(number, FAULTS[fault]).catch((cause) => {
          const logs = cluster.hosts.map(({ name, log }) => `The log of ${name}:\n${log.slice(-SHOWN_LOG_CHARACTERS)}`);
          throw new Error([`Seed ${seed}, round ${number}, ${fault}: ${cause.message}`, ...logs].join('\n'), { cause });
        });
        for (const host of cluster.hosts) host.clearLog();
        number++;
        yield { fault, counts, cluster };
      }
    }
  } finally {
    await Promise.all([workload?.stop(), cluster.stop()]);
  }
}
