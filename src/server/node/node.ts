import type { Health } from '../../protocol/edge.ts';
import { ENVELOPE_BYTES } from '../../protocol/session.ts';
import { openAuthority } from '../access/authority.ts';
import type { Config } from '../config/config.ts';
import { NODE_CAPABILITIES } from '../config/topics.ts';
import { Connections } from '../connection/connections.ts';
import { Dispatcher } from '../connection/dispatcher.ts';
import type { NodeParts } from '../connection/node-parts.ts';
import type { CoreSettings } from '../core/addon.ts';
import { chooseCore } from '../core/choice.ts';
import { Core } from '../core/core.ts';
import { FanOut } from '../core/fan-out.ts';
import { PORTABLE_BUFFERED_BYTES } from '../core/portable-hub.ts';
import { ConsumerStore } from '../features/changes/consumer-store.ts';
import { Consumers } from '../features/changes/consumers.ts';
import { serveChanges } from '../features/changes/handler.ts';
import { serveEdgeChanges } from '../features/changes/origin.ts';
import { EventMessageHandler } from '../features/events/handler.ts';
import { OriginEvents } from '../features/events/origin.ts';
import { OriginHistory } from '../features/history/origin.ts';
import { ListenMessageHandler } from '../features/listen/handler.ts';
import { serveEdgeListeners } from '../features/listen/origin.ts';
import { Logins } from '../features/logins/handler.ts';
import { OriginRevocations } from '../features/logins/origin.ts';
import { PresenceMessageHandler } from '../features/presence/handler.ts';
import { serveEdgePresence } from '../features/presence/origin.ts';
import { QueryMessageHandler } from '../features/queries/handler.ts';
import { RecordMessageHandler } from '../features/records/handler.ts';
import { OriginRecords } from '../features/records/origin.ts';
import { RpcMessageHandler } from '../features/rpc/handler.ts';
import { serveEdgeCalls } from '../features/rpc/origin.ts';
import { AttachedEdges } from '../origin/edges.ts';
import type { OriginParts } from '../origin/origin-parts.ts';
import { EdgeSubscriptions } from '../origin/subscriptions.ts';
import { Metrics } from '../stats/metrics.ts';
import { NodeMonitor } from '../stats/node-monitor.ts';
import { StatsPublisher } from '../stats/stats-publisher.ts';
import type { Log } from '../support/log.ts';
import { warnOfFewOpenFiles } from '../support/open-files.ts';
import { Backups } from '../transfer/backup.ts';
import type { Adapter } from './adapter.ts';
import { Admin } from './admin/admin.ts';
import { ownRequestsOf } from './admin/own-request.ts';
import { acceptEdges } from './attach-edges.ts';
import { Drain } from './drain.ts';
import { HttpSessions } from './http-session.ts';

/** A running node: the core, an adapter and the features between them. It has no port of its own. */
export interface Node {
  readonly connections: Connections;
  readonly httpSessions: HttpSessions;
  readonly metrics: Metrics;
  readonly admin: Admin;
  readonly consumers: Consumers;
  /** An edge has none. */
  readonly backups: Backups | undefined;
  readonly drain: Drain;
  health(): Health;
  /** Closes at once the connections that a drain has not. */
  close(): Promise<void>;
}

export async function startNode(config: Config, log: Log, coreLogLevel: 'debug' | 'info'): Promise<Node> {
  await warnOfFewOpenFiles(log);
  const authority = await openAuthority(config, log);
  const core = new Core(coreSettings(config), (error) =>
    log.error({ err: error }, 'A connection was aborted by a bug'),
  );
  const adapter = await openAdapter(config, log).catch(async (error: unknown) => {
    await core.destroy();
    throw error;
  });
  // Only now, so that a store which is refused gets one line and no more.
  logCore(config, log, coreLogLevel);
  const dispatcher = new Dispatcher();
  const connections = new Connections(core, dispatcher, config, log);
  const topics = adapter.topics ?? config.topics;
  const parts: NodeParts = {
    config: { ...config, topics },
    log,
    core,
    fanOut: new FanOut(core.commands),
    dispatcher,
    connections,
  };
  const edges = new AttachedEdges(parts, authority);
  const subscriptions = new EdgeSubscriptions(edges, parts.fanOut, { event: adapter.events, record: adapter.records });
  const origin: OriginParts = { ...parts, edges, subscriptions };

  // Each feature has a handler for clients' messages and an origin part for edges'. Both register with the dispatcher.
  const logins = new Logins(parts, authority, () => adapter.capabilities?.() ?? NODE_CAPABILITIES);
  const revocations = new OriginRevocations(origin, adapter.revocations, logins);
  adapter.revocations.deliverTo(revocations);
  acceptEdges(origin, adapter, revocations);

  const events = new EventMessageHandler(origin, adapter.events, adapter.history);
  adapter.events.deliverTo(new OriginEvents(origin, adapter.events, events));
  const historySink = new OriginHistory(origin, adapter.history, events.history);
  adapter.history.deliverTo(historySink);

  const records = new RecordMessageHandler(parts, adapter.records, (writer, event) =>
    events.publishChecked(writer, event),
  );
  const recordSink = new OriginRecords(origin, adapter.records, records);
  adapter.records.deliverTo(recordSink);
  const backups = adapter.now && new Backups(adapter, { records: recordSink, history: historySink }, config);
  const queries = new QueryMessageHandler(parts, adapter.records, records);

  const sharedListen = serveEdgeListeners(origin, adapter.listen);
  const listen = new ListenMessageHandler(parts, sharedListen, { event: events.audiences, record: records.audiences });

  const rpc = new RpcMessageHandler(parts, adapter.rpc);
  serveEdgeCalls(origin, adapter.rpc);

  const presence = new PresenceMessageHandler(parts, adapter.presence);
  serveEdgePresence(origin, presence);

  const httpSessions = new HttpSessions(parts, logins);
  const consumerStore = new ConsumerStore(adapter.records, ownRequestsOf(httpSessions), adapter.changes.isStandalone);
  const consumers = new Consumers(consumerStore, adapter.changes);
  serveChanges(parts, adapter.changes, consumerStore);
  serveEdgeChanges(origin, adapter.changes);

  const monitor = new NodeMonitor(config, core, connections, edges);
  const stats = new StatsPublisher(parts, adapter, monitor);
  const metrics = new Metrics(
    parts,
    monitor,
    () => adapter.health(),
    queries.engine,
    consumers,
    records.transactionCounts,
  );
  const admin = new Admin(parts, adapter, { httpSessions, monitor, bans: logins.bans });
  await admin.ready;

  return {
    connections,
    httpSessions,
    metrics,
    admin,
    consumers,
    backups,
    drain: new Drain(connections, rpc.httpCallers),
    health: () => adapter.health(),
    async close() {
      backups?.close();
      await connections.close();
      await consumerStore.settled();
      await httpSessions.close();
      admin.close();
      stats.close();
      metrics.close();
      await core.destroy();
      queries.engine.close();
      listen.close();
      presence.close();
      sharedListen.event.close();
      sharedListen.record.close();
      await adapter.close();
    },
  };
}

/** `level` is for the core that was to be expected. */
function logCore({ limits }: Config, log: Log, level: 'debug' | 'info'): void {
  const choice = chooseCore();
  const fields = { core: choice.name };
  if (choice.name === 'native') return log[level](fields, 'Starting on the native core');
  const levels = { forced: level, absent: 'info', broken: 'warn' } as const;
  log[levels[choice.cause]](fields, 'Starting on the portable core, because %s', choice.reason);
  if (limits.bufferedBytes > PORTABLE_BUFFERED_BYTES) {
    log.warn('The portable core holds at most 1 GiB for its connections, which is less than limits.bufferedBytes');
  }
}

function coreSettings({ batchMs, limits, compression }: Config): CoreSettings {
  const { valueBytes, batchBytes, depth, unsentBytes, bufferedBytes } = limits;
  return {
    windowMs: batchMs,
    messageBytes: valueBytes + ENVELOPE_BYTES,
    conflateBytes: Math.min(256 * 1024, unsentBytes / 4),
    compressBytes: compression?.threshold ?? 0,
    batchBytes,
    depth,
    unsentBytes,
    bufferedBytes,
  };
}

/** Opens the adapter that the options ask for. The others are not even loaded, to keep an idle node's memory low. */
export async function openAdapter(config: Config, log: Log): Promise<Adapter> {
  if (config.redis) return (await import('./redis-adapter.ts')).openRedisAdapter(config.redis, config, log);
  if (config.upstream) {
    return (await import('./upstream-adapter.ts')).openUpstreamAdapter(config.upstream, config, log);
  }
  return (await import('./local-adapter.ts')).openLocalAdapter(config, log);
}
