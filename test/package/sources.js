// The two things that a user can install from.
import { cpSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { ADDON, ADDON_STAMP } from '../../scripts/support/addon.js';
import { root } from '../../scripts/support/shell.js';
import { temporaryFolder } from '../support/folders.js';
import { run } from './toolchains.js';

export async function packTarball() {
  const folder = temporaryFolder();
  const { stdout } = await run(['npm', 'pack', '--silent', '--pack-destination', folder], { cwd: root });
  return join(folder, stdout.trim());
}

/**
 * The URL of a repository that holds the working tree. With `hasAddon` it also holds the compiled addon and its stamp, so
 * that the build in npm's clone finds that step done: compiling it for each npm would take longer than all other checks.
 */
export async function commitWorkingTree({ hasAddon = true } = {}) {
  const cwd = temporaryFolder();
  const { stdout } = await run(['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard'], { cwd: root });
  const files = stdout.split('\0').filter((file) => file !== '' && existsSync(join(root, file)));
  for (const file of hasAddon ? [...files, ADDON, ADDON_STAMP] : files) cpSync(join(root, file), join(cwd, file));

  const git = ['git', '-c', 'user.name=check', '-c', 'user.email=check@example.com', '-c', 'commit.gpgsign=false'];
  await run([...git, 'init'], { cwd });
  await run([...git, 'add', '--force', '.'], { cwd });
  await run([...git, 'commit', '--quiet', '--message', 'The working tree'], { cwd });
  return `git+${pathToFileURL(cwd)}`;
}

/** The tarball of `npm run pack:release`. */
export async function packRelease() {
  const { stdout } = await run([process.execPath, 'scripts/pack-release.js', temporaryFolder()], { cwd: root });
  return stdout.trim();
}
