import { rmSync, writeFileSync } from 'node:fs';
import type { SystemUnderTest, RunningServer, ServerSetup } from '../servers/system-under-test.ts';
import { built, Child } from './child.ts';
import { readUsage } from './usage.ts';
import { supervise, type TimeLimits } from './watchdog.ts';

/** The clients and topics of a load. Events are assigned round-robin to the publishers, and to the topics. */
interface Audience {
  readonly subscribers: number;
  readonly publishers: number;
  readonly topics: number;
  /** A topic's name is this prefix and six letters. */
  readonly prefix: string;
  /** Connections log in with these tokens, round-robin. */
  readonly tokens?: readonly string[];
  /** Connects over `wss://`. */
  readonly tls?: boolean;
  /** How long the server may take to admit the clients, if not the usual time limit. */
  readonly connectLimitMs?: number;
}

export interface EventPlan extends Audience {
  /** 'exact' for every topic by name, 'own' for one topic each (with a number of publishers that divides those of topics and of a round's events), or a selector that matches every topic. */
  readonly subscribe: string;
  /** At least 8. */
  readonly payloadBytes: number;
}

/** The topics are records, none of which exists yet, and an event is a whole-value write that changes one price. */
export interface RecordPlan extends Audience {
  /** How many records each subscriber opens, drawn at random. */
  readonly recordsEach: number;
  /** Sends the same values as plain events, to subscribers of the same names. Only for Millrace. */
  readonly asEvents?: boolean;
  /**
   * Instead of quotes, the record is a list of `items` rows or an object with `items` keys. It is written whole once.
   * Each later write patches one field, and waits until the one reader has the write before.
   */
  readonly shape?: 'rows' | 'keys';
  readonly items?: number;
}

export type Plan = EventPlan | RecordPlan;

/** The measurements of one round. All counts are of deliveries, except `dropped`. */
export interface Round {
  /** From the first send to the last delivery. */
  readonly ms: number;
  readonly cpuMs: number;
  readonly loadCpuMs: number;
  readonly deliveries: number;
  readonly lost: number;
  readonly doubled: number;
  readonly reordered: number;
  /** Connections that the server has closed so far. */
  readonly dropped: number;
  /** The bytes that the subscribers read, framing included. Client libraries do not report it. */
  readonly bytes?: number;
  /** The size that the delivered records would have had as whole values, and how much of it deltas saved. */
  readonly valueBytes?: number;
  readonly savedBytes?: number;
  readonly p50Ms: number;
  readonly p99Ms: number;
  readonly maxMs: number;
}

/** The C++ load generator (probes/load), connected to one server. */
export class Load {
  readonly #child: Child;
  readonly #pids: readonly number[];

  private constructor(child: Child, pids: readonly number[]) {
    this.#child = child;
    this.#pids = pids;
  }

  /** Resolves once every client has logged in and subscribed. */
  static async connect(
    dialect: string,
    server: RunningServer,
    { tokens, connectLimitMs, ...plan }: Plan,
  ): Promise<Load> {
    const { port, pids, subscriberPorts = [port], publisherPorts = [port] } = server;
    const tokenFile = built(`tokens-${port}.txt`);
    if (tokens) writeFileSync(tokenFile, tokens.join('\n'));
    const settings = Object.entries({
      dialect: 'recordsEach' in plan ? `${dialect}-${plan.asEvents ? 'quote-events' : 'records'}` : dialect,
      subscriberPorts,
      publisherPorts,
      ...plan,
      ...(tokens && { tokenFile }),
    });
    const load = new Load(new Child('load', [built('bin/load'), ...settings.map((pair) => pair.join('='))]), pids);
    try {
      const { connected } = await load.#answer<{ connected: number }>({ limitMs: connectLimitMs });
      if (connected < plan.subscribers + plan.publishers) throw new Error(`only ${connected} clients were admitted`);
      return load;
    } catch (error) {
      await load.stop();
      throw error;
    } finally {
      rmSync(tokenFile, { force: true });
    }
  }

  /** Publishes `events`, all at once or at a steady rate, and waits until every subscriber has them all. */
  async round(
    events: number,
    { perSecond = 0, limitMs }: { perSecond?: number; limitMs?: number } = {},
  ): Promise<Round> {
    const before = readUsage(this.#pids);
    this.#child.writeLine(`round ${events} ${perSecond}`);
    const sendingMs = perSecond && (1000 * events) / perSecond;
    const report = await this.#answer<Omit<Round, 'cpuMs'>>({ sendingMs, limitMs });
    if (report.dropped > 0 && this.#child.errors) console.error(this.#child.errors);
    return { ...report, cpuMs: readUsage(this.#pids).cpuMs - before.cpuMs };
  }

  /** How many connections the server has closed. */
  async dropped(): Promise<number> {
    this.#child.writeLine('status');
    return (await this.#answer<{ dropped: number }>()).dropped;
  }

  stop(): Promise<void> {
    return this.#child.stop();
  }

  async #answer<T>(limits?: TimeLimits): Promise<T> {
    const line = await supervise(this.#child.readLine(), this.#pids, () => this.#child.writeLine(''), limits);
    return JSON.parse(line) as T;
  }
}

/** Runs `measure` on a fresh server with the plan's clients connected, and stops both afterwards. */
export async function underLoad<T, Server extends RunningServer>(
  system: SystemUnderTest<Server>,
  { setup, ...plan }: Plan & { readonly setup?: ServerSetup },
  measure: (load: Load, server: Server) => Promise<T>,
): Promise<T> {
  const server = await system.start(plan.tls ? { ...setup, tls: true } : setup);
  let load: Load | undefined;
  try {
    load = await Load.connect(system.dialect, server, plan);
    return await measure(load, server);
  } finally {
    await Promise.all([server.stop(), load?.stop()]);
  }
}
