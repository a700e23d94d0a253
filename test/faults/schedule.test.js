import assert from 'node:assert/strict';
import { SEED } from '../support/random.js';
import { needs } from '../support/system-tools.js';
import { FAULTS, needsRedisCluster, runSchedule } from './schedule.js';

/** Each schedule has its own cluster. The schedules run concurrently, because most of a round is waiting. */
const SCHEDULES = [
  {
    killNode: 'a node is killed',
    freezeNode: 'a node is frozen past its lease, and resumed',
    silenceEdgeLink: "an edge's link to its origin stays open and goes silent",
    restartNodesInTurn: 'all nodes are restarted in turn',
  },
  {
    silenceRedisConnection: "a node's connection to Redis stays open and goes silent",
    overflowRedisOutputBuffer: 'Redis drops a node for falling behind',
    killOrigin: "an edge's origin is killed",
    killNodeDuringOutage: 'a node is killed while Redis is away for longer than writes wait',
  },
  {
    cutConnectionsOften: 'connections are cut in quick succession',
    killEdge: 'an edge is killed',
    flushRedis: 'Redis is flushed',
    restartRedis: 'Redis is restarted with its append-only file',
    restartRedisEmpty: 'Redis is restarted without its data',
    failOver: 'Sentinel promotes a replica that is behind',
  },
];

const ON_REDIS_CLUSTER = {
  reshard: 'busy slots move, and some moves pause halfway',
  killPrimary: 'a primary is killed, and its replica is behind',
  freezePrimary: 'a primary is frozen until its replica has taken over',
  addPrimary: 'a primary is added, given slots and removed',
};

/** Runs `schedules` at the same time, and reports each fault as a test. */
function testFaults(schedules) {
  needs('redis-server');
  /** For each fault, the counts of its round, or the error that ended its schedule. */
  const results = new Map();

  async function runOnce(faults) {
    const left = new Set(faults);
    try {
      for await (const { fault, counts } of runSchedule({ seed: SEED, faults })) {
        results.set(fault, counts);
        left.delete(fault);
        if (left.size === 0) break;
      }
    } catch (error) {
      if (left.size === 0) throw error;
      for (const fault of left) results.set(fault, error);
    }
  }

  before('run the schedules', async function () {
    this.timeout(600_000);
    await Promise.all(schedules.map((titles) => runOnce(Object.keys(titles))));
  });

  for (const [fault, title] of schedules.flatMap(Object.entries)) {
    it(`when ${title}`, () => {
      const result = results.get(fault);
      if (result instanceof Error) throw result;
      for (const kind of ['writes', 'events', 'deliveries', 'calls', 'changes', 'storedWrites'])
        assert.ok(result[kind] >= 12, `Too few ${kind}`);
      if (needsRedisCluster(fault)) assert.ok(result.spared >= 12, 'Too few operations on the slots that stayed up');
    });
  }
}

describe('a cluster under load keeps its guarantees @slow', () => testFaults(SCHEDULES));

describe('a cluster on Redis Cluster under load keeps its guarantees @slow', () => testFaults([ON_REDIS_CLUSTER]));

describe('the schedules of faults', () => {
  it('have each fault once', () => {
    assert.deepEqual([...SCHEDULES, ON_REDIS_CLUSTER].flatMap(Object.keys).sort(), Object.keys(FAULTS).sort());
  });
});
