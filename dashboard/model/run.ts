import { isOver, type RunReport, type RunState } from '../../src/probe/records.ts';
import type { LoadSettings } from '../../src/probe/settings.ts';
import type { Fleet } from './fleet.ts';
import { expectedOf, feeds } from './matching.ts';
import type { Member, Outcome, RunRecord } from './run-record.ts';
import type { StoredRun } from './run-store.ts';
import type { Point } from './series.ts';
import { summaryOf, type Summary } from './summary.ts';

const ABSENCES = {
  gone: 'The probe has gone, without a final report',
  silent: 'The probe is connected, but has stopped answering',
};
const ENDED_EARLY = 'The probe was shut down, or given other orders, before the run was over';
const UNSETTLED = 'The probe stopped counting before it knew how much the providers had sent';

export type RunStatus = 'preparing' | 'running' | 'stopping' | Outcome['state'];

export interface Participant extends Member {
  /** `'missing'` stands for both kinds of absence once the run has its outcome. */
  readonly state: RunState | keyof typeof ABSENCES | 'missing';
  /** Whether more reports can be expected of it. */
  readonly isWorking: boolean;
  readonly problem: string | null;
  readonly report: RunReport | undefined;
}

/** A run's figures so far. `lost` is `null` unless the subscribers have accounted for every message. */
export interface RunSummary extends Summary {
  readonly lostAtLeast: number;
  /** The roles in which a probe is missing, so that their counts and rates are lower bounds. */
  readonly partialRoles: readonly LoadSettings['role'][];
}

/** A run as it stands at one moment. Once it has an outcome, all of this comes from what is stored. */
export class Run implements StoredRun {
  readonly number: number;
  readonly record: RunRecord;
  readonly points: readonly Point[];
  readonly participants: readonly Participant[];
  #summary: RunSummary | undefined;

  constructor({ number, record, points }: StoredRun, fleet: Fleet) {
    this.number = number;
    this.record = record;
    this.points = points;
    this.participants = record.members.map((member) =>
      record.outcome ? recorded(member, record, record.outcome) : live(member, record, fleet),
    );
  }

  get status(): RunStatus {
    const { outcome, phase } = this.record;
    return outcome?.state ?? (phase === 'prepare' ? 'preparing' : phase === 'start' ? 'running' : 'stopping');
  }

  /** How many seconds of load the probes have reported. */
  get elapsed(): number {
    const ms = Math.max(0, ...this.participants.map(({ report }) => report?.total.ms ?? 0));
    return Math.min(this.record.seconds, Math.round(ms / 1000));
  }

  get summary(): RunSummary {
    return (this.#summary ??= this.#summarise());
  }

  /** What is wrong with the probes now, by their ids. */
  get problems(): Record<string, string> {
    return Object.fromEntries(this.participants.flatMap(({ id, problem }) => (problem ? [[id, problem]] : [])));
  }

  /** What the outcome is if the run ends now. */
  get verdict(): Outcome {
    const { participants, record } = this;
    const problemOf = (each: Participant) => each.problem ?? (each.isWorking ? ABSENCES.silent : null);
    const isSound = record.phase === 'start' && !participants.some(problemOf);
    const problems = participants.flatMap((each) => {
      const problem = isSound && this.#lacksCounts(each) ? UNSETTLED : problemOf(each);
      return problem === null ? [] : [[each.id, problem] as const];
    });
    const hasFailed = record.phase === 'abort' || participants.some(({ state }) => state === 'failed');
    const ending = record.phase === 'stop' ? 'stopped' : problems.length > 0 ? 'incomplete' : 'finished';
    return { state: hasFailed ? 'failed' : ending, problems: Object.fromEntries(problems) };
  }

  /** What is saved. Its fields are described in docs/dashboard.md. */
  get results(): object {
    const { id, seconds } = this.record;
    const probes = this.participants.map(({ id: probeId, name, host, load, state, problem, report }) => {
      return { id: probeId, name, host, load, state, problem, total: report?.total ?? null };
    });
    return { format: 1, id, seconds, state: this.status, summary: this.summary, series: this.points, probes };
  }

  #summarise(): RunSummary {
    const { participants, record } = this;
    // The limit leaves out a subscriber's wait for the last messages.
    const msOf = ({ report }: Participant) => Math.min(report?.total.ms ?? 0, record.seconds * 1000);
    const longestMs = Math.max(0, ...participants.map(msOf));
    const summary = summaryOf(
      participants.flatMap((each) => {
        if (!each.report || msOf(each) === 0) return [];
        // A probe that dropped out has not kept its rate up for the rest of the run.
        return { role: each.load.role, sample: each.report.total, ms: each.problem ? longestMs : msOf(each) };
      }),
    );
    const absent = participants.filter(({ isWorking, report }) => !isWorking && !(report && isOver(report.state)));
    return {
      ...summary,
      lost: this.#isLossKnown ? summary.lost : null,
      lostAtLeast: summary.lost ?? 0,
      partialRoles: [...new Set(absent.map(({ load }) => load.role))],
    };
  }

  /** A subscriber sees a loss at the end of a stream only by comparing its count with the providers'. */
  get #isLossKnown(): boolean {
    const { participants } = this;
    if (participants.some(({ state }) => state !== 'finished')) return false;
    const isCounted = (each: Participant) => accountedBy(each) >= this.#expectedBy(each);
    return participants.some((each) => this.#expectedBy(each) > 0) && participants.every(isCounted);
  }

  /**
   * Whether a subscriber has accounted for fewer messages than were sent to it. One with a wildcard and fewer `topics`
   * than a provider cannot account for the other topics. That has a warning of its own, and is no fault of the run.
   */
  #lacksCounts(participant: Participant): boolean {
    const { load } = participant;
    const isUnchecked = (other: Participant) => feeds(other.load, load) && other.load.topics > load.topics;
    if (load.subscriptions === 0 && this.participants.some(isUnchecked)) return false;
    return accountedBy(participant) < this.#expectedBy(participant);
  }

  #expectedBy({ load }: Participant): number {
    return this.participants
      .filter((provider) => feeds(provider.load, load))
      .reduce((sum, provider) => sum + expectedOf(load, provider.load, provider.report?.total.messages ?? 0), 0);
  }
}

/** A message that came late has been counted as received, as reordered and as lost. */
function accountedBy({ report }: Participant): number {
  return report ? report.total.messages - report.total.reordered + report.total.lost : 0;
}

function recorded(member: Member, { reports }: RunRecord, { problems }: Outcome): Participant {
  const report = reports[member.id];
  const state = report && isOver(report.state) ? report.state : 'missing';
  return { ...member, state, isWorking: false, problem: problems[member.id] ?? null, report };
}

function live(member: Member, { id, phase, reports, causes }: RunRecord, fleet: Fleet): Participant {
  const { metrics, settings } = fleet.recordsOf(member.id);
  const latest = metrics?.run;
  const report = reports[member.id] ?? (latest?.id === id ? latest : undefined);
  const ended = (state: Participant['state'], problem: string | null): Participant => {
    return { ...member, state, isWorking: false, problem: causes[member.id] ?? problem, report };
  };
  if (report && isOver(report.state)) {
    const isEarly = report.state === 'stopped' && (phase === 'prepare' || phase === 'start');
    return ended(report.state, isEarly ? ENDED_EARLY : report.problem);
  }
  const isInAnotherRun = latest && latest.id !== id && latest.id === settings?.run?.id;
  if (isInAnotherRun && (phase === 'start' || latest.id > id)) return ended('gone', ENDED_EARLY);
  const attendance = fleet.attendanceOf(member.id);
  if (attendance !== 'present') return ended(attendance, ABSENCES[attendance]);
  return { ...member, state: report?.state ?? 'preparing', isWorking: true, problem: null, report };
}
