import { decodeValue } from '../../../../protocol/values.ts';
import { countValues } from '../../../support/encoded.ts';
import { atOnce } from '../../../support/slices.ts';
import { decodeFormat1Entry } from '../format-1.ts';
import type { LastWrite } from '../last-write.ts';
import type { Entry, Update } from '../pipeline/store.ts';
import { RecordValue } from '../value/record-value.ts';
import { decodeLastWriteRow, LAST_WRITES } from './last-write-rows.ts';
import { damaged, hasCurrentFormat, PARTS, readingParts, StoredEntry } from './record-rows.ts';
import { FIRST_NAME } from './table-store.ts';

/** All that is intact under one name. It has no `next` if only last writes are. */
export type SalvagedRecord = Pick<Update, 'name' | 'next' | 'lastWrites'>;

export function isRecordKey(key: string): boolean {
  return key >= FIRST_NAME || key.startsWith(PARTS) || (key.startsWith(LAST_WRITES) && key !== LAST_WRITES);
}

/** Puts records together from the rows of a folder that may be damaged. They may come in any order, and either format. */
export class RecordSalvage {
  readonly #rows = new Map<string, () => Buffer>();
  /** By name, and then by writer. */
  readonly #lastWrites = new Map<string, Map<string, LastWrite>>();

  /** Takes a row whose key `isRecordKey`. Throws if it is a damaged last write. */
  add(key: string, read: () => Buffer): void {
    if (!key.startsWith(LAST_WRITES)) return void this.#rows.set(key, read);
    const { name, lastWrite } = decodeLastWriteRow(key, read());
    this.#addLastWrite(name, lastWrite);
  }

  *all(report: (name: string, problem: string) => void): Generator<SalvagedRecord> {
    for (const [name, read] of this.#rows) {
      if (name.startsWith(PARTS)) continue;
      let next: Entry;
      try {
        next = this.#decode(name, read(), report);
        if (!next.value) continue;
        if (countValues(next.value.bytes) !== 1) throw damaged();
        decodeValue(next.value.bytes);
      } catch {
        report(name, 'cannot be decoded');
        continue;
      }
      yield { name, next, lastWrites: [...(this.#lastWrites.get(name)?.values() ?? [])] };
      this.#lastWrites.delete(name);
    }
    for (const [name, byWriter] of this.#lastWrites)
      yield { name, next: undefined, lastWrites: [...byWriter.values()] };
  }

  #decode(name: string, row: Buffer, report: (name: string, problem: string) => void): Entry {
    if (!hasCurrentFormat(row)) {
      const { version, stamp, value, lastWrites } = decodeFormat1Entry(row);
      for (const lastWrite of lastWrites) this.#addLastWrite(name, lastWrite);
      return { version, stamp, value: value && new RecordValue(value), expiresAt: 0 };
    }
    let ofParts: Entry | undefined;
    const entry = new StoredEntry(row, ({ parts }) => {
      ofParts = atOnce(readingParts(name, parts, (key) => this.#rows.get(key)?.()));
      if (!ofParts) throw damaged();
      return ofParts.value!;
    });
    const { writerId, expiresAt } = entry;
    if (writerId) this.#addLastWrite(name, entry.lastWrite(writerId));
    if (!ofParts || ofParts.stamp === entry.stamp) return entry;
    report(name, `has lost its changes after version ${ofParts.version}`);
    return { ...ofParts, expiresAt };
  }

  #addLastWrite(name: string, lastWrite: LastWrite): void {
    const byWriter = this.#lastWrites.get(name) ?? new Map<string, LastWrite>();
    const known = byWriter.get(lastWrite.writerId);
    if (
      known &&
      (known.epoch - lastWrite.epoch || known.id - lastWrite.id || known.refusedId - lastWrite.refusedId) > 0
    )
      return;
    this.#lastWrites.set(name, byWriter.set(lastWrite.writerId, lastWrite));
  }
}
