// Every message between an edge and its origin, declared as in messages.ts. No client sends or gets these. An edge also
// uses the session's messages, and gets events and record changes as a client does.
import type { OriginStatus } from './edge.ts';
import type { ErrorCode } from './errors.ts';
import type { Position, ResumeOptions } from './events.ts';
import {
  encoded,
  flag,
  id,
  name,
  oneOf,
  optional,
  options,
  payload,
  rest,
  room,
  selector,
  string,
  uint,
  value,
  valueOrNil,
  type Declaration,
} from './fields.ts';
import { CHANGES, HISTORY, listenKind, providerDetails, TRANSACTIONS } from './messages.ts';
import type { User } from './session.ts';

const revocationType = oneOf('disconnect', 'reauthorize');
const newEvent = { name, persist: flag, size: uint, ttl: uint, pattern: string, time: uint, body: rest };

// prettier-ignore
export const EDGE_MESSAGES = {
  Attach:    { number: 0x60, from: 'edge',   fields: { id, edgeId: string, awayMs: uint, capabilities: optional(value<unknown>()) } },
  Pulse:     { number: 0x61, from: 'both',   fields: { sentAt: uint, status: optional(value<OriginStatus>()) } },
  Introduce: { number: 0x62, from: 'edge',   fields: { slot: uint, clientId: string, user: value<unknown>(), isTrusted: flag, writerId: optional(string), seed: optional(uint) } },
  Request:   { number: 0x63, from: 'edge',   fields: { id, number: uint, fields: rest } },
  Drop:      { number: 0x64, from: 'edge',   fields: { id } },
  Publish:   { number: 0x65, from: 'edge',   fields: { event: rest } },
  Lost:      { number: 0x66, from: 'edge',   fields: {} },
  Respond:   { number: 0x67, from: 'edge',   fields: { number: uint, kind: uint, response: rest } },
  Decide:    { number: 0x68, from: 'edge',   fields: { id, number: uint, isAccepted: flag } },
  Demand:    { number: 0x69, from: 'edge',   fields: { kind: listenKind, name, demand: optional(string) } },
  Assign:    { number: 0x6a, from: 'origin', fields: { id, number: uint, clientId: string, user: value<User>(), data: payload } },
  Entries:   { number: 0x6b, from: 'origin', fields: { id, entries: rest } },
  Removed:   { number: 0x6c, from: 'origin', fields: { id, keys: rest } },
  Stored:    { number: 0x6d, from: 'origin', fields: { after: value<Position>(), head: value<Position>(), events: rest } },
  Revoked:   { number: 0x6e, from: 'origin', fields: { type: optional(revocationType), userId: optional(string) } },
} satisfies Record<string, Declaration>;

/** What a `Request` can ask, with the fields that follow its number. `slot` names a client: see `Introduce`. */
// prettier-ignore
export const EDGE_REQUESTS = {
  Subscribe:     { number: 0,  fields: { kind: listenKind, selector } },
  Sync:          { number: 1,  fields: {} },
  Read:          { number: 2,  fields: { name, skipsWrites: optional(flag), reader: optional(uint) } },
  Scan:          { number: 3,  fields: { selector, withValues: flag, names: uint, bytes: uint, after: optional(string) } },
  Barrier:       { number: 4,  fields: {} },
  Write:         { number: 5,  fields: { slot: uint, type: uint, write: rest } },
  Append:        { number: 6,  fields: newEvent },
  Head:          { number: 7,  fields: { log: uint } },
  Replay:        { number: 8,  fields: { selector, bytes: uint, options: options<ResumeOptions>() } },
  ResetEpochs:   { number: 9,  fields: { log: uint } },
  Provide:       { number: 10, fields: { slot: uint, name } },
  Call:          { number: 11, fields: { slot: uint, name, data: payload } },
  Join:          { number: 12, fields: { slot: uint, room: name, meta: payload } },
  SetMeta:       { number: 13, fields: { joinId: uint, meta: payload } },
  LogIn:         { number: 14, fields: { clientId: string, userId: string } },
  WatchRoom:     { number: 15, fields: { room } },
  Listen:        { number: 16, fields: { slot: uint, kind: listenKind, selector } },
  WatchListened: { number: 17, fields: { kind: listenKind } },
  WatchProvided: { number: 18, fields: { kind: listenKind } },
  Revoke:        { number: 19, fields: { type: revocationType, userId: string } },
  ReadChanges:   { number: 20, fields: { selector, start: string, isResumed: flag, limit: uint, bytes: uint }, capability: CHANGES },
  AwaitChanges:  { number: 21, fields: { selector, position: string }, capability: CHANGES },
  Transact:      { number: 22, fields: { slot: uint, transaction: rest }, capability: TRANSACTIONS },
  KeyedAppend:   { number: 23, fields: { key: string, emitNumber: uint, age: uint, append: rest }, capability: HISTORY },
} satisfies Record<string, Declaration>;

// prettier-ignore
export const EDGE_GROUPS = {
  ReadResult:    { fields: { version: uint, stamp: uint, value: optional(payload) } },
  BarrierResult: { fields: { isExpiryBehind: optional(flag) } },
  ScanResult:    { fields: { cursor: valueOrNil<string>(), records: rest } },
  ScannedName:   { fields: { name: string, version: uint, stamp: uint } },
  ScannedRecord: { fields: { name: string, version: uint, stamp: uint, value: encoded } },
  ReplayResult:  { fields: { next: value<Position>(), head: value<Position>(), lost: valueOrNil<number>(), forgotten: value<readonly (readonly [string, number])[]>(), events: rest } },
  NewEvent:      { fields: newEvent },
  LoggedEvent:   { fields: { name: string, number: uint, time: value<number>(), body: value<Uint8Array>() } },
  MapEntry:      { fields: { key: string, value: encoded } },
  CallFailure:   { fields: { code: value<ErrorCode>(), message: value<unknown>(), ...providerDetails } },
} satisfies Record<string, Declaration>;
