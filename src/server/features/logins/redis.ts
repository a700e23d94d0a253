import { MillraceError } from '../../../protocol/errors.ts';
import type { Revocation } from '../../access/access.ts';
import type { Bus } from '../../adapters/redis/bus.ts';
import type { Cluster } from '../../adapters/redis/cluster.ts';
import type { Parts } from '../../adapters/redis/parts.ts';
import { defineScript } from '../../adapters/redis/scripts.ts';
import type { RevocationAdapter, RevocationSink } from './adapter.ts';

const REVOKE = defineScript(new URL('redis/revoke.lua', import.meta.url), { keyTypes: { revocations: 'stream' } });
const READ_REVOCATIONS = defineScript(new URL('redis/read-revocations.lua', import.meta.url));

/** The longest that a node can be cut off and still catch up. */
const KEEP_MS = 24 * 60 * 60 * 1000;

/**
 * Revocations in a cluster. Each is appended to a log in its user's service group. While that is down, `publish` enforces
 * a revocation on this node only, and rejects.
 */
export class RedisRevocations implements RevocationAdapter {
  readonly #cluster: Cluster;
  #sink: RevocationSink | undefined;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    for (const { bus, lease } of cluster.serviceGroups) {
      lease.startAfter(new RevocationReader(bus, (revocation) => void this.#sink?.enforce(revocation)).ready);
    }
  }

  deliverTo(sink: RevocationSink): void {
    this.#sink = sink;
  }

  async publish(revocation: Revocation): Promise<void> {
    const { type, userId } = revocation;
    const { bus } = this.#cluster.serviceGroupOf(userId);
    const [answer] = await Promise.all([
      new Promise((resolve) => bus.run(REVOKE, bus.keys('links', 'revocations'), [type, userId, KEEP_MS], resolve)),
      this.#sink?.enforce(revocation),
    ]);
    if (!answer)
      throw new MillraceError('UNAVAILABLE', 'Redis is away, so only this node is sure to have done it: try again');
  }
}

/**
 * Reads other nodes' revocations from a group's log: when it is notified, after every reconnect, and each second while a
 * full Redis refuses to notify it.
 */
class RevocationReader {
  /** Resolves when the node knows where the log ended as it started. */
  readonly ready: Promise<void>;
  readonly #bus: Bus;
  readonly #enforce: (revocation: Revocation) => void;
  #onReady!: () => void;
  #lastId: string | undefined;
  #isReading = false;
  #mustReadAgain = false;

  constructor(bus: Bus, enforce: (revocation: Revocation) => void) {
    this.#enforce = enforce;
    this.#bus = bus;
    this.ready = new Promise((resolve) => (this.#onReady = resolve));
    bus.subscribe('revocations', {
      onMessage: () => this.#read(),
      onRefused: () => this.#read(),
      onSubscribed: () => {
        // A read that is under way may have run before the subscription began.
        this.#mustReadAgain = this.#isReading;
        this.#read();
      },
    });
  }

  // A notice that arrives during a read was published before that read ran, so it needs no further read.
  #read(): void {
    if (this.#isReading) return;
    this.#isReading = true;
    this.#bus.run(READ_REVOCATIONS, this.#bus.keys('revocations'), [this.#lastId ?? ''], (parts) => {
      this.#isReading = false;
      if (parts) this.#onRead(parts);
    });
  }

  #onRead(parts: Parts): void {
    const isStarting = this.#lastId === undefined;
    const mayHaveMore = parts.hasMore || this.#mustReadAgain;
    this.#lastId ??= '0-0';
    while (parts.hasMore) {
      this.#lastId = parts.text();
      const isOwn = parts.text() === this.#bus.node;
      const revocation = { type: parts.text() as Revocation['type'], userId: parts.text() };
      if (!isOwn && !isStarting) this.#enforce(revocation);
    }
    this.#onReady();
    this.#mustReadAgain = false;
    if (mayHaveMore) this.#read();
  }
}
