import assert from 'node:assert/strict';
import { root } from '../../scripts/support/shell.js';
import { startNode } from '../support/nodes.js';
import { TestProcess } from '../support/processes.js';

const PROGRAM = `
  const { createClient } = require('millrace/client');
  const client = createClient(process.argv[1]);
  client.records.set('doc', 1).then(async (version) => {
    const isSameCopy = createClient === (await import('millrace/client')).createClient;
    console.log(version, typeof require('millrace/react').useRecord, isSameCopy);
    await client.close();
  });`;

describe('require of the client and the hooks @slow', () => {
  for (const [where, flags, isSameCopy] of [
    ['gives the ES module where it can load one', [], true],
    ['works where it cannot, as in Jest and on Node 22.11', ['--no-experimental-require-module'], false],
  ]) {
    it(where, async () => {
      const { url } = await startNode();
      const { stdout, stderr } = await new TestProcess(process.execPath, [...flags, '-e', PROGRAM, url], { cwd: root })
        .ended;
      assert.equal(stdout, `1 function ${isSameCopy}\n`, stderr);
    });
  }
});
