import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { root, say, ScriptError, succeeds } from './shell.js';

/** Installs the packages of package-lock.json, unless they are there already. */
export async function installDependencies() {
  // npm writes this second lockfile as the last step of every install.
  const installed = lockedPackages('node_modules/.package-lock.json');
  const upToDate = Object.entries(lockedPackages('package-lock.json')).every(
    // The empty path is the project itself. An optional package that is absent is for another platform.
    ([path, { version, optional }]) =>
      path === '' || (installed[path] ? installed[path].version === version : optional),
  );
  if (upToDate) return;

  say('installing dependencies');
  // No dependency needs its install script. Leaving them out makes npm 11 do what npm 12 does.
  const options = ['--include=dev', '--ignore-scripts', '--no-audit', '--no-fund'];
  // The npm that runs this script passes its own flags on, as in `npm pack --dry-run`.
  if (!(await succeeds(['npm', 'ci', ...options, '--no-dry-run', '--no-global']))) {
    throw new ScriptError('the dependencies could not be installed: see what npm says above');
  }
}

/**
 * @param {string} lockfile
 * @returns {Record<string, { version: string, optional?: boolean }>}
 */
function lockedPackages(lockfile) {
  const path = join(root, lockfile);
  return existsSync(path) ? JSON.parse(readFileSync(path, 'utf8')).packages : {};
}
