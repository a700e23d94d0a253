// An exclusive lock on a file, held by the kernel for one open descriptor. It names no process, so it holds between
// containers and within one process, and it ends when the descriptor is closed or its process dies. Node has no call for
// it, so each system's own way is used. All but that of Windows take the `flock` that released nodes take.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, constants, openSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { getSystemErrorName } from 'node:util';
import { loadAddon } from '../../core/choice.ts';

const O_EXLOCK = { flags: 0x20 | constants.O_NONBLOCK, codeIfHeld: 'EAGAIN' };
/** The systems on which `open` can take the lock. Node passes these flags on, but has no names for them. */
const LOCKING_OPEN: Partial<Record<NodeJS.Platform, typeof O_EXLOCK>> = {
  darwin: O_EXLOCK,
  freebsd: O_EXLOCK,
  netbsd: O_EXLOCK,
  openbsd: O_EXLOCK,
  // libuv's UV_FS_O_EXLOCK. Nothing else can open the file meanwhile, not even this process.
  win32: { flags: 0x1000_0000, codeIfHeld: 'EBUSY' },
};

/** Opens a file with `flags` and locks it, without waiting. Resolves to the descriptor, or to nothing if it is held. */
export async function openLocked(path: string, flags: number): Promise<number | undefined> {
  const lockingOpen = LOCKING_OPEN[process.platform];
  let fd: number;
  try {
    fd = openSync(path, flags | (lockingOpen?.flags ?? 0));
  } catch (error) {
    if (lockingOpen && (error as NodeJS.ErrnoException).code === lockingOpen.codeIfHeld) return undefined;
    throw error;
  }
  let isLocked = false;
  try {
    isLocked = lockingOpen !== undefined || (await flock(fd));
    return isLocked ? fd : undefined;
  } finally {
    if (!isLocked) closeSync(fd);
  }
}

async function flock(fd: number): Promise<boolean> {
  const status = loadAddon()?.lockFile(fd);
  if (status === undefined) return flockByProgram(fd);
  if (status === 0) return true;
  const reason = getSystemErrorName(status);
  if (reason !== 'EAGAIN') throw unsupported(reason);
  return false;
}

/**
 * Has `flock` of util-linux or BusyBox lock a copy of the descriptor. All copies share one lock, so it stays with this
 * process when the program ends. Resolves to false if the lock is held.
 */
export async function flockByProgram(fd: number): Promise<boolean> {
  const child = spawn('flock', ['-x', '-n', '3'], { stdio: ['ignore', 'ignore', 'pipe', fd] });
  await once(child, 'spawn').catch((cause: NodeJS.ErrnoException) => {
    if (cause.code !== 'ENOENT') throw cause;
    const advice = 'install util-linux, or build the native core with "npx millrace build"';
    throw new Error(`the portable core locks it with the program "flock", which is not on PATH: ${advice}`);
  });
  const [complaint] = await Promise.all([text(child.stderr!), once(child, 'close')]);
  const code = child.exitCode;
  // BusyBox exits with 1 for any failure, but is silent only if the lock is held.
  if (code === 0 || (code === 1 && !complaint)) return code === 0;
  throw unsupported(complaint.trim() || `flock ended with ${child.signalCode ?? code}`);
}

function unsupported(reason: string): Error {
  return new Error(`it cannot be locked (${reason}): choose a folder on a local disk`);
}
