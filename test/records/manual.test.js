import assert from 'node:assert/strict';
import { codeBlocks } from '../support/docs.js';
import { startNode } from '../support/nodes.js';
import { runScript } from '../support/processes.js';

describe('the records page', () => {
  it('opens with an example that runs', async () => {
    const { url } = await startNode();
    const { stdout, stderr } = await runScript(
      codeBlocks('docs/records.md', 'js')[0].replaceAll('ws://localhost:6020', url),
    );
    assert.equal(stderr, '');
    assert.match(stdout, /\[ 'milk' ]\n\[ 'milk', 'bread' ]\n\[ 'bread' ]\nStored as version 3\n$/);
  });
});
