import { feeds, grouped, mismatchesOf, type Remark } from './matching.ts';
import type { Participant, Run } from './run.ts';

/** Probes on one machine read one clock, and a smaller difference between them is an error of reading it. */
const SAME_HOST_SKEW_MS = 1;

/** What a run's figures should be read with, apart from the probes' own problems. */
export function warningsOf(run: Run): Remark[] {
  const { participants, record } = run;
  const checks = [slowProvider, starvedSubscriber, skippedVersions, skewedClock];
  return [
    ...mismatchesOf(record.members),
    ...checks.flatMap((check) => grouped(participants, (each) => check(each, run))),
  ];
}

function slowProvider({ load, state, report }: Participant, { record }: Run): string | undefined {
  if (load.role !== 'provider' || state !== 'finished') return undefined;
  const { messages, errors } = report!.total;
  if (messages >= load.rate * record.seconds) return undefined;
  const cause = errors > 0 ? 'its connections broke or its requests failed' : 'the probe or the node was at its limit';
  return `Could not keep the rate: ${cause}.`;
}

function starvedSubscriber(subscriber: Participant, run: Run): string | undefined {
  const { load, report } = subscriber;
  const senders = providersOf(subscriber, run).filter((each) => each.report?.total.messages);
  if (!report || report.second < 2 || report.total.messages > 0 || senders.length === 0) return undefined;
  if (senders.some((each) => each.load.target === load.target)) return undefined;
  return "Has received nothing. Its target is not the providers', and the two nodes may not be of one cluster.";
}

function skippedVersions({ load, report }: Participant): string | undefined {
  if (load.kind !== 'record' || !report?.total.lost) return undefined;
  return 'Missed versions of records, which count as lost. A node skips versions for a reader that falls behind.';
}

function skewedClock(subscriber: Participant, run: Run): string | undefined {
  const { host, report } = subscriber;
  if (!report?.total.early) return undefined;
  const { skewMs = 0 } = report;
  if (skewMs < SAME_HOST_SKEW_MS && providersOf(subscriber, run).every((each) => each.host === host)) return undefined;
  const amount = skewMs >= SAME_HOST_SKEW_MS ? `at least ${Math.floor(skewMs).toLocaleString('en')} ms ` : '';
  return `Its clock is ${amount}behind a provider's: messages seemed to arrive before they were sent, so latencies are too low.`;
}

function providersOf({ load }: Participant, { participants }: Run): Participant[] {
  return participants.filter((each) => feeds(each.load, load));
}
