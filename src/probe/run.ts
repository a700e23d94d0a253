import type { Client } from '../client/index.ts';
import { messageOf } from '../protocol/errors.ts';
import { setClock } from './clock.ts';
import { Meter } from './meter.ts';
import { prepareProvider } from './provider.ts';
import { isOver, type RunReport, type RunState } from './records.ts';
import { parseLoad, type RunCommand } from './settings.ts';
import { prepareSubscriber } from './subscriber.ts';
import { Target } from './target.ts';

const PREPARE_BY_ROLE = { provider: prepareProvider, subscriber: prepareSubscriber };
/** How long a run may take to get ready and be started. */
const PREPARE_MS = 60_000;
/** How long past its time a run may wait for a node that has stalled. */
const OVERRUN_MS = 10_000;

/** The probe that a run belongs to. */
export interface RunHost {
  readonly id: string;
  readonly control: Client;
  /** The URL and token for the setting `target`. */
  credentialsFor(target: string): { url: string; token: string | undefined };
  /** The run's report has changed. */
  onReport(): void;
  /** The run is over, and its report is final. */
  onEnd(report: RunReport): void;
}

/** One probe's part in one run. It always has a deadline, and once it is over it never resumes. */
export class Run {
  readonly id: number;
  /** Resolves when the run is over and its connections are closed. */
  closed = Promise.resolve();
  readonly #host: RunHost;
  readonly #meter = new Meter();
  readonly #ending = new AbortController();
  #state: RunState = 'preparing';
  #problem: string | null = null;
  #target: Target | undefined;
  #deadline: NodeJS.Timeout | undefined;
  #sampler: NodeJS.Timeout | undefined;
  #start!: () => void;
  readonly #started = new Promise<void>((resolve) => (this.#start = resolve));

  constructor(host: RunHost, command: RunCommand, load: unknown) {
    this.id = command.id;
    this.#host = host;
    this.#failAfter(PREPARE_MS, `The run was not ready and started within ${PREPARE_MS / 1000} s`);
    this.#perform(command, load).then(
      () => this.#end('finished'),
      (error: unknown) => this.fail(messageOf(error)),
    );
  }

  get report(): RunReport {
    const { samples, skewMs } = this.#meter;
    return { id: this.id, state: this.#state, problem: this.#problem, ...samples, skewMs };
  }

  /** Takes effect once the run is ready. */
  start(): void {
    this.#start();
  }

  stop(): void {
    this.#end('stopped');
  }

  fail(problem: string): void {
    this.#end('failed', problem);
  }

  async #perform(command: RunCommand, input: unknown): Promise<void> {
    const load = parseLoad(input);
    const { id: probeId, control } = this.#host;
    const { url, token } = this.#host.credentialsFor(load.target);
    const { signal } = this.#ending;
    const meter = this.#meter;
    const target = (this.#target = new Target(url, token, meter, (error) => this.fail(messageOf(error))));
    await target.connect(load.connections, signal);
    const work = await PREPARE_BY_ROLE[load.role]({
      probeId,
      command,
      load,
      control,
      target,
      meter,
      clock: setClock(),
      signal,
    });
    this.#advance('ready');

    await this.#started;
    this.#advance('running');
    this.#failAfter(command.seconds * 1000 + OVERRUN_MS, 'The node under test stopped answering');
    meter.start();
    this.#sampleEachSecond(performance.now());
    await work();
  }

  #advance(state: RunState): void {
    this.#ending.signal.throwIfAborted();
    this.#state = state;
    this.#host.onReport();
  }

  /** An interval would drift, and the same second would not be the same on every probe. */
  #sampleEachSecond(startedAt: number): void {
    const dueAt = startedAt + (this.#meter.samples.second + 1) * 1000;
    this.#sampler = setTimeout(
      () => {
        this.#meter.takeSample();
        this.#sampleEachSecond(startedAt);
        this.#host.onReport();
      },
      Math.max(0, dueAt - performance.now()),
    );
  }

  #failAfter(ms: number, problem: string): void {
    clearTimeout(this.#deadline);
    this.#deadline = setTimeout(() => this.fail(problem), ms);
  }

  #end(state: RunState, problem: string | null = null): void {
    if (isOver(this.#state)) return;
    if (this.#state === 'running') this.#meter.takeSample();
    this.#state = state;
    this.#problem = problem;
    clearTimeout(this.#deadline);
    clearTimeout(this.#sampler);
    this.#ending.abort();
    this.closed = this.#target?.close() ?? this.closed;
    this.#host.onEnd(this.report);
  }
}
