import type { Client } from '../../src/client/index.ts';
import { UNUSED_ADMIN_NAME } from '../../src/protocol/edge.ts';
import type { Cluster } from './cluster.ts';
import { Model } from './model.ts';

const CHECK_MS = 1000;
/** A read counts as unanswered after this many checks. Unlike a time, a count ignores a pause of the page itself. */
const PATIENCE = 3;

/**
 * Checks each second that the page can read records through its node, and finds out why when it cannot. Other models
 * measure a probe's silence in these checks, so that they never blame a probe for an outage of the node or the page.
 */
export class Link extends Model {
  /** Called after each read that was answered. `wasDown` says that the link has been down since the one before. */
  onCheck: (wasDown: boolean) => void = () => {};
  readonly #client: Client;
  readonly #cluster: Cluster;
  readonly #timer = setInterval(() => this.#tick(), CHECK_MS);
  /** For how many ticks the pending read has waited. */
  #waited: number | undefined;
  /** Counts the reads, so that one from an earlier connection is ignored. */
  #latestRead = 0;
  #wasDown = false;
  #outage: string | undefined;

  constructor(client: Client, cluster: Cluster) {
    super();
    this.#client = client;
    this.#cluster = cluster;
    client.on('status', (status) => {
      this.#wasDown ||= status === 'reconnecting';
      this.#waited = this.#outage = undefined;
      this.#latestRead++;
      this.changed();
    });
  }

  /** Why the page is out of date, if it is. */
  get problem(): string | undefined {
    if (this.#client.status === 'reconnecting') return 'The connection to the node is lost';
    return this.#client.status === 'open' ? this.#outage : undefined;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #tick(): void {
    if (this.#client.status !== 'open') return;
    if (this.#waited === undefined) return void this.#read();
    if (++this.#waited >= PATIENCE || this.#cluster.roll.status !== 'live')
      void this.#diagnose(this.#waited >= PATIENCE);
  }

  async #read(): Promise<void> {
    const number = ++this.#latestRead;
    this.#waited = 0;
    const isAnswered = await this.#client.records.get(UNUSED_ADMIN_NAME).then(
      () => true,
      () => false,
    );
    if (number !== this.#latestRead) return;
    this.#waited = undefined;
    if (!isAnswered) return this.#diagnose(true);
    const wasDown = this.#wasDown;
    this.#wasDown = false;
    this.#setOutage(undefined);
    this.onCheck(wasDown);
  }

  /** Asks the node over HTTP what is wrong. If it reports nothing, its store is blamed only once the read `hasFailed`. */
  async #diagnose(hasFailed: boolean): Promise<void> {
    this.#wasDown = true;
    const readiness = await fetch('readyz', { signal: AbortSignal.timeout(CHECK_MS * PATIENCE) })
      .then((response) => response.json() as Promise<{ bus?: string }>)
      .catch(() => undefined);
    // A read has been answered meanwhile.
    if (!this.#wasDown || this.#client.status !== 'open') return;
    if (readiness?.bus === 'lost') this.#setOutage(`The node has lost ${this.#bus}`);
    else if (!readiness) this.#setOutage('The node does not answer');
    else if (hasFailed) this.#setOutage('The node is running, but its store does not answer');
  }

  /** What the node has lost. The page is not told its node's role, so it goes by the roles of all nodes that it sees. */
  get #bus(): string {
    const { reports, nodes } = this.#cluster;
    const roles = reports.length > 0 ? reports.map(({ role }) => role) : nodes.map(({ profile }) => profile.role);
    if (roles.length > 0 && !roles.includes('cluster')) return 'its origin';
    return roles.length > 0 && !roles.includes('edge') ? 'Redis' : 'Redis or, if it is an edge, its origin';
  }

  #setOutage(outage: string | undefined): void {
    if (outage === this.#outage) return;
    this.#outage = outage;
    this.changed();
  }
}
