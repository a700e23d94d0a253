import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import uPlot from 'uplot';
import { theme } from '../model/theme.ts';
import type { Formatter } from './format.ts';
import { useModel } from './hooks.ts';
import { Card } from './parts.tsx';

export interface Line<Point> {
  readonly label: string;
  readonly of: (point: Point) => number | null | undefined;
}

/** What a chart shows, which is the same for as long as it is drawn. */
export interface Plot<Point> {
  readonly title: string;
  readonly lines: readonly Line<Point>[];
  readonly format: Formatter;
}

export interface Timeline<Point> {
  readonly points: readonly Point[];
  readonly timeOf: (point: Point) => number;
  readonly formatTime: Formatter;
  readonly range: readonly [from: number, to: number];
}

/** Lines over time. The legend has the values under the cursor, or else the latest. */
export function Chart<Point>({ plot, timeline }: { readonly plot: Plot<Point>; readonly timeline: Timeline<Point> }) {
  const { points, timeOf, formatTime, range } = timeline;
  const { isDark } = useModel(theme);
  const [cursor, setCursor] = useState<number | null>(null);
  const frame = useRef<HTMLDivElement>(null);
  const chart = useRef<uPlot | null>(null);

  useLayoutEffect(() => {
    const element = frame.current!;
    const size = () => ({ width: element.clientWidth, height: element.clientHeight });
    const options = optionsOf(plot, formatTime, getComputedStyle(element));
    const drawn = new uPlot(
      { ...options, ...size(), hooks: { setCursor: [(self) => setCursor(self.cursor.idx ?? null)] } },
      [[], ...plot.lines.map(() => [])],
      element,
    );
    const resizing = new ResizeObserver(() => drawn.setSize(size()));
    resizing.observe(element);
    chart.current = drawn;
    return () => {
      resizing.disconnect();
      drawn.destroy();
    };
  }, [isDark]);

  useLayoutEffect(() => {
    chart.current!.batch((drawn: uPlot) => {
      drawn.setData(
        [points.map(timeOf), ...plot.lines.map(({ of }) => points.map((point) => of(point) ?? null))],
        false,
      );
      drawn.setScale('x', { min: range[0], max: range[1] });
    });
  }, [isDark, points, ...range]);

  const shown = points.at(cursor ?? -1);
  const legend = (
    <ul class="legend">
      {plot.lines.map(({ label, of }, index) => (
        <li class={`line-${index}`}>
          {label} <b>{plot.format(shown && of(shown))}</b>
        </li>
      ))}
    </ul>
  );
  return (
    <Card title={plot.title} aside={legend}>
      <div class="chart" ref={frame} role="img" aria-label={`${plot.title} over time`} />
    </Card>
  );
}

/** Style sheets do not apply to a canvas, so it is given the colours of the theme that is in force. */
function optionsOf<Point>({ lines, format }: Plot<Point>, formatTime: Formatter, style: CSSStyleDeclaration) {
  const colour = (name: string) => style.getPropertyValue(`--${name}`);
  const axis = { stroke: colour('muted'), font: `11px ${style.fontFamily}`, ticks: { show: false }, gap: 8 };
  return {
    legend: { show: false },
    padding: [10, 24, 0, 0],
    cursor: { y: false, drag: { x: false }, sync: { key: 'page' } },
    scales: { x: { time: false }, y: { range: (_chart, _least, most) => [0, (most || 1) * 1.15] } },
    axes: [
      {
        ...axis,
        size: 28,
        space: 75,
        incrs: [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600],
        grid: { show: false },
        values: (_chart, ticks) => ticks.map(formatTime),
      },
      {
        ...axis,
        size: 66,
        space: 36,
        grid: { stroke: colour('line'), width: 1 },
        // Without data there is no scale to speak of.
        values: (chart, ticks) => ticks.map((tick) => (chart.data[0].length > 0 ? format(tick) : '')),
      },
    ],
    series: [
      {},
      ...lines.map((_line, index) => ({
        stroke: colour(`series-${index}`),
        fill: index === 0 ? colour('series-fill') : undefined,
        width: 1.75,
        points: { show: false, size: 4, filter: lonePoints },
      })),
    ],
  } satisfies Partial<uPlot.Options>;
}

/** A value without a neighbour is part of no line, so it is drawn as a dot. */
function lonePoints({ data }: uPlot, series: number): number[] {
  const values = Array.from(data[series]!);
  return values.flatMap((value, at) => (value != null && values[at - 1] == null && values[at + 1] == null ? at : []));
}
