import { pooledCopy } from '../../support/pooled-copy.ts';
import { SortedMap } from '../../support/sorted-map.ts';
import type { Row, RowBytes, Table } from './table.ts';

const SLAB_BYTES = 256 * 1024;
/** Slots come in multiples of this size. */
const STEP_BYTES = 32;
const SIZES = 128;
/** A slot begins with the length of the bytes in it. */
const LENGTH_BYTES = 2;

/** A table in memory, which lasts as long as the process. Its reads and writes never fail. */
export class MemoryTable implements Table {
  readonly #slabs = new Slabs();
  /** For each key, the number of its slot in `#slabs`, or the bytes themselves if they are too large for a slot. */
  readonly #rows = new SortedMap<number | Buffer>();

  get(key: string, neededBytes = Slabs.MAX_BYTES): Buffer | undefined {
    const row = this.#rows.get(key);
    return typeof row === 'number' ? this.#slabs.get(row, neededBytes) : row;
  }

  keys(start: string): Iterable<string> {
    return this.#rows.keys(start);
  }

  write(rows: readonly Row[], done: () => void): void {
    for (const { key, bytes } of rows) {
      const old = this.#rows.get(key);
      if (typeof old === 'number') this.#slabs.free(old);
      const row = bytes && (bytes.length <= Slabs.MAX_BYTES ? this.#slabs.add(bytes) : bufferOf(bytes));
      if (row === undefined) this.#rows.delete(key);
      else if (row !== old) this.#rows.set(key, row);
    }
    done();
  }

  async close(): Promise<void> {}
}

function bufferOf(bytes: RowBytes): Buffer {
  const buffer = Buffer.allocUnsafeSlow(bytes.length);
  bytes.copy(buffer, 0);
  return buffer;
}

/** All the slots of one size. */
interface SizeClass {
  readonly slotBytes: number;
  readonly perSlab: number;
  readonly slabs: Buffer[];
  readonly free: number[];
  used: number;
}

/**
 * A slab allocator. It keeps short rows in slots of large buffers outside the JavaScript heap, so that replacing a row
 * leaves the garbage collector nothing to do. A freed slot goes to the next row of its size. Slabs are never freed.
 */
class Slabs {
  static readonly MAX_BYTES = SIZES * STEP_BYTES - LENGTH_BYTES;

  readonly #sizeClasses = new Map<number, SizeClass>();

  /** Stores a copy of `bytes` and returns its slot. The slot that was freed last is the first to be used again. */
  add(bytes: RowBytes): number {
    const size = Math.ceil((LENGTH_BYTES + bytes.length) / STEP_BYTES) - 1;
    const sizeClass = this.#sizeClasses.get(size) ?? this.#addSizeClass(size);
    const { slotBytes, perSlab, slabs } = sizeClass;
    const index = sizeClass.free.pop() ?? sizeClass.used++;
    const slab = (slabs[Math.floor(index / perSlab)] ??= Buffer.allocUnsafeSlow(SLAB_BYTES));
    bytes.copy(slab, slab.writeUInt16LE(bytes.length, (index % perSlab) * slotBytes));
    return index * SIZES + size;
  }

  /** Returns a copy of up to `most` of the slot's bytes, from Node's buffer pool. */
  get(slot: number, most: number): Buffer {
    const { slotBytes, perSlab, slabs } = this.#sizeClasses.get(slot % SIZES)!;
    const index = Math.floor(slot / SIZES);
    const slab = slabs[Math.floor(index / perSlab)]!;
    const start = (index % perSlab) * slotBytes + LENGTH_BYTES;
    return pooledCopy(slab, start, start + Math.min(most, slab.readUInt16LE(start - LENGTH_BYTES)));
  }

  free(slot: number): void {
    this.#sizeClasses.get(slot % SIZES)!.free.push(Math.floor(slot / SIZES));
  }

  #addSizeClass(size: number): SizeClass {
    const slotBytes = (size + 1) * STEP_BYTES;
    const sizeClass = { slotBytes, perSlab: Math.floor(SLAB_BYTES / slotBytes), slabs: [], free: [], used: 0 };
    this.#sizeClasses.set(size, sizeClass);
    return sizeClass;
  }
}
