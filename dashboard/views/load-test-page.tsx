import { useState } from 'preact/hooks';
import type { LoadTest } from '../model/load-test.ts';
import type { Run } from '../model/run.ts';
import type { Workspace } from '../model/session.ts';
import { count, dateAndTime, plural, wholeNumberIn } from './format.ts';
import { useModel } from './hooks.ts';
import { Card, Empty, Icon, Notice } from './parts.tsx';
import { ProbeTable, StateBadge } from './probe-table.tsx';
import { DEFAULT_SECONDS, RunResults } from './run-results.tsx';
import { SettingsForm } from './settings-form.tsx';

export function LoadTestPage({ workspace, url }: { readonly workspace: Workspace; readonly url: string }) {
  const test = useModel(workspace.loadTest);
  const [scope, setScope] = useState('all');
  const [chosen, setChosen] = useState<number>();
  const { probes, runs } = test;
  const run = runs.find(({ number }) => number === chosen) ?? runs[0];

  return (
    <>
      <Controls test={test} run={run} onChoose={setChosen} />
      {test.problem && <Notice tone="bad">{test.problem}</Notice>}
      {(run || probes.length > 0) && <RunResults run={run} />}
      {probes.length > 0 ? (
        <div class="split">
          <ProbeTable test={test} scope={scope} onScope={setScope} />
          <SettingsForm test={test} scope={scope} onScope={setScope} />
        </div>
      ) : !test.isCurrent ? (
        <Card title="Probes">
          <Empty title="Waiting for the node…" />
        </Card>
      ) : (
        <Card title="Probes">
          <Empty title="No probes are connected">
            <p>
              A probe makes the load. Start two or more, on any machines that reach this node, and they appear here.
            </p>
            <pre>millrace probe --control {url.replace(/^http/, 'ws').replace(/\/$/, '')}</pre>
            <p>
              If the node has <code>auth</code>, give each probe an admin's token in <code>MILLRACE_TOKEN</code>.
            </p>
          </Empty>
        </Card>
      )}
    </>
  );
}

interface ControlsProps {
  readonly test: LoadTest;
  readonly run: Run | undefined;
  /** Shows the run with that number, or else whichever is the latest. */
  readonly onChoose: (number: number | undefined) => void;
}

function Controls({ test, run, onChoose }: ControlsProps) {
  const [draft, setDraft] = useState<string>();
  const { runs, team, activeRun, isLocked, isCurrent } = test;
  // The latest run may be another dashboard's, or have been started before this page was shown.
  const seconds = (activeRun ? undefined : draft) ?? String(runs[0]?.record.seconds ?? DEFAULT_SECONDS);
  const canStart = !isLocked && team.length > 0 && team.every(({ problem }) => !problem);
  const onSubmit = (event: Event): void => {
    event.preventDefault();
    onChoose(undefined);
    void test.start(wholeNumberIn(seconds));
  };

  // Start and Stop each keep their place, so that a double click on one cannot hit the other.
  return (
    <form class="heading" onSubmit={onSubmit}>
      <h1>Load test</h1>
      <span class="run-bar" role="group" aria-label="Run">
        {run && (
          <>
            <select
              aria-label="Run to show"
              value={run.number}
              onChange={({ currentTarget }) =>
                onChoose(currentTarget.selectedIndex === 0 ? undefined : Number(currentTarget.value))
              }
            >
              {runs.map(({ number, record }) => (
                <option value={number}>{`Run ${number} · ${dateAndTime(record.createdAt)}`}</option>
              ))}
            </select>
            <StateBadge state={isCurrent || run.record.outcome ? run.status : 'unknown'} />
            <span class="muted">{progressOf(run)}</span>
          </>
        )}
      </span>
      <button type="button" disabled={!run?.record.outcome} onClick={() => save(run!)}>
        <Icon name="save" /> Save JSON
      </button>
      <span class="actions">
        <label class="inline">
          Seconds
          <input
            inputmode="numeric"
            value={seconds}
            disabled={isLocked}
            onInput={(event) => setDraft(event.currentTarget.value)}
          />
        </label>
        <button class="primary" disabled={!canStart}>
          <Icon name="play" /> Start
        </button>
        <button
          type="button"
          class="danger"
          title="Closing this page does not stop the run"
          disabled={!activeRun}
          onClick={() => test.stop()}
        >
          <Icon name="stop" /> Stop
        </button>
      </span>
    </form>
  );
}

function progressOf({ status, elapsed, record, participants }: Run): string {
  if (status === 'preparing') {
    return `${count(participants.filter(({ state }) => state === 'ready').length)} of ${plural(participants.length, 'probe')} ready`;
  }
  return `${count(elapsed)} of ${count(record.seconds)} s on ${plural(participants.length, 'probe')}`;
}

function save({ results, record }: Run): void {
  const link = document.createElement('a');
  link.href = URL.createObjectURL(new Blob([JSON.stringify(results, null, 2)], { type: 'application/json' }));
  link.download = `millrace-run-${record.id}.json`;
  link.click();
  URL.revokeObjectURL(link.href);
}
