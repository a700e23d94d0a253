import { decodePart, decodeTransactionHeader, MessageType } from '../../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../../protocol/errors.ts';
import { MessageReader } from '../../../../protocol/message-reader.ts';
import { OPERATIONS } from '../../../../protocol/operations.ts';
import { checkTtl, Condition } from '../../../../protocol/records.ts';
import { ENVELOPE_BYTES, NO_REPLY } from '../../../../protocol/session.ts';
import { valueTooLarge } from '../../../../protocol/values.ts';
import { FULL_ACCESS } from '../../../access/access.ts';
import type { Config } from '../../../config/config.ts';
import type { Limits } from '../../../config/limits.ts';
import { checkValueSize } from '../../../config/topics.ts';
import { pooledCopy } from '../../../support/pooled-copy.ts';
import { withItem } from '../../../support/with-item.ts';
import type { Transaction, TransactionEvent, TransactionRead, TransactionWrite, Writer } from '../adapter.ts';

/** What the parts of a transaction may take beyond `limits.valueBytes`. An edge can still wrap them in one message. */
const SPARE_BYTES = ENVELOPE_BYTES / 2;
/** No operation has fewer fields. */
const OPERATION_FIELDS = 3;
const TYPES = { set: MessageType.Put, patch: MessageType.Patch, delete: MessageType.Delete } as const;
const ANY_VERSION = [Condition.None, Condition.Version];
/** For each kind of part, how many fields follow it unless that is free, and the conditions that it may have. */
const SHAPES: Record<string, { fields: number | undefined; conditions: readonly number[] }> = {
  read: { fields: 0, conditions: [Condition.Version, Condition.Stamp] },
  set: { fields: 1, conditions: ANY_VERSION },
  patch: { fields: undefined, conditions: ANY_VERSION },
  delete: { fields: 0, conditions: ANY_VERSION },
  emit: { fields: 1, conditions: [Condition.None] },
};
const NO_BYTES = new Uint8Array(0);
const NONE: never[] = [];

/** Reads and checks a `Transact`, from its id on. Throws if any part is malformed or past a limit. */
export function decodeTransaction(
  writer: Writer,
  message: MessageReader,
  { limits, topics }: Pick<Config, 'limits' | 'topics'>,
): Transaction {
  const { id, epoch, age, wantsHold } = decodeTransactionHeader(message);
  if (id === NO_REPLY) throw new MillraceError('INVALID_MESSAGE', 'A transaction needs an id');
  const offset = message.position;
  const maxBytes = limits.valueBytes + SPARE_BYTES;
  if (message.end - offset > maxBytes) {
    throw tooLarge(`The names and values of a transaction can take ${maxBytes} bytes together (limits.valueBytes)`);
  }
  const parts = pooledCopy(message.bytes, offset, message.end);

  let reads: TransactionRead[] = NONE;
  let writes: TransactionWrite[] = NONE;
  let events: TransactionEvent[] = NONE;
  let patchFields = 0;
  for (let count = 0; message.hasMore; count++) {
    if (count === limits.transactionParts) {
      throw tooLarge(`A transaction can have ${count} reads, writes and events (limits.transactionParts)`);
    }
    const part = decodePart(message, limits);
    const { kind, name, expected, fieldCount } = part;
    const condition = part.condition as Condition;
    const shape = SHAPES[kind]!;
    if (fieldCount !== (shape.fields ?? fieldCount) || !shape.conditions.includes(condition)) {
      throw new MillraceError('INVALID_MESSAGE', 'The fields of the part do not fit its kind', { topic: name });
    }
    const start = message.position;
    for (let field = 0; field < fieldCount; field++) message.skip();
    const body = fieldCount > 0 ? parts.subarray(start - offset, message.position - offset) : NO_BYTES;
    if (kind === 'patch') patchFields += fieldCount;
    else if (body.length > limits.valueBytes) throw valueTooLarge(limits.valueBytes, name);

    if (kind === 'read') {
      reads = withItem(reads, { name, condition, expected });
    } else if (kind === 'emit') {
      checkValueSize(topics.settingsOf(name), body.length, name);
      events = withItem(events, { name, data: body });
    } else {
      const [type, ttl] = [TYPES[kind], checkTtl(part.ttl || undefined)];
      writes = withItem(writes, { writer, type, id, name, previous: 0, epoch, age, condition, expected, ttl, body });
    }
  }
  if (patchFields > OPERATION_FIELDS * limits.operations) checkOperationCount(writes, limits);
  if (mayShareNames(writes)) writes = [...byName(writes)].map(combine);

  const recordCount = writes.length;
  if (recordCount === 0 && events.length > 0) writes = [standInWrite(writer, id, epoch, age)];
  return { writer, id, epoch, age, wantsHold, reads, writes, recordCount, events, parts };
}

function checkOperationCount(writes: readonly TransactionWrite[], { operations }: Limits): void {
  let count = 0;
  for (const { type, body } of writes) {
    for (const fields = MessageReader.ofFields(body); type === MessageType.Patch && fields.hasMore; count++) {
      if (count === operations) throw tooLarge(`A transaction can hold ${count} operations (limits.operations)`);
      const hasIndex = OPERATIONS[fields.uint()]?.hasIndex;
      for (let left = hasIndex ? OPERATION_FIELDS : OPERATION_FIELDS - 1; left > 0 && fields.hasMore; left--)
        fields.skip();
    }
  }
}

/** Most transactions have a few writes, which are compared in less time than it takes to make a map. */
function mayShareNames(writes: readonly TransactionWrite[]): boolean {
  return writes.length > 8 || writes.some(({ name }, at) => writes.findIndex((other) => other.name === name) < at);
}

function byName(writes: readonly TransactionWrite[]): Iterable<TransactionWrite[]> {
  const groups = new Map<string, TransactionWrite[]>();
  for (const write of writes) groups.set(write.name, withItem(groups.get(write.name) ?? NONE, write));
  return groups.values();
}

/**
 * Makes one write of a record's several, so that it gets one new version. What follows a `set` or a `delete` does not
 * depend on the stored value, and becomes its `steps`. The patches before one become its guard, since they may fail.
 */
function combine(steps: readonly TransactionWrite[]): TransactionWrite {
  if (steps.length === 1) return steps[0]!;
  const conditional = steps.filter(({ condition }) => condition !== Condition.None);
  const first = conditional[0] ?? steps[0]!;
  if (conditional.some(({ expected }) => expected !== first.expected)) {
    throw new MillraceError('CONFLICT', 'The parts ask for different versions of the record', { topic: first.name });
  }
  const ttl = steps.findLast((step) => step.ttl !== undefined || step.type !== MessageType.Patch)?.ttl;
  const firstWhole = steps.findIndex(({ type }) => type !== MessageType.Patch);
  const patches = Buffer.concat((firstWhole < 0 ? steps : steps.slice(0, firstWhole)).map(({ body }) => body));
  if (firstWhole < 0) return { ...first, ttl, body: patches };
  const guard = firstWhole > 0 ? patches : undefined;
  return { ...first, type: MessageType.Put, ttl, body: NO_BYTES, guard, steps: steps.slice(firstWhole) };
}

/**
 * A repeat is recognised by the last writes that a transaction left. So one that has only events goes with the deletion
 * of a record that never exists, which no rule is asked about.
 */
function standInWrite(client: Writer, id: number, epoch: number, age: number): TransactionWrite {
  const { user, clientId, writerId, seed, connection } = client;
  const callbacks = { onApplied() {}, onConflict() {}, onSkipped() {}, onRefused() {} };
  const writer = { user, clientId, writerId, seed, connection, access: FULL_ACCESS, ...callbacks };
  const deletion = { type: MessageType.Delete, condition: Condition.None, expected: 0, body: NO_BYTES };
  return { writer, id, name: `$admin/transactions/${id}`, previous: 0, epoch, age, ...deletion };
}

function tooLarge(message: string): MillraceError {
  return new MillraceError('LIMIT_EXCEEDED', `${message}: split it`);
}
