import { copyBytes } from '../../protocol/bytes.ts';
import { MessageType } from '../../protocol/codec.generated.ts';
import { invalidValue } from '../../protocol/errors.ts';
import { MessageReader, type Span } from '../../protocol/message-reader.ts';
import { MessageWriter } from '../../protocol/message-writer.ts';
import {
  applyPatch,
  decodeOperations,
  encodeOperation,
  type Operation,
  type PatchOperation,
} from '../../protocol/operations.ts';
import type { WriteType } from '../../protocol/records.ts';
import { decodeValue, encodeValue, type Value } from '../../protocol/values.ts';

/**
 * Small bodies are cut from blocks of this size, since allocating a buffer for each costs more than all the rest of a
 * write.
 */
const BLOCK_BYTES = 8192;

const writer = new MessageWriter();
/** The block that is being filled, as a reader of its bytes. */
let block = newBlock();
let blockUsed = 0;

/**
 * What a write does, as the bytes that are sent. Its effect on the writer's own view is computed from those bytes too,
 * so the writer sees exactly what others will, and later changes to the arguments have no effect.
 */
export class Edit implements Span {
  static readonly DELETE = new Edit(MessageType.Delete, block.bytes, 0, 0);

  readonly type: WriteType;
  readonly bytes: Uint8Array;
  readonly start: number;
  readonly end: number;
  /** The decoded operations, if the edit is a patch. */
  operations: readonly Operation[] | undefined;

  /** The value of a `Put`, once it has been needed. */
  #value: Value | undefined;
  #steps: readonly Edit[] | undefined;

  constructor(type: WriteType, bytes: Uint8Array, start: number, end: number) {
    this.type = type;
    this.bytes = bytes;
    this.start = start;
    this.end = end;
  }

  get size(): number {
    return this.end - this.start;
  }

  static put(value: unknown): Edit {
    if (value === undefined || value instanceof Promise) {
      throw invalidValue(`A record cannot be set to ${value ? 'a promise' : 'undefined: delete it, or use null'}`);
    }
    if (typeof value === 'function') throw invalidValue('A record cannot be set to a function: use update(change)');
    const body = encodeValue(value);
    return Edit.#copyOf(MessageType.Put, body, body.length);
  }

  static patch(operations: readonly PatchOperation[]): Edit {
    if (!Array.isArray(operations)) throw invalidValue('A patch is a list of operations');
    writer.clear();
    for (const operation of operations) encodeOperation(writer, operation);
    const edit = Edit.#copyOf(MessageType.Patch, writer.bytes, writer.fieldBytes);
    const reader = edit.bytes === block.bytes ? block : new MessageReader(edit.bytes);
    reader.position = edit.start;
    reader.end = edit.end;
    edit.operations = decodeOperations(reader);
    return edit;
  }

  /** One edit with the effect of several, for a view. It cannot be sent. */
  static chain(edits: readonly Edit[]): Edit {
    if (edits.length === 1) return edits[0]!;
    const chain = new Edit(MessageType.Patch, block.bytes, 0, 0);
    chain.#steps = edits;
    return chain;
  }

  /** An edit whose body is a copy of the first `length` of `bytes`. */
  static #copyOf(type: WriteType, bytes: Uint8Array, length: number): Edit {
    if (length > BLOCK_BYTES / 8) return new Edit(type, new Uint8Array(bytes.subarray(0, length)), 0, length);
    if (blockUsed + length > BLOCK_BYTES) [block, blockUsed] = [newBlock(), 0];
    copyBytes(bytes, 0, length, block.bytes, blockUsed);
    return new Edit(type, block.bytes, blockUsed, (blockUsed += length));
  }

  /**
   * An edit that cannot be done leaves `value` as it is. The node decides whether it really fails, on the stored value.
   */
  applyTo(value: Value | undefined): Value | undefined {
    if (this.type === MessageType.Delete) return undefined;
    if (this.#steps) return this.#steps.reduce((state: Value | undefined, edit) => edit.applyTo(state), value);
    try {
      if (this.operations) return applyPatch(value, this.operations);
      return (this.#value ??= decodeValue(this.bytes, this.start, this.end));
    } catch {
      return value;
    }
  }
}

function newBlock(): MessageReader {
  return new MessageReader(new Uint8Array(BLOCK_BYTES));
}
