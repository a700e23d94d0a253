import { readFileSync, statSync } from 'node:fs';
import { constants } from 'node:os';
import { join, toNamespacedPath } from 'node:path';
import { open, type Database, type RootDatabase } from 'lmdb';
import { damaged } from './data-folder.ts';
import { LmdbFile, PAGE_BYTES, TABLE_FILE, WORD } from './lmdb-file.ts';
import type { Row } from './table.ts';

/** The pages of a file up to this size are all checked at every start. */
const SMALL_FILE_BYTES = 4 * 1024 * 1024;
/**
 * The map reserves address space only, so it is made large at once. LMDB can grow it, but keeps each outgrown map, and
 * the pages that were read through that one stay resident.
 */
const MAP_BYTES = 2 ** 36;
/** For qemu, as in a container for another processor, which refuses a map that is larger than the machine's memory. */
const SMALL_MAP_BYTES = 2 ** 28;
/** More than the pages that one transaction of a checkpoint copies, apart from its rows' own bytes. */
const TRANSACTION_BYTES = 32 * 1024 * 1024;
const WINDOWS_MAX_PATH = 260;
/** About what a 32-bit process has free in one piece. */
const SMALL_ADDRESS_SPACE = 2 ** 31;
const LIMIT_ADVICE =
  WORD === 4
    ? 'a 32-bit system has too little address space to map data.mdb: export the folder, and import it on a 64-bit one'
    : 'the limit on address space (ulimit -v) leaves too little room to map data.mdb: raise it';
const UTF8_KEYS = {
  writeKey: (key: string, target: Buffer, start: number) => start + target.write(key, start),
  readKey: (source: Buffer, start: number, end: number) => source.toString('utf8', start, end),
};

/** The rows that checkpoints have moved to LMDB. The system's cache of the mapped file is their only cache. */
export class LmdbTable {
  readonly #file: string;
  /** The size of the map if a limit on address space keeps it from growing, or `Infinity`. */
  readonly #maxBytes: number;
  readonly #root: RootDatabase;
  readonly #rows: Database<Buffer, string>;
  /** Until `endStart`, reads go through this, so that a damaged page on their way throws instead of crashing LMDB. */
  #checkedFile: LmdbFile | undefined;

  /** Throws if the file is found to be damaged. `checksAll` has every page checked, whatever the file's size. */
  constructor(folder: string, checksAll: boolean) {
    this.#file = join(folder, TABLE_FILE);
    if (LmdbTable.existsIn(folder)) this.#checkedFile = openChecked(folder, checksAll);
    try {
      const free = Math.min(freeAddressSpace(), WORD === 4 ? SMALL_ADDRESS_SPACE : Infinity);
      const used = this.#checkedFile?.statedSize ?? 0;
      // Half of what is free is left for the heap and for buffers.
      this.#maxBytes = Math.floor(free / 2 / PAGE_BYTES) * PAGE_BYTES;
      if (used > this.#maxBytes) throw new Error(LIMIT_ADVICE);
      this.#root = this.#maxBytes === Infinity ? openGrowing(folder) : openMapped(folder, this.#maxBytes);
      const options = { name: 'records', encoding: 'binary', keyEncoder: UTF8_KEYS } as const;
      this.#rows = this.#root.openDB(options);
    } catch (error) {
      this.endStart();
      throw error;
    }
  }

  /** Leaves all further reads to LMDB, which is much faster. */
  endStart(): void {
    this.#checkedFile?.close();
    this.#checkedFile = undefined;
  }

  static existsIn(folder: string): boolean {
    return Boolean(statSync(join(folder, TABLE_FILE), { throwIfNoEntry: false })?.size);
  }

  fileBytes(): number {
    return statSync(this.#file).size;
  }

  get(key: string): Buffer | undefined {
    if (this.#checkedFile) this.#checkedFile.checkPathTo(Buffer.from(key));
    // The next read reuses this buffer, whose `length` is overridden to that of the row.
    const borrowed = this.#rows.getBinaryFast(key);
    if (!borrowed) return undefined;
    const bytes = Buffer.allocUnsafe(borrowed.length);
    bytes.set(new Uint8Array(borrowed.buffer, borrowed.byteOffset, borrowed.length));
    return bytes;
  }

  keys(start: string): Iterable<string> {
    return this.#checkedFile ? keysOf(this.#checkedFile, Buffer.from(start)) : this.#rows.getKeys({ start });
  }

  /** Writes the rows in one transaction, on another thread. They survive a power cut once this resolves. */
  async write(rows: readonly Row<Buffer>[]): Promise<void> {
    this.endStart();
    // LMDB crashes if it has to grow the map and cannot.
    if (this.#maxBytes < Infinity) {
      const bytes = rows.reduce((sum, row) => sum + (row.bytes?.length ?? 0), TRANSACTION_BYTES);
      if (this.fileBytes() + bytes > this.#maxBytes) throw new Error(LIMIT_ADVICE);
    }
    try {
      await this.#root.batch(() => {
        for (const { key, bytes } of rows) void (bytes ? this.#rows.put(key, bytes) : this.#rows.remove(key));
      });
    } catch (failure) {
      // The reason comes as a second rejected promise, which would end the process if it were left unhandled.
      await (failure as { commitError?: Promise<never> }).commitError;
      throw failure;
    }
  }

  close(): Promise<void> {
    this.endStart();
    return this.#root.close();
  }
}

/**
 * Windows takes a long path only with the prefix `\\?\`, after which it refuses the `/data.mdb` that LMDB would add. So
 * LMDB is then given the file itself, and names its lock file `data.mdb-lock`.
 */
function locationOf(folder: string): { path: string; noSubdir: boolean } {
  const file = join(folder, TABLE_FILE);
  const isTooLong = process.platform === 'win32' && file.length >= WINDOWS_MAX_PATH;
  return isTooLong ? { path: toNamespacedPath(file), noSubdir: true } : { path: folder, noSubdir: false };
}

function openGrowing(folder: string): RootDatabase {
  try {
    return openMapped(folder, MAP_BYTES);
  } catch (error) {
    if ((error as { code?: unknown }).code !== constants.errno.ENOMEM) throw error;
    return openMapped(folder, SMALL_MAP_BYTES);
  }
}

function openMapped(folder: string, mapSize: number): RootDatabase {
  return open({
    ...locationOf(folder),
    pageSize: PAGE_BYTES,
    mapSize,
    // A journal is deleted once its rows are written here, so they must be on the disk by then.
    overlappingSync: false,
    eventTurnBatching: false,
  });
}

/** The address space that `ulimit -v` still allows this process, or `Infinity` if there is no known limit. */
function freeAddressSpace(): number {
  try {
    const limit = /^Max address space +(\d+)/m.exec(readFileSync('/proc/self/limits', 'utf8'));
    const used = limit && /^VmSize:\s+(\d+) kB/m.exec(readFileSync('/proc/self/status', 'utf8'));
    return used ? Number(limit[1]) - Number(used[1]) * 1024 : Infinity;
  } catch {
    return Infinity;
  }
}

function openChecked(folder: string, checksAll: boolean): LmdbFile {
  const file = new LmdbFile(join(folder, TABLE_FILE), ({ place }) => {
    throw damaged(folder, place);
  });
  try {
    file.checkFreeList();
    // Only the tree can show whether the pages that a short file lacks were in use.
    if (checksAll || file.size <= SMALL_FILE_BYTES || file.size < file.statedSize) {
      const rows = file.rows()[Symbol.iterator]();
      while (!rows.next().done);
    }
    return file;
  } catch (error) {
    file.close();
    throw error;
  }
}

function* keysOf(file: LmdbFile, start: Buffer): Generator<string> {
  for (const { key } of file.rows(start)) if (key.compare(start) >= 0) yield key.toString();
}
