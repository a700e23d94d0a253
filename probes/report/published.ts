// Figures that other products' makers have published. None was measured here.
import { formatNumber, table } from '../bench/report.ts';
import type { Metrics } from '../bench/workload.ts';
import { metricsOf, type Measured } from './results.ts';

interface Published {
  readonly workload: string;
  readonly product: string;
  readonly theirs: string;
  /** Millrace's metric of the same kind. `metric` formats one that was measured. */
  ours(metric: (name: string) => string, metrics: Metrics): string;
}

const DEEPSTREAM_BURST_MS = {
  '10x1': 1.28,
  '10x5': 1.33,
  '100x10': 1.63,
  '100x50': 1.81,
  '1000x100': 10.87,
  '1000x500': 22.97,
  '10000x1000': 194.83,
  '10000x5000': 711.5,
};

const PUBLISHED: readonly Published[] = [
  ...Object.entries(DEEPSTREAM_BURST_MS).map(([size, ms]): Published => ({
    workload: `burst-${size}`,
    product: 'deepstream 2.0',
    theirs: `${ms} ms`,
    ours: (metric) => `${metric('ms')} ms`,
  })),
  {
    workload: 'fx',
    product: 'deepstream',
    theirs: '160,000 to 400,000 a second a node, in 80 MB',
    ours: (metric) => `${metric('perCpuSecond')} per CPU second, in ${metric('peakMb')} MB`,
  },
  {
    workload: 'firehose',
    product: 'Diffusion',
    theirs: '625,000 a second a vCPU (100 million on 160), p99 5 ms',
    ours: (metric, { subscribers }) =>
      `${formatNumber(10_000 * Number(subscribers))} a second on one core, p99 ${metric('p99Ms')} ms`,
  },
  {
    workload: 'sparse-deltas',
    product: 'Diffusion',
    theirs: '2.5 CPUs; deltas save 90% of payload, 83% of bandwidth',
    ours: (metric) =>
      `${metric('cpuPercent')}% of one core; ${metric('payloadSavedPercent')}% and ${metric('bandwidthSavedPercent')}%`,
  },
  {
    workload: 'sparse-large',
    product: 'Diffusion',
    theirs: '1 to 2 ms for the load of `sparse`, on 2.5 CPUs',
    ours: (metric) =>
      `at that size, p50 under 1 ms up to ${metric('usualP50Rate')} of its 20,000 writes a second, on one core`,
  },
  {
    workload: 'sweep',
    product: 'Datafission',
    theirs: '9 µs an update',
    ours: (metric) => `${metric('microsEach')} µs`,
  },
  {
    workload: 'cluster-fx',
    product: 'deepstream',
    theirs: '4 billion an hour on six t2.medium',
    ours: (metric) => `${metric('billionsAnHour')} billion, with all six nodes and Redis on one core`,
  },
];

export function publishedTable(measured: readonly Measured[]): string {
  const rows = PUBLISHED.flatMap((published) => {
    const { workload, product, theirs } = published;
    const metrics = metricsOf(measured, workload);
    if (!metrics) return [];
    return [
      [`\`${workload}\``, product, theirs, published.ours((name) => formatNumber(Number(metrics[name])), metrics)],
    ];
  });
  return table([['Workload', 'Product', 'Published, on other hardware', 'Millrace, here'], ...rows], () => true);
}
