import type { AdminFunction, AuthOptions } from './auth.ts';
import type { Limits } from './limits.ts';
import type { Rule } from './rules.ts';
import type { TlsOptions } from './tls.ts';
import type { TopicOptions } from './topics.ts';
import type { UpstreamOptions } from './upstream.ts';

export const LOG_LEVELS = ['trace', 'debug', 'info', 'warn', 'error', 'fatal', 'silent'] as const;

export interface LogOptions {
  /** Default: `'info'`. */
  readonly level?: (typeof LOG_LEVELS)[number];
  /** Takes the JSON lines instead of standard error. */
  readonly stream?: { write(line: string): void };
}

/** What `createServer` takes, and what `millrace.config.mjs` exports. Durations are milliseconds. */
export interface ServerOptions {
  /** Default: `'127.0.0.1'`. */
  readonly host?: string;
  /** 0 picks a free one. Default: 6020. */
  readonly port?: number;
  /** Makes the port speak TLS, so that its URL is `wss://`. A function is called now, and again by `reloadTls`. */
  readonly tls?: TlsOptions | (() => TlsOptions);
  /** The folder of the embedded store, or `false` to keep everything in memory. Default: `'./data'`. */
  readonly data?: string | false;
  /** Makes this a node of a cluster, which stores in Redis and not in `data`: a URL, or options for ioredis. */
  readonly redis?: string | object;
  /** What keys and channels in Redis start with. Nodes with the same prefix are one cluster. Default: `'millrace'`. */
  readonly prefix?: string;
  /** Makes this an edge, which stores nothing and serves its clients from an origin. */
  readonly upstream?: UpstreamOptions;
  /** How clients log in. Without it, each is an anonymous user. */
  readonly auth?: AuthOptions;
  /** Which users are admins. Default: none, on a node with `auth`. */
  readonly admin?: AdminFunction;
  /** Who may do what. The first rule that matches a name decides. Without this option, anything is allowed. */
  readonly rules?: readonly Rule[];
  /** Lets a node without `auth` serve more than the loopback interface. */
  readonly allowAnonymous?: boolean;
  /** Further origins whose pages may connect, such as `'https://app.example.com'`, or `'*'` for any. */
  readonly origins?: readonly string[];
  /**
   * The proxies whose `X-Forwarded-For` is believed: addresses, subnets, `'loopback'`, `'linklocal'` or
   * `'uniquelocal'`; or how many stand in front of the node. Default: none.
   */
  readonly trustProxy?: string | readonly string[] | number;
  /** How long output may wait for more to share its write. 0 writes at the end of every loop turn. Default: 1. */
  readonly batchMs?: number;
  /** Compresses batches of `threshold` bytes or more (1024), for clients that can take it. Default: `false`. */
  readonly compression?: boolean | { readonly threshold?: number };
  /** Default: 25,000. */
  readonly heartbeatMs?: number;
  readonly limits?: Partial<Limits>;
  /** Settings by name. The first entry that matches decides. */
  readonly topics?: readonly TopicOptions[];
  readonly log?: LogOptions;
}
