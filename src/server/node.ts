import { ENVELOPE_BYTES } from '../protocol/session.ts';
import { openAuthority } from './access/authority.ts';
import { Logins } from './access/logins.ts';
import type { Health } from './backbone/backbone.ts';
import { openBackbone } from './backbone/open-backbone.ts';
import type { Revocation } from './backbone/revocations.ts';
import type { Config } from './config/config.ts';
import { Connections } from './connection/connections.ts';
import { Dispatcher } from './connection/dispatcher.ts';
import type { CoreSettings } from './core/addon.ts';
import { Core } from './core/core.ts';
import { FanOut } from './core/fan-out.ts';
import { Edges } from './edges/edges.ts';
import { Events } from './events/events.ts';
import { Listen } from './listen/listen.ts';
import type { NodeParts } from './node-parts.ts';
import { Presence } from './presence/presence.ts';
import { Records } from './records/records.ts';
import { Rpc } from './rpc/rpc.ts';
import { Figures } from './stats/figures.ts';
import { Metrics } from './stats/metrics.ts';
import { StatsPublisher } from './stats/stats-publisher.ts';
import type { Log } from './support/log.ts';
import { warnOfFewOpenFiles } from './support/open-files.ts';
import { Visits } from './visits/visits.ts';

/** A running node: the core, a backbone and the features between them. It has no port of its own. */
export interface Node {
  readonly connections: Connections;
  readonly visits: Visits;
  readonly metrics: Metrics;
  health(): Health;
  revoke(revocation: Revocation): Promise<void>;
  close(drainMs: number): Promise<void>;
}

export async function startNode(config: Config, log: Log): Promise<Node> {
  await warnOfFewOpenFiles(log);
  const authority = await openAuthority(config, log);
  const core = new Core(coreSettings(config), (error) =>
    log.error({ err: error }, 'A connection was aborted by a bug'),
  );
  const backbone = await openBackbone(config, log).catch(async (error: unknown) => {
    await core.destroy();
    throw error;
  });
  const dispatcher = new Dispatcher();
  const connections = new Connections(core, dispatcher, config, log);
  const topics = backbone.topics ?? config.topics;
  const common = { config: { ...config, topics }, log, fanOut: new FanOut(core.commands), dispatcher, connections };
  const edges = new Edges({ ...common, backbone }, authority);
  const parts: NodeParts = { ...common, backbone: edges.backbone };

  // Each feature tells the dispatcher which messages are its own.
  const visits = new Visits(parts, new Logins(parts, authority));
  const events = new Events(parts);
  edges.reportLossesTo(events.audiences);
  const records = new Records(parts);
  const listen = new Listen(parts, { event: events.audiences, record: records.audiences });
  new Rpc(parts);
  const presence = new Presence(parts);
  const figures = new Figures(config, core, connections);
  const stats = new StatsPublisher(parts, figures);
  const metrics = new Metrics(parts, figures);

  return {
    connections,
    visits,
    metrics,
    health: () => backbone.health(),
    revoke: (revocation) => backbone.revocations.publish(revocation),
    async close(drainMs) {
      await connections.close(drainMs);
      await visits.close();
      stats.close();
      metrics.close();
      await core.destroy();
      listen.close();
      presence.close();
      edges.close();
      await backbone.close();
    },
  };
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
