import type { Client, Handle, RecordInfo } from '../../src/client/index.ts';
import { metricsNameOf, PROBES, settingsNameOf, type ProbeMetrics } from '../../src/probe/records.ts';
import { parseLoad, type LoadSettings, type ProbeSettings } from '../../src/probe/settings.ts';
import type { MillraceError } from '../../src/protocol/errors.ts';

// Time is counted in checks. The page makes one each second, but only while its node answers.

/** A probe has gone after this many without a listener. It also lacks one for a moment when a dashboard closes. */
const GONE_CHECKS = 2;
/** A probe, which reports each second, is silent after this many without a report. */
const SILENT_CHECKS = 4;
/** The records of a probe that was killed are deleted after this many. */
const SWEEP_CHECKS = 4;
/** After an outage a probe waits up to 5 s, and then has to connect and report. Until then it is not missed. */
const GRACE_CHECKS = 8;

/** A `'silent'` probe is connected and does not report. */
export type Attendance = 'present' | 'silent' | 'gone';

export interface Probe {
  readonly id: string;
  readonly settings: ProbeSettings;
  /** The version of the settings record, which is 0 while there is none. */
  readonly version: number;
  readonly metrics: ProbeMetrics;
  readonly isSilent: boolean;
  /** Its settings with the defaults filled in, or else what is wrong with them. */
  readonly load: LoadSettings | undefined;
  readonly problem: MillraceError | undefined;
}

/** What the fleet asks of the runs. */
export interface FleetOwner {
  onChange(): void;
  /** Whether a run that is not over needs this probe's records. */
  needs(probeId: string): boolean;
  /** The settings with which this probe last ran. */
  lastLoadOf(probeId: string): LoadSettings | undefined;
}

/** The values are the latest that were seen, and outlast the records. */
interface Entry {
  settings?: ProbeSettings;
  metrics?: ProbeMetrics;
  version: number;
  hasProvider: boolean;
  wasConnected?: boolean;
  /** A probe that ends in good order deletes its settings. */
  hasLeft?: boolean;
  /** The numbers of the last checks at which it reported, and at which it was connected. */
  heardAt: number;
  seenAt: number;
}

/**
 * The probes that are connected. A probe holds its settings open, and `listen` gives that name to one of the dashboards
 * that are open. All of them watch the records, and so see from `hasProvider` which probes are there.
 */
export class Fleet {
  /** By name. */
  probes: readonly Probe[] = [];
  readonly watch: Handle;
  readonly #client: Client;
  readonly #owner: FleetOwner;
  readonly #entries = new Map<string, Entry>();
  /** The probes that the node has given to this page, with the role that each gets if it has no settings. */
  readonly #offered = new Map<string, LoadSettings['role'] | undefined>();
  #checks = 0;
  /** No probe counts as absent before this check. */
  #graceEndsAt = 0;

  constructor(client: Client, owner: FleetOwner) {
    this.#client = client;
    this.#owner = owner;
    this.watch = client.records.watch(`${PROBES}/*/*`, (value, info) => this.#onRecord(value, info));
    this.watch.on('status', (status) => {
      if (status === 'live') this.#welcome();
      else this.#graceEndsAt = this.#checks + GRACE_CHECKS;
    });
    client.records.listen(settingsNameOf('*'), (name, { signal }) => {
      this.#offered.set(idIn(name), undefined);
      signal.addEventListener('abort', () => this.#offered.delete(idIn(name)));
      this.#welcome();
    });
  }

  /** The last that was seen of a probe, even if it has gone. */
  recordsOf(id: string): Pick<Entry, 'settings' | 'metrics'> {
    return this.#entries.get(id) ?? {};
  }

  attendanceOf(id: string): Attendance {
    const entry = this.#entries.get(id);
    if (this.#checks < this.#graceEndsAt) return 'present';
    // The node may have restarted just before this page was opened.
    if (!entry?.metrics && this.#checks < GRACE_CHECKS) return 'present';
    if (!entry || this.#checks - entry.seenAt >= GONE_CHECKS) return 'gone';
    return entry.hasProvider && this.#checks - entry.heardAt >= SILENT_CHECKS ? 'silent' : 'present';
  }

  /** Call this each time the link has been found to work. */
  onCheck(wasDown: boolean): void {
    if (wasDown || this.watch.status !== 'live') this.#graceEndsAt = this.#checks + GRACE_CHECKS;
    for (const entry of this.#entries.values()) if (entry.hasProvider) entry.seenAt = this.#checks + 1;
    this.#checks++;
    for (const [id, { seenAt }] of this.#entries) {
      const isAbandoned = this.attendanceOf(id) === 'gone' && this.#checks - seenAt >= SWEEP_CHECKS;
      if (!isAbandoned || this.#owner.needs(id)) continue;
      this.#entries.delete(id);
      for (const name of [settingsNameOf(id), metricsNameOf(id)]) void this.#client.records.delete(name);
    }
    this.#welcome();
    this.#publish();
  }

  /**
   * Gives settings to each probe that lacks them. After a restart of the node those are the ones that it had. The first
   * new probe is a provider, so that a run can start without any edits.
   */
  #welcome(): void {
    if (this.watch.status !== 'live') return;
    for (const [id, offeredRole] of this.#offered) {
      const entry = this.#entries.get(id);
      if (entry && (entry.version > 0 || entry.hasLeft)) continue;
      const role = offeredRole ?? (this.#hasProvidingProbe ? 'subscriber' : 'provider');
      const load = entry?.settings?.load ?? this.#owner.lastLoadOf(id) ?? { role };
      this.#offered.set(id, load.role);
      // A conflict means that the settings have just been written. After any other failure, the next check tries again.
      this.#client.records.set(settingsNameOf(id), { load }, { ifVersion: 0 }).catch(() => {});
    }
  }

  get #hasProvidingProbe(): boolean {
    const isProviding = ({ hasProvider, settings }: Entry) => hasProvider && settings?.load?.role === 'provider';
    const unwritten = [...this.#offered].filter(([id]) => !this.#entries.get(id)?.version);
    return [...this.#entries.values()].some(isProviding) || unwritten.some(([, role]) => role === 'provider');
  }

  #onRecord(value: unknown, { name, version, hasProvider }: RecordInfo): void {
    const id = idIn(name);
    const now = this.#checks;
    const known = this.#entries.get(id);
    if (!known && value === undefined) return;
    const entry = known ?? { version: 0, hasProvider: false, heardAt: now, seenAt: now };
    this.#entries.set(id, entry);
    if (name === metricsNameOf(id)) {
      if (typeof (value as ProbeMetrics | undefined)?.name !== 'string') return;
      entry.metrics = value as ProbeMetrics;
      entry.heardAt = now;
    } else if (name === settingsNameOf(id)) {
      // A probe reports only while it has a listener, so its silence counts from then.
      if (hasProvider && !entry.hasProvider) entry.heardAt = entry.seenAt = now;
      entry.version = value === undefined ? 0 : version;
      entry.hasProvider = hasProvider && value !== undefined;
      entry.wasConnected ||= entry.hasProvider;
      // A record that is found missing after a reconnect was forgotten by the node.
      entry.hasLeft = value === undefined && this.watch.status === 'live';
      if (value !== undefined) entry.settings = (value as ProbeSettings | null) ?? {};
    }
    this.#publish();
  }

  #publish(): void {
    this.probes = [...this.#entries]
      .flatMap(([id, { wasConnected, hasLeft, settings, version, metrics }]) => {
        const attendance = this.attendanceOf(id);
        if (!wasConnected || hasLeft || !settings || !metrics || attendance === 'gone') return [];
        return { id, settings, version, metrics, isSilent: attendance === 'silent', ...loadIn(settings) };
      })
      .toSorted((a, b) => a.metrics.name.localeCompare(b.metrics.name, undefined, { numeric: true }));
    this.#owner.onChange();
  }
}

function idIn(name: string): string {
  return name.split('/').at(-2)!;
}

function loadIn(settings: ProbeSettings): Pick<Probe, 'load' | 'problem'> {
  try {
    return { load: parseLoad(settings.load), problem: undefined };
  } catch (error) {
    return { load: undefined, problem: error as MillraceError };
  }
}
