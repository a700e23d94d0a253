import { decodePart, decodeTransactionHeader, MessageType } from '../../../../protocol/codec.generated.ts';
import { MillraceError, withTopic } from '../../../../protocol/errors.ts';
import { MessageReader } from '../../../../protocol/message-reader.ts';
import { checkTtl, Condition, type WriteType } from '../../../../protocol/records.ts';
import { ENVELOPE_BYTES, NO_REPLY } from '../../../../protocol/session.ts';
import { valueTooLarge } from '../../../../protocol/values.ts';
import { FULL_ACCESS } from '../../../access/access.ts';
import type { Config } from '../../../config/config.ts';
import type { Limits } from '../../../config/limits.ts';
import { checkValueSize } from '../../../config/topics.ts';
import { pooledCopy } from '../../../support/pooled-copy.ts';
import type { Transaction, TransactionEvent, TransactionRead, TransactionWrite, Writer } from '../adapter.ts';
import { readOperation } from '../value/byte-patcher.ts';
import { CheckedPatch } from '../value/checked-patch.ts';
import { RecordValue } from '../value/record-value.ts';

/** What the parts of a transaction may take beyond `limits.valueBytes`. An edge can still wrap them in one message. */
const SPARE_BYTES = ENVELOPE_BYTES / 2;
/** No operation has fewer fields. */
const OPERATION_FIELDS = 3;
const TYPES = { set: MessageType.Put, patch: MessageType.Patch, delete: MessageType.Delete } as const;
const ANY_VERSION = [Condition.None, Condition.Version];
/** For each kind of part, how many fields follow it unless that is free, and the conditions that it may have. */
const SHAPES: Record<string, { fields?: number; conditions: readonly number[] }> = {
  read: { fields: 0, conditions: [Condition.Version, Condition.Stamp] },
  set: { fields: 1, conditions: ANY_VERSION },
  patch: { conditions: ANY_VERSION },
  delete: { fields: 0, conditions: ANY_VERSION },
  emit: { fields: 1, conditions: [Condition.None] },
};
const NO_BYTES = new Uint8Array(0);

/** One `set`, `patch` or `delete` of a transaction. */
interface Step {
  readonly type: WriteType;
  readonly condition: Condition;
  readonly expected: number;
  readonly ttl: number | undefined;
  readonly body: Uint8Array;
}

/** Reads and checks a `Transact`, from its id on. Throws if any part is malformed or past a limit. */
export function decodeTransaction(
  writer: Writer,
  message: MessageReader,
  config: Pick<Config, 'limits' | 'topics'>,
): Omit<Transaction, 'listener' | 'publishEvents'> {
  const { id, epoch, age, wantsHold } = decodeTransactionHeader(message);
  if (id === NO_REPLY) throw new MillraceError('INVALID_MESSAGE', 'A transaction needs an id');
  const maxBytes = config.limits.valueBytes + SPARE_BYTES;
  if (message.end - message.position > maxBytes) {
    throw tooLarge(`The names and values of a transaction can take ${maxBytes} bytes together (limits.valueBytes)`);
  }
  const parts = pooledCopy(message.bytes, message.position, message.end);
  const { reads, steps, events } = decodeParts(parts, config);

  const writes: TransactionWrite[] = [];
  const addWrite = (by: Writer, name: string, { type, condition, expected, ttl, body }: Step, guard?: Uint8Array) =>
    writes.push({ writer: by, type, id, name, previous: 0, epoch, age, condition, expected, ttl, body, guard });
  for (const [name, ofRecord] of steps) {
    if (ofRecord.length === 1) addWrite(writer, name, ofRecord[0]!);
    else addWrite(writer, name, ...combine(name, ofRecord, config.limits));
  }
  const recordCount = writes.length;
  if (recordCount === 0 && events.length > 0) {
    // A repeat is recognised by the last write that it left, so events alone go with the deletion of a record that
    // never exists.
    const deletion = {
      type: MessageType.Delete,
      condition: Condition.None,
      expected: 0,
      ttl: undefined,
      body: NO_BYTES,
    };
    addWrite(withFullAccess(writer), `$admin/transactions/${id}`, deletion);
  }
  return { writer, id, epoch, age, wantsHold, reads, writes, recordCount, events, parts };
}

function decodeParts(parts: Uint8Array, { limits, topics }: Pick<Config, 'limits' | 'topics'>) {
  const reads: TransactionRead[] = [];
  const steps = new Map<string, Step[]>();
  const events: TransactionEvent[] = [];
  let patchFields = 0;
  const fields = MessageReader.ofFields(parts);
  for (let count = 0; fields.hasMore; count++) {
    if (count === limits.transactionParts) {
      throw tooLarge(`A transaction can have ${count} reads, writes and events (limits.transactionParts)`);
    }
    const { kind, name, condition, expected, ttl, fieldCount } = decodePart(fields, limits);
    const shape = SHAPES[kind]!;
    if (fieldCount !== (shape.fields ?? fieldCount) || !shape.conditions.includes(condition)) {
      throw new MillraceError('INVALID_MESSAGE', 'The fields of the part do not fit its kind', { topic: name });
    }
    const start = fields.position;
    for (let field = 0; field < fieldCount; field++) fields.skip();
    const body = parts.subarray(start, fields.position);
    if (kind === 'patch') patchFields += fieldCount;
    else if (body.length > limits.valueBytes) throw valueTooLarge(limits.valueBytes, name);

    if (kind === 'read') {
      reads.push({ name, condition: condition as Condition, expected });
    } else if (kind === 'emit') {
      checkValueSize(topics.settingsOf(name), body.length, name);
      events.push({ name, data: body });
    } else {
      if (!steps.has(name)) steps.set(name, []);
      steps.get(name)!.push({
        type: TYPES[kind],
        condition: condition as Condition,
        expected,
        ttl: checkTtl(ttl || undefined),
        body,
      });
    }
  }
  if (patchFields > OPERATION_FIELDS * limits.operations) checkOperationCount([...steps.values()].flat(), limits);
  return { reads, steps, events };
}

function checkOperationCount(steps: readonly Step[], { operations }: Limits): void {
  let count = 0;
  for (const { type, body } of steps) {
    for (const fields = MessageReader.ofFields(body); type === MessageType.Patch && fields.hasMore; count++) {
      if (count === operations) throw tooLarge(`A transaction can hold ${count} operations (limits.operations)`);
      readOperation(fields);
    }
  }
}

/**
 * Makes one write of a record's steps, so that it gets one new version. What follows a `set` or a `delete` does not
 * depend on the stored value, and is worked out here. The patches before one are returned too, since they may fail.
 */
function combine(name: string, steps: readonly Step[], limits: Limits): [Step, guard: Uint8Array | undefined] {
  const conditional = steps.filter((step) => step.condition !== Condition.None);
  const { condition, expected } = conditional[0] ?? steps[0]!;
  if (conditional.some((step) => step.expected !== expected)) {
    throw new MillraceError('CONFLICT', 'The parts ask for different versions of the record', { topic: name });
  }
  const ttl = steps.findLast((step) => step.ttl !== undefined || step.type !== MessageType.Patch)?.ttl;
  const firstWhole = steps.findIndex(({ type }) => type !== MessageType.Patch);
  const patches = Buffer.concat((firstWhole < 0 ? steps : steps.slice(0, firstWhole)).map(({ body }) => body));
  if (firstWhole < 0) return [{ type: MessageType.Patch, condition, expected, ttl, body: patches }, undefined];

  let value: RecordValue | undefined;
  try {
    for (const { type, body } of steps.slice(firstWhole)) {
      if (type === MessageType.Patch) value = new CheckedPatch(body, limits).applyTo(value);
      else value = type === MessageType.Put ? new RecordValue(body) : undefined;
    }
  } catch (error) {
    throw withTopic(name, error);
  }
  const type = value ? MessageType.Put : MessageType.Delete;
  return [{ type, condition, expected, ttl, body: value?.bytes ?? NO_BYTES }, firstWhole > 0 ? patches : undefined];
}

function withFullAccess({ user, clientId, writerId, seed, connection }: Writer): Writer {
  const access = FULL_ACCESS;
  return {
    user,
    clientId,
    writerId,
    seed,
    connection,
    access,
    onApplied() {},
    onConflict() {},
    onSkipped() {},
    onRefused() {},
  };
}

function tooLarge(message: string): MillraceError {
  return new MillraceError('LIMIT_EXCEEDED', `${message}: split it`);
}
