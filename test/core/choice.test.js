import assert from 'node:assert/strict';
import { cpSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../../scripts/support/shell.js';
import { temporaryFolder } from '../support/folders.js';
import { connect } from '../support/nodes.js';
import { runCli, spawnNode, stopProcesses } from '../support/processes.js';

const PREBUILDS = `prebuilds/${process.platform}-${process.arch}`;
const START = ['--port', '0', '--memory'];

/** The command of a copy of the package, whose only binaries are `files`. */
function packageWith(files) {
  const folder = temporaryFolder(files);
  for (const part of ['dist', 'wasm', 'package.json'])
    cpSync(join(root, part), join(folder, part), { recursive: true });
  symlinkSync(join(root, 'node_modules'), join(folder, 'node_modules'));
  return join(folder, 'dist/server/cli/main.js');
}

/** Starts a node, sees that it works, and resolves with the first line of its log. */
async function firstLine(MILLRACE_CORE, program) {
  const node = await spawnNode(START, { env: { MILLRACE_CORE }, program });
  const client = await connect(node);
  assert.equal(await client.records.set('a', 1), 1);
  await client.close();
  return JSON.parse((await node.stop()).stderr.split('\n')[0]);
}

describe('the choice of a core @slow', () => {
  afterEach(stopProcesses);

  for (const [variable, core] of [
    ['', 'native'],
    ['native', 'native'],
    ['wasm', 'wasm'],
  ]) {
    it(`is ${core} for MILLRACE_CORE=${variable}, and is logged`, async () => {
      const line = await firstLine(variable);
      assert.deepEqual([line.core, line.level], [core, 30]);
    });
  }

  it('refuses any other value', async () => {
    const { code, stderr } = await runCli(['start', ...START], { env: { MILLRACE_CORE: 'portable' } });
    assert.notEqual(code, 0);
    assert.match(stderr, /^millrace: MILLRACE_CORE must be "native" or "wasm", not "portable"\n/);
  });

  for (const [when, files, level, reason] of [
    ['there is no binary', {}, 30, /no native core is built for .*npx millrace build/],
    ['the binary is for another C library', { [`${PREBUILDS}/millrace.napi.musl.node`]: '' }, 30, /no native core/],
    ['the binary does not load', { [`${PREBUILDS}/millrace.napi.node`]: '' }, 40, /does not load \(.*file too short/],
  ]) {
    it(`is the portable one, with the reason, if ${when}, unless the native one is required`, async () => {
      const program = packageWith(files);
      const line = await firstLine('', program);
      assert.deepEqual([line.core, line.level], ['wasm', level]);
      assert.match(line.msg, reason);

      const { code, stderr } = await runCli(['start', ...START], { env: { MILLRACE_CORE: 'native' }, program });
      assert.notEqual(code, 0);
      assert.match(stderr, reason);
    });
  }
});
