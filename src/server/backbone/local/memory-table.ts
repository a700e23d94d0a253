import sortedBtree from 'sorted-btree';
import { compareKeys } from './key-order.ts';
import type { Row, Table } from './table.ts';

const BTree = sortedBtree.default;

/** A table that lasts as long as the process. */
export class MemoryTable implements Table {
  // Bytes are held as Latin-1 text. A buffer would cost some 200 bytes more, and pin the pool that it was cut from.
  readonly #rows = new Map<string, string>();
  readonly #order = new BTree<string, undefined>(undefined, compareKeys);

  get(key: string): Buffer | undefined {
    const text = this.#rows.get(key);
    return text === undefined ? undefined : Buffer.from(text, 'latin1');
  }

  keys(start: string): Iterable<string> {
    return this.#order.keys(start);
  }

  write(rows: readonly Row[], done: () => void): void {
    for (const { key, bytes } of rows) {
      const count = this.#rows.size;
      if (bytes) this.#rows.set(key, bytes.toString('latin1'));
      else this.#rows.delete(key);
      if (this.#rows.size > count) this.#order.set(key, undefined);
      else if (this.#rows.size < count) this.#order.delete(key);
    }
    done();
  }

  async close(): Promise<void> {}
}
