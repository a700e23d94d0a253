import { useMemo } from 'preact/hooks';
import { grouped } from '../model/matching.ts';
import type { Run, RunSummary } from '../model/run.ts';
import type { Point } from '../model/series.ts';
import { warningsOf } from '../model/warnings.ts';
import { Chart, type Plot, type Timeline } from './chart.tsx';
import { bandwidth, count, duration, plural, rate, type Formatter } from './format.ts';
import { Remarks, Table, Tile } from './parts.tsx';
import { Description, StateBadge } from './probe-table.tsx';

/** One second of a chart. Without a point, it is a gap in the lines. */
interface Slot {
  readonly second: number;
  readonly point: Point | undefined;
}

const PLOTS: readonly Plot<Slot>[] = [
  {
    title: 'Throughput',
    format: rate,
    lines: [
      { label: 'Delivered/s', of: ({ point }) => point?.deliveredPerSecond },
      { label: 'Sent/s', of: ({ point }) => point?.sentPerSecond },
    ],
  },
  {
    title: 'Latency',
    format: duration,
    lines: [
      { label: 'p50', of: ({ point }) => point?.latencyMs.p50 },
      { label: 'p99', of: ({ point }) => point?.latencyMs.p99 },
    ],
  },
  {
    title: 'Bandwidth',
    format: bandwidth,
    lines: [
      { label: 'Delivered', of: ({ point }) => point?.bytesDeliveredPerSecond },
      { label: 'Sent', of: ({ point }) => point?.bytesSentPerSecond },
    ],
  },
];
export const DEFAULT_SECONDS = 30;

/** The run so far in numbers, and second by second in charts. */
export function RunResults({ run }: { readonly run: Run | undefined }) {
  const timeline: Timeline<Slot> = {
    points: useMemo(() => slotsOf(run?.points ?? []), [run?.points]),
    timeOf: ({ second }) => second,
    formatTime: (second) => `${second} s`,
    range: [0, run?.record.seconds ?? DEFAULT_SECONDS],
  };
  // The last second may have been cut short.
  const unseen = run?.record.outcome ? run.elapsed - run.points.length : 0;

  return (
    <>
      {run && <Remarks tone="bad" remarks={grouped(run.participants, ({ problem }) => problem)} />}
      {run && <Remarks tone="warn" remarks={warningsOf(run)} />}
      <Tiles run={run} />
      <div class="charts">
        {PLOTS.map((plot) => (
          <Chart plot={plot} timeline={timeline} />
        ))}
      </div>
      {unseen > 1 && (
        <small class="muted">
          The charts lack {plural(unseen, 'second')} for which no open dashboard had every probe's sample. The totals do
          not depend on the charts.
        </small>
      )}
      {run && <Participants run={run} />}
    </>
  );
}

function Tiles({ run }: { readonly run: Run | undefined }) {
  const total = run?.summary;
  const isOver = Boolean(run?.record.outcome);
  const show = (format: Formatter, value: number | null | undefined, role?: RunSummary['partialRoles'][number]) => {
    if (value == null) return isOver ? 'Unknown' : format(value);
    if (!role || !total?.partialRoles.includes(role)) return format(value);
    return value > 0 ? `≥ ${format(value)}` : 'Unknown';
  };
  const note = (value: number | null | undefined, text: (value: number) => string) =>
    value == null ? undefined : text(value);
  const { p50, p90, p99, max } = total?.latencyMs ?? {};
  const isAlarming = Boolean(total?.lostAtLeast || total?.reordered || total?.errors);
  const isLossPartial = total?.lost === null && total.lostAtLeast > 0;

  return (
    <div class="tiles">
      <Tile
        label="Delivered per second"
        value={show(count, total?.deliveredPerSecond, 'subscriber')}
        note={note(total?.delivered, (value) => `${show(count, value, 'subscriber')} in all`)}
      />
      <Tile
        label="Sent per second"
        value={show(count, total?.sentPerSecond, 'provider')}
        note={note(total?.sent, (value) => `${show(count, value, 'provider')} in all`)}
      />
      <Tile label="Median latency" value={show(duration, p50)} note={note(p90, (ms) => `p90 ${duration(ms)}`)} />
      <Tile label="p99 latency" value={show(duration, p99)} note={note(max, (ms) => `worst ${duration(ms)}`)} />
      <Tile
        label="Bandwidth delivered"
        value={show(bandwidth, total?.bytesDeliveredPerSecond, 'subscriber')}
        note={note(total?.bytesSentPerSecond, (value) => `${show(bandwidth, value, 'provider')} sent`)}
      />
      <Tile
        label="Lost"
        value={isLossPartial ? `≥ ${count(total.lostAtLeast)}` : show(count, total?.lost)}
        note={run && faultsOf(run)}
        isAlarming={isAlarming}
      />
    </div>
  );
}

/** That there were none is known only once every probe has given its final report. */
function faultsOf({ record, summary: { reordered, errors, partialRoles } }: Run): string {
  const isWhole = record.outcome !== null && partialRoles.length === 0;
  const isShown = (value: number | null): value is number => value !== null && (isWhole || value > 0);
  const faults = [isShown(reordered) && `${count(reordered)} reordered`, isShown(errors) && plural(errors, 'error')];
  if (faults.some(Boolean)) return faults.filter(Boolean).join(' · ');
  if (!record.outcome) return 'Known at the end';
  return isWhole ? 'No load was made' : 'A report is missing';
}

/** The settings that the run started with, which later edits do not change. */
function Participants({ run }: { readonly run: Run }) {
  return (
    <details class="card">
      <summary>The probes and settings of run {run.number}</summary>
      <Table columns={['Probe', 'Load', 'State', 'Messages', 'Errors']} firstNumeric={3}>
        {run.participants.map(({ id, name, host, load, state, report }) => {
          const total = report?.total.ms ? report.total : undefined;
          const isCut = state === 'missing' || state === 'gone' || state === 'silent';
          const show = (value: number | undefined) => (!isCut ? count(value) : value ? `≥ ${count(value)}` : 'Unknown');
          return (
            <tr key={id}>
              <td class="wraps">
                <bdi>{name}</bdi>
                <small>{host}</small>
              </td>
              <td class="wraps">
                <Description load={load} />
              </td>
              <td>
                <StateBadge state={state} />
              </td>
              <td class="figure">{show(total?.messages)}</td>
              <td class="figure">{show(total?.errors)}</td>
            </tr>
          );
        })}
      </Table>
    </details>
  );
}

function slotsOf(points: readonly Point[]): Slot[] {
  const bySecond = new Map(points.map((point) => [point.second, point]));
  return Array.from({ length: points.at(-1)?.second ?? 0 }, (_, at) => ({
    second: at + 1,
    point: bySecond.get(at + 1),
  }));
}
