import { MillraceError } from '../../../protocol/errors.ts';
import type { Follower } from '../feed.ts';
import { Ledger } from '../ledger/ledger.ts';
import type { Page, Scan } from '../record-state.ts';
import type { RecordBackbone, RecordSink } from '../records.ts';
import type { Bus } from './bus.ts';
import type { Cluster } from './cluster.ts';
import { OUTAGE_PAUSE_MS, redisAway, RedisRecordStore } from './record-store.ts';
import { ShardFeed } from './shard-feed.ts';

/**
 * The ledger on a store that all nodes share. Other nodes' changes come over the bus, and so do the outcomes of this
 * node's commits, which keeps the two in one order. A node's death loses no change: it is published as it is stored.
 */
export class RedisRecords extends Ledger implements RecordBackbone {
  readonly #bus: Bus;
  readonly #feed: ShardFeed;
  readonly #outageMs: number;
  #sink!: RecordSink;

  constructor({ bus, config }: Cluster) {
    super(new RedisRecordStore(bus, config.limits.repeatMs), config);
    this.#bus = bus;
    this.#feed = new ShardFeed(bus, 'records', (change) => this.#sink.deliver(change.string(), change));
    this.#outageMs = config.limits.outageMs;
  }

  override deliverTo(sink: RecordSink): void {
    super.deliverTo(sink);
    this.#sink = sink;
  }

  follow(selector: string, follower: Follower): () => void {
    return this.#feed.follow(selector, follower);
  }

  /** Waits for Redis as long as a write does. */
  override scan(scan: Scan, done: (page: Page | MillraceError) => void): void {
    const deadline = Date.now() + this.#outageMs;
    const onResult = (page: Page | MillraceError): void => {
      if (page instanceof MillraceError && Date.now() < deadline) setTimeout(attempt, OUTAGE_PAUSE_MS).unref();
      else done(page);
    };
    // The ledger runs one scan at a time, so those that wait stay out of it.
    const attempt = (): void =>
      this.#bus.isUp ? super.scan(scan, onResult) : queueMicrotask(() => onResult(redisAway(scan.selector)));
    attempt();
  }
}
