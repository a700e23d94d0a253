import type { ListenKind } from '../../protocol/listen.ts';
import type { EventBackbone } from './events.ts';
import type { HistoryBackbone } from './history.ts';
import type { ListenBackbone } from './listen.ts';
import type { RecordBackbone } from './records.ts';
import type { PresenceBackbone } from './presence.ts';
import type { RpcBackbone } from './rpc.ts';
import type { RevocationBackbone } from './revocations.ts';

/** All that a node shares with other nodes or keeps beyond its own life. Features know these interfaces and no more. */
export interface Backbone {
  readonly events: EventBackbone;
  readonly history: HistoryBackbone;
  readonly records: RecordBackbone;
  readonly rpc: RpcBackbone;
  readonly presence: PresenceBackbone;
  readonly listen: Readonly<Record<ListenKind, ListenBackbone>>;
  readonly revocations: RevocationBackbone;
  close(): Promise<void>;
}
