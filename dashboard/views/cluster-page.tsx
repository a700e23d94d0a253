import type { NodeStats } from '../../src/protocol/node-stats.ts';
import { HISTORY_SECONDS, type ClusterNode, type ClusterSnapshot } from '../model/cluster.ts';
import type { Workspace } from '../model/session.ts';
import { Chart, type Plot, type Timeline } from './chart.tsx';
import { age, bandwidth, bytes, count, duration, percent, plural, rate, timeOfDay } from './format.ts';
import { useModel } from './hooks.ts';
import { Badge, Card, Table, Tile } from './parts.tsx';

type Reports = Pick<ClusterSnapshot, 'reports'>;

const sum =
  (key: Exclude<keyof NodeStats, 'id' | 'role' | 'loopDelayMs'>) =>
  ({ reports }: Reports) =>
    reports.length > 0 ? reports.reduce((total, report) => total + report[key], 0) : null;
const worstDelay =
  (key: keyof NodeStats['loopDelayMs']) =>
  ({ reports }: Reports) =>
    reports.length > 0 ? Math.max(...reports.map(({ loopDelayMs }) => loopDelayMs[key])) : null;

const PLOTS: readonly Plot<ClusterSnapshot>[] = [
  {
    title: 'Messages',
    format: rate,
    lines: [
      { label: 'Delivered/s', of: sum('deliveriesPerSecond') },
      { label: 'Received/s', of: sum('messagesPerSecond') },
    ],
  },
  {
    title: 'Loop delay',
    format: duration,
    lines: [
      { label: 'p50', of: worstDelay('p50') },
      { label: 'p99', of: worstDelay('p99') },
    ],
  },
  {
    title: 'Bandwidth',
    format: bandwidth,
    lines: [
      { label: 'Out', of: sum('bytesOutPerSecond') },
      { label: 'In', of: sum('bytesInPerSecond') },
    ],
  },
];

const FIGURES: Readonly<Record<string, (stats: NodeStats | undefined) => string>> = {
  Connections: (stats) => count(stats?.connections),
  'Received/s': (stats) => count(stats?.messagesPerSecond),
  'Delivered/s': (stats) => count(stats?.deliveriesPerSecond),
  In: (stats) => bandwidth(stats?.bytesInPerSecond),
  Out: (stats) => bandwidth(stats?.bytesOutPerSecond),
  'Loop delay p99': (stats) => duration(stats?.loopDelayMs.p99),
  CPU: (stats) => percent(stats?.cpu),
  Memory: (stats) => bytes(stats?.memoryBytes),
  'Slow readers': (stats) => count(stats?.slowReaders),
};
const ROLES = { standalone: 'Standalone', cluster: 'Cluster', edge: 'Edge' };

export function ClusterPage({ workspace }: { readonly workspace: Workspace }) {
  const { nodes, moments, roll } = useModel(workspace.cluster);
  const now = moments.at(-1) ?? { time: Date.now() / 1000, reports: [] };
  const timeline: Timeline<ClusterSnapshot> = {
    points: moments,
    timeOf: ({ time }) => time,
    formatTime: timeOfDay,
    range: [now.time - HISTORY_SECONDS, now.time],
  };
  const slowReaders = sum('slowReaders')(now);

  return (
    <>
      <div class="heading">
        <h1>Cluster</h1>
        <span class="muted grow">{plural(nodes.length, 'node')}</span>
        {roll.status === 'stale' && workspace.client.status === 'open' && (
          <Badge tone="warn">This node cannot see the others</Badge>
        )}
      </div>
      <div class="tiles">
        <Tile
          label="Connections"
          value={count(sum('connections')(now))}
          note={`on ${count(now.reports.length)} of ${plural(nodes.length, 'node')}`}
        />
        <Tile
          label="Delivered per second"
          value={count(sum('deliveriesPerSecond')(now))}
          note={`${bandwidth(sum('bytesOutPerSecond')(now))} out`}
        />
        <Tile
          label="Received per second"
          value={count(sum('messagesPerSecond')(now))}
          note={`${bandwidth(sum('bytesInPerSecond')(now))} in`}
        />
        <Tile label="Loop delay" value={duration(worstDelay('p99')(now))} note="p99 of the slowest node" />
        <Tile
          label="Memory"
          value={bytes(sum('memoryBytes')(now))}
          note={`CPU ${percent(sum('cpu')(now))} of a core`}
        />
        <Tile
          label="Slow readers"
          value={count(slowReaders)}
          note={`${bytes(sum('bufferedBytes')(now))} buffered`}
          isAlarming={Boolean(slowReaders)}
        />
      </div>
      <div class="charts">
        {PLOTS.map((plot) => (
          <Chart plot={plot} timeline={timeline} />
        ))}
      </div>
      <Card title="Nodes">
        <Table columns={['Node', 'Role', 'Deliveries', ...Object.keys(FIGURES)]} firstNumeric={3}>
          {nodes.map((node) => (
            <NodeRow key={node.id} node={node} isCutOff={roll.status !== 'live'} />
          ))}
        </Table>
      </Card>
    </>
  );
}

function NodeRow({ node: { id, profile, stats, history }, isCutOff }: { node: ClusterNode; isCutOff: boolean }) {
  const isSilent = !stats && history.length > 0;
  return (
    <tr>
      <td>
        <b class="mono">{id}</b>
        <small>{`${profile.host} · ${profile.pid} · up ${age(Date.now() - profile.startedAt)}`}</small>
      </td>
      <td>
        {isSilent ? (
          <Badge tone="warn">{isCutOff ? 'Unknown' : 'Silent'}</Badge>
        ) : (
          <Badge tone="good">{ROLES[profile.role]}</Badge>
        )}
      </td>
      <td>
        <Sparkline values={history.map(({ deliveriesPerSecond }) => deliveriesPerSecond)} />
      </td>
      {Object.values(FIGURES).map((show) => (
        <td class="figure">{show(stats)}</td>
      ))}
    </tr>
  );
}

function Sparkline({ values }: { readonly values: readonly number[] }) {
  const most = Math.max(10, ...values);
  const points = values.map((value, index) => `${HISTORY_SECONDS - values.length + index},${24 - (22 * value) / most}`);
  return (
    <svg class="sparkline" viewBox={`0 0 ${HISTORY_SECONDS} 26`} aria-hidden="true">
      <polyline points={points.join(' ')} />
    </svg>
  );
}
