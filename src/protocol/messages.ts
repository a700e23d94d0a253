// Every message between a client and a node. This is the only place that gives their numbers and fields: the functions
// that encode and decode them are generated from it (see fields.ts), and docs/protocol.md is tested against it.
//
// To add a message, declare it here with a `capability`, and handle it in its feature's handler.ts. Never reuse a
// number, or change a released field. New fields go at the end, and are optional.
import type { ErrorCode } from './errors.ts';
import type { EventMetadata, Position, ResumeOptions, StoredEventMetadata } from './events.ts';
import {
  encoded,
  flag,
  id,
  name,
  oneOf,
  optional,
  options,
  payload,
  preEncoded,
  rest,
  room,
  selector,
  string,
  uint,
  value,
  valueOrNil,
  type Declaration,
} from './fields.ts';
import type { Bye, Hello, LoginInfo, User, Welcome } from './session.ts';

/** What a client can listen for. */
export type ListenKind = 'event' | 'record';
export const listenKind = oneOf<ListenKind>('event', 'record');

/** The capability of the messages that keep a slow reader's records current. */
export const FRESHNESS = 'freshness';
/** The capability of change feeds. */
export const CHANGES = 'changes';
/** The capability of reading a name's past events, and of emits that can be sent again. */
export const HISTORY = 'historyAccess';

/** What `Follow` may say after its selector. */
export interface FollowOptions {
  readonly from?: string | undefined;
  readonly consumer?: string | undefined;
  /** Whether a consumer begins at `from` although the store has a position for it. */
  readonly reset?: boolean | undefined;
  /** Whether the feed was being fed before, and `from` is how far it came. */
  readonly resumed?: boolean;
}

/** The capability of writes with a `ttl`, and of that setting of `topics`. */
export const EXPIRY = 'expiry';

export const TRANSACTIONS = 'transactions';

/** What a `ProviderError` adds to a failure. Peers of the first release skip these fields. */
export const providerDetails = { reason: optional(value<string | null>()), data: optional(encoded) };

/** The capability of live queries. */
export const QUERIES = 'queries';

const rowEdits = { window: string, base: uint, sequence: uint, count: uint, edits: rest };
const transactionHeader = { id, epoch: uint, age: uint, wantsHold: flag };
const writeHeader = { id, name, previous: uint, epoch: uint, age: uint, condition: uint, expected: uint };
const change = { name: string, version: uint, stamp: uint, base: uint };

// prettier-ignore
export const MESSAGES = {
  Hello:          { number: 0x01, from: 'client', fields: { hello: options<Hello>() } },
  Welcome:        { number: 0x02, from: 'server', fields: { welcome: value<Welcome>() } },
  Heartbeat:      { number: 0x03, from: 'both',   fields: {} },
  Bye:            { number: 0x04, from: 'server', fields: { bye: value<Bye>() } },
  Ok:             { number: 0x05, from: 'server', fields: { id, result: rest } },
  Fail:           { number: 0x06, from: 'server', fields: { id, code: value<ErrorCode>(), message: value<string>(), topic: valueOrNil<string>(), ...providerDetails } },
  Flush:          { number: 0x07, from: 'client', fields: { id } },
  Release:        { number: 0x08, from: 'client', fields: { id } },
  Stale:          { number: 0x09, from: 'server', fields: { id } },
  Renew:          { number: 0x0a, from: 'client', fields: { id, credentials: options<Pick<Hello, 'token'>>() } },
  Renewed:        { number: 0x0b, from: 'server', fields: { login: value<LoginInfo>() } },
  Marker:         { number: 0x0c, from: 'server', fields: { time: uint, isFollowed: flag }, capability: FRESHNESS },
  Echo:           { number: 0x0d, from: 'client', fields: { time: uint }, capability: FRESHNESS },
  Begin:          { number: 0x0e, from: 'server', fields: {}, capability: FRESHNESS },
  End:            { number: 0x0f, from: 'server', fields: {}, capability: FRESHNESS },

  // The names of events are plain strings here, because the handler checks each name once and remembers it.
  Event:          { number: 0x10, from: 'both',   fields: { name: string, data: payload } },
  Emit:           { number: 0x11, from: 'client', fields: { id, flags: uint, name: string, data: payload } },
  Subscribe:      { number: 0x12, from: 'client', fields: { id, selector, options: optional(options<ResumeOptions>()) } },
  StampedEvent:   { number: 0x13, from: 'server', fields: { name: string, metadata: value<EventMetadata>(), data: payload } },
  Gap:            { number: 0x14, from: 'server', fields: { id } },
  Replayed:       { number: 0x15, from: 'server', fields: { id, name: string, metadata: value<StoredEventMetadata>(), data: payload } },
  Position:       { number: 0x16, from: 'server', fields: { id, position: value<Position>(), isCaughtUp: flag } },
  Reached:        { number: 0x17, from: 'server', fields: { position: value<Position>() } },
  History:        { number: 0x1d, from: 'client', fields: { id, name, limit: uint, before: optional(string) }, capability: HISTORY },
  KeyedEmit:      { number: 0x1e, from: 'client', fields: { id, flags: uint, name: string, key: string, number: uint, age: uint, data: payload }, capability: HISTORY },

  Follow:         { number: 0x18, from: 'client', fields: { id, selector, options: optional(options<FollowOptions>()) }, capability: CHANGES },
  Pull:           { number: 0x19, from: 'client', fields: { id }, capability: CHANGES },
  Changes:        { number: 0x1a, from: 'server', fields: { id, position: string, isCaughtUp: flag, changes: rest }, capability: CHANGES },
  Handled:        { number: 0x1b, from: 'client', fields: { id, position: string }, capability: CHANGES },
  ReadChanges:    { number: 0x1c, from: 'client', fields: { id, selector, start: string, limit: uint }, capability: CHANGES },

  Open:           { number: 0x20, from: 'client', fields: { id, name, stamp: optional(uint), everyMs: optional(uint) } },
  Watch:          { number: 0x21, from: 'client', fields: { id, selector, hasCopies: optional(flag), everyMs: optional(uint) } },
  Get:            { number: 0x22, from: 'client', fields: { id, name } },
  List:           { number: 0x23, from: 'client', fields: { id, selector, limit: uint, after: optional(name) } },
  Refresh:        { number: 0x24, from: 'client', fields: { name } },
  Put:            { number: 0x25, from: 'client', fields: { ...writeHeader, value: payload } },
  Patch:          { number: 0x26, from: 'client', fields: { ...writeHeader, operations: rest } },
  Delete:         { number: 0x27, from: 'client', fields: writeHeader },
  Snapshot:       { number: 0x28, from: 'server', fields: { name: string, version: uint, stamp: uint, value: optional(payload) } },
  Current:        { number: 0x29, from: 'server', fields: { name: string, stamp: uint } },
  Replaced:       { number: 0x2a, from: 'server', fields: { ...change, value: optional(payload) } },
  Patched:        { number: 0x2b, from: 'server', fields: { ...change, operations: rest } },
  Conflict:       { number: 0x2c, from: 'server', fields: { id, version: uint, stamp: uint, value: optional(payload) } },
  Skipped:        { number: 0x2d, from: 'server', fields: { id } },
  Unconflated:    { number: 0x5d, from: 'server', fields: { id }, capability: FRESHNESS },
  ExpiringPut:    { number: 0x59, from: 'client', fields: { ...writeHeader, ttl: uint, value: payload }, capability: EXPIRY },
  ExpiringPatch:  { number: 0x5a, from: 'client', fields: { ...writeHeader, ttl: uint, operations: rest }, capability: EXPIRY },
  Transact:       { number: 0x2e, from: 'client', fields: { ...transactionHeader, parts: rest }, capability: TRANSACTIONS },
  Outdated:       { number: 0x2f, from: 'server', fields: { id, records: rest }, capability: TRANSACTIONS },

  Provide:        { number: 0x30, from: 'client', fields: { id, name } },
  Call:           { number: 0x31, from: 'client', fields: { id, name, data: payload } },
  Progress:       { number: 0x32, from: 'server', fields: { id, data: payload } },
  Invoke:         { number: 0x33, from: 'server', fields: { number: uint, providerId: uint, user: preEncoded<User>(), data: payload } },
  Abort:          { number: 0x34, from: 'server', fields: { number: uint } },
  Return:         { number: 0x35, from: 'client', fields: { number: uint, result: payload } },
  Throw:          { number: 0x36, from: 'client', fields: { number: uint, message: string, ...providerDetails } },
  Decline:        { number: 0x37, from: 'client', fields: { number: uint } },
  Report:         { number: 0x38, from: 'client', fields: { number: uint, data: payload } },

  Join:           { number: 0x40, from: 'client', fields: { id, room: name, meta: payload } },
  SetMeta:        { number: 0x41, from: 'client', fields: { id, joinId: uint, meta: payload } },
  ListRoom:       { number: 0x42, from: 'client', fields: { id, room } },
  WatchRoom:      { number: 0x43, from: 'client', fields: { id, room, users: optional(encoded) } },
  Members:        { number: 0x44, from: 'server', fields: { id, members: rest } },
  Present:        { number: 0x45, from: 'server', fields: { room: string, members: rest } },
  Absent:         { number: 0x46, from: 'server', fields: { room: string, userIds: rest } },

  Listen:         { number: 0x50, from: 'client', fields: { id, kind: listenKind, selector } },
  Start:          { number: 0x51, from: 'server', fields: { id, number: uint, name: string } },
  Stop:           { number: 0x52, from: 'server', fields: { id, number: uint } },
  Accept:         { number: 0x53, from: 'client', fields: { id, number: uint } },
  Pass:           { number: 0x54, from: 'client', fields: { id, number: uint } },
  Provided:       { number: 0x55, from: 'server', fields: { id, hasProvider: flag, name: optional(string) } },
  RecordProvided: { number: 0x56, from: 'server', fields: { name: string, hasProvider: flag } },

  Query:          { number: 0x74, from: 'client', fields: { id, selector, query: encoded }, capability: QUERIES },
  UpdateQuery:    { number: 0x75, from: 'client', fields: { id, queryId: uint, query: encoded, hasRows: flag }, capability: QUERIES },
  Find:           { number: 0x76, from: 'client', fields: { id, selector, query: encoded }, capability: QUERIES },
  Rows:           { number: 0x77, from: 'server', fields: { id, updateId: uint, ...rowEdits }, capability: QUERIES },
  RowsChanged:    { number: 0x78, from: 'server', fields: rowEdits, capability: QUERIES },
} satisfies Record<string, Declaration>;

/** Runs of fields within a message: the results that follow the id of an `Ok`, and what is shared or repeated. */
// prettier-ignore
export const GROUPS = {
  WriteHeader: { fields: writeHeader },
  /** Only an edge gets `covered`: the ids of the earlier requests that this `Ok` confirms too. */
  WriteResult: { fields: { version: uint, covered: rest } },
  GetResult:   { fields: { version: uint, value: encoded, stamp: uint } },
  ListResult:  { fields: { names: value<string[]>(), hasMore: flag } },
  HistoryResult: { fields: { hasOlder: flag, events: rest } },
  PastEvent:   { fields: { position: string, time: value<number>(), sender: valueOrNil<string>(), data: payload } },
  ChangesResult: { fields: { position: string, isCaughtUp: flag, lag: uint, changes: rest } },
  /** `position` is read as a value, which keeps it out of the cache of names. */
  Change:      { fields: { position: value<string>(), time: uint, flags: uint, name: string, version: uint, user: valueOrNil<string>(), value: payload } },
  TransactionHeader: { fields: transactionHeader },
  /** As many fields follow as `fieldCount` says: a value, operations or an event's data. */
  Part:        { fields: { kind: oneOf('read', 'set', 'patch', 'delete', 'emit'), name, condition: uint, expected: uint, ttl: uint, fieldCount: uint } },
  ChangedRecord: { fields: { name: string, version: uint, stamp: uint, value: encoded } },
  Member:      { fields: { userId: string, meta: encoded } },
  FindResult:  { fields: { count: uint, rows: rest } },
  Row:         { fields: { name: string, version: uint, value: encoded } },
} satisfies Record<string, Declaration>;
