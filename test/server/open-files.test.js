import assert from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { scrape } from '../stats/support.js';
import { connect } from '../support/nodes.js';
import { stopProcesses, TestProcess } from '../support/processes.js';
import { openRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';

const CLI = fileURLToPath(new URL('../../dist/server/cli/main.js', import.meta.url));

async function startUnder(limits) {
  const node = new TestProcess('prlimit', [`--nofile=${limits}`, CLI, 'start', '--port', '0', '--memory']);
  const [url] = await node.waitFor('stdout', /ws:\S+(?=\n)/);
  return Object.assign(node, { url });
}

/** What follows the line that names the core. */
const logUnder = async (limits) => (await (await startUnder(limits)).stop()).stderr.replace(/^.*Starting on.*\n/m, '');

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

  it('costs the node only new connections when it is reached, and fills no log @slow', async () => {
    const node = await startUnder('256:256');
    const client = await connect(node);
    const crowd = [];
    while (!node.stderr.includes('no file descriptor left')) {
      crowd.push(await openRaw(node));
      crowd.at(-1).send('Hello', {});
    }
    for (let more = 0; more < 200; more++) await (await openRaw(node)).closed();
    assert.equal(await client.records.set('doc', 1), 1);
    assert.ok(node.stderr.match(/no file descriptor left/g).length < 100);
    assert.equal((await fetch(`${node.url.replace(/^ws/, 'http')}/metrics`)).status, 500);

    for (const { socket } of crowd) socket.destroy();
    await until(async () => (await scrape(node).catch(() => {}))?.millrace_connections === 1);
    await connect(node);
  });
});
