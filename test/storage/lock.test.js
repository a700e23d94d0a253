import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { closeSync, cpSync, openSync } from 'node:fs';
import { join } from 'node:path';
import { lockDataFolder } from '../../dist/server/adapters/local/data-folder.js';
import { flockByProgram } from '../../dist/server/adapters/local/file-lock.js';
import { afterTest } from '../support/cleanup.js';
import { temporaryFolder } from '../support/folders.js';
import { runCli, spawnNode, stopProcesses, TestProcess } from '../support/processes.js';

const IN_USE = { code: 'UNAVAILABLE', message: /is in use by another/ };
const MODULE = new URL('../../dist/server/adapters/local/file-lock.js', import.meta.url);

/** Tries the lock as the portable core does, says how that went, and stays alive. */
const HOLDER = `
  import { openSync } from 'node:fs';
  import { flockByProgram } from '${MODULE}';
  const isLocked = await flockByProgram(openSync(process.argv[1], 'r')).catch(({ message }) => message);
  console.log(isLocked);
  process.stdin.resume();`;

async function spawnHolder(data, { wrapper = [], env } = {}) {
  const [program, ...args] = [...wrapper, process.execPath, '--input-type=module', '-e', HOLDER];
  const holder = new TestProcess(program, [...args, join(data, 'millrace-format')], { env });
  const [, outcome] = await holder.waitFor('stdout', /(.*)\n/);
  return Object.assign(holder, { outcome });
}

async function lock(data) {
  const folder = await lockDataFolder(data);
  afterTest(() => folder.release());
  return folder;
}

const store = () => temporaryFolder({ 'millrace-format': '2\n' });

describe("a data folder's lock", () => {
  afterEach(stopProcesses);

  it('goes to exactly one of those that make a folder at the same time, however long its path is', async () => {
    const data = join(temporaryFolder(), ...Array(4).fill('x'.repeat(200)));
    const outcomes = await Promise.allSettled(Array.from({ length: 8 }, () => lock(data)));
    const refusals = outcomes.flatMap(({ reason }) => reason ?? []);
    assert.equal(refusals.length, 7);
    for (const { message } of refusals) assert.match(message, IN_USE.message);
  });

  it('stays when its process copies the folder, or is refused the lock a second time', async () => {
    const data = store();
    await lock(data);
    cpSync(data, temporaryFolder(), { recursive: true });
    await assert.rejects(lock(data), IN_USE);
    assert.equal((await spawnHolder(data)).outcome, 'false');
  });

  it('holds between the native and the portable core in one process, in either order', async () => {
    const data = store();
    const fd = openSync(join(data, 'millrace-format'), 'r');
    const first = await lock(data);
    assert.equal(await flockByProgram(fd), false);
    await first.release();
    assert.equal(await flockByProgram(fd), true);
    await assert.rejects(lock(data), IN_USE);
    closeSync(fd);
    await lock(data);
  });

  it('ends with a portable process that is killed, and goes to one of those that follow it', async () => {
    const data = store();
    const first = await spawnHolder(data);
    await assert.rejects(lock(data), IN_USE);
    await first.stop('SIGKILL');
    const followers = await Promise.all([1, 2, 3].map(() => spawnHolder(data)));
    assert.deepEqual(followers.map(({ outcome }) => outcome).toSorted(), ['false', 'false', 'true']);
  });

  for (const [first, second] of [
    ['native', 'wasm'],
    ['wasm', 'native'],
  ]) {
    it(`keeps a node on the ${second} core out until one on the ${first} core is killed @slow`, async () => {
      const args = ['--port', '0', '--data', temporaryFolder()];
      const holder = await spawnNode(args, { env: { MILLRACE_CORE: first } });
      const env = { MILLRACE_CORE: second };
      assert.match((await runCli(['start', ...args], { env })).stderr, IN_USE.message);
      await holder.stop('SIGKILL');
      await spawnNode(args, { env });
    });
  }

  it('holds between containers, in which both processes have the same id', async function () {
    const wrapper = ['unshare', '--map-root-user', '--pid', '--net', '--mount', '--kill-child'];
    if (spawnSync(wrapper[0], [...wrapper.slice(1), 'true']).status !== 0) this.skip();
    const data = store();
    assert.equal((await spawnHolder(data, { wrapper })).outcome, 'true');
    assert.equal((await spawnHolder(data, { wrapper })).outcome, 'false');
    await assert.rejects(lock(data), IN_USE);
  });

  it('says what to install if the portable core finds no flock', async () => {
    const { outcome } = await spawnHolder(store(), { env: { PATH: temporaryFolder() } });
    assert.match(outcome, /"flock", which is not on PATH: install util-linux/);
  });
});
