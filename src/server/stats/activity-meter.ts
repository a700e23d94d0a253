import { highest, howFarBehind, RANKED, type NodeActivity, type Rates } from '../../protocol/activity.ts';
import type { Connection } from '../connection/connection.ts';
import type { NodeParts } from '../connection/node-parts.ts';
import { NameCounter } from './name-counter.ts';
import type { NodeMonitor } from './node-monitor.ts';

/** More than a ranking shows, since a name may lead the cluster without leading on every node. */
const REPORTED_NAMES = 2 * RANKED;

interface Sent {
  readonly messages: number;
  readonly bytes: number;
}

/** Finds a node's busiest names and connections. Names are counted only while one of these is open. */
export class ActivityMeter {
  readonly #parts: NodeParts;
  readonly #monitor: NodeMonitor;
  readonly #names: NameCounter;
  /** Each connection's totals at `#takenAt`. */
  readonly #totals = new WeakMap<Connection, Sent>();
  #takenAt = performance.now();

  constructor(parts: NodeParts, monitor: NodeMonitor) {
    this.#parts = parts;
    this.#monitor = monitor;
    const names = (this.#names = new NameCounter(parts.config.limits.nameBytes));
    parts.dispatcher.onMessage = (message) => names.count(message);
    this.#takeSenders();
  }

  /** The activity since the last call. Takes time in proportion to the connections. */
  take(): NodeActivity {
    const monitor = this.#monitor;
    const seconds = (performance.now() - this.#takenAt) / 1000;
    this.#takenAt = performance.now();
    const ratesOf = ({ messages = 0, bytes = 0 }: Partial<Sent> = {}): Rates => ({
      messagesPerSecond: messages / seconds,
      bytesPerSecond: bytes / seconds,
    });

    const senders = this.#takeSenders();
    const leaders = new Set([
      ...busiest([...senders.values()], RANKED).map(({ connection }) => connection),
      ...highest(this.#parts.connections, RANKED, (each) =>
        each.isLoggedIn ? howFarBehind(each.lagMs, monitor.unsentBytesOf(each)) : 0,
      ),
    ]);
    const names = busiest(this.#names.take(), REPORTED_NAMES);
    return {
      names: names.map((count) => ({ name: count.name, kind: count.kind, ...ratesOf(count) })),
      connections: Array.from(leaders, (each) => ({ ...monitor.describe(each), ...ratesOf(senders.get(each)) })),
    };
  }

  close(): void {
    this.#parts.dispatcher.onMessage = undefined;
  }

  /** What each client has sent since the last call. An edge is left out, since it reports its own clients. */
  #takeSenders(): Map<Connection, Sent & { readonly connection: Connection }> {
    const senders = new Map<Connection, Sent & { readonly connection: Connection }>();
    for (const connection of this.#parts.connections) {
      const { messagesIn, bytesIn, isLoggedIn } = connection;
      const { messages = 0, bytes = 0 } = this.#totals.get(connection) ?? {};
      if (!isLoggedIn || messagesIn === messages || this.#monitor.typeOf(connection) === 'edge') continue;
      this.#totals.set(connection, { messages: messagesIn, bytes: bytesIn });
      senders.set(connection, { connection, messages: messagesIn - messages, bytes: bytesIn - bytes });
    }
    return senders;
  }
}

/** The `count` leaders by messages, and those by bytes. */
function busiest<Item extends Sent>(items: readonly Item[], count: number): Item[] {
  const byMessages = highest(items, count, ({ messages }) => messages);
  return [...new Set([...byMessages, ...highest(items, count, ({ bytes }) => bytes)])];
}
