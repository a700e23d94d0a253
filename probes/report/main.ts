import { Command } from 'commander';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { format, resolveConfig } from 'prettier';
import { readGuards, RESULTS_FOLDER } from '../bench/guards.ts';
import { messageOf } from '../bench/report.ts';
import type { Install } from '../servers/system-under-test.ts';
import { workloads } from '../workloads/index.ts';
import { draw, planCharts } from './charts.ts';
import { describeHeadlines } from './headlines.ts';
import { CHART_FOLDER, FIGURES_PAGE, fillPage, summarizeTargets, writeFigures } from './pages.ts';
import { publish, readPublished } from './results.ts';

/** Publishes the files that the command line names, and rewrites the figures and charts of the project in `root`. */
export async function report(root: string, install: Install): Promise<void> {
  const command = new Command('npm run bench:report --')
    .description('Stores results in probes/results, and rewrites the figures of the README and docs/ from that folder.')
    .argument('[files...]', 'output of "npm run --silent bench -- --json": whole families, each from one run')
    .parse();
  try {
    await install('chart-packages');
    if (command.args.length > 0) publish(command.args, RESULTS_FOLDER, workloads);
    const measured = readPublished(RESULTS_FOLDER, workloads);
    const charts = planCharts(measured);
    for (const chart of charts) writeFileSync(join(root, 'docs', CHART_FOLDER, `${chart.name}.svg`), draw(chart));
    await writePage(join(root, 'docs', FIGURES_PAGE), writeFigures(measured, charts, readGuards()));

    const fill = (page: string, parts: Record<string, string>) =>
      writePage(join(root, page), fillPage(readFileSync(join(root, page), 'utf8'), parts));
    const headlines = describeHeadlines(measured);
    await fill('README.md', { headlines });
    await fill('docs/performance.md', { headlines, targets: summarizeTargets(measured) });

    const absent = workloads.filter((each) => !measured.some(({ workload }) => workload === each));
    if (absent.length > 0) console.error(`No results for ${absent.map(({ name }) => name).join(', ')}`);
  } catch (error) {
    command.error(`error: ${messageOf(error)}`);
  }
}

async function writePage(file: string, text: string): Promise<void> {
  writeFileSync(file, await format(text, { ...(await resolveConfig(file)), filepath: file }));
}
