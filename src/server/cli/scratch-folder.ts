import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, MillraceError } from '../../protocol/errors.ts';
import { onStopRequest } from './stop-requests.ts';

/** The variable by which the user chooses the place of temporary folders. */
export const TEMPORARY_VARIABLE = process.platform === 'win32' ? 'TEMP' : 'TMPDIR';

/** A folder that is removed when the process ends, by Ctrl-C too. */
export function scratchFolder(command: 'import' | 'export'): string {
  try {
    const folder = mkdtempSync(join(tmpdir(), `millrace-${command}-`));
    process.on('exit', () => remove(folder));
    onStopRequest((signal) => process.exit(128 + constants.signals[signal]));
    return folder;
  } catch (cause) {
    const advice = `set ${TEMPORARY_VARIABLE} to one that can be written to (${messageOf(cause)})`;
    throw new MillraceError('UNAVAILABLE', `An ${command} needs a temporary folder: ${advice}`, { cause });
  }
}

function remove(folder: string): void {
  try {
    rmSync(folder, { recursive: true, force: true });
  } catch {
    // Windows does not delete the files of a store that is still open, so a process that outlives this one does it.
    const script = 'fs.rmSync(process.argv[1], { recursive: true, force: true, maxRetries: 10 })';
    spawn(process.execPath, ['-e', script, folder], { detached: true, stdio: 'ignore', windowsHide: true });
  }
}
