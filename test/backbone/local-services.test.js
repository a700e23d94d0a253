import { openLocalBackbone } from '../../dist/server/backbone/local/local-backbone.js';
import { parseConfig } from '../../dist/server/config/config.js';
import { createLog } from '../../dist/server/support/log.js';
import { afterTest } from '../support/cleanup.js';
import { listenContract } from './listen-contract.js';
import { presenceContract } from './presence-contract.js';
import { rpcContract } from './rpc-contract.js';

async function open() {
  const config = parseConfig({ data: false, log: { level: 'silent' } });
  const backbone = await openLocalBackbone(config, createLog(config.log));
  afterTest(() => backbone.close());
  return [backbone, backbone];
}

describe('the local backbone', () => {
  rpcContract(open);
  presenceContract(open);
  listenContract(open);
});
