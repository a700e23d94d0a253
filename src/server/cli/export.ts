import { createWriteStream } from 'node:fs';
import type { Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import type { Command } from 'commander';
import { MillraceError } from '../../protocol/errors.ts';
import { invalidOption } from './arguments.ts';
import { dataCommand, describeCounts, resolveData, withData, type DataFlags } from './data.ts';
import { examples, note } from './terminal.ts';

export function addExport(program: Command): void {
  dataCommand(program, 'export')
    .summary('write all records and history of a data folder or a cluster as JSON Lines')
    .description(
      "Write all records and history of a data folder or a cluster as JSON Lines. Stop a folder's node first.",
    )
    .argument('[file]', 'a file that does not exist yet (default: stdout)', '-')
    .addHelpText('after', examples('export backup.jsonl', 'export --data /var/lib/millrace | gzip > backup.jsonl.gz'))
    .action(runExport);
}

async function runExport(file: string, flags: DataFlags): Promise<void> {
  const config = await resolveData(flags);
  const { exportStores } = await import('../transfer/export.ts');

  const counts = await withData(config, { mustExist: true }, async (store) => {
    const output: Writable = file === '-' ? process.stdout : createWriteStream(file, { flags: 'wx', flush: true });
    output.on('error', () => {}); // Each write hears of it.
    const write = (text: string) =>
      new Promise<void>((done, fail) => output.write(text, (error) => (error ? fail(error) : done()))).catch(
        unwritable,
      );
    const written = await exportStores(store, write);
    if (file !== '-') await finished(output.end()).catch(unwritable);
    return written;
  });
  note(`Exported ${describeCounts(counts)}`);
}

function unwritable(cause: NodeJS.ErrnoException): never {
  if (cause.code === 'EEXIST') throw invalidOption(`The file ${cause.path} exists: remove it, or choose another name`);
  throw new MillraceError('UNAVAILABLE', `The output cannot be written: ${cause.message}`, { cause });
}
