import { Client as UntypedClient, openClient } from './client.ts';
import { watchDevice } from './device-watch.ts';
import { loadStore } from './offline/load.ts';
import type { ClientOptions } from './options.ts';
import type { Schema } from './schema.ts';
import type { Client } from './typed-client.ts';
import { websocketDialer } from './websocket-dialer.ts';

export type { Change } from '../protocol/changes.ts';
export { MillraceError, type ErrorCode } from '../protocol/errors.ts';
export type { PatchOperation } from '../protocol/operations.ts';
export type { Path } from '../protocol/paths.ts';
export { ProviderError, type ProviderErrorOptions } from '../protocol/provider-error.ts';
export type { FieldPath, Filter, Operators, Query, Row } from '../protocol/query.ts';
export type { User } from '../protocol/session.ts';
export type { Value } from '../protocol/values.ts';
export type { EmitOptions, Events, HistoryOptions, PastEvent } from './events/events.ts';
export type { EventHandler, EventInfo, SubscribeOptions } from './events/subscription.ts';
export type { Handle, HandleStatus } from './handle.ts';
export type { ListenContext, ListenHandler } from './listen/listen-handle.ts';
export type { SubscriberHandle } from './listen/subscriber-handle.ts';
export type { OfflineStorage, UnappliedWrite } from './offline/storage.ts';
export type { ClientOptions } from './options.ts';
export type { ChangeHandler, ChangesOptions, FeedHandle } from './records/change-feed.ts';
export type { Conflict, Merge, MergeFunction } from './records/merge.ts';
export type { OpenOptions, RecordHandle } from './records/open-record.ts';
export type { QueryHandle, QueryResult, RowChanges } from './records/query.ts';
export type { ListOptions, Records, StoredRecord } from './records/records.ts';
export type { Transaction, TransactionOptions } from './records/transaction.ts';
export type { WriteOptions } from './records/write-options.ts';
export type { ThrottleOptions } from './records/record-handle.ts';
export type { RecordInfo, WatchHandler } from './records/watch.ts';
export type { MembershipHandle } from './presence/membership.ts';
export type { Presence } from './presence/presence.ts';
export type { PresenceChange, PresenceHandler, PresenceOptions, RoomMember } from './presence/room-subscription.ts';
export type { CallOptions } from './rpc/call.ts';
export type { CallContext, CallHandler } from './rpc/provider.ts';
export type { Rpc } from './rpc/rpc.ts';
export type { Schema } from './schema.ts';
export type { ClientStatus } from './client-session.ts';
export type { Client } from './typed-client.ts';

/** Connects to a node, or to the first of a list that answers, and stays connected until it is closed. */
export function createClient<S extends Schema = never>(
  url: string | readonly string[],
  options?: ClientOptions,
): Client<S> {
  const client = openClient(websocketDialer(url), options);
  const { session, flushes } = UntypedClient.partsOf(client);
  const offline = options?.offline;
  watchDevice(session, flushes);
  if (offline) {
    session.offlineLoading = loadStore().then((store) => store.startStore(offline, client, url));
    session.offlineLoading.catch(session.report);
  }
  return client as Client<S>;
}
