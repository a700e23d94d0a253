// The third-party packages that a node is tested with. They are large, so they are installed on first use, into build/.
import assert from 'node:assert/strict';
import { cpSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { exclusively } from '../../scripts/support/build-lock.js';
import { root, say, succeeds } from '../../scripts/support/shell.js';
import { buildIfStale } from '../../scripts/support/staleness.js';

const FOLDER = 'build/third-party';

export const requireThirdParty = createRequire(join(root, FOLDER, 'package.json'));

/** Call first in a `describe` that uses Express, Vue, wscat or uWebSockets.js. */
export function needsThirdParty() {
  before('install the third-party packages', function () {
    this.timeout(10 * 60_000);
    return installThirdParty();
  });
}

export function installThirdParty() {
  const step = { inputs: ['test/transports/third-party'], output: `${FOLDER}/node_modules`, stamp: `${FOLDER}/.stamp` };
  return exclusively(() => buildIfStale(step, install));
}

async function install() {
  say(`installing Express, Vue, wscat and uWebSockets.js into ${FOLDER}`);
  cpSync(join(root, 'test/transports/third-party'), join(root, FOLDER), { recursive: true });
  const flags = ['--ignore-scripts', '--omit=optional', '--prefer-offline', '--no-audit', '--no-fund'];
  assert.ok(await succeeds(['npm', 'ci', `--prefix=${FOLDER}`, ...flags]), 'npm could not install them');
}

/** Like `needsThirdParty`, and skips the suite on a Node for which the tested uWebSockets.js has no binary. */
export function needsUws() {
  before('find uWebSockets.js', function () {
    if (process.versions.node.startsWith('20.')) return;
    say('the tests of uWebSockets.js need Node 20, so they are skipped');
    this.skip();
  });
  needsThirdParty();
}

export function loadUws() {
  const uws = requireThirdParty('uWebSockets.js');
  assert.match(String(uws.App), /\[native code\]/, 'The JavaScript stand-in for uWebSockets.js has loaded');
  return uws;
}
