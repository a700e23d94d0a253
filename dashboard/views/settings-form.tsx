import { useId, useState } from 'preact/hooks';
import { parseLoad, type LoadSettings } from '../../src/probe/settings.ts';
import type { Probe } from '../model/fleet.ts';
import type { LoadTest } from '../model/load-test.ts';
import { mismatchesOf } from '../model/matching.ts';
import { loadOf, PRESETS, type Preset } from '../model/presets.ts';
import { json, wholeNumberIn } from './format.ts';
import { Card, Remarks } from './parts.tsx';
import type { ScopeProps } from './probe-table.tsx';

interface Setting {
  readonly key: keyof LoadSettings;
  readonly label: string;
  /** The only role that it matters to. */
  readonly role?: LoadSettings['role'];
  readonly choices?: Readonly<Record<string, string>>;
  readonly hint?: string;
}

const SETTINGS: readonly Setting[] = [
  { key: 'role', label: 'Role', choices: { provider: 'Provider', subscriber: 'Subscriber' } },
  { key: 'kind', label: 'Kind', choices: { event: 'Events', record: 'Records' } },
  { key: 'topics', label: 'Topics' },
  { key: 'connections', label: 'Connections', hint: 'On each probe' },
  { key: 'rate', label: 'Messages/s', role: 'provider', hint: 'From each provider' },
  { key: 'payloadBytes', label: 'Payload bytes', role: 'provider' },
  { key: 'burst', label: 'Burst', role: 'provider', hint: 'How many messages are sent at once' },
  {
    key: 'subscriptions',
    label: 'Subscriptions',
    role: 'subscriber',
    hint: 'On each connection. 0 is one wildcard for all topics',
  },
  { key: 'prefix', label: 'Topic prefix', hint: 'Records below it are overwritten' },
  { key: 'target', label: 'Target node', hint: 'The URL of the node under test' },
];
const DEFAULTS = parseLoad({});

/** Edits the settings records themselves, so every open dashboard shows the same. */
export function SettingsForm({ test, scope, onScope }: ScopeProps) {
  const { team, probes, isLocked } = test;
  const loads = team.flatMap(({ metrics: { name }, load }) => (load ? { name, load } : []));
  const scopes = [
    { value: 'all', label: 'All probes in use', probes: team },
    { value: 'provider', label: 'Providers', probes: withRole(team, 'provider') },
    { value: 'subscriber', label: 'Subscribers', probes: withRole(team, 'subscriber') },
    ...probes.map((probe) => ({ value: probe.id, label: probe.metrics.name, probes: [probe] })),
  ];
  const chosen = scopes.find(({ value }) => value === scope) ?? scopes[0]!;
  const inForce = PRESETS.find((preset) => isInForce(preset, team));
  const picker = (
    <select aria-label="Probes to edit" value={chosen.value} onChange={(event) => onScope(event.currentTarget.value)}>
      {scopes.map(({ value, label }) => (
        <option value={value}>{label}</option>
      ))}
    </select>
  );

  return (
    <Card title="Settings" aside={picker}>
      <fieldset class="presets" aria-label="Presets" disabled={isLocked}>
        {PRESETS.map((preset) => (
          <button title={preset.summary} aria-pressed={preset === inForce} onClick={() => test.apply(preset)}>
            {preset.name}
          </button>
        ))}
        <small>{inForce?.summary ?? 'With a preset, the first probe is the only provider.'}</small>
      </fieldset>
      <fieldset class="fields" disabled={isLocked}>
        {SETTINGS.map((setting) => (
          <Field key={`${chosen.value} ${setting.key}`} setting={setting} probes={chosen.probes} test={test} />
        ))}
      </fieldset>
      {loads.length === team.length && !test.activeRun && <Remarks tone="warn" remarks={mismatchesOf(loads)} />}
    </Card>
  );
}

function Field({ setting, probes: all, test }: { setting: Setting; probes: readonly Probe[]; test: LoadTest }) {
  const { key, label, role, choices, hint } = setting;
  /** What is being typed, which the record's echo must not overwrite. */
  const [draft, setDraft] = useState<string>();
  const id = useId();
  const probes = all.filter((probe) => !role || valueOf(probe, 'role') === role || probe.problem?.topic === key);
  const values = new Set(probes.map((probe) => valueOf(probe, key)));
  const value = values.size === 1 ? [...values][0] : '';
  const problem = probes.find((probe) => probe.problem?.topic === key)?.problem?.message;
  const store = (text: string) =>
    test.configure(probes, { [key]: typeof DEFAULTS[key] === 'number' ? wholeNumberIn(text) : text.trim() });
  const shared = { id, title: hint, disabled: probes.length === 0, 'aria-invalid': problem !== undefined };

  return (
    <div class={`field ${key}`}>
      <label for={id}>{label}</label>
      {choices ? (
        <select {...shared} value={value} onChange={(event) => store(event.currentTarget.value)}>
          <option value="" hidden>
            Mixed
          </option>
          {Object.entries(choices).map(([choice, text]) => (
            <option value={choice}>{text}</option>
          ))}
        </select>
      ) : (
        <input
          {...shared}
          value={draft ?? value}
          placeholder={values.size > 1 ? 'Mixed' : key === 'target' ? 'This node' : ''}
          onBlur={() => setDraft(undefined)}
          onInput={({ currentTarget }) => {
            setDraft(currentTarget.value);
            store(currentTarget.value);
          }}
        />
      )}
      {problem && (
        <small class="alarming" role="alert">
          {problem.replace(`The setting "${key}"`, label)}
        </small>
      )}
    </div>
  );
}

/** As it is stored, even if it is wrong. */
function valueOf({ settings }: Probe, key: keyof LoadSettings): string {
  const value: unknown = settings.load?.[key] ?? DEFAULTS[key];
  return typeof value === 'string' ? value : json(value, 100);
}

function withRole(probes: readonly Probe[], role: LoadSettings['role']): Probe[] {
  return probes.filter((probe) => valueOf(probe, 'role') === role);
}

function isInForce(preset: Preset, team: readonly Probe[]): boolean {
  const fits = ({ load }: Probe, index: number) =>
    Object.entries(loadOf(preset, index, team.length)).every(
      ([key, value]) => load?.[key as keyof LoadSettings] === value,
    );
  return team.length > 1 && team.every(fits);
}
