// The operations of a patch. Client, node and edge all work from the table here, and must reach equal values by it.
//
// To add an operation, give it a member of `PatchOperation` and an entry at the end of `OPERATIONS`, with a
// `capability`. A shorthand on record handles, if it is to have one, goes in client/records/open-record.ts.

import { invalidValue, MillraceError, quote } from './errors.ts';
import type { MessageReader } from './message-reader.ts';
import type { MessageWriter } from './message-writer.ts';
import { cannotApply, Patcher, type PatchTarget } from './patcher.ts';
import { describePath, stepsOf, type Path, type Steps } from './paths.ts';
import type { Value } from './values.ts';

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

export interface OperationType {
  /** Its number on the wire. */
  readonly number: number;
  /** The `op` of a `PatchOperation`, and the key that holds its operand. Types with the same `op` differ in that key. */
  readonly op: PatchOperation['op'];
  readonly operandKey?: string;
  /** The operand if the application gives none. */
  readonly defaultOperand?: Value;
  /** Whether an index follows the operand. */
  readonly hasIndex?: boolean;
  /** A test changes nothing. It needs the right to read the record, and readers are not sent it. */
  readonly isTest?: boolean;
  /** If it stores its operand: how many levels below its path. The node holds the result to `limits.depth`. */
  readonly storesAt?: number;
  /** If it goes over a list: it compares each item at its path, or moves the items there or around it. */
  readonly listWork?: 'search' | 'shift' | 'shiftParent';
  /**
   * Required of all that the first release lacks. A client sends the operation only to a node with this capability.
   * Readers are never sent it: they get its effect as `set`, `remove` and `insert`, or as the whole value.
   */
  readonly capability?: string;
  /** Returns what is wrong with the operation whatever the record holds, or `false`. */
  problemOf?(operation: Operation): string | false;
  /** Throws `CONFLICT` or `INVALID_VALUE` if it cannot be done. It may add at most four times its own size to a value. */
  apply(patcher: PatchTarget, operation: Operation): void;
}

/** An operation as it travels: the number of its type, its path, its operand and perhaps an index. */
export interface Operation {
  readonly type: OperationType;
  readonly path: Steps;
  /** Nil for a type that has none. */
  readonly operand: Value;
  /** Nil for the end of the list, and for a type that has none. */
  readonly index: number | null;
}

/** The numbers of the three operations that the difference between two values is made of. */
export const Op = { Set: 0, Remove: 1, Insert: 3 } as const;

/** In the order of their numbers. */
export const OPERATIONS: readonly OperationType[] = [
  {
    number: Op.Set,
    op: 'set',
    operandKey: 'value',
    storesAt: 0,
    apply: (patcher, { path, operand }) => patcher.set(path, operand),
  },
  {
    number: Op.Remove,
    op: 'remove',
    listWork: 'shiftParent',
    problemOf: ({ path }) => path.length === 0 && 'remove needs a path: use delete for the whole record',
    apply: (patcher, { path }) => patcher.remove(path),
  },
  {
    number: 2,
    op: 'increment',
    operandKey: 'by',
    defaultOperand: 1,
    problemOf: ({ operand }) => !Number.isFinite(operand) && 'increment needs a finite number',
    apply(patcher, { path, operand }) {
      const current = patcher.get(path);
      const sum = current === undefined || typeof current === 'number' ? (current ?? 0) + (operand as number) : NaN;
      if (!Number.isFinite(sum)) throw cannotApply(path, 'is not a number, or the sum is not finite');
      patcher.set(path, sum);
    },
  },
  {
    number: Op.Insert,
    op: 'insert',
    operandKey: 'item',
    hasIndex: true,
    storesAt: 1,
    listWork: 'shift',
    problemOf: ({ index }) =>
      index !== null && !Number.isInteger(index) && 'The index of insert must be a whole number',
    apply: (patcher, { path, operand, index }) => patcher.insert(path, operand, index),
  },
  {
    number: 4,
    op: 'pull',
    operandKey: 'item',
    listWork: 'search',
    apply: (patcher, { path, operand }) => patcher.pull(path, operand),
  },
  { number: 5, operandKey: 'value', ...test((patcher, path, operand) => patcher.equals(path, operand)) },
  {
    number: 6,
    operandKey: 'exists',
    problemOf: ({ operand }) => typeof operand !== 'boolean' && 'exists must be true or false',
    ...test((patcher, path, operand) => patcher.has(path) === operand),
  },
  {
    number: 7,
    operandKey: 'contains',
    listWork: 'search',
    ...test((patcher, path, operand) => patcher.includes(path, operand)),
  },
];

function test(
  holds: (patcher: PatchTarget, path: Steps, operand: Value) => boolean,
): Pick<OperationType, 'op' | 'isTest' | 'apply'> {
  return {
    op: 'test',
    isTest: true,
    apply(patcher, { path, operand }) {
      if (holds(patcher, path, operand)) return;
      throw new MillraceError('CONFLICT', `The test of ${describePath(path)} failed, so nothing was changed`);
    },
  };
}

/** Adds the fields of what an application gave as a `PatchOperation`. Throws `INVALID_VALUE` if it is none. */
export function encodeOperation(to: MessageWriter, operation: Record<string, unknown> | undefined): void {
  const { op, path, index, ...operands } = operation ?? {};
  const key = Object.keys(operands).join() || undefined;
  const type = OPERATIONS.find(
    (each) => each.op === op && (each.operandKey === key || (!key && each.defaultOperand !== undefined)),
  );
  if (!type) throw notAnOperation(op);
  // Without its index, the operation would apply to the whole list.
  if (index != null && !type.hasIndex)
    throw invalidValue(`${type.op} takes no index: put it in the path, as in "a[2]"`);
  const operand = operands[type.operandKey!];
  to.uint(type.number)
    .value(stepsOf(path))
    .value(operand === undefined ? type.defaultOperand : operand);
  if (type.hasIndex) to.value(index);
}

/** Reads the next operation of a message. Throws `INVALID_VALUE` if it is malformed, or unknown to this release. */
export function decodeOperation(from: MessageReader, readOperand?: (from: MessageReader) => Value): Operation {
  const number = from.uint();
  const type = OPERATIONS[number];
  if (!type) throw invalidValue(`There is no operation ${number}`);
  const path = stepsOf(from.path());
  const operand = readOperand ? readOperand(from) : from.value();
  const operation = { type, path, operand, index: type.hasIndex ? from.trusted<number | null>() : null };
  const problem = type.problemOf?.(operation);
  if (problem) throw invalidValue(problem);
  return operation;
}

/** Reads the rest of a message as operations. */
export function decodeOperations(from: MessageReader): Operation[] {
  const operations = [];
  while (from.hasMore) operations.push(decodeOperation(from));
  return operations;
}

/**
 * The result of `operations` on `value`, which is left as it is. Throws `CONFLICT` for a test that fails, and
 * `INVALID_VALUE` for an operation that cannot be done.
 */
export function applyPatch(value: Value | undefined, operations: readonly Operation[]): Value | undefined {
  const patcher = new Patcher(value);
  for (const operation of operations) operation.type.apply(patcher, operation);
  return patcher.value;
}

/** The same, for the operations that make up the rest of a message. */
export function applyEncodedPatch(value: Value | undefined, from: MessageReader): Value | undefined {
  const patcher = new Patcher(value);
  while (from.hasMore) {
    const operation = decodeOperation(from);
    operation.type.apply(patcher, operation);
  }
  return patcher.value;
}

function notAnOperation(op: unknown): MillraceError {
  const keys = OPERATIONS.filter((type) => type.op === op).map((type) => type.operandKey);
  if (keys.length > 0) return invalidValue(`${String(op)} takes a path and ${keys.join(' or ') || 'no more'}`);
  return invalidValue(
    `${quote(String(op))} is not one of ${[...new Set(OPERATIONS.map((type) => type.op))].join(', ')}`,
  );
}
