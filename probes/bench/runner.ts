import { join } from 'node:path';
import { releasedNameOf } from '../servers/builds.ts';
import type { SystemUnderTest, Install } from '../servers/system-under-test.ts';
import { watchStolenTime } from './cores.ts';
import { describe, messageOf, ratioOf } from './report.ts';
import { isFaulty } from './rounds.ts';
import { takeTurns } from './turns.ts';
import { TIME_LIMIT_MS, TooSlow } from './watchdog.ts';
import type { Metrics, Result, Run, Workload } from './workload.ts';

type Outcome = Omit<Result, 'workload' | 'server'>;

export interface RunOptions {
  readonly run: Run;
  readonly quick: boolean;
  readonly seconds?: number | undefined;
  /** How many times Millrace and the release are compared on each workload. */
  readonly repeat?: number | undefined;
  /** Where each node writes a CPU profile. */
  readonly profileFolder?: string | undefined;
  /** Whether the servers were chosen by name. */
  readonly chosen: boolean;
  readonly install: Install;
  /** Takes a line of progress. */
  readonly say: (line: string) => void;
}

/** Measures servers. An error or a timeout becomes a result with that status, and does not end the run. */
export class Runner {
  readonly results: Result[] = [];
  readonly #options: RunOptions;
  /** For each system that has been prepared, why it is unavailable, or undefined if it is available. */
  readonly #unavailableReasons = new Map<SystemUnderTest, string | undefined>();

  constructor(options: RunOptions) {
    this.#options = options;
  }

  /** Measures each system, and Millrace together with the release if both are listed. Yields results as they come. */
  async *runAll(workload: Workload, systems: readonly SystemUnderTest[]): AsyncGenerator<Result> {
    for (const system of systems) {
      // The release is measured when Millrace is.
      if (systems.some(({ name }) => releasedNameOf(name) === system.name)) continue;
      const released = systems.find(({ name }) => name === releasedNameOf(system.name));
      yield* released ? await this.#compare(workload, system, released) : [await this.run(workload, system)];
    }
  }

  async run(workload: Workload, system: SystemUnderTest): Promise<Result> {
    const began = performance.now();
    const outcome = (await this.#outcomeIfNotRun(workload, system)) ?? (await this.#measure(workload, system));
    return this.#record(workload, system, outcome, began);
  }

  /**
   * Measures both builds with alternating rounds, `repeat` times and in new processes each time. The results are those
   * of the repetition with the median ratio, or of the first in which either build did not succeed.
   */
  async #compare(workload: Workload, current: SystemUnderTest, released: SystemUnderTest): Promise<Result[]> {
    const builds = [current, released];
    if ((await this.#outcomeIfNotRun(workload, current)) ?? (await this.#outcomeIfNotRun(workload, released))) {
      return [await this.run(workload, current), await this.run(workload, released)];
    }
    const began = performance.now();
    const record = (outcomes: Outcome[]) =>
      builds.map((build, at) => this.#record(workload, build, outcomes[at]!, began));
    const metric =
      workload.targets.find(({ over }) => over === 'released')?.metric ?? Object.keys(workload.columns)[0]!;
    const repetitions: { outcomes: Outcome[]; ratio: number }[] = [];
    while (repetitions.length < (this.#options.repeat ?? 1)) {
      // The builds swap places in every other repetition, in case starting first is an advantage.
      const inOrder = <T>(pair: T[]) => (repetitions.length % 2 === 0 ? pair : pair.toReversed());
      const outcomes = inOrder(await takeTurns(inOrder(builds).map((build) => () => this.#measure(workload, build))));
      if (outcomes.some(({ status }) => status !== 'ok')) return record(outcomes);
      const ratio = ratioOf(outcomes[0]!.metrics, outcomes[1]!.metrics, metric);
      if (ratio) {
        const subject = `${workload.columns[metric]}, ${current.name} / ${released.name}`;
        this.#options.say(`${workload.name}: ${subject}: ${ratio.toFixed(3)}`);
      }
      repetitions.push({ outcomes, ratio: ratio ?? 0 });
    }
    return record(repetitions.toSorted((a, b) => a.ratio - b.ratio)[repetitions.length >> 1]!.outcomes);
  }

  #record(workload: Workload, system: SystemUnderTest, outcome: Outcome, began: number): Result {
    const version = outcome.metrics && system.version?.();
    const result = { workload: workload.name, server: system.name, version, ...outcome, run: this.#options.run };
    const seconds = Math.round((performance.now() - began) / 1000);
    this.#progress(workload, system, `${describe(workload, result)} (took ${seconds} s)`);
    this.results.push(result);
    return result;
  }

  #progress(workload: Workload, system: SystemUnderTest, text: string): void {
    this.#options.say(`${workload.name} on ${system.name}: ${text}`);
  }

  async #outcomeIfNotRun(workload: Workload, system: SystemUnderTest): Promise<Outcome | undefined> {
    const exclusion = workload.excludes?.(system);
    if (exclusion) return { status: 'skipped', note: exclusion };
    if (this.#options.quick && (workload.isLong || (system.isPeer && workload.slowOnPeers && !this.#options.chosen))) {
      return { status: 'skipped', note: 'left out by --quick' };
    }
    const smaller = this.results.find((each) => each.workload === workload.smaller && each.server === system.name);
    if (smaller?.status === 'too-slow') {
      return {
        status: 'too-slow',
        note: `not run: over ${(workload.limitMs ?? TIME_LIMIT_MS) / 1000} s at a smaller size`,
      };
    }
    if (!this.#unavailableReasons.has(system)) {
      this.#unavailableReasons.set(
        system,
        await system.prepare?.(this.#options.install).then(() => undefined, messageOf),
      );
    }
    const reason =
      this.#unavailableReasons.get(system) ?? (await workload.prepare?.(this.#options.install).catch(messageOf));
    return reason ? { status: 'unavailable', note: reason } : undefined;
  }

  /** With `--profile`, a build of Millrace whose nodes write profiles. Other servers ignore the setting. */
  #profiled(workload: Workload, system: SystemUnderTest): SystemUnderTest {
    const { profileFolder } = this.#options;
    if (profileFolder === undefined) return system;
    const profile = join(profileFolder, `${workload.name}-${system.name}`);
    return { ...system, start: (setup) => system.start({ ...setup, profile }) };
  }

  async #measure(workload: Workload, system: SystemUnderTest): Promise<Outcome> {
    const progress = (text: string) => this.#progress(workload, system, text);
    try {
      const stolenPercent = watchStolenTime();
      const { quick, seconds } = this.#options;
      const measured = await workload.measure(this.#profiled(workload, system), { quick, seconds, progress });
      const metrics: Metrics = { ...measured, stolenPercent: stolenPercent() };
      if (!isFaulty(metrics)) return { status: 'ok', metrics };
      const faults = ['lost', 'doubled', 'reordered', 'dropped'].filter((fault) => metrics[fault]);
      return { status: 'failed', note: faults.map((fault) => `${metrics[fault]} ${fault}`).join(', '), metrics };
    } catch (error) {
      return { status: error instanceof TooSlow ? 'too-slow' : 'failed', note: messageOf(error) };
    }
  }
}
