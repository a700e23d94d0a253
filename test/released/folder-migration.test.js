import assert from 'node:assert/strict';
import { closeSync, existsSync, openSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { flockByProgram } from '../../dist/server/adapters/local/file-lock.js';
import { range } from '../records/support.js';
import { changeFile, copyOf } from '../storage/damage.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { stopProcesses, TestProcess } from '../support/processes.js';
import { connectRaw } from '../support/raw-client.js';
import { current, needsReleased, released } from '../support/released.js';
import { until } from '../support/wait.js';

const CLI = fileURLToPath(new URL('../../dist/server/cli/main.js', import.meta.url));

const exportOf = async (build, data) => (await build.runCli(['export', '--data', data])).stdout;
const journalBytes = (data) =>
  readdirSync(data)
    .filter((name) => name.startsWith('journal-'))
    .reduce((sum, name) => sum + (statSync(join(data, name), { throwIfNoEntry: false })?.size ?? 0), 0);

/** Sends the first write of the client with `key`, or sends it again, and gives the version that it made. */
async function put(node, key, name, epoch) {
  const raw = await connectRaw(node, { key: key.padEnd(22, '_') });
  raw.send('Put', 1, name, 0, epoch, epoch > 1 ? 100 : 0, 0, 0, key);
  return (await raw.next('Ok'))[1];
}

describe('a data folder of format 1 @slow', () => {
  needsReleased();
  afterEach(stopProcesses);

  it('is migrated whole although the node is killed again and again, and is then refused by the release', async function () {
    this.timeout(90_000);
    const data = temporaryFolder();
    const old = await released.spawnNode(['--port', '0', '--data', data]);
    const { records } = await released.connect(old);
    for (const group of range(30)) {
      const valueOf = (index) => ({ group, text: 'x'.repeat(index === 0 ? 20_000 : 100) });
      await Promise.all(range(1000).map((index) => records.set(`n/${group}/${index}`, valueOf(index))));
    }
    for (const name of ['kept', 'deleted']) for (const key of ['ada', 'bo']) await put(old, key, name, 1);
    await records.delete('deleted');
    await old.stop();
    const exported = await exportOf(released, data);

    let interrupted = 0;
    for (const moreBytes of [0, 1, 500_000, 1_000_000]) {
      const goal = journalBytes(data) + moreBytes;
      const node = new TestProcess(process.execPath, [CLI, 'start', '--port', '0', '--data', data]);
      const isMigrating = () => existsSync(join(data, 'migration-in-progress'));
      await until(() => node.stdout.includes('ws:') || (isMigrating() && journalBytes(data) >= goal));
      await node.stop('SIGKILL');
      if (isMigrating()) interrupted++;
    }
    assert.ok(interrupted >= 2, 'the kills came too late');
    assert.match((await current.runCli(['check', '--data', data])).stderr, /no damage/);
    assert.match((await released.runCli(['export', '--data', data])).stderr, /has format 2/);

    assert.equal(await exportOf(current, data), exported);
    assert.deepEqual(readdirSync(data).toSorted(), ['data.mdb', 'lock.mdb', 'millrace-format']);
    const node = await current.startNode({ data });
    for (const name of ['kept', 'deleted']) {
      assert.deepEqual([await put(node, 'ada', name, 2), await put(node, 'bo', name, 2)], [1, 2]);
    }
  });

  it('is not touched while the release runs on it, and is refused to the release while a command reads it', async () => {
    const data = temporaryFolder();
    const old = await released.spawnNode(['--port', '0', '--data', data]);
    for (const command of [['start', '--port', '0'], ['export'], ['repair']]) {
      assert.match((await current.runCli([...command, '--data', data])).stderr, /is in use by another/);
    }
    const portable = await current.runCli(['export', '--data', data], { env: { MILLRACE_CORE: 'wasm' } });
    assert.match(portable.stderr, /is in use by another/);
    assert.equal(readFileSync(join(data, 'millrace-format'), 'utf8'), '1\n');

    const fd = openSync(join(data, 'millrace-format'), 'r');
    afterTest(() => closeSync(fd));
    assert.equal(await flockByProgram(fd), false);
    await old.stop('SIGKILL');
    assert.equal(await flockByProgram(fd), true);
    assert.match((await released.runCli(['export', '--data', data])).stderr, /is in use by another/);
  });

  it('is left to the release if it is damaged, and can be repaired', async () => {
    const original = temporaryFolder();
    const { records } = await released.connect(await released.startNode({ data: original }));
    for (const text of ['first', 'second', 'third']) await records.set(text, `the ${text} value`);
    const data = copyOf(original);
    changeFile(data, 'journal-1', (bytes) => void bytes.write('?', bytes.indexOf('second value')));
    await assert.rejects(current.startNode({ data }), /is damaged \(journal-1/);
    assert.equal(readFileSync(join(data, 'millrace-format'), 'utf8'), '1\n');

    assert.match((await current.runCli(['repair', '--data', data])).stdout, /"second" is lost/);
    const client = await current.connect(await current.startNode({ data }));
    assert.deepEqual(await client.records.list('*'), ['first', 'third']);
  });
});
