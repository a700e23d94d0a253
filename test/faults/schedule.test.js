import assert from 'node:assert/strict';
import { SEED } from '../support/random.js';
import { needs } from '../support/system-tools.js';
import { FAULTS, runSchedule } from './schedule.js';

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

describe('a cluster under load keeps its guarantees @slow', () => {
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
    await Promise.all(SCHEDULES.map((titles) => runOnce(Object.keys(titles))));
  });

  const titles = Object.assign({}, ...SCHEDULES);
  for (const fault of Object.keys(FAULTS)) {
    it(`when ${titles[fault] ?? fault}`, () => {
      const result = results.get(fault);
      if (result instanceof Error) throw result;
      assert.ok(result, 'The fault is in no schedule');
      for (const kind of ['writes', 'events', 'deliveries', 'calls', 'changes', 'storedWrites'])
        assert.ok(result[kind] >= 12, `Too few ${kind}`);
    });
  }
});
