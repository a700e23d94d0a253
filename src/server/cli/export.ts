import { createReadStream, createWriteStream, existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Writable } from 'node:stream';
import { finished } from 'node:stream/promises';
import { Option, type Command } from 'commander';
import { MillraceError } from '../../protocol/errors.ts';
import type { Counts } from '../transfer/export-format.ts';
import type { Stores } from '../transfer/store-access.ts';
import { invalidOption } from './arguments.ts';
import { download, type ConnectionFlags } from './connection.ts';
import { dataCommand, describeCounts, resolveData, withData, withStore, type DataFlags } from './data.ts';
import { readLines } from './lines.ts';
import { scratchFolder, TEMPORARY_VARIABLE } from './scratch-folder.ts';
import { examples, note } from './terminal.ts';

export function addExport(program: Command): void {
  const url = new Option('--url <url>', 'a running node, to back up its store as of one moment');
  dataCommand(program, 'export')
    .summary('write all records and history of a node, a data folder or a cluster as JSON Lines')
    .description(
      'Write all records and history as JSON Lines: of a running node or cluster with --url, or else of a data folder ' +
        'whose node is stopped, or of a Redis.',
    )
    .argument('[file]', 'a file that does not exist yet (default: stdout)', '-')
    .addOption(url.conflicts(['data', 'redis', 'prefix', 'config']))
    .option('--token <token>', "with --url, an admin's token (default: $MILLRACE_TOKEN)")
    .addHelpText(
      'after',
      examples(
        'export --url ws://localhost:6020 backup.jsonl',
        'export --data /var/lib/millrace | gzip > backup.jsonl.gz',
      ),
    )
    .action(runExport);
}

async function runExport(file: string, flags: DataFlags & ConnectionFlags): Promise<void> {
  if (flags.url === undefined && flags.token !== undefined) throw invalidOption('--token needs --url');
  const counts =
    flags.url === undefined
      ? await withData(await resolveData(flags), { mustExist: true }, (stores) => writeExport(stores, file))
      : await exportNode(flags, file);
  note(`Exported ${describeCounts(counts)}`);
}

/** The backup goes to a file first, since the node holds its changes in memory until they are read. */
async function exportNode(flags: ConnectionFlags, file: string): Promise<Counts> {
  if (file !== '-' && existsSync(file)) throw exists(file);
  const folder = scratchFolder('export');
  const received = join(folder, 'backup');
  await download(flags, 'backup', (body) =>
    writeFile(received, body).catch((cause: NodeJS.ErrnoException) => {
      const message = cause.syscall
        ? `The backup cannot be kept: set ${TEMPORARY_VARIABLE} to a folder with more room (${cause.message})`
        : 'The node was lost during the backup: run it again';
      throw new MillraceError('UNAVAILABLE', message, { cause });
    }),
  );
  const { applyBackup } = await import('../transfer/backup-reader.ts');
  return withStore(join(folder, 'store'), async (staging) => {
    const time = await applyBackup(() => readLines(createReadStream(received), Infinity), staging);
    return writeExport(staging, file, () => time);
  });
}

async function writeExport(stores: Stores, file: string, now?: () => number): Promise<Counts> {
  const { exportStores } = await import('../transfer/export.ts');
  const output: Writable = file === '-' ? process.stdout : createWriteStream(file, { flags: 'wx', flush: true });
  output.on('error', () => {}); // Each write hears of it.
  const write = (text: string) =>
    new Promise<void>((done, fail) => output.write(text, (error) => (error ? fail(error) : done()))).catch(unwritable);
  const counts = await exportStores(stores, write, now);
  if (file !== '-') await finished(output.end()).catch(unwritable);
  return counts;
}

function unwritable(cause: NodeJS.ErrnoException): never {
  if (cause.code === 'EEXIST') throw exists(cause.path!);
  throw new MillraceError('UNAVAILABLE', `The output cannot be written: ${cause.message}`, { cause });
}

function exists(path: string): MillraceError {
  return invalidOption(`The file ${path} exists: remove it, or choose another name`);
}
