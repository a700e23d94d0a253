import type { Server as HttpServer } from 'node:http';
import type { Schema } from '../client/schema.ts';
import type { Client } from '../client/typed-client.ts';
import type { Ban, ConnectionInfo, Disconnection } from '../protocol/activity.ts';
import { messageOf, MillraceError, quote } from '../protocol/errors.ts';
import { attach } from './attach.ts';
import {
  isPrivate,
  parseAttachOptions,
  parseCloseOptions,
  parseConfig,
  parseTlsOption,
  type Config,
} from './config/config.ts';
import type { ServerOptions } from './config/options.ts';
import type { TlsOptions } from './config/tls.ts';
import type { ConsumerInfo } from './features/changes/consumers.ts';
import { isLoopback } from './http/admission.ts';
import { Endpoint } from './http/endpoint.ts';
import type { HttpBudget } from './http/http-budget.ts';
import { listen } from './http/listen.ts';
import type { WorkerGroup } from './http/route.ts';
import { InProcessClients } from './in-process.ts';
import type { Admin } from './node/admin/admin.ts';
import { startNode, type Node } from './node/node.ts';
import { createLog, type Log } from './support/log.ts';
import { waitAtMost } from './support/timers.ts';
import type { UwsApp } from './uws/uws-api.ts';

const MAX_FLUSH_MS = 1000;

/** Checks `options`, and throws `INVALID_OPTION` if one is wrong. The node starts when it is first used. */
export function createServer(options: ServerOptions = {}): Server {
  return new Server(parseConfig(options));
}

/** What a server does differently as one of the workers of `millrace start --workers`. */
export interface WorkerHooks extends WorkerGroup {
  /** Whether other workers may be serving already. The port is then joined only once the node has started. */
  readonly isReplacement: boolean;
  /** The node takes connections once this resolves. */
  onStarted(node: Node, budget: HttpBudget): Promise<void>;
  /** Resolves with whether other workers go on serving, and so should get all new connections. */
  beforeDrain(): Promise<boolean>;
  /** The node is closed once this resolves. */
  afterDrain(): Promise<void>;
}

/** One Millrace node, with the ports and application servers that it is served from. Made by `createServer`. */
export class Server {
  /** @internal Of the line that names the core. In an application, a start as expected is silent. */
  coreLogLevel: 'debug' | 'info' = 'debug';
  readonly #config: Config;
  readonly #log: Log;
  readonly #endpoint: Endpoint;
  readonly #worker: WorkerHooks | undefined;
  readonly #detachers: (() => void)[] = [];
  readonly #clients = new InProcessClients(() => this.#startForClient());
  #node: Promise<Node> | undefined;
  #listening: ReturnType<typeof listen> | undefined;
  #closing: Promise<void> | undefined;

  constructor(config: Config, worker?: WorkerHooks) {
    this.#config = config;
    this.#worker = worker;
    this.#log = createLog(this.#config.log);
    this.#endpoint = new Endpoint(this.#config, this.#log, worker);
  }

  /** Opens the node's own port. If that fails, the server is closed. */
  async listen(): Promise<{ url: string }> {
    this.#checkOpen();
    try {
      const { url } = await (this.#listening ??= this.#listen());
      return { url };
    } catch (error) {
      await this.close();
      throw error;
    }
  }

  /** Serves the node from an application's own server, leaving its other routes and upgrades alone. */
  async attach(server: HttpServer | UwsApp, options: { readonly path?: string } = {}): Promise<void> {
    this.#checkOpen();
    this.#detachers.push(attach(this.#endpoint, server, parseAttachOptions(options).path));
    await this.#start();
  }

  /**
   * Gives the node's own port a new certificate: `tls`, or else what the function in the option `tls` returns now. Open
   * connections go on. If the certificate cannot be used, this rejects and the old one stays in force.
   */
  async reloadTls(tls?: TlsOptions): Promise<void> {
    this.#checkOpen();
    const secure = (await this.#listening)?.secure;
    if (!secure)
      throw new MillraceError('INVALID_OPTION', 'reloadTls is for a node that listens with the option "tls"');
    const source = tls ?? this.#config.tls?.read;
    if (!source) {
      throw new MillraceError('INVALID_OPTION', 'reloadTls needs { cert, key }, unless the option "tls" is a function');
    }
    try {
      secure.setCertificate(parseTlsOption({ tls: source }).tls);
    } catch (error) {
      this.#log.error('Kept the old TLS certificate. %s', messageOf(error));
      throw error;
    }
  }

  /** A trusted client inside this process. It is closed with the server. */
  client<S extends Schema = never>(): Client<S>;
  client(unused?: { readonly token?: unknown; readonly user?: unknown } | string): unknown {
    this.#checkOpen();
    if (typeof unused === 'string' || unused?.token !== undefined || unused?.user !== undefined) {
      throw new MillraceError('INVALID_OPTION', 'server.client() may do anything: to act as a user, use createClient');
    }
    return this.#clients.open();
  }

  /** Closes all of a user's connections, for good. Unlike `ban`, it does not keep the user from logging in again. */
  disconnect(userId: string): Promise<void> {
    return this.#revoke((admin) => admin.revoke({ type: 'disconnect', userId }));
  }

  /** Runs `auth` and the rules again for all of a user's connections, and ends whatever they no longer allow. */
  reauthorize(userId: string): Promise<void> {
    return this.#revoke((admin) => admin.revoke({ type: 'reauthorize', userId }));
  }

  /** Closes a user's connections for good, and refuses the user's logins on every node, for `forMs` or until `unban`. */
  ban(userId: string, options: { readonly forMs?: number } = {}): Promise<void> {
    return this.#revoke((admin) => admin.ban(userId, options));
  }

  unban(userId: string): Promise<void> {
    return this.#revoke((admin) => admin.unban(userId));
  }

  /** The bans in force, newest first. */
  bans(): Promise<Ban[]> {
    return this.#administer((admin) => admin.bans());
  }

  /** The clients that are logged in on any node or edge, oldest first: all of them, or those of one user. */
  connections(options: { readonly user?: string } = {}): Promise<ConnectionInfo[]> {
    return this.#administer((admin) => admin.connections(options));
  }

  /** Why a user's last few connections ended, on any node or edge, newest first. */
  disconnections(userId: string): Promise<Disconnection[]> {
    return this.#administer((admin) => admin.disconnections(userId));
  }

  /** The consumers of change feeds, with how far each is behind. */
  consumers(): Promise<ConsumerInfo[]> {
    return this.#administer((_admin, { consumers }) => consumers.list());
  }

  /** Forgets a consumer's position, under every selector or only one, and ends its handles. Resolves to whether it existed. */
  removeConsumer(name: string, options: { readonly selector?: string } = {}): Promise<boolean> {
    return this.#administer((_admin, { consumers }) => consumers.remove(name, options));
  }

  /**
   * Stops taking connections, tells clients to reconnect, a few at a time over `drainMs`, and frees everything.
   * Calls in flight can finish during the drain. A second `close` can shorten it.
   */
  async close(options: { readonly drainMs?: number } = {}): Promise<void> {
    const { drainMs } = parseCloseOptions(options);
    this.#closing ??= this.#close(drainMs);
    (await this.#node?.catch(() => undefined))?.drain.limit(drainMs);
    await this.#closing;
  }

  async #listen(): ReturnType<typeof listen> {
    const { host } = this.#config;
    if (isPrivate(this.#config) && !isLoopback(host)) {
      const remedy = 'configure auth, or set allowAnonymous (--allow-anonymous)';
      throw new MillraceError('INVALID_OPTION', `Anyone who reaches ${quote(host)} could do anything: ${remedy}`);
    }
    if (this.#worker?.isReplacement) await this.#start();
    // The port opens first, so that a health check can tell a slow start from a dead process.
    const listening = await listen(this.#endpoint, this.#config, this.#log);
    await this.#start().catch((error: unknown) => {
      listening.http.close().closeAllConnections();
      throw error;
    });
    this.#log.debug('Listening on %s', listening.url);
    return listening;
  }

  /** Changes a user's access in order with the messages of the in-process clients. */
  #revoke(work: (admin: Admin) => Promise<void>): Promise<void> {
    return this.#administer((admin) => this.#clients.inOrder(() => work(admin)));
  }

  /** On a running node `work` starts synchronously. */
  async #administer<Result>(work: (admin: Admin, node: Node) => Result | Promise<Result>): Promise<Result> {
    this.#checkOpen();
    const node = this.#endpoint.node ?? (await this.#start());
    return work(node.admin, node);
  }

  #start(): Promise<Node> {
    return (this.#node ??= startNode(this.#config, this.#log, this.coreLogLevel).then(async (node) => {
      if (this.#worker) await this.#worker.onStarted(node, this.#endpoint.budget);
      return (this.#endpoint.node = node);
    }));
  }

  /**
   * Closes the server if the node cannot start. The start is never retried, so the client would otherwise keep
   * reconnecting for ever.
   */
  #startForClient(): Promise<Node> {
    return this.#start().catch((error: unknown) => {
      this.#log.error({ err: error }, 'The node could not start');
      // Deferred, so that the client gets the error before it is closed.
      setImmediate(() => void this.close());
      throw error;
    });
  }

  async #close(drainMs: number): Promise<void> {
    // A failed start has already rejected for its caller, and left nothing to close.
    const listening = await this.#listening?.catch(() => undefined);
    const node = await this.#node?.catch(() => undefined);

    if (this.#worker && (await this.#worker.beforeDrain())) listening?.http.close();
    this.#endpoint.node = undefined;
    this.#endpoint.isClosing = true;
    if (node && drainMs > 0) {
      await this.#flushClients(Math.min(drainMs, MAX_FLUSH_MS));
      await node.drain.run(drainMs);
    }
    if (this.#worker) await this.#worker.afterDrain();
    await Promise.all(this.#clients.all.map((client) => client.close()));
    await node?.close();
    // HTTP replies are written at the end of the event loop's turn, so wait for that before closing their sockets.
    await new Promise(setImmediate);
    listening?.http.close().closeAllConnections();
    for (const detach of this.#detachers) detach();
  }

  /** Lets what the in-process clients have sent reach the other clients, before the first of those is closed. */
  #flushClients(withinMs: number): Promise<void> {
    const flushed = Promise.allSettled(this.#clients.all.map((client) => client.flush()));
    return waitAtMost(withinMs, (done) => void flushed.then(done));
  }

  #checkOpen(): void {
    if (this.#closing) throw new MillraceError('CLOSED', 'The server is closed: create a new one');
  }
}
