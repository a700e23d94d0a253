// The client as a schema types it. Each interface here restates the methods of one feature that carry data.

import type { PatchOperation } from '../protocol/operations.ts';
import type { FieldPath, Query, Selected } from '../protocol/query.ts';
import type { Client as UntypedClient } from './client.ts';
import type { EmitOptions, Events, HistoryOptions, PastEvent } from './events/events.ts';
import type { EventHandler, SubscribeOptions } from './events/subscription.ts';
import type { Handle } from './handle.ts';
import type { ListenContext, ListenHandler } from './listen/listen-handle.ts';
import type { SubscriberHandle } from './listen/subscriber-handle.ts';
import type { MembershipHandle } from './presence/membership.ts';
import type { Presence } from './presence/presence.ts';
import type { PresenceHandler, PresenceOptions, RoomMember } from './presence/room-subscription.ts';
import type { ChangeHandler, ChangesOptions, FeedHandle } from './records/change-feed.ts';
import type { OpenOptions, RecordHandle } from './records/open-record.ts';
import type { QueryHandle, QueryResult } from './records/query.ts';
import type { ListOptions, Records, StoredRecord } from './records/records.ts';
import type { Transaction, TransactionOptions } from './records/transaction.ts';
import type { WriteOptions } from './records/write-options.ts';
import type { ThrottleOptions } from './records/record-handle.ts';
import type { WatchHandler } from './records/watch.ts';
import type { CallOptions } from './rpc/call.ts';
import type { CallContext } from './rpc/provider.ts';
import type { Rpc } from './rpc/rpc.ts';
import type { Declared, Lookup, Schema } from './schema.ts';

/** A connection to a node. With a schema, names are checked and data has the types that the schema gives. */
export type Client<S extends Schema = never> = [S] extends [never] ? UntypedClient : TypedClient<S>;

/** What clients have in common, whatever their schema. */
export type AnyClient = Omit<UntypedClient, keyof Schema | 'transaction'>;

export interface TypedClient<S extends Schema> extends AnyClient {
  readonly events: 'events' extends keyof S ? TypedEvents<S['events']> : Events;
  readonly records: 'records' extends keyof S ? TypedRecords<S['records']> : Records;
  readonly rpc: 'rpc' extends keyof S ? TypedRpc<S['rpc']> : Rpc;
  readonly presence: 'presence' extends keyof S ? TypedPresence<Rooms<S>> : Presence;
  /** Applies all the writes and events of `work`, exactly once, or none. It runs again if what it has read changes. */
  transaction<T>(work: (tx: TypedTransaction<S>) => T, options?: TransactionOptions): Promise<Awaited<T>>;
}

type TypedTransaction<S extends Schema> = ('records' extends keyof S
  ? TransactionRecords<S['records']>
  : Omit<Transaction, 'emit'>) &
  ('events' extends keyof S ? TransactionEvents<S['events']> : Pick<Transaction, 'emit'>);

interface TransactionRecords<Types> extends Pick<TypedRecords<Types>, 'get'> {
  set<Name extends string>(name: Declared<Types, Name>, value: Lookup<Types, Name>, options?: WriteOptions): void;
  patch<Name extends string>(
    name: Declared<Types, Name>,
    operations: readonly PatchOperation[],
    options?: WriteOptions,
  ): void;
  delete<Name extends string>(name: Declared<Types, Name>, options?: Omit<WriteOptions, 'ttl'>): void;
}

interface TransactionEvents<Types> {
  emit<Name extends string>(name: Declared<Types, Name>, ...data: DataThen<Lookup<Types, Name>, never>): void;
}

/** Every node has the room `$online`. */
export type Rooms<S extends Schema> = S['presence'] & { $online: null };

/** The arguments `data` and `options`, of which the first may be left out only if its type allows `undefined`. */
type DataThen<Data, Options> = undefined extends Data
  ? [data?: Data, options?: Options]
  : [data: Data, options?: Options];

interface TypedEvents<Types> {
  /** Calls `handler` for each event whose name matches `selector`: `*` is one segment, a final `**` one or more. */
  subscribe<Selector extends string>(
    selector: Declared<Types, Selector>,
    handler: EventHandler<Lookup<Types, Selector>>,
    options?: SubscribeOptions,
  ): SubscriberHandle;
  /** Calls `handler` when a name that matches `selector` has subscribers and this client is to provide its events. */
  listen<Selector extends string>(selector: Declared<Types, Selector>, handler: NamedListener<Selector>): Handle;
  /** The last events of a name with history, or those before a position, oldest first. */
  history<Name extends string>(
    name: Declared<Types, Name>,
    options?: HistoryOptions,
  ): Promise<PastEvent<Lookup<Types, Name>>[]>;
  /** Sends an event, and resolves once the server has accepted it. */
  emit<Name extends string>(
    name: Declared<Types, Name>,
    data: Lookup<Types, Name>,
    options: EmitOptions & { readonly confirm: true },
  ): Promise<void>;
  /** Sends an event, at most once. A refusal goes to the client's `'error'` listeners. */
  emit<Name extends string>(name: Declared<Types, Name>, ...rest: DataThen<Lookup<Types, Name>, EmitOptions>): void;
}

/** The name has the type of the selector, so that it can be emitted to or written. */
type NamedListener<Selector extends string> = (
  name: NameUnder<Selector>,
  context: ListenContext,
) => ReturnType<ListenHandler>;

type NameUnder<Selector extends string> = Selector extends `${infer Before}*${infer After}`
  ? `${Before}${string}${After extends '*' ? '' : NameUnder<After>}`
  : Selector;

/** A query whose `select` gives the type of its rows. */
export type SelectingQuery<T, Paths> = NoInfer<Omit<Query<T>, 'select'>> & { readonly select?: readonly Paths[] };
export type SelectablePath<T> = FieldPath<T> | readonly (string | number)[];

interface TypedRecords<Types> {
  /** Keeps a copy of one record up to date. Opening does not create it. */
  open<Name extends string>(
    name: Declared<Types, Name>,
    options?: OpenOptions<Lookup<Types, Name>>,
  ): RecordHandle<Lookup<Types, Name>>;
  /** Calls `handler` with the stored value of each record that matches `selector`, then with each change. */
  watch<Selector extends string>(
    selector: Declared<Types, Selector>,
    handler: WatchHandler<Lookup<Types, Selector>>,
    options?: ThrottleOptions,
  ): Handle;
  /** Calls `handler` with every change to a record that matches `selector`, on topics with `changes`. */
  changes<Selector extends string>(
    selector: Declared<Types, Selector>,
    handler: ChangeHandler<Lookup<Types, Selector>>,
    options?: ChangesOptions,
  ): FeedHandle;
  /** Keeps a sorted, filtered window on the records that match `selector` up to date. */
  query<Selector extends string, Paths extends SelectablePath<Lookup<Types, Selector>> = never>(
    selector: Declared<Types, Selector>,
    query?: SelectingQuery<Lookup<Types, Selector>, Paths>,
  ): QueryHandle<Lookup<Types, Selector>, Selected<Lookup<Types, Selector>, Paths>>;
  /** The rows of a query at one moment, after this client's earlier writes. */
  find<Selector extends string, Paths extends SelectablePath<Lookup<Types, Selector>> = never>(
    selector: Declared<Types, Selector>,
    query?: SelectingQuery<Lookup<Types, Selector>, Paths>,
  ): Promise<QueryResult<Selected<Lookup<Types, Selector>, Paths>>>;
  /** Calls `handler` when a record that matches `selector` is held by name and this client is to provide it. */
  listen<Selector extends string>(selector: Declared<Types, Selector>, handler: NamedListener<Selector>): Handle;
  /** The stored record, after this client's earlier writes to it, or `undefined` if there is none. */
  get<Name extends string>(name: Declared<Types, Name>): Promise<StoredRecord<Lookup<Types, Name>> | undefined>;
  /** The names that match `selector`, in the order of their UTF-8 bytes, after this client's earlier writes. */
  list<Selector extends string>(
    selector: Declared<Types, Selector>,
    options?: ListOptions,
  ): Promise<NameUnder<Selector>[]>;
  /** Replaces the value, whatever it was. Resolves to the new version. */
  set<Name extends string>(
    name: Declared<Types, Name>,
    value: Lookup<Types, Name>,
    options?: WriteOptions,
  ): Promise<number>;
  /** Applies all of the operations or none. Resolves to the new version. */
  patch<Name extends string>(
    name: Declared<Types, Name>,
    operations: readonly PatchOperation[],
    options?: WriteOptions,
  ): Promise<number>;
  /** Resolves to 0, also if there was no such record. */
  delete<Name extends string>(name: Declared<Types, Name>, options?: Omit<WriteOptions, 'ttl'>): Promise<number>;
}

/** One of `data`, `result` and `progress` of the request `Name`. */
type Part<Types, Name extends string, Key extends string> =
  Lookup<Types, Name> extends infer Request
    ? Request extends unknown
      ? Key extends keyof Request
        ? Request[Key]
        : void
      : never
    : never;

interface TypedContext<Progress> extends Omit<CallContext, 'progress' | 'decline'> {
  /** Sends a value to the caller's `onProgress`. */
  readonly progress: (data: Progress) => void;
  /** Leaves the call to another provider. Return what this returns: it stands in for any result. */
  readonly decline: () => Declined;
}

declare const declined: unique symbol;
interface Declined {
  readonly [declined]: true;
}

interface TypedRpc<Types> {
  /** Answers calls of `name` with what `handler` returns. Calls are spread over all who provide the name. */
  provide<Name extends string>(
    name: Declared<Types, Name>,
    handler: (
      data: Part<Types, Name, 'data'>,
      context: TypedContext<Part<Types, Name, 'progress'>>,
    ) => Part<Types, Name, 'result'> | Declined | PromiseLike<Part<Types, Name, 'result'> | Declined>,
  ): Handle;
  /** Calls one provider of `name`. The call runs at most once. */
  call<Name extends string>(
    name: Declared<Types, Name>,
    ...rest: DataThen<Part<Types, Name, 'data'>, CallOptions<Part<Types, Name, 'progress'>>>
  ): Promise<Part<Types, Name, 'result'>>;
}

interface TypedPresence<Types> {
  /** Puts this client's user in `room` until the handle is closed. */
  join<Room extends string>(
    room: Declared<Types, Room>,
    ...rest: undefined extends Lookup<Types, Room> ? [meta?: Lookup<Types, Room>] : [meta: Lookup<Types, Room>]
  ): MembershipHandle<Lookup<Types, Room>>;
  /** The users in `room`, each once. */
  list<Room extends string>(room: Declared<Types, Room>): Promise<RoomMember<Lookup<Types, Room>>[]>;
  /** Calls `handler` with a `'join'` for each user in `room`, and then for every change. */
  subscribe<Room extends string>(
    room: Declared<Types, Room>,
    handler: PresenceHandler<Lookup<Types, Room>>,
    options?: PresenceOptions,
  ): Handle;
}
