import { createWriteStream, existsSync } from 'node:fs';
import { join, resolve } from 'node:path';
import type { Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Command } from 'commander';
import { MillraceError } from '../../protocol/errors.ts';
import { invalidOption } from './arguments.ts';
import { countOfRecords, dataCommand, resolveData, withStore, type DataFlags } from './data.ts';
import { examples, note } from './terminal.ts';

export function addExport(program: Command): void {
  dataCommand(program, 'export')
    .summary('write all records of a data folder as JSON Lines')
    .description('Write all records of a data folder, with their versions, as JSON Lines. Stop its node first.')
    .argument('[file]', 'a file that does not exist yet (default: stdout)', '-')
    .addHelpText('after', examples('export backup.jsonl', 'export --data /var/lib/millrace | gzip > backup.jsonl.gz'))
    .action(runExport);
}

async function runExport(file: string, flags: DataFlags): Promise<void> {
  const { folder } = await resolveData(flags);
  const { FORMAT_FILE } = await import('../backbone/local/data-folder.ts');
  const { exportRecords } = await import('../transfer/export.ts');
  // Opening it would make it, and a mistyped path would give an empty backup.
  if (!existsSync(join(folder, FORMAT_FILE))) {
    throw invalidOption(`There is no Millrace store in ${resolve(folder)}: name its folder with --data`);
  }

  const count = await withStore(folder, async (store) => {
    const output: Writable = file === '-' ? process.stdout : createWriteStream(file, { flags: 'wx', flush: true });
    output.on('error', () => {}); // Each write hears of it.
    const write = (text: string) =>
      new Promise<void>((done, fail) => output.write(text, (error) => (error ? fail(error) : done()))).catch(
        unwritable,
      );
    const written = await exportRecords(store, write);
    if (file !== '-') await finished(output.end()).catch(unwritable);
    return written;
  });
  note(`Exported ${countOfRecords(count)}`);
}

function unwritable(cause: NodeJS.ErrnoException): never {
  if (cause.code === 'EEXIST') throw invalidOption(`The file ${cause.path} exists: remove it, or choose another name`);
  throw new MillraceError('UNAVAILABLE', `The output cannot be written: ${cause.message}`, { cause });
}
