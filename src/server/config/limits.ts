import * as v from 'valibot';
import { ENVELOPE_BYTES, type User } from '../../protocol/session.ts';
import { callback, duration, integer, section } from './schema.ts';

const KIB = 1024;
const MIB = 1024 * KIB;

/** Per second, or a function that gives each user's rate, or undefined for no limit. */
export type Rate = number | ((context: { readonly user: User }) => number | undefined);

export interface Limits {
  /** One value. Default: 1 MiB. */
  readonly valueBytes: number;
  /** Objects and arrays inside one another. Default: 64. */
  readonly depth: number;
  /** Default: 512. */
  readonly nameBytes: number;
  /** Default: 32. */
  readonly nameSegments: number;
  /** Open handles of any kind, per connection. Default: 100,000. */
  readonly subscriptions: number;
  /** Change feeds per connection. Default: 1,000. */
  readonly feeds: number;
  /** Unanswered calls that one connection has made, and separately those that it has to answer. Default: 10,000. */
  readonly pendingCalls: number;
  /** The data of those calls. One call alone may be larger. Default: 64 MiB. */
  readonly pendingCallBytes: number;
  /**
   * The memory of one connection's handles and pending calls, with their names, metas and data. Default: 128 MiB, or
   * more where `subscriptions`, `pendingCalls` or `pendingCallBytes` is raised.
   */
  readonly connectionBytes: number;
  /** One WebSocket message from a client, frame headers included. Default: `valueBytes` and 3 MiB more. */
  readonly batchBytes: number;
  /** What one connection may fall behind before it is closed. Default: 8 MiB, or twice `valueBytes` if that is more. */
  readonly unsentBytes: number;
  /** Unsent output and half-received input of all connections together. Default: 256 MiB, or 8 × `valueBytes`. */
  readonly bufferedBytes: number;
  /** Operations in one patch or transaction. Default: 10,000. */
  readonly operations: number;
  /** The reads, writes and events of one transaction. Default: 500. */
  readonly transactionParts: number;
  /** Live queries and unanswered finds, per connection. Default: 1,000. */
  readonly queries: number;
  /** The greatest `limit` of a query. Default: 10,000. */
  readonly queryRows: number;
  /** Different filters on a node that cost a test for each write. Default: 1,000. */
  readonly queryFilters: number;
  /** The memory of a node's indexes, and of the rows in its windows. Default: 512 MiB. */
  readonly queryBytes: number;
  /** For how long after it was first sent a write can be sent again and still count once. Default: 600,000. */
  readonly repeatMs: number;
  /** How long a read or a write waits while Redis or an edge's origin is away. Default: 10,000. */
  readonly outageMs: number;
  /** The time from connecting to being logged in. Default: 10,000. */
  readonly loginMs: number;
  /** Logins being checked at once. Default: 256. */
  readonly concurrentLogins: number;
  /** Logins being checked or waiting for that. Default: 16,384. */
  readonly pendingLogins: number;
  /** The clients that may be logged in on this node: in all, of one user, and from one address. Default: no limit. */
  readonly connections?: number | undefined;
  readonly connectionsPerUser?: number | undefined;
  readonly connectionsPerAddress?: number | undefined;
  /** The time that an async rule may take. Default: 5,000. */
  readonly ruleMs: number;
  /** What one user may send to the node, over all their connections. Default: no limit. */
  readonly messagesPerSecond?: Rate | undefined;
  readonly bytesPerSecond?: Rate | undefined;
}

const rate = v.lazy((input) => (typeof input === 'function' ? callback<Rate>() : integer(1)));

export const limitsSchema = v.pipe(
  section({
    valueBytes: v.optional(integer(1, 128 * MIB), MIB),
    depth: v.optional(integer(4, 512), 64),
    nameBytes: v.optional(integer(1, 1024), 512),
    nameSegments: v.optional(integer(1, 512), 32),
    subscriptions: v.optional(integer(1, 10_000_000), 100_000),
    feeds: v.optional(integer(1), 1000),
    pendingCalls: v.optional(integer(1, 10_000_000), 10_000),
    pendingCallBytes: v.optional(integer(1), 64 * MIB),
    connectionBytes: v.optional(integer(KIB)),
    batchBytes: v.optional(integer(1, 512 * MIB)),
    unsentBytes: v.optional(integer(KIB)),
    bufferedBytes: v.optional(integer(MIB)),
    operations: v.optional(integer(1), 10_000),
    transactionParts: v.optional(integer(1, 10_000), 500),
    queries: v.optional(integer(1, 10_000_000), 1000),
    queryRows: v.optional(integer(1, 100_000), 10_000),
    queryFilters: v.optional(integer(0), 1000),
    queryBytes: v.optional(integer(KIB), 512 * MIB),
    outageMs: v.optional(duration(1), 10_000),
    repeatMs: v.optional(duration(1), 600_000),
    loginMs: v.optional(duration(1), 10_000),
    concurrentLogins: v.optional(integer(1), 256),
    pendingLogins: v.optional(integer(1), 16_384),
    connections: v.optional(integer(1)),
    connectionsPerUser: v.optional(integer(1)),
    connectionsPerAddress: v.optional(integer(1)),
    ruleMs: v.optional(duration(1), 5000),
    messagesPerSecond: v.optional(rate),
    bytesPerSecond: v.optional(rate),
  }),
  v.transform((limits): Limits => ({
    ...limits,
    connectionBytes: limits.connectionBytes ?? defaultConnectionBytes(limits),
    batchBytes: limits.batchBytes ?? limits.valueBytes + 3 * MIB,
    // Otherwise one value of the largest size would make every reader a slow one.
    unsentBytes: limits.unsentBytes ?? Math.max(8 * MIB, 2 * limits.valueBytes),
    bufferedBytes: limits.bufferedBytes ?? Math.max(256 * MIB, 8 * limits.valueBytes),
  })),
  // The client library sends a batch once it reaches `ENVELOPE_BYTES`, so a batch can hold that much and then one
  // message with a value of the largest size.
  v.check(
    ({ batchBytes, valueBytes }) => batchBytes >= valueBytes + 4 * ENVELOPE_BYTES,
    'needs batchBytes to be at least 256 KiB more than valueBytes',
  ),
);

/** Admits all that any one of the other limits does, even with names of the greatest length. */
function defaultConnectionBytes(
  limits: Pick<Limits, 'nameBytes' | 'subscriptions' | 'pendingCalls' | 'pendingCallBytes'>,
): number {
  const handleBytes = 768 + limits.nameBytes;
  const callBytes = limits.pendingCalls * handleBytes + limits.pendingCallBytes;
  return Math.max(128 * MIB, limits.subscriptions * handleBytes, callBytes);
}
