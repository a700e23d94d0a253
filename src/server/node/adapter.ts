import type { Health } from '../../protocol/edge.ts';
import type { Topics } from '../config/topics.ts';
import type { ChangeAdapter } from '../features/changes/adapter.ts';
import type { EventAdapter } from '../features/events/adapter.ts';
import type { HistoryAdapter } from '../features/history/adapter.ts';
import type { ListenAdapters } from '../features/listen/adapter.ts';
import type { RevocationAdapter } from '../features/logins/adapter.ts';
import type { PresenceAdapter } from '../features/presence/adapter.ts';
import type { RecordAdapter } from '../features/records/adapter.ts';
import type { RpcAdapter } from '../features/rpc/adapter.ts';

/**
 * Everything that a node shares with other nodes or stores, with one interface for each feature. The implementations
 * are local (a standalone node), Redis (a cluster) and upstream (an edge).
 */
export interface Adapter {
  readonly events: EventAdapter;
  readonly history: HistoryAdapter;
  readonly records: RecordAdapter;
  readonly changes: ChangeAdapter;
  readonly rpc: RpcAdapter;
  readonly presence: PresenceAdapter;
  readonly listen: ListenAdapters;
  readonly revocations: RevocationAdapter;
  /** On an edge: the origin's `topics`, which replace the edge's own option. */
  readonly topics?: Topics;
  /** On an edge: the ids of this edge, and of any edges between it and the store. */
  lineage?(): readonly string[];
  /** On an edge: the capabilities that this node and all nodes above it have. */
  capabilities?(): readonly string[];
  /** The store's clock. An edge has no store. */
  now?(): number;
  /** Reads local state only, so health checks may call it often. */
  health(): Health;
  close(): Promise<void>;
}
