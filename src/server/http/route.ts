import type { Health } from '../../protocol/edge.ts';
import { MillraceError } from '../../protocol/errors.ts';
import type { Config } from '../config/config.ts';
import type { Node } from '../node/node.ts';
import type { MetricFamily } from '../stats/metrics.ts';
import type { Log } from '../support/log.ts';
import type { HttpBudget } from './http-budget.ts';
import type { HttpRequest, Reply } from './request.ts';

/** What the routes of one server share. */
export interface RouteContext {
  readonly config: Config;
  readonly log: Log;
  readonly budget: HttpBudget;
  /** Set while the node takes new connections. */
  readonly node: Node | undefined;
  readonly isClosing: boolean;
  /** Set if the node is one of the workers of `millrace start --workers`. */
  readonly workers: WorkerGroup | undefined;
}

export type Readiness =
  | { readonly status: 'starting' | 'draining' }
  | (Health & { readonly status: 'ready'; readonly workers?: { readonly ready: number; readonly total: number } });

/** The workers behind one port. A request reaches any one of them, so some routes have to answer for all. */
export interface WorkerGroup {
  readiness(): Promise<Readiness>;
  metrics(): Promise<MetricFamily[]>;
  /** Gives nothing unless another worker has the data. */
  backup(): Promise<Reply> | undefined;
}

/**
 * `rest` is the path after the route's prefix, still percent-encoded. A `MillraceError` that is thrown is the reply.
 */
export type RouteHandler = (request: HttpRequest, context: RouteContext, rest: string) => Reply | Promise<Reply>;

/** The handlers of one path, by method. `GET` answers `HEAD` too. */
export type Route = Readonly<Partial<Record<'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE' | 'OPTIONS', RouteHandler>>>;

export function runningNode({ node }: RouteContext): Node {
  if (node) return node;
  throw new MillraceError('UNAVAILABLE', 'The node is starting or shutting down');
}
