import { openLocalBackbone } from '../../dist/server/backbone/local/local-backbone.js';
import { parseConfig } from '../../dist/server/config/config.js';
import { createLog } from '../../dist/server/support/log.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { eventsContract } from './events-contract.js';
import { recordsContract } from './records-contract.js';

async function open(data) {
  const config = parseConfig({ data, log: { level: 'silent' } });
  const backbone = await openLocalBackbone(config, createLog(config.log));
  afterTest(() => backbone.close());
  return [backbone, backbone];
}

describe('the local backbone in memory', () => {
  eventsContract(() => open(false));
  recordsContract(() => open(false));
});

describe('the local backbone with a data folder', () => {
  recordsContract(() => open(temporaryFolder()));
});
