import { randomBytes } from 'node:crypto';
import { hostname } from 'node:os';
import type { Client, RecordHandle } from '../client/index.ts';
import { messageOf } from '../protocol/errors.ts';
import { RUNS } from '../protocol/names.ts';
import { metricsNameOf, settingsNameOf, type ProbeMetrics, type RunReport } from './records.ts';
import { Run, type RunHost } from './run.ts';
import { parseLoad, parseRun, type ProbeSettings } from './settings.ts';
import { Usage } from './usage.ts';

const REPORT_MS = 1000;
/**
 * The control node counts as lost when a report goes unconfirmed for this long. Heartbeats would take most of a minute
 * to tell.
 */
const SILENCE_MS = 3000;
/** Counted in steps, so that a pause of the probe itself is one step, and is not blamed on the node. */
const SILENCE_STEPS = 6;

export interface ProbeOptions {
  readonly name: string;
  readonly controlUrl: string;
  readonly controlToken: string | undefined;
  readonly targetToken: string | undefined;
}

/**
 * A load generator that is controlled through records on a control node. It does what its settings record says, and
 * reports in its metrics record. Dashboards find it with `listen`, because holding the settings record open creates
 * demand for that name. If it loses the control node, it stops its load.
 */
export class Probe implements RunHost {
  readonly id = randomBytes(4).toString('hex');
  readonly control: Client;
  /** This handle closes if the control node does not take the probe for an admin. */
  readonly settings: RecordHandle<ProbeSettings | null>;
  readonly #options: ProbeOptions;
  readonly #usage = new Usage();
  #run: Run | undefined;
  /** The record that gets the final report of `#run`. */
  #reportTo: unknown;
  #problem: string | null = null;
  #nextReport: NodeJS.Timeout | undefined;
  #overdueReports = 0;

  constructor(control: Client, options: ProbeOptions) {
    this.control = control;
    this.#options = options;
    this.settings = control.records.open(settingsNameOf(this.id));
    this.settings.subscribe((settings) => this.#applySettings(settings ?? {}));
    this.settings.on('provider', () => this.onReport());
    this.settings.on('status', (status) => (status === 'live' ? this.onReport() : this.#loseControl(this.whyCutOff)));
  }

  /** Why the settings are not live. */
  get whyCutOff(): string {
    const error = this.control.error ?? this.settings.error;
    return error?.message ?? 'It is running, but is cut off from Redis or from its origin';
  }

  /** The control token is an admin's, so it never goes to a URL that the settings name. */
  credentialsFor(target: string): { url: string; token: string | undefined } {
    const { controlUrl, controlToken, targetToken } = this.#options;
    return target ? { url: target, token: targetToken } : { url: controlUrl, token: targetToken ?? controlToken };
  }

  /** Reports now, and again each second for as long as somebody listens. */
  onReport(): void {
    clearTimeout(this.#nextReport);
    if (this.settings.status !== 'live') return;
    const run = this.#run?.report ?? null;
    // A run that is under way reports on its own timer.
    if (this.settings.hasProvider && run?.state !== 'running') {
      this.#nextReport = setTimeout(() => this.onReport(), REPORT_MS);
    }
    const hasNews = this.settings.hasProvider || this.settings.value !== undefined;
    if (!hasNews || this.#overdueReports > 0) return;
    const { name } = this.#options;
    void this.#write({ name, host: hostname(), pid: process.pid, ...this.#usage.read(), problem: this.#problem, run });
  }

  /** The run's record keeps the result even if no dashboard is open until this probe has gone. */
  onEnd(report: RunReport): void {
    if (typeof this.#reportTo === 'string' && this.#reportTo.startsWith(RUNS)) {
      const written = this.control.records.patch(this.#reportTo, [
        { op: 'test', path: 'id', value: report.id },
        { op: 'test', path: 'outcome', value: null },
        { op: 'set', path: ['reports', this.id], value: report },
      ]);
      // The run has been closed without this probe, or the node has forgotten it. The metrics have the report too.
      written.catch(() => {});
    }
    this.onReport();
  }

  /** Stops any load, and leaves nothing on the control node once that client is closed. */
  async close(): Promise<void> {
    const isInControl = this.settings.status === 'live';
    this.#run?.stop();
    this.settings.close();
    clearTimeout(this.#nextReport);
    if (isInControl)
      for (const nameOf of [settingsNameOf, metricsNameOf]) void this.control.records.delete(nameOf(this.id));
    await this.#run?.closed;
  }

  #applySettings({ load, run, reportTo }: ProbeSettings): void {
    this.#problem = null;
    try {
      const command = run == null ? undefined : parseRun(run);
      if (command?.id !== this.#run?.id) this.#run?.stop();
      if (command && command.id !== this.#run?.id) {
        this.#reportTo = reportTo;
        this.#run = new Run(this, command, load);
      }
      if (command?.phase === 'start') this.#run?.start();
      if (command?.phase === 'stop') this.#run?.stop();
      parseLoad(load);
    } catch (error) {
      this.#problem = messageOf(error);
      this.#run?.fail(this.#problem);
    }
    this.onReport();
  }

  async #write(metrics: ProbeMetrics): Promise<void> {
    let steps = 0;
    const silence = setInterval(() => {
      if (++steps !== SILENCE_STEPS) return;
      this.#overdueReports++;
      this.#loseControl(`It did not confirm a report within ${SILENCE_MS / 1000} s`);
    }, SILENCE_MS / SILENCE_STEPS).unref();
    await this.control.records
      .set(metricsNameOf(this.id), metrics)
      .catch((error: unknown) => this.#loseControl(messageOf(error)));
    clearInterval(silence);
    if (steps >= SILENCE_STEPS && --this.#overdueReports === 0) this.onReport();
  }

  #loseControl(why: string): void {
    this.#run?.fail(`The probe lost its control node, and stopped its load. ${why}`);
  }
}
