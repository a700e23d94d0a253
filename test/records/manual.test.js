import assert from 'node:assert/strict';
import { codeBlocks } from '../support/docs.js';
import { startNode } from '../support/nodes.js';
import { runScript } from '../support/processes.js';

describe('the records page', () => {
  it('opens with an example that runs', async () => {
    const { port } = await startNode();
    const { stdout, stderr } = await runScript(codeBlocks('docs/records.md', 'js')[0].replaceAll('6020', port));
    assert.equal(stderr, '');
    assert.match(stdout, /\[ 'milk' ]\n\[ 'milk', 'bread' ]\n\[ 'bread' ]\nStored as version 3\n$/);
  });
});
