import { open } from 'node:fs/promises';
import type { Command } from 'commander';
import { messageOf } from '../../protocol/errors.ts';
import { invalidOption } from './arguments.ts';
import { dataCommand, describeCounts, resolveData, withData, withStore, type DataFlags } from './data.ts';
import { MAX_LINE_CHARACTERS, readLines } from './lines.ts';
import { scratchFolder } from './scratch-folder.ts';
import { END_OF_INPUT, examples, note } from './terminal.ts';

/** No value grows by more than this when it is exported. */
const CHARACTERS_PER_BYTE = 8;

interface ImportFlags extends DataFlags {
  overwrite?: true;
  replace?: true;
}

export function addImport(program: Command): void {
  dataCommand(program, 'import')
    .summary('read an export into a data folder or a cluster')
    .description(
      'Read an export into a cluster, or a data folder whose node is stopped. If any line is bad, nothing is imported.',
    )
    .argument('[file]', 'what "millrace export" wrote (default: stdin)', '-')
    .option('--overwrite', 'accept a store that is not empty, and replace what it has under the same names')
    .option('--replace', 'like --overwrite, and also delete all that the export lacks')
    .addHelpText('after', examples('import backup.jsonl', 'import --redis redis://localhost --replace < backup.jsonl'))
    .action(runImport);
}

async function runImport(file: string, flags: ImportFlags): Promise<void> {
  const config = await resolveData(flags);
  const { limits } = config;
  const { importStores } = await import('../transfer/import.ts');
  const input = file === '-' ? process.stdin : await openInput(file);
  if (file === '-' && process.stdin.isTTY) note(`Reading an export from the terminal. ${END_OF_INPUT} ends it`);
  const lines = readLines(input, Math.max(MAX_LINE_CHARACTERS, CHARACTERS_PER_BYTE * limits.valueBytes));

  const counts = await withData(config, { mustExist: false }, (target) =>
    withStore(scratchFolder('import'), (staging) =>
      importStores(lines, {
        target,
        staging,
        limits,
        mode: flags.replace ? 'replace' : flags.overwrite && 'overwrite',
      }),
    ),
  );
  note(`Imported ${describeCounts(counts)}`);
}

async function openInput(path: string): Promise<AsyncIterable<Uint8Array>> {
  const file = await open(path).catch((cause: unknown) => {
    throw invalidOption(`The input cannot be read: ${messageOf(cause)}`, cause);
  });
  if ((await file.stat()).isDirectory()) throw invalidOption(`${path} is a folder, not a file from "millrace export"`);
  return file.createReadStream();
}
