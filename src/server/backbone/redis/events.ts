import type { Span } from '../../../protocol/message-reader.ts';
import type { Wait } from '../../support/wait.ts';
import type { EventBackbone, EventSink, EventTopic, Publisher } from '../events.ts';
import type { Follower } from '../feed.ts';
import { shardOf } from '../shared/shards.ts';
import type { Bus } from './bus.ts';
import type { Cluster } from './cluster.ts';
import { EventBatcher } from './event-batcher.ts';
import type { RedisHistory } from './history.ts';
import { ShardFeed } from './shard-feed.ts';

/**
 * Delivers an event on its own node at once, and to the others over the bus. Nothing is ever sent twice, and nothing is
 * lost unless a link breaks, so batches need no numbers: a break at either end is a gap.
 */
export class RedisEvents implements EventBackbone {
  readonly #bus: Bus;
  readonly #feed: ShardFeed;
  readonly #batcher: EventBatcher;
  #sink!: EventSink;

  constructor({ bus, breaks, config }: Cluster, history: RedisHistory) {
    this.#bus = bus;
    this.#feed = new ShardFeed(
      bus,
      'events',
      (event) => this.#sink.deliver(event.string(), event),
      (parts) => history.onBatch(parts),
    );
    this.#batcher = new EventBatcher(bus, config.batchMs);
    breaks.listen(() => this.#feed.reportGap());
    bus.subscribe('losses', { onMessage: (node) => node.toString() !== bus.node && this.#feed.reportGap() });
  }

  deliverTo(sink: EventSink): void {
    this.#sink = sink;
  }

  follow(selector: string, follower: Follower): () => void {
    return this.#feed.follow(selector, follower);
  }

  publish(topic: EventTopic, event: Span, publisher: Publisher, echo: boolean): Wait {
    const wait = this.#batcher.add(shardOf(topic.name), event);
    this.#sink.deliver(topic.name, event, echo ? undefined : publisher);
    return wait;
  }

  whenSent(done: (isSent: boolean) => void): void {
    this.#batcher.whenSent(done);
  }

  /** If the bus is down, the others report a gap anyway when this node is back. */
  reportLoss(): void {
    void this.#bus.publish('losses', Buffer.from(this.#bus.node));
  }

  /** Sends what waits for its window. */
  flush(): void {
    this.#batcher.flush();
  }
}
