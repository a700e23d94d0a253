import cluster from 'node:cluster';
import type { Health } from '../../protocol/edge.ts';
import type { MillraceError } from '../../protocol/errors.ts';
import { parseConfig, type Config } from '../config/config.ts';
import type { Upstream } from '../config/upstream.ts';
import { loadAddon } from '../core/choice.ts';
import type { HttpBudget } from '../http/http-budget.ts';
import type { Reply } from '../http/request.ts';
import type { Readiness } from '../http/route.ts';
import type { Node } from '../node/node.ts';
import { Server, type WorkerHooks } from '../server.ts';
import type { MetricFamily } from '../stats/metrics.ts';
import { Channel } from './channel.ts';
import { LinkServer, relayBackup } from './links.ts';
import { FIRST_WORKER, type PrimaryRequests, type WorkerRequests } from './requests.ts';

/** Only logs show it: the primary makes the connection. */
const LINK_URL = `ws://worker-${FIRST_WORKER}`;

/** One of the processes of `millrace start --workers`: what its server has to do with the primary and the others. */
export class Worker implements WorkerHooks {
  isReplacement = false;
  /** Resolves when the primary wants the server closed. */
  readonly stopRequested: Promise<void>;
  readonly #number = Number(process.env['MILLRACE_WORKER']);
  readonly #primary: Channel<PrimaryRequests>;
  /** Whether this is an edge of the first worker. */
  #isLinked = false;
  #node: Node | undefined;
  #links: LinkServer | undefined;

  constructor() {
    let stop!: () => void;
    this.stopRequested = new Promise((resolve) => (stop = resolve));
    const handlers: WorkerRequests = {
      accept: (socket) => {
        if (this.#links) return this.#links.accept(socket);
        socket.destroy();
        throw new Error('The worker with the data is being replaced');
      },
      health: (): Health | undefined => this.#node?.health(),
      metrics: () => this.#node?.metrics.collect().then((families) => this.#withoutLinks(families)),
      stop,
    };
    this.#primary = new Channel(cluster.worker!, handlers);
  }

  /** Makes this worker's server from the options that all workers share. */
  async createServer(options: unknown): Promise<Server> {
    // Node ends a worker whose primary has gone, but only if its event loop still turns.
    loadAddon()?.endWithParent();
    const config = parseConfig(options);
    const isLinked = (this.#isLinked = this.#number !== FIRST_WORKER && !config.redis && !config.upstream);
    const reloadsTls = config.tls?.read !== undefined;
    const joining = { host: config.host, port: config.port, logLevel: config.log.level, isLinked, reloadsTls };
    const { port, salt, isReplacement } = await this.#primary.ask('join', joining);
    this.isReplacement = isReplacement;
    return new Server({ ...config, port, salt, ...(isLinked && this.#asEdge()) }, this);
  }

  onListening(url: string): Promise<void> {
    return this.#primary.ask('serving', url);
  }

  /** Leaves it to the primary to tell the user, so that a reason which all workers share is given once. */
  onFailure({ message }: MillraceError): Promise<void> {
    return this.#primary.ask('failed', message);
  }

  onStarted(node: Node, budget: HttpBudget): Promise<void> {
    this.#node = node;
    if (this.#number === FIRST_WORKER) this.#links = new LinkServer(node, budget);
    return this.#primary.ask('started');
  }

  beforeDrain(): Promise<boolean> {
    return this.#primary.ask('leaving');
  }

  async afterDrain(): Promise<void> {
    await this.#primary.ask('drained');
    this.#node = this.#links = undefined;
  }

  readiness(): Promise<Readiness> {
    return this.#primary.ask('readiness');
  }

  metrics(): Promise<MetricFamily[]> {
    return this.#primary.ask('metrics');
  }

  backup(): Promise<Reply> | undefined {
    return this.#isLinked ? this.#primary.ask('link').then(relayBackup) : undefined;
  }

  #asEdge(): Partial<Config> {
    const defaults = parseConfig({ upstream: { url: LINK_URL } }).upstream!;
    const upstream: Upstream = { ...defaults, connect: () => this.#primary.ask('link') };
    return { data: false, upstream };
  }

  /** Seen from outside, the workers of a data folder are one standalone node. */
  #withoutLinks(families: MetricFamily[]): MetricFamily[] {
    return families.flatMap((family) => {
      const { name, values } = family;
      if (name === 'millrace_connections' && this.#links) {
        return { ...family, values: [{ labels: {}, value: values[0]!.value - this.#links.count }] };
      }
      if (!this.#isLinked) return family;
      if (name === 'millrace_info') return { ...family, values: [{ labels: { role: 'standalone' }, value: 1 }] };
      // The worker with the data counts the transactions of its edges too.
      return name === 'millrace_transactions_total' ? [] : family;
    });
  }
}
