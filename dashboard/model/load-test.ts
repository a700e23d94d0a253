import type { Client, PatchOperation } from '../../src/client/index.ts';
import { settingsNameOf } from '../../src/probe/records.ts';
import { parseLoad, parseRun, type ProbeSettings } from '../../src/probe/settings.ts';
import { messageOf } from '../../src/protocol/errors.ts';
import { Fleet, type Probe } from './fleet.ts';
import type { Link } from './link.ts';
import { Model } from './model.ts';
import { loadOf, type Preset } from './presets.ts';
import { newRunRecord, RunDriver } from './run-driver.ts';
import { RunStore } from './run-store.ts';
import { Run } from './run.ts';

/** The probes, the runs, and what the user can do with them. No action waits for a probe. */
export class LoadTest extends Model {
  /** Newest first. */
  runs: readonly Run[] = [];
  readonly #client: Client;
  readonly #link: Link;
  readonly #fleet: Fleet;
  readonly #store: RunStore;
  readonly #driver: RunDriver;
  readonly #leftOut = new Set<string>();
  #problem: string | undefined;
  #isStarting = false;
  #isUpdateDue = false;

  constructor(client: Client, link: Link) {
    super();
    this.#client = client;
    this.#link = link;
    this.#store = new RunStore(client, () => this.#update());
    this.#driver = new RunDriver(client, this.#store);
    this.#fleet = new Fleet(client, {
      onChange: () => this.#update(),
      needs: (id) => this.#store.runs.some(({ record }) => !record.outcome && record.members.some(hasId(id))),
      lastLoadOf: (id) => this.#store.runs.flatMap(({ record }) => record.members).find(hasId(id))?.load,
    });
    this.#fleet.watch.on('status', () => this.#update());
    link.onChange(() => this.changed());
    link.onCheck = (wasDown) => {
      this.#driver.retry();
      this.#fleet.onCheck(wasDown);
    };
  }

  /** Why the user's last command, or the run's latest step, has failed. */
  get problem(): string | undefined {
    return this.#problem ?? (this.#driver.problem && `The run cannot be recorded. ${this.#driver.problem}`);
  }

  get probes(): readonly Probe[] {
    return this.#fleet.probes;
  }

  /** The probes that the next run will use. */
  get team(): Probe[] {
    return this.probes.filter(({ id, isSilent }) => !isSilent && !this.#leftOut.has(id));
  }

  /** Whether the page has the probes and runs as they are now. */
  get isCurrent(): boolean {
    return !this.#link.problem && this.#fleet.watch.status === 'live' && this.#store.watch.status === 'live';
  }

  /** The run that is making load, or is about to. */
  get activeRun(): Run | undefined {
    const [latest] = this.runs;
    return latest?.status === 'preparing' || latest?.status === 'running' ? latest : undefined;
  }

  /** Whether settings cannot be changed, nor a run started. */
  get isLocked(): boolean {
    return this.#isStarting || this.activeRun !== undefined || !this.isCurrent;
  }

  include(probeId: string, isIncluded: boolean): void {
    if (isIncluded) this.#leftOut.delete(probeId);
    else this.#leftOut.add(probeId);
    this.changed();
  }

  /** Stores the values as they are. What is wrong with one comes back as the probe's `problem`. */
  configure(probes: readonly Probe[], load: object): void {
    const operations = Object.entries(load).map(([key, value]): PatchOperation => ({
      op: 'set',
      path: ['load', key],
      value,
    }));
    void this.#attempt(() =>
      Promise.all(probes.map(({ id }) => this.#client.records.patch(settingsNameOf(id), operations))),
    );
  }

  apply(preset: Preset): void {
    const { team } = this;
    for (const [index, probe] of team.entries()) this.configure([probe], loadOf(preset, index, team.length));
  }

  async start(seconds: unknown): Promise<void> {
    if (this.isLocked) return;
    this.#isStarting = true;
    await this.#attempt(() => this.#create(seconds));
    this.#isStarting = false;
    this.changed();
  }

  stop(): void {
    const run = this.activeRun;
    if (run) void this.#attempt(() => this.#store.stop(run, run.problems));
  }

  async #create(seconds: unknown): Promise<void> {
    const number = this.#store.nextNumber;
    // A probe ignores a command with the id of its last one, and ids must rise even if clocks disagree.
    const ids = [...this.probes.map(({ settings }) => settings.run?.id), this.runs[0]?.record.id];
    const id = Math.max(Date.now(), ...ids.map((each) => (Number.isSafeInteger(each) ? each! + 1 : 0)));
    const command = parseRun({ id, phase: 'prepare', seconds });
    const members = this.team.map(async ({ id: probeId, metrics: { name, host } }) => {
      // Unlike the watch, a read includes an edit that was typed a moment ago.
      const settings = await this.#client.records.get<ProbeSettings | null>(settingsNameOf(probeId));
      return settings ? { id: probeId, name, host, load: parseLoad(settings.value?.load) } : [];
    });
    const record = newRunRecord(command, (await Promise.all(members)).flat());
    if (record.members.length === 0) throw new Error('No probe is left for the run');
    await this.#store.create(number, record);
  }

  /** Waits for the rest of a batch of changes, so that no step is taken on half of it. */
  #update(): void {
    if (this.#isUpdateDue) return;
    this.#isUpdateDue = true;
    queueMicrotask(() => {
      this.#isUpdateDue = false;
      this.runs = this.#store.runs.map((stored) => {
        const known = this.runs.find(({ record, points }) => record === stored.record && points === stored.points);
        return known?.record.outcome ? known : new Run(stored, this.#fleet);
      });
      if (this.isCurrent) this.#driver.advance(this.runs, this.probes);
      this.changed();
    });
  }

  async #attempt(command: () => Promise<unknown>): Promise<void> {
    this.#problem = undefined;
    this.changed();
    await command().catch((error: unknown) => this.#fail(error));
  }

  /** A conflict means that another page was first, and this one is about to show what that did. */
  #fail(error: unknown): void {
    if ((error as { code?: string }).code === 'CONFLICT') return;
    this.#problem = messageOf(error);
    this.changed();
  }
}

function hasId(id: string): (member: { readonly id: string }) => boolean {
  return (member) => member.id === id;
}
