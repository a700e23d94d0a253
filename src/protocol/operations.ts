import { MillraceError } from './errors.ts';
import type { MessageReader } from './message-reader.ts';
import { stepsOf, type Steps } from './paths.ts';
import type { Value } from './values.ts';

/** The operations of a patch. On the wire each is its number, a path and an operand; `Insert` adds an index. */
export const Op = {
  Set: 0,
  Remove: 1,
  Increment: 2,
  Insert: 3,
  Pull: 4,
  TestValue: 5,
  TestExists: 6,
  TestContains: 7,
} as const;
export type Op = (typeof Op)[keyof typeof Op];

export interface Operation {
  readonly op: Op;
  readonly path: Steps;
  /** Nil for `Remove`. */
  readonly operand: Value;
  /** For `Insert`: where, or nil for the end. */
  readonly index: number | null;
}

export function isTest({ op }: Operation): boolean {
  return op >= Op.TestValue;
}

/** Reads the next operation of a message, and throws unless it is well formed. */
export function readOperation(fields: MessageReader): Operation {
  const op = fields.uint() as Op;
  const path = stepsOf(fields.path());
  const operand = fields.value();
  const index = op === Op.Insert ? (fields.value() as number | null) : null;

  check(op <= Op.TestContains, `There is no operation ${op}`);
  check(op !== Op.Remove || path.length > 0, 'remove needs a path: use delete for the whole record');
  check(op !== Op.Increment || Number.isFinite(operand), 'increment needs a finite number');
  check(op !== Op.TestExists || typeof operand === 'boolean', 'exists must be true or false');
  check(index === null || Number.isInteger(index), 'The index of insert must be a whole number');
  return { op, path, operand, index };
}

/** Reads the rest of a message as operations. */
export function readOperations(fields: MessageReader): Operation[] {
  const operations = [];
  while (fields.hasMore) operations.push(readOperation(fields));
  return operations;
}

function check(holds: boolean, message: string): void {
  if (!holds) throw new MillraceError('INVALID_VALUE', message);
}
