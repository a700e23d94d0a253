import { MessageReader, type Span } from '../../../protocol/message-reader.ts';
import { hasWildcard } from '../../../protocol/names.ts';
import type { BrokerListener } from '../../adapters/broker.ts';
import { RedisBroker, type Need } from '../../adapters/redis/broker.ts';
import { headOf, type Cluster, type ShardGroup } from '../../adapters/redis/cluster.ts';
import { interestOf, Interests } from '../../adapters/redis/interests.ts';
import type { Log } from '../../support/log.ts';
import type { Wait } from '../../support/wait.ts';
import type { RedisHistory } from '../history/redis.ts';
import type { EventAdapter, EventSink, EventTopic, Publisher } from './adapter.ts';
import { BatchWindow, EventBatcher } from './redis/batcher.ts';

/**
 * Events in a cluster. An event is delivered on its publisher's node at once, and Redis sends it to the other nodes that
 * are interested in its name. Batches are never resent and are lost only when a bus goes down, so they need no sequence
 * numbers: subscribers get a gap whenever that happens to this node or another.
 */
export class RedisEvents implements EventAdapter {
  readonly #cluster: Cluster;
  readonly #history: RedisHistory;
  readonly #broker: RedisBroker;
  readonly #window: BatchWindow;
  readonly #interests = new Map<ShardGroup, Interests>();
  readonly #batchers = new Map<ShardGroup, EventBatcher>();
  /** Saves the look-ups for each event if there is one group. */
  readonly #onlyBatcher: EventBatcher | undefined;
  #sink!: EventSink;

  constructor(cluster: Cluster, history: RedisHistory, log: Log) {
    this.#broker = new RedisBroker((selector) => this.#needsOf(selector), log);
    this.#cluster = cluster;
    this.#history = history;
    this.#window = new BatchWindow(cluster.config.batchMs);
    for (const group of cluster.serviceGroups) {
      const { bus, failures } = group;
      bus.subscribe('losses', { onMessage: (node) => node.toString() !== bus.node && interests.reportGap() });
      const interests = new Interests(group, 'events', { onMessage: (batch) => this.#onBatch(batch) });
      failures.listen(() => interests.reportGap());
      this.#interests.set(group, interests);
      this.#batchers.set(group, new EventBatcher(bus, interests, this.#window));
    }
    if (!cluster.isSharded) [this.#onlyBatcher] = this.#batchers.values();
  }

  deliverTo(sink: EventSink): void {
    this.#sink = sink;
  }

  subscribe(selector: string, listener: BrokerListener): () => void {
    return this.#broker.subscribe(selector, listener);
  }

  publish({ name }: EventTopic, event: Span, publisher: Publisher, echo: boolean): Wait {
    const wait = this.#batcherOf(name).add(name, event);
    this.#sink.deliver(name, event, echo ? undefined : publisher);
    return wait;
  }

  whenSent(done: (isSent: boolean) => void, name?: string): void {
    if (name !== undefined) return this.#batcherOf(name).whenSent(done);
    let [left, areAllSent] = [this.#batchers.size, true];
    for (const batcher of this.#batchers.values()) {
      batcher.whenSent((isSent) => {
        areAllSent &&= isSent;
        if (--left === 0) done(areAllSent);
      });
    }
  }

  /** Has the other nodes report a gap. Where a bus is down, they report one anyway when this node is back. */
  reportLoss(): void {
    for (const { bus } of this.#cluster.serviceGroups) void bus.publish('losses', Buffer.from(bus.node));
  }

  /** Sends the batched events without waiting for the end of their window. */
  flush(): void {
    this.#window.flush();
  }

  #batcherOf(name: string): EventBatcher {
    return this.#onlyBatcher ?? this.#batchers.get(this.#cluster.serviceGroupOf(name))!;
  }

  #needsOf(selector: string): Need[] {
    const cluster = this.#cluster;
    const groups = hasWildcard(headOf(selector)) ? cluster.serviceGroups : [cluster.serviceGroupOf(selector)];
    const key = interestOf(selector);
    return [...groups.map((group): Need => [this.#interests.get(group)!, key]), ...this.#history.needsOf(selector)];
  }

  #onBatch({ buffer, byteOffset, length }: Buffer): void {
    const events = new Uint8Array(buffer, byteOffset, length);
    for (const event = new MessageReader(events); event.next();) this.#sink.deliverFromBatch(event.string(), event);
  }
}
