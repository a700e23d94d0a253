import { messageOf } from '../../../protocol/errors.ts';
import type { Log } from '../../support/log.ts';
import { SHARDS } from '../shards.ts';
import type { Bus } from './bus.ts';
import { CONNECT_MS, isRedirection, reasonOf, type RedisConnection } from './connection.ts';
import { cannotUse, type Primaries } from './primaries.ts';
import { definedKeyTypes, defineScript, MEMBERSHIP_LUA as prelude } from './scripts.ts';
import { riskySettingsOf } from './settings-check.ts';

const JOIN = defineScript(new URL('lua/join.lua', import.meta.url), { prelude });
const RENEW = defineScript(new URL('lua/renew.lua', import.meta.url), { prelude });
const LEAVE = defineScript(new URL('lua/leave.lua', import.meta.url), { prelude });
const LEASE_KEYS = ['links', 'leases', 'renewed', 'unsubscribed'];

/** The version of the format of everything that is stored in Redis. */
const FORMAT = 2;
const ANY_PARTITIONS = '*';

const RENEW_MS = 1000;
/**
 * Renewal periods without an answer before the connection counts as lost. An answer needs both the command socket and
 * the subscriber socket, so a renewal detects silence on either.
 */
const MAX_MISSED_RENEWALS = 3;
/**
 * How long after a renewal was sent the lease is certain to hold. It is well below `LEASE_MS` in lua/membership.lua, after
 * which other nodes remove this node's registry entries.
 */
const SAFE_LEASE_MS = 5000;
/** An upper bound on how far this node's clock and Redis's drift apart between two renewals. */
const DRIFT_MS = 1;
const RETRY_MS = 250;
const MIN_MOVE_RETRY_MS = 10;
/**
 * A connection that fails sooner than this doubles the retry delay, because each rejoin makes all nodes report a gap.
 */
const MIN_STABLE_MS = 1000;
const MAX_RETRY_MS = 4000;
const LEAVE_MS = 1000;

export type LeaseLog = Pick<Log, 'warn' | 'info'>;

/**
 * Brings data of an older format up to `FORMAT`, or returns nothing for a format that it does not know. It yields after
 * each step, to show that Redis still answers.
 */
export type Migration = (storedFormat: string) => AsyncIterable<void> | undefined;

export interface JoinOptions {
  readonly migration: Migration;
  readonly mustExist?: boolean;
  /** The node's `partitionSettings`, which must be the store's. Without them, any store will do. */
  readonly partitions?: string | undefined;
}

/** One try to join, and the membership that follows if it succeeds. */
interface Attempt {
  connection?: RedisConnection;
}

interface Start {
  readonly mayJoinLater: boolean;
  readonly deadline: number;
  readonly finish: () => void;
  readonly reject: (error: unknown) => void;
}

/**
 * A node's membership of a group. It connects to the group's primary, attaches the connection to the bus, and renews the
 * lease each second. It starts again when the connection fails or goes silent, or the slot moves. If the lease runs out,
 * other nodes remove this node's entries from the group's registries.
 */
export class Lease {
  readonly #bus: Bus;
  readonly #primaries: Primaries;
  readonly #log: LeaseLog;
  readonly #expiryListeners: (() => void)[] = [];
  readonly #readiness: Promise<void>[] = [];
  #attempt: Attempt | undefined;
  /** The timer of the current step: the deadline for connecting, the renewal interval or the retry delay. */
  #timer: NodeJS.Timeout | undefined;
  #expiryTimer: NodeJS.Timeout | undefined;
  #unanswered = 0;
  /** Until Redis has answered, the node's own clock stands in for it. */
  #clockOffset = Date.now() - performance.now();
  #clockLeadMs = 0;
  #joinedAt = 0;
  #lostAt = 0;
  #retryMs = RETRY_MS;
  /** The last reason that was logged for being without Redis. */
  #reported: string | undefined;
  #options!: JoinOptions;
  #starting: Start | undefined;
  #isLeaving = false;

  constructor(bus: Bus, primaries: Primaries, log: LeaseLog) {
    this.#bus = bus;
    this.#primaries = primaries;
    this.#log = log;
  }

  /** Redis's clock, in milliseconds: never behind it, and at most `clockLeadMs` ahead. */
  now(): number {
    return performance.now() + this.#clockOffset;
  }

  get clockLeadMs(): number {
    return this.#clockLeadMs;
  }

  /** Called when the lease has not been renewed for so long that it may be about to end. */
  onExpiring(listener: () => void): void {
    this.#expiryListeners.push(listener);
  }

  /** Makes `acquire` wait for something that a feature needs from Redis before the node takes clients. */
  startAfter(ready: Promise<void>): void {
    this.#readiness.push(ready);
  }

  /**
   * Joins the group, after migrating its data if that is needed. Rejects if the first connection fails before then.
   * Afterwards it reconnects for as long as it takes. If the slot is moving, it tries again for `CONNECT_MS`, unless it
   * `mayJoinLater`.
   */
  async acquire(options: JoinOptions, mayJoinLater: boolean): Promise<void> {
    this.#options = options;
    await new Promise<void>((resolve, reject) => {
      const finish = (): void => {
        this.#starting = undefined;
        resolve();
      };
      this.#starting = { mayJoinLater, deadline: performance.now() + CONNECT_MS, finish, reject };
      this.#connect();
    });
  }

  /**
   * Leaves the group, waiting up to `LEAVE_MS` for Redis to confirm. Other nodes remove this node's remaining
   * registry entries `lingerMs` later.
   */
  async release(lingerMs: number): Promise<void> {
    this.#isLeaving = true;
    clearTimeout(this.#timer);
    if (this.#bus.isUp) {
      await new Promise((resolve) => {
        this.#timer = setTimeout(resolve, LEAVE_MS);
        this.#bus.run(LEAVE, this.#bus.keys('links', 'leases'), [lingerMs], resolve);
      });
    }
    clearTimeout(this.#expiryTimer);
    this.#disconnect();
  }

  #connect(): void {
    const attempt: Attempt = (this.#attempt = {});
    this.#timer = setTimeout(() => this.#failConnection(attempt, `no answer within ${CONNECT_MS} ms`), CONNECT_MS);
    this.#join(attempt).catch((error: unknown) => this.#onBroken(attempt, error));
  }

  async #join(attempt: Attempt): Promise<void> {
    const bus = this.#bus;
    const primary = await this.#primaries.locate(bus.slot);
    if (this.#attempt !== attempt) return;
    const connection = (attempt.connection = this.#primaries.connectionTo(primary));
    connection.addUser(bus.slot.tag, {
      onMessage: (channel, message) => bus.onMessage(channel, message),
      // If it is this group's slot, Redis refuses the renewal.
      onSlotMoved: () => bus.isUp && this.#unanswered === 0 && this.#tick(attempt),
      onBroken: (error) => this.#onBroken(attempt, error),
    });
    await connection.opened;
    const warnings = this.#starting ? await riskySettingsOf(connection.commands) : [];
    if (this.#attempt !== attempt) return;
    await bus.attach(connection, this.#log, (error) => {
      // Only a new connection loads the scripts again.
      if (messageOf(error).startsWith('NOSCRIPT ')) this.#failConnection(attempt, error);
      else this.#onBroken(attempt, error);
    });
    if (this.#attempt === attempt) this.#requestLease(attempt, warnings);
  }

  #requestLease(attempt: Attempt, warnings: readonly string[]): void {
    const sentAt = performance.now();
    const bus = this.#bus;
    const mustExist = Boolean(this.#starting && this.#options.mustExist);
    const { partitions = ANY_PARTITIONS } = this.#options;
    const input = [FORMAT, SHARDS, partitions, !this.#starting, mustExist, ...definedKeyTypes()];
    const checked = definedKeyTypes().filter((_, index) => index % 2 === 0);
    const keys = bus.keys('meta', ...LEASE_KEYS, `owned:${bus.node}`, `doubted:${bus.node}`, ...checked);
    bus.run(JOIN, keys, input, (parts) => {
      if (!parts || this.#isLeaving) return;
      const lease = parts.text();
      if (lease === 'partitions') return this.#onBroken(attempt, otherPartitions(parts.text(), partitions));
      if (lease === 'refused') {
        this.#migrate(attempt, parts.text(), parts.number()).then(
          () => this.#attempt === attempt && this.#requestLease(attempt, warnings),
          (error: unknown) => this.#onBroken(attempt, error),
        );
        return;
      }
      this.#onJoined(attempt, lease === 'new', sentAt, parts.number());
      for (const warning of warnings) this.#log.warn(warning);
    });
  }

  /**
   * Rejects unless the node can migrate what Redis holds. A running node may have to as well, since a restart or a
   * failover can take Redis back to before the migration ended.
   */
  async #migrate(attempt: Attempt, format: string, shards: number): Promise<void> {
    const steps = shards === SHARDS && this.#options.migration(format);
    if (!steps) {
      const stored = `format ${format} with ${shards} shards`;
      throw new Error(`its data has ${stored}, and this release reads format ${FORMAT} with ${SHARDS}`);
    }
    for await (const _ of steps) {
      if (this.#attempt !== attempt) return;
      this.#timer?.refresh();
    }
  }

  #onJoined(attempt: Attempt, isNewLease: boolean, sentAt: number, redisTime: number): void {
    clearTimeout(this.#timer);
    this.#timer = setInterval(() => this.#tick(attempt), RENEW_MS);
    this.#clockLeadMs = Infinity;
    this.#onExtended(sentAt, redisTime);
    this.#joinedAt = performance.now();
    if (this.#starting) void Promise.all(this.#readiness).then(this.#starting.finish);
    else this.#log.info(this.#bus.slot.tag ? `Redis is back at ${attempt.connection!.address}` : 'Redis is back');
    this.#bus.goUp(isNewLease);
  }

  // Counts ticks rather than elapsed time, so that a node whose own event loop was blocked reads the answers that have
  // arrived before it declares Redis silent.
  #tick(attempt: Attempt): void {
    if (this.#unanswered++ === 0) this.#renew();
    else if (this.#unanswered > MAX_MISSED_RENEWALS) this.#failConnection(attempt, 'it has gone silent');
  }

  #renew(): void {
    const sentAt = performance.now();
    this.#bus.run(RENEW, this.#bus.keys(...LEASE_KEYS), [], (parts) => {
      if (!parts || this.#isLeaving) return;
      this.#onExtended(sentAt, parts.number());
      const hasMoreExpired = parts.number() === 1;
      if (hasMoreExpired) this.#renew();
    });
  }

  #onExtended(sentAt: number, redisTime: number): void {
    const now = performance.now();
    this.#unanswered = 0;
    // A slow round trip gives a poor estimate of Redis's clock. The estimate from the last fast one is kept instead,
    // and its error bound grows by `DRIFT_MS` with each renewal.
    this.#clockLeadMs = Math.min(this.#clockLeadMs + DRIFT_MS, now - sentAt);
    if (this.#clockLeadMs === now - sentAt) this.#clockOffset = redisTime - sentAt;
    clearTimeout(this.#expiryTimer);
    this.#expiryTimer = setTimeout(
      () => {
        for (const listener of this.#expiryListeners) listener();
      },
      Math.max(0, sentAt + SAFE_LEASE_MS - now),
    );
  }

  /** For a fault that the other groups on the connection have too. */
  #failConnection(attempt: Attempt, error: unknown): void {
    if (this.#attempt === attempt) attempt.connection?.fail(error);
    this.#onBroken(attempt, error);
  }

  #onBroken(attempt: Attempt, error: unknown): void {
    if (this.#attempt !== attempt) return;
    const address = attempt.connection?.address ?? this.#primaries.address;
    const isMoving = isRedirection(error) && !messageOf(error).startsWith('CLUSTERDOWN');
    const why = isMoving ? `the slot ${this.#bus.slot.number} is moving to another primary` : reasonOf(error);
    const wasUp = this.#bus.isUp;
    this.#disconnect();
    if (this.#starting) {
      clearTimeout(this.#expiryTimer);
      if (!isMoving || performance.now() > this.#starting.deadline)
        return this.#starting.reject(cannotUse(address, why));
      if (this.#starting.mayJoinLater) this.#starting.finish();
    }
    if (this.#isLeaving) return;

    const level = isMoving ? 'info' : 'warn';
    if (wasUp) this.#log[level](`Lost Redis at ${address}: ${why}`);
    else if (why !== this.#reported) this.#log[level](`Cannot use Redis at ${address}: ${why}`);
    this.#reported = why;
    this.#timer = setTimeout(() => this.#connect(), this.#nextDelayMs(wasUp, isMoving) * (0.5 + Math.random()));
  }

  #nextDelayMs(wasUp: boolean, isMoving: boolean): number {
    const now = performance.now();
    if (wasUp) this.#lostAt = now;
    // Most moves take a moment, so the wait starts short and grows with the time that this one has taken.
    if (isMoving) return Math.min(RETRY_MS, MIN_MOVE_RETRY_MS + now - this.#lostAt);
    const wasUnstable = wasUp && now - this.#joinedAt < MIN_STABLE_MS;
    const delayMs = wasUnstable ? this.#retryMs : RETRY_MS;
    this.#retryMs = wasUnstable ? Math.min(2 * delayMs, MAX_RETRY_MS) : RETRY_MS;
    return delayMs;
  }

  #disconnect(): void {
    clearTimeout(this.#timer);
    this.#attempt?.connection?.removeUser(this.#bus.slot.tag);
    this.#attempt = undefined;
    this.#bus.goDown();
  }
}

function otherPartitions(stored: string, own: string): string {
  return (
    `its data has other "partition" settings in "topics" (${stored || 'none'}) than this node (${own || 'none'}). ` +
    'To change them, export the data, and import it with the new settings under a prefix that is not in use'
  );
}
