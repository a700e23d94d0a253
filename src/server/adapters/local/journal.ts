// A file of writes, in the order in which they were made. Its format is in journal-frames.ts.

import { constants, fdatasync, fstatSync, ftruncate, ftruncateSync, readSync, writeSync } from 'node:fs';
import { unlink } from 'node:fs/promises';
import { promisify } from 'node:util';
import { crc32 } from 'node:zlib';
import { SortedMap } from '../../support/sorted-map.ts';
import { FRAME_HEAD, frameOf, JournalScanner, REMOVED, ROW_HEAD } from './journal-frames.ts';
import type { SpareDescriptors } from './spare-descriptors.ts';
import type { Row } from './table.ts';

const truncate = promisify(ftruncate);
const datasync = promisify(fdatasync);

/** Where in the file a key's latest bytes are. The bytes are read through the system's cache, not kept on the heap. */
interface Location {
  readonly at: number;
  readonly length: number;
}

/** An append-only file of rows, with an index in memory of each key's latest row. A failed read or write throws. */
export class Journal {
  readonly path: string;
  readonly #fd: number;
  readonly #descriptors: SpareDescriptors;
  /** The latest sync, which must end before the descriptor is closed and its number reused. */
  #lastSync = Promise.resolve();
  readonly #locations = new SortedMap<Location>();
  #bytes = 0;
  /**
   * Whether part of a frame may lie past `#bytes`. The next append cuts it off, or its remains could pass for a frame.
   */
  #hasPartialFrame = false;

  private constructor(path: string, fd: number, descriptors: SpareDescriptors) {
    this.path = path;
    this.#fd = fd;
    this.#descriptors = descriptors;
  }

  /** Opens or makes the file, and indexes the whole frames at its start. Changes no file that exists. */
  static async open(path: string, descriptors: SpareDescriptors): Promise<Journal> {
    const journal = new Journal(path, await descriptors.open(path, constants.O_RDWR | constants.O_CREAT), descriptors);
    try {
      const { size } = fstatSync(journal.#fd);
      journal.#replay(size);
      journal.#hasPartialFrame = journal.bytes < size;
      return journal;
    } catch (error) {
      await journal.close();
      throw error;
    }
  }

  /** What follows the whole frames, if anything does. A journal whose remainder is damage must not be appended to. */
  remainder(): { bytes: number; isUnfinished: boolean } | undefined {
    if (!this.#hasPartialFrame) return undefined;
    const { size } = fstatSync(this.#fd);
    const [first] = new JournalScanner(this.#read(0, size)).sections(this.#bytes);
    return { bytes: size - this.#bytes, isUnfinished: first!.kind === 'unfinished' };
  }

  /** Cuts off an unfinished write for good, because it would count as damage once a newer journal has writes. */
  async dropPartialFrame(): Promise<void> {
    if (!this.#hasPartialFrame) return;
    await truncate(this.#fd, this.#bytes);
    await this.sync();
    this.#hasPartialFrame = false;
  }

  get bytes(): number {
    return this.#bytes;
  }

  get keyCount(): number {
    return this.#locations.size;
  }

  /** The last row that was written for `key`, if there is one. */
  find(key: string): Row<Buffer> | undefined {
    const location = this.#locations.get(key);
    return (
      location && { key, bytes: location.length === REMOVED ? undefined : this.#read(location.at, location.length) }
    );
  }

  keys(start: string): Iterable<string> {
    return this.#locations.keys(start);
  }

  /**
   * Once it returns, the rows survive a crash of the process, and after `sync` a power cut too. It only copies them to
   * the system's cache, which takes less time than handing them to another thread would.
   */
  append(rows: readonly Row[]): void {
    const frame = frameOf(rows);
    if (this.#hasPartialFrame) ftruncateSync(this.#fd, this.#bytes);
    this.#hasPartialFrame = true;
    for (let at = 0; at < frame.length;) {
      at += writeSync(this.#fd, frame, at, frame.length - at, this.#bytes + at);
    }
    this.#hasPartialFrame = false;
    this.#index(frame, rows);
  }

  sync(): Promise<void> {
    return (this.#lastSync = datasync(this.#fd));
  }

  /** Deletes the file, which can still be read until it is closed. Node opens files so that Windows allows this too. */
  unlink(): Promise<void> {
    return unlink(this.path);
  }

  async close(): Promise<void> {
    await this.#lastSync.catch(() => {});
    await this.#descriptors.close(this.#fd);
  }

  #replay(size: number): void {
    while (this.#bytes + FRAME_HEAD <= size) {
      const length = FRAME_HEAD + this.#read(this.#bytes, FRAME_HEAD).readUInt32LE(4);
      if (this.#bytes + length > size) return;
      const frame = this.#read(this.#bytes, length);
      if (frame.readUInt32LE(0) !== crc32(frame.subarray(4))) return;
      this.#index(frame);
    }
  }

  /** Indexes the frame that follows the known ones. Passing its `rows` saves decoding their keys. */
  #index(frame: Buffer, rows?: readonly Row[]): void {
    for (let at = FRAME_HEAD, index = 0; at < frame.length; index++) {
      const keyEnd = at + ROW_HEAD + frame.readUInt16LE(at);
      const length = frame.readInt32LE(at + 2);
      const key = rows ? rows[index]!.key : frame.toString('utf8', at + ROW_HEAD, keyEnd);
      this.#locations.set(key, { at: this.#bytes + keyEnd, length });
      at = keyEnd + Math.max(length, 0);
    }
    this.#bytes += frame.length;
  }

  #read(at: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafe(length);
    if (readSync(this.#fd, bytes, 0, length, at) < length) throw new Error(`${this.path} has been cut short`);
    return bytes;
  }
}
