import { freeze } from '../../../../protocol/immutable.ts';
import { MessageReader } from '../../../../protocol/message-reader.ts';
import { applyPatch, type Operation } from '../../../../protocol/operations.ts';
import { decodeValue, type Value } from '../../../../protocol/values.ts';
import { atOnce, type Work } from '../../../support/slices.ts';
import { BytePatcher, readOperation, withDecodedOperand, type EncodedOperation } from './byte-patcher.ts';
import { bytesOf, FLAT_BYTES, partOf, Rope, writePart, type Part } from './rope.ts';

/** The memory of a value's own objects. */
const VALUE_OVERHEAD = 160;
/** About how many times larger a decoded value is than its MessagePack, if it is made of small fields. */
const DECODED_FACTOR = 4;
/** After a longer patch, decoding the result is likely to be faster than patching the decoded value. */
const MAX_REPEATED_OPERATIONS = 16;

/**
 * A record's value on a node. It never changes: a patch makes a new one, and the old one stays valid. Large values
 * share what a patch leaves alone, and no value refers to an earlier one.
 */
export class RecordValue {
  /** The length of `bytes`. */
  readonly size: number;
  #bytes: Uint8Array | undefined;
  /** A large value is split at its first patch. */
  #rope: Rope | undefined;
  #memoryBytes: number;
  #decoded: Value | undefined;
  /** A cheaper way to `decoded` than decoding: the decoded value before a patch, and the patch. */
  #derivation: { readonly before: Value; readonly operations: readonly Operation[] } | undefined;

  /** Keeps `content`. Bytes must be one valid value. */
  constructor(content: Uint8Array | Rope) {
    if (content instanceof Rope) {
      this.#rope = content;
      this.size = content.size;
      this.#memoryBytes = VALUE_OVERHEAD + 2 * content.size + content.overhead;
    } else {
      this.#bytes = content;
      this.size = content.length;
      this.#memoryBytes = VALUE_OVERHEAD + content.length;
    }
  }

  /**
   * Its MessagePack, which nobody may change. After a patch, the first use copies a large value, and a small one lies
   * in Node's buffer pool.
   */
  get bytes(): Uint8Array {
    return (this.#bytes ??= bytesOf(this.#rope!));
  }

  /**
   * About how much memory it keeps alive, for caches. It is constant, so it counts `bytes` before they are made, and
   * `decoded` only if the value before the patch had been decoded.
   */
  get memoryBytes(): number {
    return this.#memoryBytes;
  }

  /** Frozen. */
  get decoded(): Value {
    if (this.#decoded !== undefined) return this.#decoded;
    const from = this.#derivation;
    this.#derivation = undefined;
    const value = from ? applyPatch(from.before, from.operations)! : decodeValue(this.bytes);
    return (this.#decoded = freeze(value, from?.before));
  }

  /** Writes `bytes` into `to`, which saves a patched large value from making them first. */
  copy(to: Uint8Array, at: number): void {
    if (this.#bytes) to.set(this.#bytes, at);
    else writePart(to, at, this.#rope!);
  }

  /** Applies encoded operations that a node has accepted before. Throws if they do not fit. */
  patched(operations: Uint8Array): RecordValue {
    return atOnce(this.patching(operations));
  }

  /** The same, as work that can be interrupted. */
  *patching(operations: Uint8Array): Work<RecordValue> {
    const patcher = new BytePatcher(this.toPart(), Infinity);
    for (const fields = MessageReader.ofFields(operations); fields.hasMore;) {
      yield;
      patcher.run(readOperation(fields));
    }
    return RecordValue.ofPart(patcher.root!);
  }

  /** The value in the form that a `BytePatcher` edits. */
  toPart(): Part {
    const part = this.#rope ?? partOf(this.#bytes!);
    if (part instanceof Rope) this.#rope = part;
    return part;
  }

  /** The value that a `BytePatcher` has made. */
  static ofPart(part: Part): RecordValue {
    return new RecordValue(part instanceof Rope ? part : bytesOf(part));
  }

  /** Notes that a patch made this value from `before`, so that a rule that read that one need not decode this one. */
  deriveFrom(before: RecordValue, patch: readonly EncodedOperation[], patchBytes: number): void {
    if (before.#decoded === undefined || patch.length > MAX_REPEATED_OPERATIONS) return;
    // What is kept for later must not be much larger than the value itself.
    if (before.size + patchBytes > 2 * this.size + FLAT_BYTES) return;
    this.#derivation = { before: before.#decoded, operations: patch.map(withDecodedOperand) };
    this.#memoryBytes += DECODED_FACTOR * this.size;
  }
}
