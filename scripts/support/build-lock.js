import { createHash } from 'node:crypto';
import { readlinkSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { root, say } from './shell.js';

/** A symbolic link to the holder's process id: one atomic call both makes it and fills it. */
const lock = join(tmpdir(), `millrace-build-${createHash('sha256').update(root).digest('hex').slice(0, 16)}`);

/**
 * Runs `build` while no other build of this clone does, as when `npm start` and `npm test` begin in two terminals.
 * @param {() => Promise<void>} build
 */
export async function exclusively(build) {
  if (!acquire()) {
    say(`waiting for the build that holds ${lock}`);
    while (!acquire()) await sleep(100);
  }
  try {
    await build();
  } finally {
    rmSync(lock, { force: true });
  }
}

function acquire() {
  if (errorCode(() => process.kill(Number(readlinkSync(lock)), 0)) === 'ESRCH') rmSync(lock, { force: true });
  // Any other failure, such as a read-only disk, is no reason not to try the build.
  return errorCode(() => symlinkSync(String(process.pid), lock)) !== 'EEXIST';
}

/** @param {() => unknown} action */
function errorCode(action) {
  try {
    action();
    return undefined;
  } catch (error) {
    return /** @type {NodeJS.ErrnoException} */ (error).code;
  }
}
