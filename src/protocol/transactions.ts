import { encodePart, MessageType } from './codec.generated.ts';
import { MessageReader } from './message-reader.ts';
import type { MessageWriter } from './message-writer.ts';
import { Condition, type WriteType } from './records.ts';

/** For how long a node keeps the records of a transaction that keeps losing, and a client its place among its writes. */
export const HOLD_MS = 250;

export const PART_KINDS = {
  [MessageType.Put]: 'set',
  [MessageType.Patch]: 'patch',
  [MessageType.Delete]: 'delete',
} as const;

/** Adds a part to a `Transact`. `body` is its value, operations or data, as MessagePack. */
export function appendPart(
  to: MessageWriter,
  kind: (typeof PART_KINDS)[WriteType] | 'read' | 'emit',
  name: string,
  body: Uint8Array,
  { ifVersion, ttl = 0 }: { readonly ifVersion?: number | undefined; readonly ttl?: number | undefined } = {},
): void {
  const condition = ifVersion === undefined ? Condition.None : Condition.Version;
  const fieldCount = kind === 'patch' ? MessageReader.ofFields(body).fieldCount : Math.min(1, body.length);
  encodePart(to, kind, name, condition, ifVersion ?? 0, ttl, fieldCount).encoded(body);
}
