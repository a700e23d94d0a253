import { open, type Database, type RootDatabase } from 'lmdb';
import { messageOf, type MillraceError } from '../../../protocol/errors.ts';
import type { Log } from '../../log.ts';
import { claimDataFolder, unusable, type DataFolder } from './data-folder.ts';
import type { Row, Table } from './table.ts';

const UTF8_KEYS = {
  writeKey: (key: string, target: Buffer, start: number) => start + target.write(key, start),
  readKey: (source: Buffer, start: number, end: number) => source.toString('utf8', start, end),
};

export async function openDiskTable(path: string, log: Log): Promise<Table> {
  const folder = await claimDataFolder(path);
  try {
    return new DiskTable(folder, log);
  } catch (cause) {
    await folder.release();
    throw unusable(folder.path, `cannot be opened: ${messageOf(cause)}`, cause);
  }
}

/** A table in LMDB. */
class DiskTable implements Table {
  readonly #folder: DataFolder;
  readonly #log: Log;
  readonly #root: RootDatabase;
  readonly #rows: Database<Buffer, string>;
  #isFailing = false;

  constructor(folder: DataFolder, log: Log) {
    this.#folder = folder;
    this.#log = log;
    this.#root = open({ path: folder.path, noSubdir: false, mapSize: 2 ** 36, eventTurnBatching: false });
    const options = { name: 'records', encoding: 'binary', keyEncoder: UTF8_KEYS } as const;
    this.#rows = this.#root.openDB(options);
  }

  get(key: string): Buffer | undefined {
    return this.#rows.getBinary(key);
  }

  keys(start: string): Iterable<string> {
    return this.#rows.getKeys({ start });
  }

  write(rows: readonly Row[], done: (error?: MillraceError) => void): void {
    const written = this.#root.batch(() => {
      for (const { key, bytes } of rows) void (bytes ? this.#rows.put(key, bytes) : this.#rows.remove(key));
    });
    written.then(
      () => {
        this.#isFailing = false;
        done();
      },
      async (failure: { commitError: Promise<never> }) => {
        const cause: unknown = await failure.commitError.catch((error: unknown) => error);
        const error = unusable(this.#folder.path, `cannot be written to: ${messageOf(cause)}`, cause);
        if (!this.#isFailing) this.#log.error(error.message);
        this.#isFailing = true;
        done(error);
      },
    );
  }

  async close(): Promise<void> {
    await this.#root.close();
    await this.#folder.release();
  }
}
