// A block holds the changes that one batch of commits made to one topic. This is a stored format, of a data folder and of
// Redis alike.
//
//   header    end f64, base f64, total f64, time f64, count u32, whether it has a patch u8. All are little-endian
//   change    as MessagePack: index, rest, kind, the size of the content, name, version, user or nil, content
//
// A change's number is `base + index`, and `rest` is how many more changes its commit has, under any topic. The content
// is a value, nil for a deletion, or for a patch the change that it builds on and then its operations. A commit's changes
// to a topic are never divided between blocks.

import { MessageReader } from '../../../../protocol/message-reader.ts';
import { countValues } from '../../../support/encoded.ts';

export const HEADER_BYTES = 37;
/** A block takes no further commit once it has this many bytes. */
export const BLOCK_BYTES = 64 * 1024;

/** A `Patch` names the change that it builds on by its number, and a `PatchInBatch` by its index. */
export const ChangeKind = { Value: 0, Deletion: 1, Expiry: 2, Patch: 3, PatchInBatch: 4 } as const;

export interface BlockHeader {
  /** The number of the last change of the block's last commit. That change may be under another topic. */
  readonly end: number;
  readonly base: number;
  /** How many changes the topic has had, including this block's. */
  readonly total: number;
  /** In milliseconds since 1970. */
  readonly time: number;
  readonly count: number;
  readonly hasPatch: boolean;
}

export interface StoredChange {
  readonly block: Block;
  readonly number: number;
  /** The number of its commit's last change. */
  readonly commitEnd: number;
  readonly kind: number;
  readonly name: string;
  /** Offsets in the block: where its name, its user and its content start, and where it ends. */
  readonly start: number;
  readonly userAt: number;
  readonly contentAt: number;
  readonly end: number;
}

export class Block implements BlockHeader {
  readonly topicId: number;
  readonly bytes: Uint8Array;
  readonly end: number;
  readonly base: number;
  readonly total: number;
  readonly time: number;
  readonly count: number;
  readonly hasPatch: boolean;
  #changes: StoredChange[] | undefined;

  /** Keeps `bytes`, which may be the header alone. Throws if they are damaged. */
  constructor(topicId: number, bytes: Buffer) {
    this.topicId = topicId;
    this.bytes = new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length);
    this.end = bytes.readDoubleLE(0);
    this.base = bytes.readDoubleLE(8);
    this.total = bytes.readDoubleLE(16);
    this.time = bytes.readDoubleLE(24);
    this.count = bytes.readUInt32LE(32);
    this.hasPatch = bytes[36] === 1;
    const isWhole = bytes.length === HEADER_BYTES || countValues(this.bytes.subarray(HEADER_BYTES)) >= 8 * this.count;
    if (!isWhole || !Number.isSafeInteger(this.end)) throw new Error('a block of changes is damaged');
  }

  /** In the order of their numbers. The values are not decoded. */
  get changes(): readonly StoredChange[] {
    if (this.#changes) return this.#changes;
    const changes: StoredChange[] = [];
    const fields = MessageReader.ofFields(this.bytes);
    for (fields.position = HEADER_BYTES; fields.hasMore;) {
      const number = this.base + fields.uint();
      const commitEnd = number + fields.uint();
      const kind = fields.uint();
      const size = fields.uint();
      const start = fields.position;
      const name = fields.string();
      fields.uint();
      const userAt = fields.skip();
      const contentAt = fields.position;
      changes.push({
        block: this,
        number,
        commitEnd,
        kind,
        name,
        start,
        userAt,
        contentAt,
        end: (fields.position += size),
      });
    }
    return (this.#changes = changes);
  }
}

export function writeHeader({ end, base, total, time, count, hasPatch }: BlockHeader, to: Buffer, at: number): void {
  to.writeDoubleLE(end, at);
  to.writeDoubleLE(base, at + 8);
  to.writeDoubleLE(total, at + 16);
  to.writeDoubleLE(time, at + 24);
  to.writeUInt32LE(count, at + 32);
  to[at + 36] = +hasPatch;
}

export function contentOf({ block, contentAt, end }: StoredChange): Uint8Array {
  return block.bytes.subarray(contentAt, end);
}

/** For a change that is stored as a patch: the number of the change that it builds on, and its operations. */
export function patchOf(change: StoredChange): { previous: number; operations: Uint8Array } {
  const fields = MessageReader.ofFields(contentOf(change));
  const previous = fields.uint() + (change.kind === ChangeKind.PatchInBatch ? change.block.base : 0);
  return { previous, operations: fields.bytes.subarray(fields.position) };
}
