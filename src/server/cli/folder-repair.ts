// A repair builds a new table from all that is intact, beside the old files, and then swaps the two. Renaming the work
// folder to `REPAIR_FOLDER` is the commit: before it the data folder is untouched, and after it nodes refuse the folder
// until a repair has finished the swap. Each step of the swap can be repeated.
import { existsSync } from 'node:fs';
import { readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { MillraceError } from '../../protocol/errors.ts';
import {
  journalName,
  journalNumbers,
  REPAIR_FOLDER,
  syncFolder,
  type DataFolder,
} from '../adapters/local/data-folder.ts';
import { TABLE_FILE } from '../adapters/local/lmdb-file.ts';
import type { StoredEvent } from '../features/history/adapter.ts';
import { decodeBody } from '../features/history/stored-event.ts';
import { NO_ENTRY, type Commit, type CommitOutcome } from '../features/records/pipeline/store.ts';
import { putEvents } from '../transfer/history-access.ts';
import type { Stores } from '../transfer/store-access.ts';
import { readFolder, type Item } from './folder-contents.ts';

const WORK_FOLDER = '.repair';
const NEW_TABLE = 'repaired.mdb';
const REPORT_FILE = 'report.txt';
const BATCH = { items: 1000, bytes: 1024 * 1024 };

type WithStore = (folder: string, work: (stores: Stores) => Promise<void>) => Promise<void>;

/** A line for each damage in the folder. */
export async function findDamage({ path }: DataFolder): Promise<string[]> {
  if (existsSync(join(path, REPAIR_FOLDER))) return [`${REPAIR_FOLDER}: a repair was interrupted`];
  const lines: string[] = [];
  const items = readFolder(path, (line) => lines.push(line));
  while (!(await items.next()).done);
  return lines;
}

/** Resolves to the lines about the damage, and the folder that has the original files. */
export async function repairFolder(
  folder: DataFolder,
  withStore: WithStore,
): Promise<{ lines: string[]; copy: string }> {
  const { path } = folder;
  const [work, ready] = [join(path, WORK_FOLDER), join(path, REPAIR_FOLDER)];
  if (!existsSync(ready)) {
    await rm(work, { recursive: true, force: true });
    const lines: string[] = [];
    await withStore(work, (stores) =>
      copyItems(
        readFolder(path, (line) => lines.push(line)),
        stores,
      ),
    );
    if ((await journalNumbers(work)).length > 0) {
      throw new MillraceError(
        'UNAVAILABLE',
        'The repaired data cannot be written: make room on the disk, and try again',
      );
    }
    await rename(join(work, TABLE_FILE), join(work, NEW_TABLE));
    await writeFile(join(work, REPORT_FILE), `${lines.join('\n')}\n`, { flush: true });
    await syncFolder(work);
    if (folder.needsMigration) await folder.beginMigration();
    await rename(work, ready);
    await folder.sync();
  }
  if (existsSync(join(ready, NEW_TABLE))) {
    for (const name of [TABLE_FILE, ...(await journalNumbers(path)).map(journalName)]) {
      if (existsSync(join(path, name))) await rename(join(path, name), join(ready, name));
    }
    await Promise.all([syncFolder(ready), folder.sync()]);
    await rename(join(ready, NEW_TABLE), join(path, TABLE_FILE));
    await Promise.all([syncFolder(ready), folder.sync()]);
  }
  const lines = (await readFile(join(ready, REPORT_FILE), 'utf8')).trimEnd().split('\n');
  const numbers = (await readdir(path)).map((name) => Number(/^before-repair-(\d+)$/.exec(name)?.[1] ?? 0));
  const copy = join(path, `before-repair-${Math.max(...numbers) + 1}`);
  await rename(ready, copy);
  await folder.sync();
  return { lines, copy };
}

/** Events are appended anew, which rebuilds history's indexes and starts an epoch, so that clients get `onGap`. */
async function copyItems(items: AsyncIterable<Item>, { records, history }: Stores): Promise<void> {
  const commits: Commit[] = [];
  const events: StoredEvent[] = [];
  let bytes = 0;
  const flush = async (): Promise<void> => {
    bytes = 0;
    const outcomes = await new Promise<readonly CommitOutcome[]>((done) => records.commit(commits.splice(0), done));
    for (const outcome of outcomes) if (outcome instanceof MillraceError) throw outcome;
    await putEvents(history, events.splice(0), ({ body }) => ({
      size: Number.MAX_SAFE_INTEGER,
      ttl: decodeBody(body).ttl,
    }));
  };
  for await (const item of items) {
    if ('body' in item) events.push(item);
    else commits.push([{ ...item, base: NO_ENTRY, patches: undefined, writes: [], changes: undefined }]);
    bytes += 'body' in item ? item.body.length : (item.next?.value?.size ?? 0);
    if (commits.length + events.length >= BATCH.items || bytes >= BATCH.bytes) await flush();
  }
  await flush();
}
