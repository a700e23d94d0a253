import { isIP } from 'node:net';
import { Redis, type RedisOptions } from 'ioredis';
import { messageOf, quote } from '../../../protocol/errors.ts';
import { definedScripts } from './scripts.ts';

// ioredis must neither reconnect, queue nor resend: messages would be lost or doubled unnoticed.
const NO_RECONNECT_OPTIONS = {
  lazyConnect: true,
  retryStrategy: null,
  sentinelRetryStrategy: () => null,
  enableOfflineQueue: false,
  autoResubscribe: false,
  autoResendUnfulfilledCommands: false,
  failoverDetector: true,
  disconnectTimeout: 0,
  keyPrefix: '',
  protocol: 2,
} satisfies RedisOptions;

// Each attempt asks the sentinels in the same order, so a silent one must time out early enough to try the next.
const SENTINEL_DEFAULTS = { sentinelCommandTimeout: 1000, sentinelReconnectStrategy: () => 250 } satisfies RedisOptions;

/** How long it may take to connect and to get a lease. */
export const CONNECT_MS = 4000;

export type ServerOptions = Omit<RedisOptions, 'replyMapping'>;

export interface ConnectionUser {
  /** If this throws, the connection counts as broken. */
  onMessage(channel: string, message: Buffer): void;
  /** Redis has ended the subscriptions of some slot, since that has moved to another primary. It does not say which. */
  onSlotMoved(): void;
  onBroken(error: unknown): void;
}

/**
 * One attempt to connect to a primary: a socket for commands and another for subscriptions. The groups on that primary
 * share it, and it closes after the last. If either socket fails, it closes both and tells them. It never reconnects.
 */
export class RedisConnection {
  readonly commands: Redis;
  readonly subscriber: Redis;
  /** For logs and errors, so it has no credentials. */
  readonly address: string;
  /** Rejects unless this is a Redis that Millrace can use. */
  readonly opened: Promise<void>;
  /** The `run_id` of the Redis process, which changes with a restart or failover. Set once it has opened. */
  server = '';
  /** Whether it is a primary of a Redis Cluster. Set once it has opened. */
  isInCluster = false;
  isClosed = false;
  /** By the hash tag of their channels. */
  readonly #users = new Map<string, ConnectionUser>();

  constructor(options: ServerOptions) {
    this.address = addressOf(options);
    [this.commands, this.subscriber] = [createClient(options), createClient(options)];
    // ioredis gives the cause in an event, and then rejects the connection's commands with a less helpful error.
    const broken = new Promise<never>((_, reject) => {
      const onBroken = (error: unknown): void => {
        reject(error);
        this.fail(error);
      };
      for (const redis of [this.commands, this.subscriber]) {
        redis.on('error', onBroken).on('close', () => onBroken(new Error('the connection was closed')));
      }
    });
    this.subscriber.on('smessageBuffer', (channel: Buffer, message: Buffer) => this.#onMessage(channel, message));
    this.subscriber.on('moved', () => this.#users.forEach((user) => user.onSlotMoved()));
    this.opened = Promise.race([broken, this.#open()]);
    this.opened.catch((error: unknown) => this.fail(error));
  }

  /** Redis separates keys by database number but not channels, so channel names must include this. */
  get database(): number {
    return this.commands.options.db ?? 0;
  }

  addUser(tag: string, user: ConnectionUser): void {
    this.#users.set(tag, user);
  }

  removeUser(tag: string): void {
    if (this.#users.delete(tag) && this.#users.size === 0) this.close();
  }

  /** Closes the connection, and tells its users why. */
  fail(error: unknown): void {
    const users = [...this.#users.values()];
    this.close();
    for (const user of users) user.onBroken(error);
  }

  close(): void {
    if (this.isClosed) return;
    this.isClosed = true;
    this.#users.clear();
    this.commands.disconnect();
    this.subscriber.disconnect();
  }

  async #open(): Promise<void> {
    await Promise.all([this.commands.connect(), this.subscriber.connect()]);
    const info = await this.commands.info('server');
    this.server = /^run_id:(\w+)/m.exec(info)?.[1] ?? '';
    const mode = /^\w+_mode:(cluster|sentinel)/m.exec(info)?.[1];
    if (mode === 'sentinel') throw new Error('it runs in sentinel mode: give the options "sentinels" and "name"');
    this.isInCluster = mode === 'cluster';
    const version = /^redis_version:(\d+)/m.exec(info)?.[1];
    if (Number(version) < 7) throw new Error(`it is version ${version}, and Millrace needs 7 or later`);
    await Promise.all(definedScripts().map(({ source }) => this.commands.script('LOAD', source)));
  }

  #onMessage(channelBytes: Buffer, message: Buffer): void {
    const channel = channelBytes.toString();
    const tag = this.isInCluster ? channel.slice(channel.indexOf('{'), channel.indexOf('}') + 2) : '';
    try {
      this.#users.get(tag)?.onMessage(channel, message);
    } catch (error) {
      this.fail(`a message on ${quote(channel)} could not be handled: ${messageOf(error)}`);
    }
  }
}

/** A client that has yet to connect, and will do so only once. */
export function createClient(options: ServerOptions): Redis {
  return new Redis({ ...SENTINEL_DEFAULTS, ...withServerName(options), ...NO_RECONNECT_OPTIONS });
}

export function parseRedisUrl(url: string): ServerOptions {
  return new Redis(url, NO_RECONNECT_OPTIONS).options;
}

/** Node sends no server name in a TLS handshake unless it is given one, and some hosts route by it. */
export function withServerName(options: ServerOptions): ServerOptions {
  const { tls, host, sentinels } = options;
  if (!tls || !host || isIP(host) || sentinels || typeof tls === 'string') return options;
  return { ...options, tls: { servername: host, ...tls } };
}

export function addressOf({ sentinels, name, path, host = 'localhost', port = 6379 }: ServerOptions): string {
  return sentinels ? `the primary of ${JSON.stringify(name)}` : (path ?? `${host}:${port}`);
}

/** Whether a Redis Cluster has refused a command, without running it, because of the state of its slot. */
export function isRedirection(error: unknown): boolean {
  return /^(?:MOVED|ASK|TRYAGAIN|CLUSTERDOWN) /.test(messageOf(error));
}

/**
 * The error as one line, without what Redis adds to a script's error. A host with several addresses gives one error for
 * each, of which the first is used.
 */
export function reasonOf(error: unknown): string {
  const message = messageOf(error instanceof AggregateError ? error.errors[0] : error);
  return message.replaceAll(/^MILLRACE | script: .*|\n.*/gs, '');
}

/** Collects what is written to the socket until the current task and its microtasks have run. */
export function corked(redis: Redis): Redis {
  const { stream } = redis;
  if (stream.writableCorked === 0) {
    stream.cork();
    process.nextTick(() => stream.uncork());
  }
  return redis;
}
