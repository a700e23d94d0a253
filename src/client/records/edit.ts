import { MillraceError, quote } from '../../protocol/errors.ts';
import { MessageReader, type Span } from '../../protocol/message-reader.ts';
import { MessageWriter } from '../../protocol/message-writer.ts';
import { Op, readOperations, type Operation } from '../../protocol/operations.ts';
import { applyPatch } from '../../protocol/patch.ts';
import { stepsOf, type Path } from '../../protocol/paths.ts';
import { RecordMessage, type WriteType } from '../../protocol/records.ts';
import { decodeValue, encodeValue, type Value } from '../../protocol/values.ts';

/** One step of an atomic patch. */
export type PatchOperation =
  | { readonly op: 'set'; readonly path: Path; readonly value: unknown }
  | { readonly op: 'remove'; readonly path: Path }
  | { readonly op: 'increment'; readonly path: Path; readonly by?: number | undefined }
  | { readonly op: 'insert'; readonly path: Path; readonly item: unknown; readonly index?: number | undefined }
  | { readonly op: 'pull'; readonly path: Path; readonly item: unknown }
  | { readonly op: 'test'; readonly path: Path; readonly value: unknown }
  | { readonly op: 'test'; readonly path: Path; readonly exists: boolean }
  | { readonly op: 'test'; readonly path: Path; readonly contains: unknown };

/** For each `op`, the keys that can hold its operand, and the operation that each of them makes. */
const OPERANDS = new Map<unknown, Record<string, Op>>([
  ['set', { value: Op.Set }],
  ['remove', { '': Op.Remove }],
  ['increment', { by: Op.Increment, '': Op.Increment }],
  ['insert', { item: Op.Insert }],
  ['pull', { item: Op.Pull }],
  ['test', { value: Op.TestValue, exists: Op.TestExists, contains: Op.TestContains }],
]);

/** Small bodies are cut from blocks of this size, since memory of its own costs more than all the rest of a write. */
const BLOCK_BYTES = 8192;

const writer = new MessageWriter();
let block = new Uint8Array();
let blockUsed = 0;

/**
 * What a write does, as the bytes that are sent. Its effect on the writer's own view is worked out from those bytes too,
 * so the writer sees exactly what others will, and later changes to the arguments have no effect.
 */
export class Edit implements Span {
  static readonly DELETE = new Edit(RecordMessage.Delete, block, 0, 0);

  readonly type: WriteType;
  readonly bytes: Uint8Array;
  readonly start: number;
  readonly end: number;
  #decoded: Value | Operation[] | undefined;

  private constructor(type: WriteType, bytes: Uint8Array, start: number, end: number) {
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
      throw invalid(`A record cannot be set to ${value ? 'a promise' : 'undefined: delete it, or use null'}`);
    }
    const body = encodeValue(value);
    const { length } = body;
    if (length > BLOCK_BYTES / 8) return new Edit(RecordMessage.Put, new Uint8Array(body), 0, length);
    if (blockUsed + length > block.length) [block, blockUsed] = [new Uint8Array(BLOCK_BYTES), 0];
    block.set(body, blockUsed);
    return new Edit(RecordMessage.Put, block, blockUsed, (blockUsed += length));
  }

  static patch(operations: readonly PatchOperation[]): Edit {
    if (!Array.isArray(operations)) throw invalid('A patch is a list of operations');
    writer.clear().begin(RecordMessage.Patch);
    for (const operation of operations) writeOperation(operation);
    const fields = new MessageReader(writer.end().take()).moveTo(0);
    const edit = new Edit(RecordMessage.Patch, fields.bytes, fields.position, fields.end);
    edit.#decoded = readOperations(fields);
    return edit;
  }

  /** An edit that cannot be done leaves `value` as it is. The server has the last word, on the value that it has. */
  applyTo(value: Value | undefined): Value | undefined {
    if (this.type === RecordMessage.Delete) return undefined;
    try {
      if (this.type === RecordMessage.Put)
        return (this.#decoded ??= decodeValue(this.bytes, this.start, this.end)) as Value;
      return applyPatch(value, this.#decoded as Operation[]);
    } catch {
      return value;
    }
  }
}

function writeOperation(operation: Record<string, unknown> | undefined): void {
  const { op: name, path, index, ...rest } = operation ?? {};
  const operands = OPERANDS.get(name);
  if (!operands) throw invalid(`${quote(String(name))} is not one of ${[...OPERANDS.keys()].join(', ')}`);
  const key = Object.keys(rest).join();
  if (!Object.hasOwn(operands, key)) {
    throw invalid(
      `${String(name)} takes a path and ${Object.keys(operands).filter(Boolean).join(' or ') || 'no more'}`,
    );
  }
  const op = operands[key]!;
  const operand = op === Op.Increment && rest[key] === undefined ? 1 : rest[key];
  writer.uint(op).value(stepsOf(path)).value(operand);
  if (op === Op.Insert) writer.value(index);
}

function invalid(message: string): MillraceError {
  return new MillraceError('INVALID_VALUE', message);
}
