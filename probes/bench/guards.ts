// A target that a published run has met is a guard from then on: a later run fails if it misses it by more than noise.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { built } from './child.ts';
import { checkTarget } from './report.ts';
import type { Result, Target, Workload } from './workload.ts';

/** Holds the published results, a file for each family, and the guards. */
export const RESULTS_FOLDER = built('../../probes/results');
export const GUARDS_FILE = 'guards.txt';

/** Names a target in the file of guards. It includes the limit, so a tightened target must be met before it guards. */
export function guardOf(workload: Workload, { metric, over, under, atLeast, atMost }: Target): string {
  const ratio = over ? ` over ${over}` : under ? ` under ${under}` : '';
  return `${workload.name} ${metric}${ratio} ${atMost === undefined ? `>= ${atLeast}` : `<= ${atMost}`}`;
}

export function readGuards(folder = RESULTS_FOLDER): Set<string> {
  const file = join(folder, GUARDS_FILE);
  return new Set(existsSync(file) ? readFileSync(file, 'utf8').split('\n').filter(Boolean) : []);
}

/** The share of its limit by which a figure may miss a guard. Sizes are steady between runs, and tails of latency are not. */
export function noiseOf({ metric, noise }: Target): number {
  if (noise !== undefined) return noise;
  if (/p99/i.test(metric)) return 1;
  return /Mb$|^kb|[bB]ytes/.test(metric) ? 0.1 : 0.25;
}

/** Describes each guard of a workload that `results` miss by more than its noise. */
export function findSlips(workload: Workload, results: readonly Result[], guards: ReadonlySet<string>): string[] {
  return workload.targets
    .filter((target) => guards.has(guardOf(workload, target)))
    .filter((target) => checkTarget(workload, loosened(target), results).outcome === 'MISSED')
    .map((target) => {
      const { subject, value, goal } = checkTarget(workload, target, results);
      return `${workload.name}: ${subject}: ${value} (guarded: ${goal}, with ${100 * noiseOf(target)}% for noise)`;
    });
}

function loosened(target: Target): Target {
  const { atLeast = -Infinity, atMost = Infinity } = target;
  const factor = 1 + noiseOf(target);
  return { ...target, atLeast: atLeast / factor, atMost: atMost * factor };
}
