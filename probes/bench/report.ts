import { TIME_LIMIT_MS } from './watchdog.ts';
import type { Result, Target, Workload } from './workload.ts';

/** With this share of the cores' time stolen by a hypervisor, wall times and latencies are inflated. */
const NOISY_PERCENT = 10;

const numbers = new Intl.NumberFormat('en', {
  maximumSignificantDigits: 3,
  maximumFractionDigits: 0,
  roundingPriority: 'morePrecision',
} as Intl.NumberFormatOptions);

/** A result as one line of JSON. The figures that every workload has are null where nothing was measured. */
export function toJson({ workload, server, figures, ...outcome }: Result): string {
  return JSON.stringify({ workload, server, ms: null, cpuMs: null, lost: null, ...figures, ...outcome }, (_, value) =>
    typeof value === 'number' ? Number(value.toFixed(4)) : (value as unknown),
  );
}

/** A result in a few words, for progress. */
export function describe(workload: Workload, result: Result): string {
  if (result.status !== 'ok') return remark(result);
  const leading = Object.entries(workload.columns).slice(0, 2);
  return leading.map(([figure, heading]) => `${cell(result, figure)} ${heading}`).join(', ');
}

/** A workload's table and its targets, as Markdown that also reads well on a terminal. */
export function toMarkdown(workload: Workload, results: readonly Result[]): string {
  const figures = Object.keys(workload.columns);
  const rows = results.map((result) => [result.server, ...figures.map((each) => cell(result, each)), remark(result)]);
  const verdicts = workload.targets.flatMap((target) => judge(workload, target, results) ?? []);
  return [
    `### ${workload.name}`,
    workload.summary,
    table([['Server', ...Object.values(workload.columns), 'Note'], ...rows]),
    ...(verdicts.length > 0 ? [verdicts.join('\n')] : []),
  ].join('\n\n');
}

function cell({ figures }: Result, figure: string): string {
  const value = figures?.[figure];
  return typeof value === 'number' ? numbers.format(value) : '';
}

function remark({ status, note = '', figures }: Result): string {
  if (status === 'ok') {
    const stolen = Math.round(Number(figures?.stolenPercent));
    const doubts = [figures?.loadBound && 'the load was at its limit', stolen >= NOISY_PERCENT && `${stolen}% stolen`];
    return doubts.filter(Boolean).join('; ');
  }
  const line = note.replaceAll(/[\s|]+/g, ' ');
  return status === 'too-slow' ? line : `${status}: ${line}`;
}

/** Gives nothing unless the run measured both sides. */
function judge(workload: Workload, target: Target, results: readonly Result[]): string | undefined {
  const { figure, over, under, atLeast = -Infinity, atMost = Infinity } = target;
  const [ours, theirs] = ['millrace', over ?? under].map((server) => results.find((each) => each.server === server));
  if (ours?.status !== 'ok') return undefined;

  // All that is known of a server that ran out of time is that it needs more than the limit.
  const isBound = theirs?.status === 'too-slow' && figure === 'ms' && under !== undefined;
  if ((over ?? under) && theirs?.status !== 'ok' && !isBound) return undefined;
  const own = Number(ours.figures?.[figure]);
  const other = isBound ? TIME_LIMIT_MS : Number(theirs?.figures?.[figure]);

  const [value, ratio] = over
    ? [own / other, `, millrace / ${over}`]
    : under
      ? [other / own, `, ${under} / millrace`]
      : [own, ''];
  const goal = atMost === Infinity ? `at least ${numbers.format(atLeast)}` : `at most ${numbers.format(atMost)}`;
  const verdict = value >= atLeast && value <= atMost ? 'met' : 'MISSED';
  const shown = `${isBound ? 'over ' : ''}${numbers.format(value)}`;
  return `- ${workload.columns[figure]}${ratio}: ${shown} (target ${goal}: ${verdict})`;
}

/** The first and last columns are text; those between are numbers. */
function table([head = [], ...rows]: readonly (readonly string[])[]): string {
  const widths = head.map((heading, column) => Math.max(3, heading.length, ...rows.map((row) => row[column]!.length)));
  const isText = (column: number) => column === 0 || column === head.length - 1;
  const pad = (text: string, column: number) => text[isText(column) ? 'padEnd' : 'padStart'](widths[column]!);
  const rule = widths.map((width, column) => (isText(column) ? '-' : ':').padStart(width, '-'));
  return [head, rule, ...rows].map((row) => `| ${row.map(pad).join(' | ')} |`).join('\n');
}
