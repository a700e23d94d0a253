import { randomUUID } from 'node:crypto';
import { openAdapter } from '../../dist/server/node/node.js';
import { parseConfig } from '../../dist/server/config/config.js';
import { createLog } from '../../dist/server/support/log.js';
import { afterTest } from '../support/cleanup.js';
import { startRedis } from '../support/redis.js';
import { startRedisCluster } from '../support/redis-cluster.js';
import { needs } from '../support/system-tools.js';
import { eventsContract } from './events-contract.js';
import { historyContract } from './history-contract.js';
import { listenContract } from './listen-contract.js';
import { presenceContract } from './presence-contract.js';
import { recordsContract } from './records-contract.js';
import { revocationsContract } from './revocations-contract.js';
import { rpcContract } from './rpc-contract.js';

describe('the Redis adapter', () => {
  describe('on one primary', () => allContracts(startRedis));
  describe('on Redis Cluster', () => allContracts(startRedisCluster));
});

function allContracts(start) {
  needs('redis-server');
  let redis;
  before(async () => (redis = await start()));
  after(() => redis?.stop());

  function open(options = {}) {
    const config = parseConfig({ redis: redis.url, prefix: randomUUID(), log: { level: 'silent' }, ...options });
    const openOne = async () => {
      const adapter = await openAdapter(config, createLog(config.log));
      afterTest(() => adapter.close());
      return adapter;
    };
    return Promise.all([openOne(), openOne()]);
  }

  eventsContract(open);
  recordsContract(open);
  historyContract(open);
  rpcContract(open);
  presenceContract(open);
  listenContract(open);
  describe('revocations', () =>
    revocationsContract(() => open(), { nodes: 2, isOrderedByUser: start === startRedisCluster }));
}
