import cluster, { type Worker as ClusterWorker } from 'node:cluster';
import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import type { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { MillraceError } from '../../protocol/errors.ts';
import { backoffMs } from '../../session/timers.ts';
import type { Readiness } from '../http/route.ts';
import type { MetricFamily } from '../stats/metrics.ts';
import { createLog, type Log } from '../support/log.ts';
import { withinTime } from '../support/timers.ts';
import { Channel } from './channel.ts';
import { MetricTotals } from './metric-totals.ts';
import { FIRST_WORKER, type Assignment, type Joining, type PrimaryRequests, type WorkerRequests } from './requests.ts';
import { freePort, socketPair } from './sockets.ts';

/** The wait before a worker is replaced starts at the first, and doubles with each early death up to the second. */
const BACKOFF_MS = [100, 10_000] as const;
/** A worker that has served for this long did not die early. */
const STABLE_MS = 10_000;
/** Half of the second that Kubernetes gives a probe. */
const HEALTH_MS = 500;
const METRICS_MS = 2000;
/** A worker that is silent for this many checks is stuck. No liveness probe would tell, since the others answer those. */
const MAX_SILENT_CHECKS = 30;
const CHECK_MS = 1000;

/** One process. Its replacement has the same number. */
interface Worker {
  readonly number: number;
  readonly child: ClusterWorker;
  readonly channel: Channel<WorkerRequests>;
  /** How many of its predecessors in a row died early. */
  readonly earlyDeaths: number;
  state: 'loading' | 'joined' | 'started' | 'serving' | 'leaving';
  /** Unset until it has read its options. */
  joining?: Joining;
  /** Whether a SIGHUP has come that it has not been sent. */
  isReloadDue: boolean;
  servingSince: number;
  silentChecks: number;
  /** Why it could not start. */
  failure?: string;
}

/**
 * The process that `millrace start --workers` runs in. It has no node. It starts the workers, replaces those that die,
 * connects them to each other, and collects their health and metrics. Node's `cluster` module holds the port here and
 * hands each connection to a worker, and makes a worker exit when this process has gone.
 */
export class Primary {
  readonly #count: number;
  readonly #workers = new Map<number, Worker>();
  readonly #changes = new EventEmitter().setMaxListeners(0);
  readonly #totals = new MetricTotals();
  readonly #salt = randomUUID();
  #status: Readiness['status'] = 'starting';
  #log: Log | undefined;
  #port: Promise<number> | undefined;
  #url = '';
  /** The first reason for which the start or the shutdown failed. */
  #failure: string | undefined;
  #replacements = 0;
  #readiness: Promise<Readiness> | undefined;

  /** Each worker runs the module at `exec` with `args`, and finds its number in `MILLRACE_WORKER`. */
  constructor(count: number, exec: string, args: string[]) {
    if (!cluster.isPrimary) {
      throw new MillraceError('INVALID_OPTION', "--workers cannot be used in a process manager's cluster mode");
    }
    this.#count = count;
    // Where the system chooses, as is the default on Windows, a few workers get most of the connections.
    cluster.schedulingPolicy = cluster.SCHED_RR;
    cluster.setupPrimary({ exec, args, serialization: 'advanced', windowsHide: true });
  }

  /**
   * Calls `onListening` once all workers accept connections, and resolves when they have ended after `stop`. If one
   * cannot start, it stops the others and rejects with the reason.
   */
  async run(onListening: (url: string) => void): Promise<void> {
    const watchdog = setInterval(() => this.#killStuckWorkers(), CHECK_MS);
    // The first goes alone, so that a mistake in the options is met once, and a store is migrated by one.
    this.#fork(FIRST_WORKER, 0);
    if (await this.#untilOrStopped(() => this.#hasStarted(FIRST_WORKER))) {
      for (let number = FIRST_WORKER + 1; number <= this.#count; number++) this.#fork(number, 0);
    }
    if (await this.#untilOrStopped(() => this.#serving.length === this.#count)) {
      this.#status = 'ready';
      onListening(this.#url);
    }
    await this.#until(() => this.#isStopping && this.#workers.size === 0);
    clearInterval(watchdog);
    if (this.#failure) throw new MillraceError('UNAVAILABLE', this.#failure);
  }

  /** Drains all workers at the same time. */
  stop(): void {
    if (this.#isStopping) return;
    this.#status = 'draining';
    for (const { state, child, channel } of this.#workers.values()) {
      // One that is still loading has opened nothing, and may not be reading requests yet.
      if (state === 'loading') child.process.kill('SIGKILL');
      else channel.ask('stop').catch(ignoreEnded);
    }
    this.#changes.emit('change');
  }

  get #isStopping(): boolean {
    return this.#status === 'draining';
  }

  get #serving(): Worker[] {
    return [...this.#workers.values()].filter(({ state }) => state === 'serving');
  }

  #hasStarted(number: number): boolean {
    const state = this.#workers.get(number)?.state;
    return state === 'started' || state === 'serving';
  }

  #fork(number: number, earlyDeaths: number): void {
    const child = cluster.fork({ MILLRACE_WORKER: number });
    const enter = (state: Worker['state']): void => {
      worker.state = state;
      this.#changes.emit('change');
    };
    const handlers: PrimaryRequests = {
      join: (joining) => {
        worker.joining = joining;
        enter('joined');
        return this.#assign(joining);
      },
      failed: (message) => void (worker.failure = message),
      started: async () => {
        enter('started');
        const haveAll = () =>
          this.#workers.size === this.#count && [...this.#workers.keys()].every((each) => this.#hasStarted(each));
        await this.#until(() => this.#status !== 'starting' || haveAll());
      },
      serving: (url) => {
        this.#url = url;
        worker.servingSince = performance.now();
        enter('serving');
        passOnReload(worker);
      },
      link: () => this.#link(),
      // Anybody may ask, so requests that overlap share one round of questions.
      readiness: () => (this.#readiness ??= this.#askReadiness().finally(() => (this.#readiness = undefined))),
      metrics: () => this.#askMetrics(),
      leaving: async () => {
        enter('leaving');
        // Ctrl-C signals every process. This one may learn of its own signal only in the poll after the one that brought
        // this request, and a single wait would end before that.
        await nextTurn();
        await nextTurn();
        return !this.#isStopping;
      },
      drained: async () => {
        if (number !== FIRST_WORKER || !this.#isStopping) return;
        await this.#until(() => ![...this.#workers.values()].some(({ joining }) => joining?.isLinked));
      },
    };
    const worker: Worker = {
      number,
      child,
      channel: new Channel(child, handlers),
      earlyDeaths,
      state: 'loading',
      isReloadDue: false,
      servingSince: Infinity,
      silentChecks: 0,
    };
    this.#workers.set(number, worker);
    child.on('error', ({ message }) => {
      // Any other error is of a message to a worker that has just died.
      if (child.process.pid === undefined) worker.failure = `Worker ${number} could not be started: ${message}`;
    });
    // Unlike 'exit', this also comes if there never was a process, and only after the worker's last message.
    child.process.on('close', (code, signal) => this.#onEnded(worker, signal ?? code));
  }

  async #assign({ host, port, logLevel, isLinked, reloadsTls }: Joining): Promise<Assignment> {
    // Windows cannot send SIGHUP to a worker, and raises it only when the console closes.
    if (reloadsTls && process.platform !== 'win32') process.off('SIGHUP', this.#reload).on('SIGHUP', this.#reload);
    this.#log ??= createLog({ level: logLevel });
    if (isLinked) await this.#untilOrStopped(() => this.#hasStarted(FIRST_WORKER));
    return {
      port: await (this.#port ??= port === 0 ? freePort(host) : Promise.resolve(port)),
      salt: this.#salt,
      isReplacement: this.#status === 'ready',
    };
  }

  readonly #reload = (): void => {
    for (const worker of this.#workers.values()) {
      worker.isReloadDue = true;
      passOnReload(worker);
    }
  };

  #onEnded(worker: Worker, exit: string | number | null): void {
    const { number, failure, servingSince } = worker;
    const reason = failure ?? `Worker ${number} ended with ${typeof exit === 'string' ? exit : `exit code ${exit}`}`;
    this.#workers.delete(number);
    this.#totals.onEnded(number);
    if (this.#status === 'ready') {
      const earlyDeaths = performance.now() - servingSince > STABLE_MS ? 0 : worker.earlyDeaths;
      const waitMs = Math.round(backoffMs(earlyDeaths, ...BACKOFF_MS));
      const fields = { worker: number, workerPid: worker.child.process.pid, reason, waitMs };
      this.#log![exit === 0 ? 'info' : 'error'](fields, 'A worker has ended, and will be replaced');
      setTimeout(() => this.#replace(number, earlyDeaths + 1), waitMs).unref();
    } else {
      if (!this.#isStopping || (exit !== 0 && servingSince < Infinity)) this.#failure ??= reason;
      this.stop();
    }
    this.#changes.emit('change');
  }

  #replace(number: number, earlyDeaths: number): void {
    if (this.#isStopping) return;
    this.#replacements++;
    this.#fork(number, earlyDeaths);
  }

  /** Counts checks instead of time, so that a machine that was suspended loses no worker. */
  #killStuckWorkers(): void {
    for (const worker of this.#workers.values()) {
      // Opening or migrating a store may take any time.
      if (worker.servingSince === Infinity) continue;
      if (worker.silentChecks++ === 0) worker.channel.ask('health').then(() => (worker.silentChecks = 0), ignoreEnded);
      if (worker.silentChecks <= MAX_SILENT_CHECKS) continue;
      worker.failure = `Worker ${worker.number} was killed, since it gave no answer for ${MAX_SILENT_CHECKS} s`;
      worker.child.process.kill('SIGKILL');
    }
  }

  /** Only this process can hand out such a connection, so it needs no credential. */
  async #link(): Promise<Socket> {
    const [near, far] = await socketPair();
    try {
      const first = this.#workers.get(FIRST_WORKER);
      if (!first || first.state === 'loading') throw new Error('The worker with the data is being replaced');
      await first.channel.ask('accept', far);
      return near;
    } catch (error) {
      near.destroy();
      far.destroy();
      throw error;
    }
  }

  async #askReadiness(): Promise<Readiness> {
    const healths = [...(await this.#askServing((channel) => channel.ask('health'), HEALTH_MS)).values()];
    if (this.#status !== 'ready') return { status: this.#status };
    return {
      status: 'ready',
      isBusUp: healths.every(({ isBusUp }) => isBusUp),
      isStoreWritable: healths.every(({ isStoreWritable }) => isStoreWritable),
      workers: { ready: healths.length, total: this.#count },
    };
  }

  async #askMetrics(): Promise<MetricFamily[]> {
    const reports = await this.#askServing((channel) => channel.ask('metrics'), METRICS_MS);
    const family = (type: MetricFamily['type'], name: string, help: string, value: number): MetricFamily => {
      return { type, name, help, values: [{ value, labels: {} }] };
    };
    return [
      ...this.#totals.total(reports),
      family('gauge', 'millrace_workers', 'Workers that there should be.', this.#count),
      family('gauge', 'millrace_workers_ready', 'Workers that serve, and answered this scrape.', reports.size),
      family('counter', 'millrace_worker_restarts_total', 'Workers started to replace another.', this.#replacements),
    ];
  }

  /** By number, the answers that came within `ms` from workers that are still running. */
  async #askServing<Answer>(
    ask: (channel: Channel<WorkerRequests>) => Promise<Answer | undefined>,
    ms: number,
  ): Promise<Map<number, Answer>> {
    // One that has left a whole check unanswered is not asked, or the questions would pile up.
    const workers = this.#serving.filter(({ silentChecks }) => silentChecks < 2).sort((a, b) => a.number - b.number);
    const answers = await Promise.all(
      workers.map(({ channel }) => withinTime(ask(channel), ms, 'a worker').catch(() => undefined)),
    );
    return new Map(
      workers.flatMap((worker, index) => {
        const answer = answers[index];
        return answer && this.#workers.get(worker.number) === worker ? [[worker.number, answer] as const] : [];
      }),
    );
  }

  async #until(condition: () => boolean): Promise<void> {
    while (!condition()) await once(this.#changes, 'change');
  }

  /** Resolves with false if `stop` came first. */
  async #untilOrStopped(condition: () => boolean): Promise<boolean> {
    await this.#until(() => this.#isStopping || condition());
    return !this.#isStopping;
  }
}

/**
 * A worker that is still starting may have read the old certificate already. But it may have no listener for SIGHUP yet,
 * and the signal would end it, so it gets that once it serves.
 */
function passOnReload(worker: Worker): void {
  if (!worker.isReloadDue || worker.state !== 'serving' || !worker.joining?.reloadsTls) return;
  worker.isReloadDue = false;
  worker.child.process.kill('SIGHUP');
}

/** A request fails if its worker has ended, which `#onEnded` deals with. */
function ignoreEnded(): void {}
