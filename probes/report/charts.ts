import { createRequire } from 'node:module';
import { formatNumber } from '../bench/report.ts';
import { findMeasured, type Measured } from './results.ts';

export interface Chart {
  /** Of its file, without the extension. */
  readonly name: string;
  readonly title: string;
  readonly height: number;
  /** For ECharts. */
  readonly option: object;
}

/** The little of ECharts that is used. Its own types are there only once it is installed. */
interface ECharts {
  init(
    element: null,
    theme: null,
    options: object,
  ): { setOption(option: object): void; renderToSVGString(): string; dispose(): void };
}

/** The workloads whose first metric is drawn, and which way is better. */
const BARS = {
  fx: 'more',
  'fx-tls': 'more',
  rooms: 'less',
  'rooms-tls': 'less',
  ingress: 'more',
  firehose: 'more',
  sweep: 'less',
  'requests-256': 'more',
};
const WIDTH = 760;

/** Each colour for a light page, and what replaces it on a dark one. */
const THEME = { paper: ['#ffffff', '#0d1117'], ink: ['#1f2328', '#e6edf3'], rule: ['#d8dee4', '#30363d'] } as const;
const [PAPER, INK, RULE] = [THEME.paper[0], THEME.ink[0], THEME.rule[0]];
/** These stand out on both. */
const COLOURS: Readonly<Record<string, string>> = {
  floor: '#8b949e',
  millrace: '#2f81f7',
  released: '#39a7c4',
  nats: '#1a9e77',
  centrifugo: '#d6569b',
  uwebsockets: '#c69026',
  'uwebsockets-batched': '#7d9a1e',
  deepstream: '#e5604d',
  'socket.io': '#b06ad9',
};

/** The charts for which there are results. */
export function planCharts(measured: readonly Measured[]): Chart[] {
  const bursts = measured.filter(({ workload }) => workload.name.startsWith('burst-'));
  const bars = Object.entries(BARS).flatMap(([name, better]) => {
    const found = findMeasured(measured, name);
    return found ? [barChart(found, better)] : [];
  });
  return bursts.length > 1 ? [burstChart(bursts), ...bars] : bars;
}

/** An SVG image with a background of its own, which follows the reader's colour scheme. */
export function draw({ title, height, option }: Chart): string {
  // Resolves in the source folder, where the package is, from build/probes/report, where this runs.
  const echarts = createRequire(new URL('../../../probes/report/', import.meta.url))('echarts') as ECharts;
  const chart = echarts.init(null, null, { renderer: 'svg', ssr: true, width: WIDTH, height });
  chart.setOption({
    animation: false,
    backgroundColor: PAPER,
    title: { text: title, left: 12, top: 10, textStyle: { color: INK, fontSize: 14 } },
    ...option,
  });
  const svg = chart.renderToSVGString();
  chart.dispose();
  const swaps = Object.values(THEME).flatMap(([light, dark]) =>
    ['fill', 'stroke'].map((paint) => `[${paint}="${light}"]{${paint}:${dark}}`),
  );
  return svg.replace('</svg>', `<style>@media (prefers-color-scheme:dark){${swaps.join('')}}</style>\n</svg>\n`);
}

function barChart({ workload, results }: Measured, better: string): Chart {
  const [metric, heading] = Object.entries(workload.columns)[0]!;
  const shown = results.filter(({ status }) => status === 'ok');
  const data = shown.map(({ server, metrics }) => ({
    value: metrics![metric],
    itemStyle: { color: COLOURS[server] },
    label: { formatter: formatNumber(Number(metrics![metric])) },
  }));
  return {
    name: workload.name,
    title: `${workload.name}: ${heading} (${better} is better)`,
    height: 56 + 28 * shown.length,
    option: {
      grid: { left: 150, right: 100, top: 44, bottom: 12 },
      xAxis: { type: 'value', max: 'dataMax', show: false },
      yAxis: { ...categories(shown.map(({ server }) => server)), inverse: true },
      series: [{ type: 'bar', data, barMinHeight: 2, label: { show: true, position: 'right', color: INK } }],
    },
  };
}

function burstChart(bursts: readonly Measured[]): Chart {
  const servers = new Set(bursts.flatMap(({ results }) => results.map(({ server }) => server)));
  const series = [...servers].map((name) => ({
    type: 'line',
    name,
    color: COLOURS[name],
    symbol: 'circle',
    symbolSize: 6,
    lineStyle: { width: name === 'millrace' ? 3 : 1.5, type: name === 'floor' ? 'dashed' : 'solid' },
    data: bursts.map(
      ({ results }) => results.find(({ server, status }) => server === name && status === 'ok')?.metrics?.ms,
    ),
  }));
  return {
    name: 'burst',
    title: 'burst: ms until all have all, by subscribers x publishers (less is better)',
    height: 400,
    option: {
      grid: { left: 70, right: 20, top: 100, bottom: 36 },
      legend: { top: 42, textStyle: { color: INK } },
      xAxis: categories(bursts.map(({ workload }) => workload.name.slice('burst-'.length))),
      yAxis: { type: 'log', axisLabel: { color: INK }, splitLine: { lineStyle: { color: RULE } } },
      series,
    },
  };
}

function categories(data: readonly string[]): object {
  return { type: 'category', data, axisLabel: { color: INK, interval: 0 }, axisLine: { lineStyle: { color: RULE } } };
}
