import { Command, InvalidArgumentError } from 'commander';
import { mkdirSync } from 'node:fs';
import { constants } from 'node:os';
import type { SystemUnderTest, Install } from '../servers/system-under-test.ts';
import { systems } from '../servers/index.ts';
import { workloads } from '../workloads/index.ts';
import { cores, leaveServerCore } from './cores.ts';
import { familyOf, systemsFor } from './families.ts';
import { findSlips, readGuards } from './guards.ts';
import { describeMachine } from './machine.ts';
import { toJson, toMarkdown } from './report.ts';
import { Runner } from './runner.ts';
import type { Result, Workload } from './workload.ts';

/** The load generator's 32-bit serial numbers last a little longer than this at the highest steady rate. */
const MAX_SECONDS = 6 * 3600;

interface Flags {
  server?: SystemUnderTest[];
  quick?: boolean;
  duration?: number;
  repeat?: number;
  profile?: string;
  json?: boolean;
}

/** Runs what the command line asks for. The exit code is 1 if a measurement failed or a guard was missed. */
export async function bench(install: Install): Promise<void> {
  const command = new Command('npm run bench --')
    .description('Measures Millrace beside the floor and its peers. Tables are Markdown; progress goes to stderr.')
    .argument(
      '[workloads...]',
      `names, or a family such as "burst" (default: all): ${namesOf(workloads)}`,
      addWorkloads,
    )
    .option('--server <names>', `only these, separated by commas: ${namesOf(systems)}`, findSystems)
    .option('--quick', 'fewer and smaller rounds, for a rough answer')
    .option('--duration <seconds>', 'how long each cluster-fx workload holds its rate', parseSeconds)
    .option('--repeat <times>', 'compare millrace with released so often, and report the median ratio', parseRepeat)
    .option('--profile <folder>', 'write a CPU profile of each node there, which slows the nodes')
    .option('--json', 'print a line of JSON for each result instead of tables')
    .parse();
  const { server, quick = false, duration, repeat, profile, json } = command.opts<Flags>();
  const [asked] = command.processedArgs as [Workload[]];
  if (cores.server === cores.load) command.error('error: the benchmarks need two cores, for the server and the load');

  // The exit handler of child.ts kills the child processes.
  for (const name of ['SIGINT', 'SIGTERM'] as const)
    process.once(name, () => process.exit(128 + constants.signals[name]));
  leaveServerCore();
  if (profile !== undefined) mkdirSync(profile, { recursive: true });
  const run = {
    began: new Date().toISOString(),
    command: ['npm run --silent bench --', ...process.argv.slice(2)].join(' '),
    machine: describeMachine(),
    ...((quick || profile !== undefined) && { isRough: true }),
  };
  if (!json) console.log(run.machine);

  const runner = new Runner({
    run,
    quick,
    seconds: duration,
    repeat,
    profileFolder: profile,
    chosen: server !== undefined,
    install,
    say: console.error,
  });
  const guards = run.isRough ? new Set<string>() : readGuards();
  const slips: string[] = [];
  for (const workload of workloads.filter((each) => asked.length === 0 || asked.includes(each))) {
    const selected = systemsFor(workload, systems, server);
    if (selected.length === 0) continue;
    const results: Result[] = [];
    for await (const result of runner.runAll(workload, selected)) {
      results.push(result);
      if (json) console.log(toJson(result));
    }
    if (!json) console.log(`\n${toMarkdown(workload, results)}`);
    slips.push(...findSlips(workload, results, guards));
  }

  const failures = runner.results.filter(
    ({ status, server }) => status === 'failed' || (status === 'too-slow' && server === 'millrace'),
  );
  for (const { workload, server, note } of failures) console.error(`FAILED: ${workload} on ${server}: ${note}`);
  for (const slip of slips) console.error(`SLIPPED: ${slip}`);
  if (failures.length > 0 || slips.length > 0) process.exitCode = 1;
}

function addWorkloads(wanted: string, earlier: Workload[] = []): Workload[] {
  const family = workloads.filter((each) => familyOf(each) === wanted);
  const found =
    family.length > 0 ? family : workloads.filter(({ name }) => name === wanted || name.startsWith(`${wanted}-`));
  if (found.length === 0) throw new InvalidArgumentError(`Choose from ${namesOf(workloads)}.`);
  return [...earlier, ...found];
}

function findSystems(list: string): SystemUnderTest[] {
  return list.split(',').map((wanted) => {
    const found = systems.find(({ name }) => name === wanted.trim());
    if (!found) throw new InvalidArgumentError(`Choose from ${namesOf(systems)}.`);
    return found;
  });
}

function parseSeconds(text: string): number {
  const seconds = Number(text);
  if (Number.isInteger(seconds) && seconds >= 3 && seconds <= MAX_SECONDS) return seconds;
  throw new InvalidArgumentError(`Give a whole number of seconds, from 3 to ${MAX_SECONDS}.`);
}

function parseRepeat(text: string): number {
  const times = Number(text);
  if (times >= 1 && times % 2 === 1) return times;
  throw new InvalidArgumentError('Give an odd number, so that one repetition is the median.');
}

function namesOf(items: readonly { name: string }[]): string {
  return items.map(({ name }) => name).join(', ');
}
