import { closeSync, constants, existsSync, fsync, openSync, readFileSync, writeSync } from 'node:fs';
import { mkdir, readdir, rm, writeFile } from 'node:fs/promises';
import { join, resolve } from 'node:path';
import { promisify } from 'node:util';
import { messageOf, MillraceError } from '../../../protocol/errors.ts';
import { openLocked } from './file-lock.ts';
import { SpareDescriptors } from './spare-descriptors.ts';

/** The format version of everything in the folder: the journals, the table, its keys and the encoding of entries. */
const FORMAT = 2;
/** The file that holds the format version, in a form that every release can read. The folder's lock is on this file. */
export const FORMAT_FILE = 'millrace-format';
/** Exists while a repair is swapping the folder's files, which must not be used meanwhile. */
export const REPAIR_FOLDER = 'repair-in-progress';
/** Exists from before the format version is raised until all rows have that format. */
const MIGRATION_FILE = 'migration-in-progress';
/** Hidden files, and what Linux and Windows put on a new volume or in a folder that has been viewed. */
const SYSTEM_FILES = /^(\..*|lost\+found|System Volume Information|\$RECYCLE\.BIN|desktop\.ini|Thumbs\.db)$/is;

/** A folder that is this process's alone until it is released. */
export interface DataFolder {
  readonly path: string;
  /** Whether the folder was empty or missing until it was locked. */
  readonly isNew: boolean;
  readonly descriptors: SpareDescriptors;
  /** Whether it may hold rows of an earlier format. */
  readonly needsMigration: boolean;
  /** Makes earlier releases refuse the folder. Call it before writing any row to a folder that needs a migration. */
  beginMigration(): Promise<void>;
  /** Call it once the migrated rows would survive a power cut. */
  endMigration(): Promise<void>;
  /** Makes the creation and deletion of the folder's files survive a power cut. */
  sync(): Promise<void>;
  release(): Promise<void>;
}

const OPEN_FLAGS = {
  create: constants.O_RDWR | constants.O_CREAT,
  write: constants.O_RDWR,
  read: constants.O_RDONLY,
};
/** Only `create` makes a store where there is none. `read` works on a disk that cannot be written to. */
type FolderAccess = keyof typeof OPEN_FLAGS;

/** Locks the folder, and checks that this release can read it. Otherwise rejects with `UNAVAILABLE`. */
export async function lockDataFolder(given: string, access: FolderAccess = 'create'): Promise<DataFolder> {
  const path = resolve(given);
  const opened: number[] = [];
  const closeAll = (): void => opened.splice(0).forEach((fd) => closeSync(fd));
  try {
    // Windows refuses to make the root of a drive, although it exists.
    if (!existsSync(path)) await mkdir(path, { recursive: true });
    const found = await contentsOf(path);
    if (found.length > 0 && !found.includes(FORMAT_FILE)) {
      throw unusable(path, 'holds files that are not a Millrace store: choose an empty or new folder');
    }
    const locked = await openLocked(join(path, FORMAT_FILE), OPEN_FLAGS[access]);
    if (locked === undefined) {
      throw unusable(path, 'is in use by another Millrace node or command: stop that first, or choose another folder');
    }
    opened.push(locked);
    // Written over the old number, since the lock is on this file and a crash must not leave it empty.
    const writeFormat = (): Promise<void> => {
      writeSync(locked, `${FORMAT}\n`, 0);
      return promisify(fsync)(locked);
    };

    // Listed again, since the lock's last holder may have changed the folder meanwhile.
    const contents = await contentsOf(path);
    const label = readFileSync(locked, 'utf8');
    const isNew = access === 'create' && label === '' && contents.length <= 1;
    if (isNew) await writeFormat();
    else checkFormat(path, label.trim());
    // Kept open, so that the folder can be synced when connections have taken all other descriptors.
    const directory = openSync(path, 'r');
    opened.push(directory);
    const descriptors = new SpareDescriptors(path);
    let syncing: Promise<unknown> = Promise.resolve();
    const sync = (): Promise<void> => {
      const synced = syncOpenFolder(directory);
      syncing = Promise.allSettled([syncing, synced]).then(() => {});
      return synced;
    };
    return {
      path,
      isNew,
      descriptors,
      needsMigration: !isNew && (Number(label) < FORMAT || contents.includes(MIGRATION_FILE)),
      async beginMigration() {
        await writeFile(join(path, MIGRATION_FILE), '');
        await sync();
        await writeFormat();
      },
      endMigration: () => rm(join(path, MIGRATION_FILE)),
      sync,
      async release() {
        descriptors.release();
        // A sync must end before its descriptor is closed and the number reused.
        await syncing;
        closeAll();
      },
    };
  } catch (cause) {
    closeAll();
    throw cause instanceof MillraceError ? cause : unusable(path, `cannot be opened: ${messageOf(cause)}`, cause);
  }
}

async function contentsOf(path: string): Promise<string[]> {
  return (await readdir(path)).filter((name) => !SYSTEM_FILES.test(name));
}

/** Makes the creation, renaming and deletion of a folder's files survive a power cut. */
export async function syncFolder(path: string): Promise<void> {
  const directory = openSync(path, 'r');
  await syncOpenFolder(directory).finally(() => closeSync(directory));
}

/** Windows refuses to sync a folder. NTFS logs changes to folders in order, and a file's sync writes that log out. */
async function syncOpenFolder(directory: number): Promise<void> {
  if (process.platform !== 'win32') await promisify(fsync)(directory);
}

function checkFormat(path: string, label: string): void {
  if (!/^[1-9]\d{0,8}$/.test(label)) {
    throw unusable(path, `has no format version in its file ${FORMAT_FILE}: restore the folder from a backup`);
  }
  if (Number(label) > FORMAT) {
    throw unusable(path, `has format ${label}, and this release reads up to format ${FORMAT}: upgrade Millrace`);
  }
}

/** The numbers of a folder's journals, oldest first. */
export async function journalNumbers(path: string): Promise<number[]> {
  const numbers = (await readdir(path)).flatMap((name) => /^journal-([1-9]\d*)$/.exec(name)?.[1] ?? []);
  return numbers.map(Number).toSorted((a, b) => a - b);
}

export const journalName = (number: number): string => `journal-${number}`;

/** The refusal of a folder. `damage` names the file and the place. */
export function damaged(path: string, damage: string, cause?: unknown): MillraceError {
  const advice = 'Nothing was changed: run "millrace repair" on the folder, or restore it from a backup';
  return unusable(path, `is damaged (${damage}). ${advice}`, cause);
}

export function unusable(path: string, problem: string, cause?: unknown): MillraceError {
  return new MillraceError('UNAVAILABLE', `The data folder ${path} ${problem}`, { cause });
}
