import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { stopProcesses, TestProcess } from '../support/processes.js';

const CLI = fileURLToPath(new URL('../../dist/server/cli/main.js', import.meta.url));

async function logUnder(limits) {
  const node = new TestProcess('prlimit', [`--nofile=${limits}`, CLI, 'start', '--port', '0', '--memory']);
  await node.waitFor('stdout', /listening/);
  return (await node.stop()).stderr;
}

describe('the limit on open files', () => {
  afterEach(stopProcesses);

  it('is warned of when it is low', async () => {
    const { level, msg } = JSON.parse(await logUnder('1024:4096'));
    assert.equal(level, 40);
    assert.match(msg, /only 4096 files.*LimitNOFILE/);
  });

  it('is not, when Node can raise it far enough', async () => {
    assert.equal(await logUnder('1024:10000'), '');
  });
});
