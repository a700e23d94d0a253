import { releasedNameOf } from '../servers/builds.ts';
import { TIME_LIMIT_MS } from './watchdog.ts';
import type { Metrics, Result, Target, Workload } from './workload.ts';

/** With this share of the cores' time stolen by a hypervisor, wall times and latencies are inflated. */
const NOISY_PERCENT = 10;

const SPREADS = ['msSpread', 'cpuSpread', 'p99Spread'];
const SPREAD_HEADING = 'Spread %: time, CPU, p99';

const numbers = new Intl.NumberFormat('en', {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: 'morePrecision',
} as Intl.NumberFormatOptions);

/** A result as one line of JSON. The metrics that every workload has are null where nothing was measured. */
export function toJson({ workload, server, metrics, ...outcome }: Result): string {
  return JSON.stringify({ workload, server, ms: null, cpuMs: null, lost: null, ...metrics, ...outcome }, (_, value) =>
    typeof value === 'number' ? Number(value.toFixed(4)) : (value as unknown),
  );
}

/** A result in a few words, for progress. */
export function describe(workload: Workload, result: Result): string {
  if (result.status !== 'ok') return remark(result);
  const leading = Object.entries(workload.columns)
    .filter(([metric]) => cell(result, metric))
    .slice(0, 2);
  return leading.map(([metric, heading]) => `${cell(result, metric)} ${heading}`).join(', ');
}

/** A workload's table and its targets, as Markdown that also reads well on a terminal. */
export function toMarkdown(workload: Workload, results: readonly Result[], { withTargets = true } = {}): string {
  const metrics = Object.keys(workload.columns);
  const hasSpread = results.some(spreadCell);
  const spread = (text: string) => (hasSpread ? [text] : []);
  const rows = [
    ...results.map((result) => [
      result.server,
      ...metrics.map((each) => cell(result, each)),
      ...spread(spreadCell(result)),
      remark(result),
    ]),
    ...results.flatMap((result) => ratioRows(result, results, metrics)).map((row) => [...row, ...spread(''), '']),
  ];
  const checks = (withTargets ? workload.targets : [])
    .map((target) => checkTarget(workload, target, results))
    .filter(({ outcome }) => outcome !== 'not measured')
    .map(({ subject, value, goal, outcome }) => `- ${subject}: ${value} (target ${goal}: ${outcome})`);
  return [
    `### ${workload.name}`,
    workload.summary,
    table(
      [['Server', ...Object.values(workload.columns), ...spread(SPREAD_HEADING), 'Note'], ...rows],
      (column) => column === 0 || column > metrics.length,
    ),
    ...(checks.length > 0 ? [checks.join('\n')] : []),
  ].join('\n\n');
}

/** For a result of Millrace, a row with the ratio of each metric to the release's, if one run measured both. */
function ratioRows(ours: Result, results: readonly Result[], metrics: readonly string[]): string[][] {
  const theirs = results.find(({ server }) => server === releasedNameOf(ours.server));
  if (ours.status !== 'ok' || theirs?.status !== 'ok' || !isSameRun(ours, theirs)) return [];
  const ratios = metrics.map((metric) => ratioOf(ours.metrics, theirs.metrics, metric)?.toFixed(3) ?? '');
  return [[`${ours.server} / ${theirs.server}`, ...ratios]];
}

export function isSameRun({ run: one }: Result, { run: other }: Result): boolean {
  return one?.began === other?.began && one?.command === other?.command;
}

/** Returns undefined unless both values are above zero. */
export function ratioOf(ours: Metrics | undefined, theirs: Metrics | undefined, metric: string): number | undefined {
  const [own, other] = [Number(ours?.[metric]), Number(theirs?.[metric])];
  return own > 0 && other > 0 ? own / other : undefined;
}

/** Is empty for a measurement that failed, whose figures say nothing about the server's speed. */
function cell({ status, metrics }: Result, metric: string): string {
  const value = metrics?.[metric];
  return status === 'ok' && typeof value === 'number' ? formatNumber(value) : '';
}

function spreadCell(result: Result): string {
  const spreads = SPREADS.map((metric) => result.metrics?.[metric]).filter((spread) => typeof spread === 'number');
  return result.status === 'ok' ? spreads.map(Math.round).join(', ') : '';
}

function remark({ status, note = '', metrics }: Result): string {
  if (status === 'ok') {
    const stolen = Math.round(Number(metrics?.stolenPercent));
    const doubts = [
      metrics?.loadBound && 'the load was at its limit',
      metrics?.isCapped && "capped by the machine's open files or ports",
      metrics?.isCutShort && 'cut short before all was answered',
      stolen >= NOISY_PERCENT && `${stolen}% stolen`,
    ];
    return doubts.filter(Boolean).join('; ');
  }
  const line = note.replaceAll(/[\s|]+/g, ' ');
  return status === 'too-slow' ? line : `${status}: ${line}`;
}

/** A target and the measured value, formatted for the report. */
export interface TargetCheck {
  readonly subject: string;
  readonly value: string;
  readonly goal: string;
  readonly outcome: 'met' | 'MISSED' | 'not measured';
}

export function checkTarget(workload: Workload, target: Target, results: readonly Result[]): TargetCheck {
  const { metric, of = 'millrace', over, under, atLeast = -Infinity, atMost = Infinity } = target;
  const [ours, theirs] = [of, over ?? under].map((server) => results.find((each) => each.server === server));
  const subject = workload.columns[metric] + (over ? `, ${of} / ${over}` : under ? `, ${under} / ${of}` : '');
  const goal = atMost === Infinity ? `at least ${formatNumber(atLeast)}` : `at most ${formatNumber(atMost)}`;
  if (ours?.status === 'failed' || ours?.status === 'too-slow')
    return { subject, goal, value: ours.status, outcome: 'MISSED' };

  // For a server that ran out of time, the time limit is a lower bound of its time.
  const isBound = theirs?.status === 'too-slow' && metric === 'ms' && under !== undefined;
  const has = (result?: Result) => result?.status === 'ok' && typeof result.metrics?.[metric] === 'number';
  if (!ours || !has(ours) || ((over ?? under) && !has(theirs) && !isBound)) {
    return { subject, goal, value: '', outcome: 'not measured' };
  }
  const own = Number(ours.metrics?.[metric]);
  const other = isBound ? (workload.limitMs ?? TIME_LIMIT_MS) : Number(theirs?.metrics?.[metric]);
  const value = over ? own / other : under ? other / own : own;
  const doubt = theirs && !isSameRun(ours, theirs) ? ' (from two runs)' : '';
  const isMet = value >= atLeast && value <= atMost;
  // A near miss must not be rounded to its target.
  const isNear = !isMet && [atLeast, atMost].map(formatNumber).includes(formatNumber(value));
  return {
    subject,
    goal,
    value: `${isBound ? 'over ' : ''}${isNear ? value.toFixed(3) : formatNumber(value)}${doubt}`,
    outcome: isMet ? 'met' : 'MISSED',
  };
}

/** A Markdown table, whose first row is its head. Columns that are not text are aligned to the right. */
export function table(
  [head = [], ...rows]: readonly (readonly string[])[],
  isText: (column: number) => boolean,
): string {
  const widths = head.map((heading, column) => Math.max(3, heading.length, ...rows.map((row) => row[column]!.length)));
  const pad = (text: string, column: number) => text[isText(column) ? 'padEnd' : 'padStart'](widths[column]!);
  const rule = widths.map((width, column) => (isText(column) ? '-' : ':').padStart(width, '-'));
  return [head, rule, ...rows].map((row) => `| ${row.map(pad).join(' | ')} |`).join('\n');
}

export function formatNumber(value: number): string {
  return numbers.format(value);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
