import type { SystemUnderTest, Install } from '../servers/system-under-test.ts';

/** What a workload measured on one server. A workload may add metrics of its own, and name them in its `columns`. */
export interface Metrics {
  readonly ms: number;
  /** The server's CPU time, over all its threads and processes. */
  readonly cpuMs: number;
  readonly lost: number;
  /** Whether the load filled its core, so that the server may be faster than it looks. */
  readonly loadBound?: boolean;
  readonly [metric: string]: number | boolean | undefined;
}

/** One invocation of `npm run bench`. */
export interface Run {
  /** In ISO 8601. */
  readonly began: string;
  readonly command: string;
  readonly machine: string;
  /** Set by `--quick` and `--profile`, whose figures are neither guarded nor published. */
  readonly isRough?: boolean;
}

/** One line of `--json`. Only 'ok' and 'failed' can have metrics. */
export interface Result {
  readonly workload: string;
  readonly server: string;
  readonly version?: string | undefined;
  readonly status: 'ok' | 'failed' | 'too-slow' | 'skipped' | 'unavailable';
  readonly note?: string | undefined;
  readonly metrics?: Metrics;
  readonly run?: Run | undefined;
}

/** A limit on one of Millrace's metrics, or on its ratio to another server's in the same run. */
export interface Target {
  readonly metric: string;
  /** The variant of Millrace that is meant, such as 'millrace-uws'. */
  readonly of?: string;
  /** Makes the value a ratio: Millrace's metric over this server's. */
  readonly over?: string;
  /** Makes the value a ratio: this server's metric over Millrace's. */
  readonly under?: string;
  readonly atLeast?: number;
  readonly atMost?: number;
  /** The share of its limit by which a run may miss it once it is a guard, if not the usual one (see guards.ts). */
  readonly noise?: number;
}

/** The target that `metric` is at most 5% worse than in the last release. */
export function noWorseThanReleased(metric: string, better: 'more' | 'less'): Target {
  return { metric, over: 'released', ...(better === 'more' ? { atLeast: 0.95 } : { atMost: 1.05 }) };
}

export interface Conditions {
  readonly quick: boolean;
  /** `--duration`, for a workload that holds a rate for a time. */
  readonly seconds?: number | undefined;
  /** Shows a step of a long measurement. */
  readonly progress: (text: string) => void;
}

export interface Workload {
  readonly name: string;
  /** The workloads of a family are published together. By default it is the first word of the name. */
  readonly family?: string;
  readonly summary: string;
  /** The table's metrics, and their headings. */
  readonly columns: Readonly<Record<string, string>>;
  readonly targets: readonly Target[];
  /** The name of the next smaller size of this workload. A server that was too slow for that size skips this one. */
  readonly smaller?: string | undefined;
  /** The time limit that it gives its rounds, if not the usual one. */
  readonly limitMs?: number;
  /** Whether `--quick` leaves out the peers, unless they are asked for by name. */
  readonly slowOnPeers?: boolean;
  /** Whether `--quick` leaves it out altogether. */
  readonly isLong?: boolean;
  /** The only servers that the workload is for, if not all. 'millrace' includes 'released'. */
  readonly servers?: readonly string[];
  /** The configurations of a server that are measured instead of it, each under a name of its own. */
  variantsOf?(system: SystemUnderTest): SystemUnderTest[];
  /** Why a server cannot take part, if it cannot. */
  excludes?(system: SystemUnderTest): string | undefined;
  /** Installs what the workload needs. Rejects with the reason if that is unavailable on this machine. */
  prepare?(install: Install): Promise<void>;
  /** Starts the server and the load, and stops both. Throws `TooSlow` past the time limit. */
  measure(system: SystemUnderTest, conditions: Conditions): Promise<Metrics>;
}
