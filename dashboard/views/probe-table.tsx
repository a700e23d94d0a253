import type { LoadSettings } from '../../src/probe/settings.ts';
import type { Probe } from '../model/fleet.ts';
import type { LoadTest } from '../model/load-test.ts';
import type { Participant, RunStatus } from '../model/run.ts';
import { summaryOf } from '../model/summary.ts';
import { bytes, count, duration, percent, plural, rate } from './format.ts';
import { Badge, Card, Table, type Tone } from './parts.tsx';

const COLUMNS = ['Use', 'Probe', 'Load', 'State', 'Messages/s', 'p99', 'CPU', 'Memory'];
/** A probe this busy is measuring itself. */
const SATURATED = 0.9;

const BADGES: Record<RunStatus | Participant['state'] | 'idle' | 'unknown', readonly [string, Tone]> = {
  idle: ['Idle', 'neutral'],
  preparing: ['Preparing', 'busy'],
  ready: ['Ready', 'busy'],
  running: ['Running', 'busy'],
  stopping: ['Stopping', 'neutral'],
  finished: ['Finished', 'good'],
  stopped: ['Stopped', 'neutral'],
  failed: ['Failed', 'bad'],
  incomplete: ['Incomplete', 'warn'],
  silent: ['Not answering', 'warn'],
  gone: ['Gone', 'warn'],
  missing: ['Missing', 'warn'],
  unknown: ['Unknown', 'warn'],
};

/** `scope` says whose settings are being edited: a probe's id, a role, or `'all'`. */
export interface ScopeProps {
  readonly test: LoadTest;
  readonly scope: string;
  readonly onScope: (scope: string) => void;
}

export function StateBadge({ state }: { readonly state: keyof typeof BADGES }) {
  const [label, tone] = BADGES[state];
  return <Badge tone={tone}>{label}</Badge>;
}

export function ProbeTable(props: ScopeProps) {
  const { probes, isCurrent } = props.test;
  return (
    <Card title="Probes" aside={isCurrent && <span class="muted">{count(probes.length)} connected</span>}>
      <Table columns={COLUMNS} firstNumeric={4}>
        {probes.map((probe) => (
          <ProbeRow key={probe.id} probe={probe} {...props} />
        ))}
      </Table>
    </Card>
  );
}

function ProbeRow({ probe, test, scope, onScope }: ScopeProps & { readonly probe: Probe }) {
  const { id, load, metrics } = probe;
  const { name, run } = metrics;
  const problem = probe.problem?.message ?? metrics.problem;
  const isHeard = test.isCurrent && !probe.isSilent;
  const usage = isHeard ? metrics : undefined;
  const sample = isHeard && run?.state === 'running' ? run.last : undefined;
  const last = sample && summaryOf([{ role: 'subscriber', sample, ms: sample.ms }]);
  const { activeRun } = test;
  const isUsed = (activeRun?.participants ?? test.team).some((each) => each.id === id);
  const state = run && run.id === test.runs[0]?.record.id ? run.state : 'idle';
  return (
    <tr class={scope === id ? 'chosen' : undefined}>
      <td>
        <input
          type="checkbox"
          aria-label={`Use ${name}`}
          checked={isUsed}
          disabled={test.isLocked || probe.isSilent}
          onChange={(event) => test.include(id, event.currentTarget.checked)}
        />
      </td>
      <td>
        <button class="link" title={`Edit the settings of ${name}`} onClick={() => onScope(scope === id ? 'all' : id)}>
          <bdi>{name}</bdi>
        </button>
        <small>{`${metrics.host} · ${metrics.pid}`}</small>
      </td>
      <td class="wraps">{load && !problem ? <Description load={load} /> : <span class="alarming">{problem}</span>}</td>
      <td>
        <StateBadge state={isHeard ? state : test.isCurrent ? 'silent' : 'unknown'} />
      </td>
      <td class="figure">{count(last?.deliveredPerSecond)}</td>
      <td class="figure">{duration(last?.latencyMs.p99)}</td>
      <td class={usage && usage.cpu > SATURATED ? 'figure alarming' : 'figure'}>{percent(usage?.cpu)}</td>
      <td class="figure">{bytes(usage?.memoryBytes)}</td>
    </tr>
  );
}

export function Description({ load }: { readonly load: LoadSettings }) {
  const isProvider = load.role === 'provider';
  const details = isProvider
    ? `${rate(load.rate)}/s of ${bytes(load.payloadBytes)} on ${plural(load.topics, 'topic')}`
    : `${plural(load.connections, 'connection')} × ${plural(load.subscriptions || load.topics, 'topic')}`;
  return (
    <>
      {isProvider ? 'Provides' : 'Subscribes to'} {load.kind}s
      <small>{load.target ? `${details} at ${load.target}` : details}</small>
    </>
  );
}
