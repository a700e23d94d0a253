import { encodeTransact } from '../../../protocol/codec.generated.ts';
import { messageOf, MillraceError } from '../../../protocol/errors.ts';
import { isFields } from '../../../protocol/immutable.ts';
import { MessageWriter } from '../../../protocol/message-writer.ts';
import { checkName } from '../../../protocol/names.ts';
import { encodeOperation, type PatchOperation } from '../../../protocol/operations.ts';
import { checkTtl } from '../../../protocol/records.ts';
import { appendPart } from '../../../protocol/transactions.ts';
import { decodeValue } from '../../../protocol/values.ts';
import type { Limits } from '../../config/limits.ts';
import { fromJson } from '../../json/json-values.ts';
import { jsonReply } from '../replies.ts';
import { loggedIn } from './caller.ts';
import type { ListFormat } from './input.ts';

/** For each `op`, its kind on the wire, and the keys that it must have and may have besides `op` and `name`. */
const OPS = {
  set: { kind: 'set', required: 'value', optional: ['ifVersion', 'ttl'] },
  patch: { kind: 'patch', required: 'operations', optional: ['ifVersion', 'ttl'] },
  delete: { kind: 'delete', required: undefined, optional: ['ifVersion'] },
  check: { kind: 'read', required: 'ifVersion', optional: [] },
  emit: { kind: 'emit', required: undefined, optional: ['data'] },
} as const;
const NO_BODY = new Uint8Array(0);

interface Part {
  readonly kind: (typeof OPS)[keyof typeof OPS]['kind'];
  readonly name: string;
  readonly body: Uint8Array;
  readonly ifVersion: number | undefined;
  readonly ttl: number | undefined;
}

const PARTS: ListFormat<Part> = {
  notList: 'A transaction is a list of parts, such as { "op": "set", "name", "value" }',
  tooLong: (limit) => `A transaction can have ${limit} operations (limits.operations)`,
  parseItem(item, index, limits) {
    try {
      return parsePart(item, limits);
    } catch (error) {
      if (!(error instanceof MillraceError)) throw error;
      throw new MillraceError(error.code, `Part ${index}: ${messageOf(error)}`, { topic: error.topic });
    }
  },
};

export const postTransaction = loggedIn(async (caller) => {
  const parts = await caller.readList(PARTS);
  const answer = await caller.session.request({
    id: caller.idempotency?.writeId,
    encode(to, id) {
      encodeTransact(to, id, caller.idempotency?.epoch ?? 0, 0, false);
      for (const part of parts) appendPart(to, part.kind, part.name, part.body, part);
      return to;
    },
  });
  const written = new Set(parts.filter(({ kind }) => kind !== 'read' && kind !== 'emit').map(({ name }) => name));
  const versions = Object.fromEntries(Array.from(written, (name) => [name, answer.uint()]));
  return jsonReply(200, JSON.stringify({ versions }));
});

function parsePart(item: unknown, limits: Limits): Part {
  if (!isFields(item) || typeof item.op !== 'string' || !Object.hasOwn(OPS, item.op)) {
    throw invalid(`It needs an "op", which is one of ${Object.keys(OPS).join(', ')}`);
  }
  const { kind, required, optional } = OPS[item.op as keyof typeof OPS];
  const allowed: readonly string[] = ['op', 'name', ...(required ? [required] : []), ...optional];
  if (
    typeof item.name !== 'string' ||
    (required && !(required in item)) ||
    Object.keys(item).some((key) => !allowed.includes(key))
  ) {
    const needed = required ? `"name" and "${required}"` : '"name"';
    throw invalid(`A "${item.op}" needs ${needed}, and can have no other keys than ${allowed.join(', ')}`);
  }
  const { ifVersion } = item;
  if (ifVersion !== undefined && !(Number.isSafeInteger(ifVersion) && (ifVersion as number) >= 0)) {
    throw invalid('"ifVersion" must be a whole number, 0 or more');
  }
  const name = checkName(item.name, limits);
  let body: Uint8Array = NO_BODY;
  if (kind === 'set' || kind === 'emit') body = fromJson(item.value ?? item.data ?? null, limits);
  else if (kind === 'patch') body = encodePatch(item.operations, limits);
  return {
    kind,
    name,
    body,
    ifVersion: ifVersion as number | undefined,
    ttl: checkTtl(item.ttl as number | undefined),
  };
}

function encodePatch(operations: unknown, limits: Limits): Uint8Array {
  if (!Array.isArray(operations)) throw invalid('"operations" must be a list');
  const writer = new MessageWriter();
  // The round trip turns JSON's stand-ins, such as {"$date": …}, into their values.
  for (const operation of decodeValue(fromJson(operations, limits)) as unknown[]) {
    encodeOperation(writer, operation as PatchOperation);
  }
  return writer.takeFields();
}

function invalid(message: string): MillraceError {
  return new MillraceError('INVALID_VALUE', message);
}
