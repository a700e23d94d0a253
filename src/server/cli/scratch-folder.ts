import { mkdtempSync, rmSync } from 'node:fs';
import { constants, tmpdir } from 'node:os';
import { join } from 'node:path';
import { messageOf, MillraceError } from '../../protocol/errors.ts';

/** A folder that is removed when the process ends, by Ctrl-C too. */
export function scratchFolder(command: 'import' | 'export'): string {
  try {
    const folder = mkdtempSync(join(tmpdir(), `millrace-${command}-`));
    process.on('exit', () => rmSync(folder, { recursive: true, force: true }));
    for (const signal of ['SIGINT', 'SIGTERM'] as const) {
      process.on(signal, () => process.exit(128 + constants.signals[signal]));
    }
    return folder;
  } catch (cause) {
    const message = `An ${command} needs a temporary folder: set TMPDIR to one that can be written to (${messageOf(cause)})`;
    throw new MillraceError('UNAVAILABLE', message, { cause });
  }
}
