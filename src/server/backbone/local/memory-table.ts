import { SortedMap } from './sorted-map.ts';
import type { Row, Table } from './table.ts';

/** A table that lasts as long as the process. */
export class MemoryTable implements Table {
  // Bytes are held as Latin-1 text. A buffer would be two more objects, and pin the pool that it was cut from.
  readonly #rows = new SortedMap<string>();

  get(key: string): Buffer | undefined {
    const text = this.#rows.get(key);
    return text === undefined ? undefined : Buffer.from(text, 'latin1');
  }

  keys(start: string): Iterable<string> {
    return this.#rows.keys(start);
  }

  write(rows: readonly Row[], done: () => void): void {
    for (const { key, bytes } of rows) {
      if (bytes) this.#rows.set(key, bytes.toString('latin1'));
      else this.#rows.delete(key);
    }
    done();
  }

  async close(): Promise<void> {}
}
