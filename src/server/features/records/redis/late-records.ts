import { MessageType } from '../../../../protocol/codec.generated.ts';
import { MessageReader, type Span } from '../../../../protocol/message-reader.ts';
import { matches } from '../../../../protocol/names.ts';
import { decodeUpdate } from '../../../../protocol/record-copy.ts';
import { compareKeys } from '../../../support/sorted-map.ts';
import type { Scan, ScannedRecord, ScanPage } from '../adapter.ts';
import { RecordValue } from '../value/record-value.ts';

/** The change that last gave a record a whole value or deleted it, and the patches since. */
interface Changes {
  readonly messages: Span[];
  expiresAt: number;
}

/**
 * The records that other nodes make while a scan runs. A scan lists names and then reads them, so it misses those made
 * in between. Its page must have every record whose changes were delivered before it, and takes these from the changes.
 */
export class LateRecords {
  readonly #scan: Scan;
  readonly #changes = new Map<string, Changes>();

  constructor(scan: Scan) {
    this.#scan = scan;
  }

  /** Takes each change that is delivered during the scan. Its bytes must stay as they are. */
  onChange(name: string, { type, bytes, start, end }: MessageReader, expiresAt: number): void {
    const isWhole = type !== MessageType.Patched;
    if (isWhole && matches(this.#scan.selector, name)) this.#changes.set(name, { messages: [], expiresAt });
    const changes = this.#changes.get(name);
    if (!changes) return;
    changes.messages.push({ bytes, start, end });
    changes.expiresAt = expiresAt;
  }

  /** Adds the records that belong on the page and are not among the `listed`, which were read from Redis. */
  addTo(page: ScanPage, listed: ReadonlyMap<string, unknown>): ScanPage {
    const { after, names, bytes, withValues } = this.#scan;
    const late = [...this.#changes].flatMap(([name, changes]) => {
      if (listed.has(name) || (after !== undefined && compareKeys(name, after) <= 0)) return [];
      return page.cursor === undefined || compareKeys(name, page.cursor) <= 0 ? (recordOf(name, changes) ?? []) : [];
    });
    if (late.length === 0) return page;
    const records = [...page.records, ...late].sort((one, other) => compareKeys(one.name, other.name));
    let size = 0;
    for (const [index, { name, value }] of records.slice(0, -1).entries()) {
      size += Buffer.byteLength(name) + (withValues ? value!.length : 0);
      if (size > bytes || index + 1 >= names) return { records: records.slice(0, index + 1), cursor: name };
    }
    return { records, cursor: page.cursor };
  }
}

/** Returns nothing for a deleted record, and if a change was lost, which subscribers are told of as a gap. */
function recordOf(name: string, { messages, expiresAt }: Changes): ScannedRecord | undefined {
  let state: { version: number; stamp: number; value: RecordValue } | undefined;
  for (const { bytes, start } of messages) {
    const message = new MessageReader(bytes).moveTo(start);
    const { version, stamp, base } = decodeUpdate(message);
    const isPatch = message.type === MessageType.Patched;
    if (isPatch ? base !== state?.stamp : !message.hasMore) return undefined;
    const content = bytes.subarray(message.position, message.end);
    state = { version, stamp, value: isPatch ? state!.value.patched(content) : new RecordValue(content) };
  }
  return state && { name, version: state.version, stamp: state.stamp, value: state.value.bytes, expiresAt };
}
