// The entries of an offline store. Each value is a MessagePack list, since the browser bundle renames properties.
//
//   meta                 [format, id, user]     `id` changes when the store is emptied
//   tab <key>            [epoch, revision]      for each client that has writes in the store, by the key of its `Hello`
//   write <key> <id>     a `StoredWrite`
//   index <name>         [version, stamp, heardAt, heardBy, usedAt, size]
//   value <name>         the record's value, and no entry if the record does not exist
//   revision             changes whenever a copy does
//
// A later format must keep `format` and `id` first in `meta`, and must leave the `tab` and `write` entries of running
// clients alone: those go on updating them.

import { MessageType } from '../../protocol/codec.generated.ts';
import { MessageReader } from '../../protocol/message-reader.ts';
import { decodeOperations, type PatchOperation } from '../../protocol/operations.ts';
import type { WriteType } from '../../protocol/records.ts';
import { decodeValue, encodeValue, type Value } from '../../protocol/values.ts';
import { Edit } from '../records/edit.ts';
import type { UnappliedWrite } from './storage.ts';

export const FORMAT = 1;

export type Found = ReadonlyMap<string, Uint8Array>;
export type Changes = Map<string, Uint8Array | undefined>;

/** A key, or the prefix of all keys that start with these parts. No name has a line break. */
export const keyOf = (...parts: (string | number)[]): string => `${parts.join('\n')}\n`;

export const META = keyOf('meta');
export const REVISION = keyOf('revision');
export const TABS = keyOf('tab');
export const WRITES = keyOf('write');
export const INDEX = keyOf('index');
export const VALUES = keyOf('value');

/** `user` is `null` until the first login, and empty for a node without `auth`. */
export type Meta = [format: number, id: number, user: string | null];

export const pack = (value: unknown): Uint8Array => new Uint8Array(encodeValue(value));
// oxlint-disable-next-line typescript/no-unnecessary-type-parameters
export const unpack = <T>(bytes: Uint8Array | undefined): T | undefined => bytes && (decodeValue(bytes) as T);

/** The entries under `prefix`, each with the rest of its key. */
export function entriesUnder(found: Found, prefix: string): [rest: string, bytes: Uint8Array][] {
  return [...found].flatMap(([key, bytes]) => (key.startsWith(prefix) ? [[key.slice(prefix.length, -1), bytes]] : []));
}

/** An unconfirmed write, or the commit of a transaction. Times are by `Date.now`. */
export interface StoredWrite {
  /** The key of the client that made it. */
  readonly tab: string;
  readonly id: number;
  readonly madeAt: number;
  /** Set if it may have been applied. */
  readonly sentAt: number | undefined;
  /** One, unless it is a commit. */
  readonly parts: readonly StoredPart[];
  readonly commit: StoredCommit | undefined;
}

export interface StoredPart {
  readonly name: string;
  readonly edit: Edit | undefined;
  readonly ifVersion?: number | undefined;
  readonly ttl?: number | undefined;
  /** For a write that is valid only on `base`: the name of a built-in merge, or `'function'`. */
  readonly merge?: string | undefined;
  readonly base?: Value | undefined;
}

export interface StoredCommit {
  readonly events: readonly { readonly name: string; readonly data: Uint8Array }[];
  readonly reads: readonly (readonly [name: string, stamp: number])[];
}

type PackedPart = [
  name: string,
  type: WriteType | null,
  body: Uint8Array | null,
  ifVersion: number | null,
  ttl: number | null,
  merge: string | null,
  base: Uint8Array | null,
];
type PackedWrite = [
  madeAt: number,
  sentAt: number | null,
  parts: PackedPart[],
  events: [name: string, data: Uint8Array][] | null,
  reads: StoredCommit['reads'],
];

export function packWrite({ madeAt, sentAt, parts, commit }: StoredWrite): Uint8Array {
  const packedParts = parts.map(({ name, edit, ifVersion, ttl, merge, base }) => [
    name,
    edit?.type,
    edit?.bytes.subarray(edit.start, edit.end),
    ifVersion,
    ttl,
    merge,
    base === undefined ? null : pack(base),
  ]);
  return pack([madeAt, sentAt, packedParts, commit?.events.map(({ name, data }) => [name, data]), commit?.reads]);
}

/** Throws if the bytes are damaged. */
export function unpackWrite(tab: string, id: number, bytes: Uint8Array): StoredWrite {
  const [madeAt, sentAt, parts, events, reads] = unpack<PackedWrite>(bytes)!;
  return {
    tab,
    id,
    madeAt,
    sentAt: sentAt ?? undefined,
    parts: parts.map(([name, type, body, ifVersion, ttl, merge, base]) => ({
      name,
      edit: type ? editOf(type, body!) : undefined,
      ifVersion: ifVersion ?? undefined,
      ttl: ttl ?? undefined,
      merge: merge ?? undefined,
      base: unpack<Value>(base ?? undefined),
    })),
    commit: events ? { events: events.map(([name, data]) => ({ name, data })), reads } : undefined,
  };
}

function editOf(type: WriteType, body: Uint8Array): Edit {
  const edit = new Edit(type, body, 0, body.length);
  if (type === MessageType.Patch) edit.operations = decodeOperations(MessageReader.ofFields(body));
  return edit;
}

/** The write as the application gave it. */
export function contentOf({ parts, commit }: StoredWrite): UnappliedWrite[] {
  const content = parts.map(({ name, edit }): UnappliedWrite => {
    if (!edit) return { type: 'update', name };
    if (edit.type === MessageType.Delete) return { type: 'delete', name };
    if (!edit.operations) return { type: 'set', name, value: edit.applyTo(undefined) };
    const operations = edit.operations.map(({ type: { op, operandKey }, path, operand, index }) => ({
      op,
      path,
      ...(operandKey && { [operandKey]: operand }),
      ...(index !== null && { index }),
    }));
    return { type: 'patch', name, operations: operations as PatchOperation[] };
  });
  for (const { name, data } of commit?.events ?? []) content.push({ type: 'emit', name, data: decodeValue(data) });
  return content;
}
