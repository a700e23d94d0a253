import { MillraceError } from '../../../protocol/errors.ts';
import type { Follower } from '../feed.ts';
import { Ledger } from '../ledger/ledger.ts';
import type { Page, Scan } from '../record-state.ts';
import type { RecordBackbone, RecordSink } from '../records.ts';
import type { Cluster } from './cluster.ts';
import { RedisRecordStore } from './record-store.ts';
import { ShardFeed } from './shard-feed.ts';

/**
 * The ledger on a store that all nodes share. Other nodes' changes come over the bus, and so do the outcomes of this
 * node's commits, which keeps the two in one order. A node's death loses no change: it is published as it is stored.
 */
export class RedisRecords extends Ledger implements RecordBackbone {
  readonly #feed: ShardFeed;
  readonly #outageMs: number;
  #sink!: RecordSink;

  constructor({ bus, config }: Cluster) {
    super(new RedisRecordStore(bus, config.limits.repeatMs), config);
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
    const onResult = (page: Page | MillraceError): void =>
      page instanceof MillraceError && Date.now() < deadline ? super.scan(scan, onResult) : done(page);
    super.scan(scan, onResult);
  }
}
