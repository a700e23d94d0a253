// The published results: a file of `--json` lines for each family, from which the pages are written.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { familyOf, systemsFor } from '../bench/families.ts';
import { guardOf, GUARDS_FILE, readGuards } from '../bench/guards.ts';
import { checkTarget, isSameRun } from '../bench/report.ts';
import type { Metrics, Result, Run, Workload } from '../bench/workload.ts';
import { systems } from '../servers/index.ts';

/** A workload that was run, and what each server made of it. */
export interface Measured {
  readonly workload: Workload;
  readonly results: readonly RecordedResult[];
}

/** `line` is the result as it was read. */
export type RecordedResult = Result & { readonly run: Run; readonly line: string };

/** Leaves out the results of workloads that no longer exist. */
export function readPublished(folder: string, workloads: readonly Workload[]): Measured[] {
  const files = readdirSync(folder).filter((file) => file.endsWith('.jsonl'));
  return byWorkload(readFiles(files.map((file) => join(folder, file))), workloads);
}

/**
 * Replaces the published results of each family in `files`, and adds the targets that they meet to the guards. Throws,
 * and changes nothing, unless each of those families is whole and from one full run.
 */
export function publish(files: readonly string[], folder: string, workloads: readonly Workload[]): void {
  const results = readFiles(files);
  if (results.length === 0) throw new Error(`there are no results in ${files.join(', ')}`);
  const unknown = results.find(({ workload }) => !workloads.some(({ name }) => name === workload));
  if (unknown) throw new Error(`there is a result of "${unknown.workload}", and no such workload`);

  const measured = byWorkload(results, workloads);
  const families = byFamily(measured);
  for (const [family, members] of families) checkWhole(family, resultsOf(members), workloads);
  for (const [family, members] of families) {
    const lines = resultsOf(members).map(({ line }) => line);
    writeLines(join(folder, `${family}.jsonl`), lines);
  }

  const met = measured.flatMap(({ workload, results: own }) =>
    workload.targets
      .filter((target) => checkTarget(workload, target, own).outcome === 'met')
      .map((target) => guardOf(workload, target)),
  );
  writeLines(join(folder, GUARDS_FILE), [...new Set([...readGuards(folder), ...met])].toSorted());
}

function checkWhole(family: string, results: readonly RecordedResult[], workloads: readonly Workload[]): void {
  const refusal = (reason: string) =>
    new Error(`the family "${family}" ${reason}. Publish one run of "npm run --silent bench -- ${family} --json".`);
  if (!results.every((result) => isSameRun(result, results[0]!))) throw refusal('has results of several runs');
  if (results[0]!.run.isRough) throw refusal('was run with --quick or --profile');
  for (const workload of workloads.filter((each) => familyOf(each) === family)) {
    for (const { name } of systemsFor(workload, systems)) {
      const count = results.filter((each) => each.workload === workload.name && each.server === name).length;
      if (count !== 1)
        throw refusal(`has ${count === 0 ? 'no result' : 'several results'} of ${workload.name} on ${name}`);
    }
  }
}

export function byFamily(measured: readonly Measured[]): Map<string, Measured[]> {
  const names = measured.map(({ workload }) => familyOf(workload));
  return new Map(names.map((family) => [family, measured.filter((_, index) => names[index] === family)]));
}

export function resultsOf(measured: readonly Measured[]): RecordedResult[] {
  return measured.flatMap(({ results }) => results);
}

export function findMeasured(measured: readonly Measured[], name: string): Measured | undefined {
  return measured.find(({ workload }) => workload.name === name);
}

/** A server's metrics for a workload, if it was measured without a fault. */
export function metricsOf(measured: readonly Measured[], name: string, server = 'millrace'): Metrics | undefined {
  return findMeasured(measured, name)?.results.find((each) => each.server === server && each.status === 'ok')?.metrics;
}

function byWorkload(results: readonly RecordedResult[], workloads: readonly Workload[]): Measured[] {
  return workloads
    .map((workload) => ({ workload, results: results.filter((each) => each.workload === workload.name) }))
    .filter((each) => each.results.length > 0);
}

function readFiles(files: readonly string[]): RecordedResult[] {
  return files.flatMap((file) =>
    readFileSync(file, 'utf8')
      .split('\n')
      .flatMap((line, index) => {
        if (line.trim() === '') return [];
        const result = parse(line);
        if (!result) throw new Error(`${file}:${index + 1} is not a result of "npm run --silent bench -- --json"`);
        return result;
      }),
  );
}

function parse(line: string): RecordedResult | undefined {
  try {
    const { workload, server, version, status, note, run, ...metrics } = JSON.parse(line) as Omit<
      RecordedResult,
      'line'
    >;
    if (!workload || !server || !status || !run) return undefined;
    return { workload, server, version, status, note, run, line, metrics: metrics as Metrics };
  } catch {
    return undefined;
  }
}

function writeLines(file: string, lines: readonly string[]): void {
  writeFileSync(file, lines.map((line) => `${line}\n`).join(''));
}
