import { MessageType } from '../../../../protocol/codec.generated.ts';
import { MessageReader } from '../../../../protocol/message-reader.ts';
import { matches } from '../../../../protocol/names.ts';
import { decodeUpdate } from '../../../../protocol/record-copy.ts';
import { compareKeys } from '../../../support/sorted-map.ts';
import type { RecordChanges, Scan, ScannedRecord, ScanPage } from '../adapter.ts';
import type { Entry } from '../pipeline/store.ts';
import { RecordValue } from '../value/record-value.ts';

/**
 * An existing record. If its value has not been read, `bytes` is about what that would take, and `isSkipped` says
 * that the page goes without it.
 */
export type DraftRecord = Entry & { readonly bytes: number; readonly isSkipped?: boolean };

/**
 * The page of a scan while it is being read. That takes several scripts, and changes are delivered between their replies.
 * The page must reflect all those, so they are applied to the records that it has, and can add others.
 */
export class DraftPage {
  /** The last name that the page can have, once that is known and unless it is the last page. */
  end: string | undefined;
  readonly #scan: Scan;
  readonly #records = new Map<string, DraftRecord>();

  constructor(scan: Scan) {
    this.#scan = scan;
  }

  /** Takes a record as Redis has just given it, or its absence. */
  set(name: string, record: DraftRecord | undefined): void {
    if (record) this.#records.set(name, record);
    else this.#records.delete(name);
  }

  /** Takes each change that is delivered during the scan. */
  onChanges(name: string, { bytes, start, end, expiresAt = 0 }: RecordChanges): void {
    if (!this.#covers(name) || !matches(this.#scan.selector, name)) return;
    for (const message = new MessageReader(new Uint8Array(bytes.subarray(start, end))); message.next();) {
      const { version, stamp, base } = decodeUpdate(message);
      const content = message.bytes.subarray(message.position, message.end);
      const known = this.#records.get(name);
      if (message.type !== MessageType.Patched) {
        const value = new RecordValue(content);
        this.set(name, message.hasMore ? { version, stamp, expiresAt, value, bytes: content.length } : undefined);
      } else if (known && known.stamp === base) {
        // Any other patch is of a record that is still to be read, or follows a change that this node did not ask for.
        const value = this.#scan.withValues ? known.value?.patched(content) : undefined;
        this.set(name, { ...known, version, stamp, expiresAt, value });
      }
    }
  }

  /** Returns the page, or else the records on it whose values are still to be read, each with about its size. */
  finish(): ScanPage | Map<string, number> {
    const { names: most, bytes: maxBytes, withValues } = this.#scan;
    const names = [...this.#records.keys()].filter((name) => this.#covers(name)).sort(compareKeys);
    const records: ScannedRecord[] = [];
    const unread = new Map<string, number>();
    let size = 0;
    for (const name of names) {
      const { version, stamp, expiresAt, value, bytes, isSkipped } = this.#records.get(name)!;
      if (withValues && !value && !isSkipped) unread.set(name, bytes);
      records.push({ name, version, stamp, value: withValues ? value?.bytes : undefined, expiresAt });
      size += Buffer.byteLength(name) + (withValues ? (value?.size ?? bytes) : 0);
      if (size <= maxBytes && (records.length < most || records.length === names.length)) continue;
      this.end = name;
      break;
    }
    return unread.size > 0 ? unread : { records, cursor: this.end };
  }

  #covers(name: string): boolean {
    const { after } = this.#scan;
    return (
      (after === undefined || compareKeys(name, after) > 0) &&
      (this.end === undefined || compareKeys(name, this.end) <= 0)
    );
  }
}
