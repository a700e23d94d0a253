import type { ListenKind } from '../../protocol/listen.ts';
import type { Topics } from '../config/topics.ts';
import type { EventBackbone } from './events.ts';
import type { HistoryBackbone } from './history.ts';
import type { ListenBackbone } from './listen.ts';
import type { RecordBackbone } from './records.ts';
import type { PresenceBackbone } from './presence.ts';
import type { RpcBackbone } from './rpc.ts';
import type { RevocationBackbone } from './revocations.ts';

/** What a backbone knows of itself at this moment. */
export interface Health {
  /** Whether the link to Redis, or to an edge's origin, works. A node that stands alone needs none, and says `true`. */
  readonly isBusUp: boolean;
  /** `false` while the store is out of reach, and from a write that it refused, as for lack of room, until it takes one. */
  readonly isStoreWritable: boolean;
}

/** All that a node shares with other nodes or keeps beyond its own life. Features know these interfaces and no more. */
export interface Backbone {
  readonly events: EventBackbone;
  readonly history: HistoryBackbone;
  readonly records: RecordBackbone;
  readonly rpc: RpcBackbone;
  readonly presence: PresenceBackbone;
  readonly listen: Readonly<Record<ListenKind, ListenBackbone>>;
  readonly revocations: RevocationBackbone;
  /** Takes the place of the option, for a backbone that has its settings from another node. */
  readonly topics?: Topics;
  /** For a backbone that depends on another node: the ids of this node, and of those above it that do too. */
  lineage?(): readonly string[];
  /** Asks nobody, so it can be called for every probe. */
  health(): Health;
  close(): Promise<void>;
}
