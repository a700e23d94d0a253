import { createHash } from 'node:crypto';
import { linkSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { root, say } from './shell.js';

/** A file with the holder's process id. */
const lock = join(tmpdir(), `millrace-build-${createHash('sha256').update(root).digest('hex').slice(0, 16)}.pid`);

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
  if (errorCode(() => process.kill(Number(readFileSync(lock, 'utf8')), 0)) === 'ESRCH') rmSync(lock, { force: true });
  // A hard link makes the lock appear with its contents, and unlike a symbolic one needs no privilege on Windows.
  const draft = `${lock}.${process.pid}`;
  const failure = errorCode(() => {
    writeFileSync(draft, String(process.pid));
    linkSync(draft, lock);
  });
  errorCode(() => rmSync(draft));
  // Any other failure, such as a read-only disk, is no reason not to try the build.
  return failure !== 'EEXIST';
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
