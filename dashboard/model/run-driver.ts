import type { Client } from '../../src/client/index.ts';
import { isOver, settingsNameOf } from '../../src/probe/records.ts';
import type { ProbeSettings, RunCommand } from '../../src/probe/settings.ts';
import type { MillraceError } from '../../src/protocol/errors.ts';
import type { Probe } from './fleet.ts';
import type { RunRecord } from './run-record.ts';
import { runNameOf, type RunStore } from './run-store.ts';
import type { Run } from './run.ts';
import { SeriesCollector } from './series.ts';

const PHASES: readonly RunCommand['phase'][] = ['prepare', 'start', 'stop'];

/**
 * Takes runs from their creation to their outcome. Every open dashboard does this for every run, so none depends on the
 * page that started it. Each step is a conditional write, which only the first page to try it gets through.
 */
export class RunDriver {
  /** Why the latest step could not be stored. */
  problem: string | undefined;
  readonly #client: Client;
  readonly #store: RunStore;
  readonly #collectors = new Map<number, SeriesCollector>();
  /** The steps that this page has tried since the last `retry`. */
  readonly #tried = new Set<string>();

  constructor(client: Client, store: RunStore) {
    this.#client = client;
    this.#store = store;
  }

  /** Lets the steps that have had no effect be tried again. */
  retry(): void {
    this.#tried.clear();
  }

  /** Takes whatever steps are due. `runs` has the newest first. */
  advance(runs: readonly Run[], probes: readonly Probe[]): void {
    const [latest] = runs;
    if (latest) this.#command(latest, probes);
    for (const run of runs) {
      if (run.record.outcome) this.#collectors.delete(run.record.id);
      else this.#advance(run, probes, run !== latest);
    }
    if (!latest || latest.record.outcome) this.#adopt(runs, probes);
  }

  #advance(run: Run, probes: readonly Probe[], isReplaced: boolean): void {
    const { record, participants } = run;
    const collector = this.#collectors.get(record.id) ?? new SeriesCollector(record.seconds);
    this.#collectors.set(record.id, collector);
    for (const point of collector.collect(participants)) {
      this.#try(`point ${record.id} ${point.second}`, () => this.#store.addPoint(run, point));
    }

    const phase = nextPhaseOf(run, probes);
    if (phase !== record.phase) {
      const causes = phase === 'abort' ? run.problems : {};
      this.#try(`${phase} ${record.id}`, () => this.#store.update(run, { phase, causes }));
    } else if (isReplaced || (phase !== 'prepare' && !participants.some(({ isWorking }) => isWorking))) {
      const reports = Object.fromEntries(participants.flatMap(({ id, report }) => (report ? [[id, report]] : [])));
      this.#try(`end ${record.id} ${phase}`, () => this.#store.update(run, { reports, outcome: run.verdict }));
    }
  }

  /** Brings the probes' settings up to the run's phase. A probe that was given up on is told to stop. */
  #command({ number, record, participants }: Run, probes: readonly Probe[]): void {
    const { id, seconds, members } = record;
    const phase = record.phase === 'abort' || record.outcome ? 'stop' : record.phase;
    const providers = members.filter(({ load }) => load.role === 'provider').map((member) => member.id);
    // Providers come first, since a subscriber reads their settings as soon as it has its own.
    for (const { id: probeId, load, report } of participants.toSorted((a, b) =>
      a.load.role.localeCompare(b.load.role),
    )) {
      const probe = probes.find((each) => each.id === probeId);
      if (!probe?.version || (report && isOver(report.state))) continue;
      const given = probe.settings.run;
      let settings: ProbeSettings | undefined;
      if (given?.id === id) {
        const isDue = PHASES.indexOf(given.phase) < PHASES.indexOf(phase) && (!record.isScripted || phase === 'stop');
        if (isDue) settings = { ...probe.settings, run: { ...given, phase } };
      } else if (!record.outcome && phase !== 'start' && !(given && given.id > id)) {
        settings = { load, run: { id, phase, seconds, providers }, reportTo: runNameOf(number) };
      }
      if (!settings) continue;
      const { version: ifVersion } = probe;
      this.#try(`command ${probeId} ${ifVersion}`, () =>
        this.#client.records.set(settingsNameOf(probeId), settings, { ifVersion }),
      );
    }
  }

  /** Makes a record for a run that a script has started. */
  #adopt(runs: readonly Run[], probes: readonly Probe[]): void {
    const command = probes.find(
      ({ isSilent, settings: { run, reportTo }, metrics }) =>
        !isSilent &&
        !reportTo &&
        metrics.run?.state === 'running' &&
        run?.id === metrics.run.id &&
        !runs.some(({ record }) => record.id === run.id),
    )?.settings.run;
    if (!command) return;
    const members = probes.flatMap(({ id, settings, load, metrics: { name, host } }) =>
      load && settings.run?.id === command.id ? { id, name, host, load } : [],
    );
    const record = newRunRecord(command, members);
    const number = this.#store.nextNumber;
    this.#try(`adopt ${command.id}`, () => this.#store.create(number, { ...record, phase: 'start', isScripted: true }));
  }

  #try(step: string, write: () => Promise<unknown>): void {
    if (this.#tried.has(step)) return;
    this.#tried.add(step);
    write().then(
      () => (this.problem = undefined),
      // A conflict means that another page took the step, and a write with an unknown outcome is tried again.
      ({ code, message }: MillraceError) => {
        this.problem = code === 'CONFLICT' || code === 'OUTCOME_UNKNOWN' ? undefined : message;
      },
    );
  }
}

export function newRunRecord({ id, seconds }: RunCommand, members: RunRecord['members']): RunRecord {
  const createdAt = Date.now();
  return {
    id,
    createdAt,
    seconds,
    members,
    phase: 'prepare',
    causes: {},
    isScripted: false,
    reports: {},
    outcome: null,
  };
}

function nextPhaseOf({ record, participants }: Run, probes: readonly Probe[]): RunRecord['phase'] {
  const { id, phase } = record;
  if (phase === 'stop' || phase === 'abort') return phase;
  // A script has told one of the probes to stop.
  if (probes.some(({ settings: { run } }) => run?.id === id && run.phase === 'stop')) return 'stop';
  if (phase === 'prepare') {
    if (participants.some(({ isWorking }) => !isWorking)) return 'abort';
    // The probes start together, so that no subscriber misses the beginning.
    return participants.every(({ state }) => state !== 'preparing') ? 'start' : phase;
  }
  // Without a provider there is nothing left to measure. A silent one may still be sending.
  const providers = participants.filter(({ load }) => load.role === 'provider');
  const isDry = providers.length > 0 && providers.every(({ problem, state }) => problem && state !== 'silent');
  return isDry && participants.some(({ isWorking }) => isWorking) ? 'abort' : phase;
}
