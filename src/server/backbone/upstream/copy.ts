import { MessageReader, type Span } from '../../../protocol/message-reader.ts';
import { MessageWriter } from '../../../protocol/message-writer.ts';
import { applyPatchIn } from '../../../protocol/patch.ts';
import { decodeValue, encodeData } from '../../../protocol/values.ts';
import type { RecordState } from '../record-state.ts';

/** The memory of one copy, beyond its value and edits. */
const COPY_BYTES = 320;
/** Edits pile up to the size of the value, or this if it is more. */
const LEAST_EDIT_BYTES = 1024;

/** An edge's copy of a record that exists. Deltas are only piled up, and applied when it is read or they outgrow it. */
export class Copy {
  version: number;
  stamp: number;
  /** The load of its mirror that last found it current. */
  load = 0;
  #value: Uint8Array;
  #edits: MessageWriter | undefined;

  /** `value` is the copy's from here on. */
  constructor(version: number, stamp: number, value: Uint8Array) {
    this.version = version;
    this.stamp = stamp;
    this.#value = value;
  }

  get bytes(): number {
    return COPY_BYTES + this.#value.length + (this.#edits?.bytes.length ?? 0);
  }

  /** It may change `bytes`. */
  read(): RecordState {
    this.#applyEdits();
    return { version: this.version, stamp: this.stamp, value: this.#value };
  }

  patch(version: number, stamp: number, operations: Span): void {
    this.version = version;
    this.stamp = stamp;
    const edits = (this.#edits ??= new MessageWriter()).appendSpan(operations);
    if (edits.length > Math.max(LEAST_EDIT_BYTES, this.#value.length)) this.#applyEdits();
  }

  #applyEdits(): void {
    if (!this.#edits) return;
    const operations = MessageReader.ofFields(this.#edits.bytes.subarray(0, this.#edits.length));
    this.#value = new Uint8Array(encodeData(applyPatchIn(operations, decodeValue(this.#value))!));
    this.#edits = undefined;
  }
}
