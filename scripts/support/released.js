// Builds the last release from git history, for the tests and benchmarks that compare it with the working tree.
import { spawnSync } from 'node:child_process';
import { cpSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ADDON, ADDON_STAMP } from './addon.js';
import { exclusively } from './build-lock.js';
import { root, say, ScriptError, succeeds } from './shell.js';
import { buildIfStale } from './staleness.js';

export const RELEASED_COMMIT = '79a439907da91016a1b2425f8c9de74c976006ce';
export const RELEASED_FOLDER = 'build/released';

const SHORT_COMMIT = RELEASED_COMMIT.slice(0, 7);
const COMMIT_FILE = `${RELEASED_FOLDER}/.commit`;

/** The released commit cannot be read from this copy of the repository. */
export class MissingHistory extends ScriptError {}

/** Builds the released commit in `RELEASED_FOLDER`, unless that is done. Several processes may call this at once. */
export function buildReleased() {
  const step = {
    // The lockfile is an input because the release may be using the working tree's packages.
    inputs: ['scripts/support/released.js', 'package-lock.json'],
    output: COMMIT_FILE,
    stamp: `${RELEASED_FOLDER}/.stamp`,
  };
  return exclusively(() => buildIfStale(step, build));
}

async function build() {
  if (spawnSync('git', ['cat-file', '-e', `${RELEASED_COMMIT}^{commit}`], { cwd: root }).status !== 0) {
    throw new MissingHistory(
      `the released commit ${SHORT_COMMIT} is not in this repository's git history. ` +
        'Use a full clone, or run "git fetch --unshallow" in a shallow one',
    );
  }
  say(`building the released commit ${SHORT_COMMIT} in ${RELEASED_FOLDER}`);
  const folder = join(root, RELEASED_FOLDER);
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const archive = join(folder, 'source.tar');
  await run(['git', 'archive', '--output', archive, RELEASED_COMMIT]);
  await run(['tar', '-x', '-f', archive, '-C', folder]);
  rmSync(archive);

  shareUnchangedParts(folder);
  await run([process.execPath, join(folder, 'scripts/prepare.js')]);
  writeFileSync(join(root, COMMIT_FILE), SHORT_COMMIT);
}

/**
 * Saves the release from installing the same packages and compiling the same addon as the working tree.
 * @param {string} folder
 */
function shareUnchangedParts(folder) {
  const [ours, theirs] = [root, folder].map((each) => readFileSync(join(each, 'package-lock.json'), 'utf8'));
  // Unlike a symbolic link, a junction needs no privilege on Windows. Other systems ignore the type.
  if (ours === theirs) symlinkSync('../../node_modules', join(folder, 'node_modules'), 'junction');
  // The stamp is a hash of the addon's sources. The release's build compiles its own addon if its sources differ.
  for (const file of [ADDON, ADDON_STAMP]) {
    if (existsSync(join(root, file))) cpSync(join(root, file), join(folder, file));
  }
}

/** @param {string[]} command */
async function run(command) {
  if (!(await succeeds(command))) throw new ScriptError('the released commit could not be built: see the errors above');
}
