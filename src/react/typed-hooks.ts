import type { ClientStatus } from '../client/client-session.ts';
import type { ThrottleOptions } from '../client/records/record-handle.ts';
import type { EventHandler, SubscribeOptions } from '../client/events/subscription.ts';
import type { Declared, Lookup, Schema } from '../client/schema.ts';
import type { Client, Rooms, SelectablePath, SelectingQuery } from '../client/typed-client.ts';
import type { Selected } from '../protocol/query.ts';
import { useClient } from './provider.ts';
import { useEvent } from './use-event.ts';
import { usePresence, type PresenceState } from './use-presence.ts';
import { useQuery, type QueryState } from './use-query.ts';
import { useRecord, type RecordState } from './use-record.ts';
import { useStatus } from './use-status.ts';
import type { HandleState } from './use-store.ts';

export interface TypedHooks<S extends Schema> {
  readonly useClient: () => Client<S> | null;
  readonly useStatus: () => ClientStatus;
  readonly useRecord: 'records' extends keyof S ? UseRecord<S['records']> : typeof useRecord;
  readonly useQuery: 'records' extends keyof S ? UseQuery<S['records']> : typeof useQuery;
  readonly useEvent: 'events' extends keyof S ? UseEvent<S['events']> : typeof useEvent;
  readonly usePresence: 'presence' extends keyof S ? UsePresence<Rooms<S>> : typeof usePresence;
}

type UseRecord<Types> = <Name extends string>(
  name: Declared<Types, Name> | null,
  options?: ThrottleOptions,
) => RecordState<Lookup<Types, Name>>;

type UseQuery<Types> = <Selector extends string, Paths extends SelectablePath<Lookup<Types, Selector>> = never>(
  selector: Declared<Types, Selector> | null,
  query?: SelectingQuery<Lookup<Types, Selector>, Paths>,
) => QueryState<Lookup<Types, Selector>, Selected<Lookup<Types, Selector>, Paths>>;

type UseEvent<Types> = <Selector extends string>(
  selector: Declared<Types, Selector> | null,
  handler: EventHandler<Lookup<Types, Selector>>,
  options?: SubscribeOptions,
) => HandleState;

type UsePresence<Types> = <Room extends string>(
  room: Declared<Types, Room> | null,
  meta?: Lookup<Types, Room>,
) => PresenceState<Lookup<Types, Room>>;

/** The very same hooks, with the types that `S` declares. */
export function typedHooks<S extends Schema>(): TypedHooks<S> {
  return { useClient, useStatus, useRecord, useQuery, useEvent, usePresence } as TypedHooks<S>;
}
