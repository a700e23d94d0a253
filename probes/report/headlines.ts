// The table of the README and of docs/performance.md: a few figures of Millrace beside its peers'.
import { formatNumber, table } from '../bench/report.ts';
import { findMeasured, metricsOf, resultsOf, type Measured } from './results.ts';

interface Headline {
  readonly workload: string;
  readonly title: string;
  readonly metric: string;
  readonly better: 'more' | 'less';
  /** What the metric is divided by, to give the title's unit. */
  readonly unit?: number;
}

const HEADLINES: readonly Headline[] = [
  {
    workload: 'fx',
    metric: 'perCpuSecond',
    better: 'more',
    unit: 1e6,
    title: 'Prices to 100 subscribers: million deliveries per CPU second',
  },
  { workload: 'fx-tls', metric: 'perCpuSecond', better: 'more', unit: 1e6, title: 'The same over `wss://`' },
  {
    workload: 'burst-1000x500',
    metric: 'ms',
    better: 'less',
    title: '500 events to 1,000 subscribers: ms until the last delivery',
  },
  {
    workload: 'firehose',
    metric: 'subscribers',
    better: 'more',
    title: 'Subscribers of 10,000 events a second, with p99 under 10 ms',
  },
  {
    workload: 'ingress',
    metric: 'perCpuSecond',
    better: 'more',
    unit: 1e6,
    title: 'One publisher to one subscriber: million events per CPU second',
  },
  { workload: 'rooms', metric: 'cpuMicrosEach', better: 'less', title: 'Chat in rooms of ten: CPU µs per delivery' },
  { workload: 'rooms-tls', metric: 'cpuMicrosEach', better: 'less', title: 'The same over `wss://`' },
  { workload: 'rooms-tls', metric: 'kbPerConnection', better: 'less', title: 'Memory of a `wss://` connection: KB' },
  {
    workload: 'idle',
    metric: 'bytesPerConnection',
    better: 'less',
    unit: 1024,
    title: 'Memory of an idle `ws://` connection: KB',
  },
  { workload: 'sweep', metric: 'microsEach', better: 'less', title: 'A record update, from client to client: µs' },
  {
    workload: 'requests-256',
    metric: 'perSecond',
    better: 'more',
    unit: 1000,
    title: 'Thousand requests a second, 256 at a time',
  },
  {
    workload: 'http',
    metric: 'readPerSecond',
    better: 'more',
    unit: 1000,
    title: 'Thousand HTTP reads of a record a second',
  },
];

const PEERS = {
  'uwebsockets-batched': 'uWS, batched',
  uwebsockets: 'uWS',
  nats: 'NATS',
  centrifugo: 'Centrifugo',
  'socket.io': 'Socket.IO',
  deepstream: 'deepstream',
};

/** Two figures within this factor of each other are level. */
const LEVEL = 1.15;

/** The table, and under it when and where its figures were measured. */
export function describeHeadlines(measured: readonly Measured[]): string {
  const figureOf = ({ workload, metric, unit = 1 }: Headline, server: string) =>
    Number(metricsOf(measured, workload, server)?.[metric] ?? Number.NaN) / unit;
  const format = (figure: number) => (Number.isNaN(figure) ? '' : formatNumber(figure));
  const shown = HEADLINES.filter(({ workload }) => findMeasured(measured, workload));
  const rows = shown.map((headline) => {
    const [ours, theirs] = [figureOf(headline, 'millrace'), Object.keys(PEERS).map((peer) => figureOf(headline, peer))];
    return [headline.title, format(ours), verdict(ours, theirs, headline.better), ...theirs.map(format)];
  });
  const head = ['Workload', 'Millrace', 'Beside the best peer', ...Object.values(PEERS)];
  const sources = shown.map(({ workload }) => findMeasured(measured, workload)!);
  return `${table([head, ...rows], (column) => column === 0 || column === 2)}\n\n${describeSources(sources)}`;
}

function verdict(ours: number, theirs: readonly number[], better: Headline['better']): string {
  const leads = theirs.map((other) => (better === 'more' ? ours / other : other / ours)).filter((lead) => lead > 0);
  if (leads.length === 0) return '';
  const least = Math.min(...leads);
  if (least > LEVEL) return `${least.toFixed(1)}× ahead`;
  return least < 1 / LEVEL ? `${(1 / least).toFixed(1)}× behind` : 'level';
}

function describeSources(sources: readonly Measured[]): string {
  const results = resultsOf(sources);
  const listOf = (items: readonly string[]) => [...new Set(items)].toSorted().join(' and ');
  const versions = Object.entries(PEERS).flatMap(([peer, title]) => {
    const found = results.flatMap(({ server, version }) => (server === peer && version?.split('-')[0]) || []);
    return found.length > 0 && peer !== 'uwebsockets-batched' ? `${title} ${listOf(found)}` : [];
  });
  return (
    `Measured on ${listOf(results.map(({ run }) => run.began.slice(0, 10)))}, beside ${versions.join(', ')}. ` +
    `Level is within ${Math.round(100 * (LEVEL - 1))}%.`
  );
}
