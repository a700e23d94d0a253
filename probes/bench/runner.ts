import type { Contender, Install } from '../servers/contender.ts';
import { watchStolenTime } from './cores.ts';
import { describe, messageOf } from './report.ts';
import { isFaulty } from './rounds.ts';
import { TIME_LIMIT_MS, TooSlow } from './watchdog.ts';
import type { Figures, Result, Run, Workload } from './workload.ts';

type Outcome = Omit<Result, 'workload' | 'server'>;

export interface RunOptions {
  readonly run: Run;
  readonly quick: boolean;
  readonly seconds?: number | undefined;
  /** Whether the servers were chosen by name. */
  readonly chosen: boolean;
  readonly install: Install;
  /** Takes a line of progress. */
  readonly say: (line: string) => void;
}

/** Measures one server at a time, and turns whatever happens into a result. */
export class Runner {
  readonly results: Result[] = [];
  readonly #options: RunOptions;
  /** Why each server that has been tried cannot be had, or undefined if it can. */
  readonly #obstacles = new Map<Contender, string | undefined>();

  constructor(options: RunOptions) {
    this.#options = options;
  }

  async run(workload: Workload, contender: Contender): Promise<Result> {
    const began = performance.now();
    const progress = (text: string) => this.#options.say(`${workload.name} on ${contender.name}: ${text}`);
    const outcome = (await this.#excuse(workload, contender)) ?? (await this.#measure(workload, contender, progress));
    const version = outcome.figures && contender.version?.();
    const result = { workload: workload.name, server: contender.name, version, ...outcome, run: this.#options.run };
    progress(`${describe(workload, result)} (took ${Math.round((performance.now() - began) / 1000)} s)`);
    this.results.push(result);
    return result;
  }

  async #excuse(workload: Workload, contender: Contender): Promise<Outcome | undefined> {
    const exclusion = workload.excludes?.(contender);
    if (exclusion) return { status: 'skipped', note: exclusion };
    if (contender.isPeer && workload.slowOnPeers && this.#options.quick && !this.#options.chosen) {
      return { status: 'skipped', note: 'left out by --quick' };
    }
    const smaller = this.results.find((each) => each.workload === workload.smaller && each.server === contender.name);
    if (smaller?.status === 'too-slow') {
      return { status: 'too-slow', note: `not run: over ${TIME_LIMIT_MS / 1000} s at a smaller size` };
    }
    if (!this.#obstacles.has(contender)) {
      this.#obstacles.set(contender, await contender.prepare?.(this.#options.install).then(() => undefined, messageOf));
    }
    const obstacle =
      this.#obstacles.get(contender) ?? (await workload.prepare?.(this.#options.install).catch(messageOf));
    return obstacle ? { status: 'unavailable', note: obstacle } : undefined;
  }

  async #measure(workload: Workload, contender: Contender, progress: (text: string) => void): Promise<Outcome> {
    try {
      const stolenPercent = watchStolenTime();
      const { quick, seconds } = this.#options;
      const measured = await workload.measure(contender, { quick, seconds, progress });
      const figures: Figures = { ...measured, stolenPercent: stolenPercent() };
      if (!isFaulty(figures)) return { status: 'ok', figures };
      const faults = ['lost', 'doubled', 'reordered', 'dropped'].filter((fault) => figures[fault]);
      return { status: 'failed', note: faults.map((fault) => `${figures[fault]} ${fault}`).join(', '), figures };
    } catch (error) {
      return { status: error instanceof TooSlow ? 'too-slow' : 'failed', note: messageOf(error) };
    }
  }
}
