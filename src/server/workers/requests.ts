// What the primary process and its workers ask of each other, in the order of a worker's life.

import type { Socket } from 'node:net';
import type { Health } from '../../protocol/edge.ts';
import type { Readiness } from '../http/route.ts';
import type { MetricFamily } from '../stats/metrics.ts';

/** Workers are numbered from 1. The first holds the data, unless that is in Redis or at an origin. */
export const FIRST_WORKER = 1;

/** What a worker has read from its options. The primary never runs the config file. */
export interface Joining {
  readonly host: string;
  readonly port: number;
  readonly logLevel: string;
  /** Whether the worker is an edge of the first. */
  readonly isLinked: boolean;
  /** Whether it reads its certificate again on SIGHUP. */
  readonly reloadsTls: boolean;
}

export interface Assignment {
  /** Never 0, so that the port stays the same even if all workers die at once. */
  readonly port: number;
  /** For the ids of anonymous HTTP callers, which must not depend on the worker that they reach. */
  readonly salt: string;
  readonly isReplacement: boolean;
}

export interface PrimaryRequests {
  /** For an edge of the first worker, resolves once that one has started. */
  join(joining: Joining): Promise<Assignment>;
  /** The worker cannot start, and is about to exit. */
  failed(message: string): void;
  /** Resolves when all nodes have started. Otherwise the first would get all the clients that wait after a restart. */
  started(): Promise<void>;
  serving(url: string): void;

  /** A new connection to the first worker. */
  link(): Promise<Socket>;
  readiness(): Promise<Readiness>;
  metrics(): Promise<MetricFamily[]>;

  /** The worker begins to drain. Resolves with whether the others go on serving. */
  leaving(): Promise<boolean>;
  /** Resolves when the worker may close its node: the first has to outlast its edges. */
  drained(): Promise<void>;
}

export interface WorkerRequests {
  /** The other end of another worker's `link`. */
  accept(socket: Socket): void;
  /** These two give nothing unless the worker's node is running. */
  health(): Health | undefined;
  metrics(): Promise<MetricFamily[]> | undefined;
  /** This is a request, not a signal, since Windows has no signal that a process can send and another can catch. */
  stop(): void;
}
