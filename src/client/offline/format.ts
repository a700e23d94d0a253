// The entries of an offline store. Each value is a MessagePack list, since the browser bundle renames properties.
//
//   meta                 a `Meta`
//   tab <key>            a `Tab`, for each client that has writes in the store, by the key of its `Hello`
//   write <key> <id>     a `StoredWrite`
//   unsent <key> <id>    exists until that write is first sent, since even a full storage can delete it. It is
//                        [] or `OVERTAKEN`
//   index <name>         [version, stamp, heardAt, heardBy, usedAt, size]
//   value <name>         the record's value, and no entry if the record does not exist
//   revision             changes whenever a copy does
//
// A later format must keep `format` and `id` first in `meta`, and must leave the `tab`, `write` and `unsent` entries of
// running clients alone: those go on updating them.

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
export const UNSENT = keyOf('unsent');
export const INDEX = keyOf('index');
export const VALUES = keyOf('value');

/**
 * `id` changes when the store is emptied. `user` is `null` until the first login, and empty for a node without `auth`.
 * `fingerprints` are those of that user's latest tokens.
 */
export type Meta = [format: number, id: number, user: string | null, fingerprints: number[]];

export interface Tab {
  readonly epoch: number;
  readonly isConnected: boolean;
  /** That of the client's token, until it has logged in. */
  readonly fingerprint: number | undefined;
}

export const pack = (value: unknown): Uint8Array => new Uint8Array(encodeValue(value));
// oxlint-disable-next-line typescript/no-unnecessary-type-parameters
export const unpack = <T>(bytes: Uint8Array | undefined): T | undefined => bytes && (decodeValue(bytes) as T);

/** Says that another client's later write has applied, which this one would overwrite. */
export const OVERTAKEN = pack([true]);
export const isOvertaken = (unsent: Uint8Array | undefined): boolean => unpackList(unsent)[0] === true;

/** The list in `bytes`, or an empty one if they are missing or damaged. */
export function unpackList(bytes: Uint8Array | undefined): unknown[] {
  try {
    const list = unpack(bytes);
    return Array.isArray(list) ? list : [];
  } catch {
    return [];
  }
}

/** The bytes differ each time, by which other clients notice that the tab's writes have changed. */
export const packTab = ({ epoch, isConnected, fingerprint }: Tab): Uint8Array =>
  pack([epoch, isConnected, fingerprint, Math.random()]);

/** A client's writes can be sent without this entry, so what is missing or damaged gets a default. */
export function unpackTab(bytes: Uint8Array | undefined): Tab {
  const [epoch, isConnected, fingerprint] = unpackList(bytes);
  return {
    epoch: Number.isSafeInteger(epoch) ? (epoch as number) : 0,
    isConnected: isConnected === true,
    fingerprint: typeof fingerprint === 'number' ? fingerprint : undefined,
  };
}

/** The entries under `prefix`, each with the rest of its key. */
export function entriesUnder(found: Found, prefix: string): [rest: string, bytes: Uint8Array][] {
  return [...found].flatMap(([key, bytes]) => (key.startsWith(prefix) ? [[key.slice(prefix.length, -1), bytes]] : []));
}

/** An unconfirmed write, or the commit of a transaction. Times are by `Date.now`. */
export interface StoredWrite {
  /** The key of the client that made it. */
  readonly tab: string;
  readonly id: number;
  /** Its place among the store's writes. It never falls from one of a client's ids to the next. */
  readonly madeAt: number;
  /** Set if it may have been applied: a time no later than its first sending. */
  readonly sentAt: number | undefined;
  /** Set if it was read from the storage, and marked `OVERTAKEN` there. */
  readonly isOvertaken?: boolean;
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
  notSentBefore: number,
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
  const events = commit?.events.map(({ name, data }) => [name, data]);
  return pack([madeAt, sentAt ?? Date.now(), packedParts, events, commit?.reads]);
}

/** Throws if the bytes are damaged. */
export function unpackWrite(tab: string, id: number, bytes: Uint8Array, unsent: Uint8Array | undefined): StoredWrite {
  const [madeAt, notSentBefore, parts, events, reads] = unpack<PackedWrite>(bytes)!;
  if (!Number.isFinite(id + madeAt + notSentBefore) || (!events && parts.length !== 1)) throw new TypeError('damaged');
  return {
    tab,
    id,
    madeAt,
    sentAt: unsent ? undefined : notSentBefore,
    isOvertaken: isOvertaken(unsent),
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
