// The text that comes from results: all of the page of figures, and marked parts of other pages.
import { guardOf } from '../bench/guards.ts';
import { checkTarget, table, toMarkdown } from '../bench/report.ts';
import type { Chart } from './charts.ts';
import { COST_ASSUMPTIONS, costTable } from './cost.ts';
import { publishedTable } from './published.ts';
import { byFamily, resultsOf, type Measured } from './results.ts';

/** Both are in docs/. */
export const FIGURES_PAGE = 'performance-figures.md';
export const CHART_FOLDER = 'charts';

/** Replaces what stands between each `<!-- name -->` and `<!-- /name -->`, and leaves the rest of `page` as it is. */
export function fillPage(page: string, parts: Readonly<Record<string, string>>): string {
  return Object.entries(parts).reduce((text, [name, part]) => {
    const [opening, closing] = [`<!-- ${name} -->`, `<!-- /${name} -->`];
    const [start, end] = [text.indexOf(opening), text.indexOf(closing)];
    if (start === -1 || end < start) throw new Error(`the page has no part between ${opening} and ${closing}`);
    return `${text.slice(0, start)}${opening}\n\n${part}\n\n${text.slice(end)}`;
  }, page);
}

export function writeFigures(
  measured: readonly Measured[],
  charts: readonly Chart[],
  guards: ReadonlySet<string>,
): string {
  return [
    '# Performance figures',
    '`npm run bench:report` writes this page from the results in `probes/results`. [Performance](performance.md) has the ' +
      'method and the settings of each server, and [the benchmark](../probes/README.md) describes each workload.',
    '## Targets',
    targetTable(measured, guards),
    '## Charts',
    ...charts.map(({ name, title }) => `![${title}](${CHART_FOLDER}/${name}.svg)`),
    '## Published elsewhere',
    "These are the makers' own figures for similar loads, **from other hardware** and other years, and were not " +
      'reproduced here. They give a sense of scale, and no ratio should be drawn from them.',
    publishedTable(measured),
    '## The cost of a billion messages',
    COST_ASSUMPTIONS,
    costTable(measured),
    ...[...byFamily(measured)].flatMap(([family, members]) => [
      `## Family ${family}`,
      describeRuns(members),
      ...members.map(({ workload, results }) => toMarkdown(workload, results, { withTargets: false })),
    ]),
  ].join('\n\n');
}

/** How many targets are met, and the workloads that miss one. */
export function summarizeTargets(measured: readonly Measured[]): string {
  const checks = checksOf(measured);
  const having = (wanted: string) => checks.filter(({ outcome }) => outcome === wanted);
  const missing = new Set(having('MISSED').map(({ workload }) => `\`${workload.name}\``));
  return (
    `Of [${checks.length} targets](${FIGURES_PAGE}#targets), ${having('met').length} are met, ` +
    `${having('MISSED').length} missed and ${having('not measured').length} not measured.` +
    (missing.size > 0 ? ` The misses are in ${[...missing].join(', ')}.` : '')
  );
}

function checksOf(measured: readonly Measured[]) {
  return measured.flatMap(({ workload, results }) =>
    workload.targets.map((target) => ({ workload, target, ...checkTarget(workload, target, results) })),
  );
}

function targetTable(measured: readonly Measured[], guards: ReadonlySet<string>): string {
  const rows = checksOf(measured).map(({ workload, target, subject, value, goal, outcome }) => [
    `[\`${workload.name}\`](#${workload.name})`,
    subject,
    value,
    goal,
    outcome === 'MISSED' ? '**missed**' : outcome,
    guards.has(guardOf(workload, target)) ? 'yes' : '',
  ]);
  return table([['Workload', 'Figure', 'Measured', 'Target', 'Verdict', 'Guard'], ...rows], (column) => column !== 2);
}

function describeRuns(family: readonly Measured[]): string {
  const results = resultsOf(family);
  const runs = results.map(({ run }) => `- \`${run.command}\` on ${run.began.slice(0, 10)}: ${run.machine}.`);
  const versions = new Set(results.flatMap(({ server, version }) => (version ? `${server} ${version}` : [])));
  return [...new Set(runs), `- Servers: ${[...versions].join(', ')}.`].join('\n');
}
