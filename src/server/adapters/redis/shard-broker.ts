import type { Broker, BrokerListener } from '../broker.ts';
import { ALL_SHARDS } from '../shards.ts';
import type { Bus } from './bus.ts';

/**
 * After a reconnect every listener checks what it has missed. Telling 250 of them each 5 ms keeps the nodes of a
 * cluster from overloading Redis together.
 */
const SLICE_LISTENERS = 250;
const SLICE_MS = 5;

/**
 * Subscribes to a shard's channel, and returns a function that unsubscribes. It calls `onSubscribed` once no message
 * can be missed unnoticed, and again after each reconnect.
 */
export type OpenShard = (shard: number, onSubscribed: () => void) => () => void;

interface ShardSubscription {
  readonly listener: BrokerListener;
  isLive: boolean;
}

interface Shard {
  /** The subscriptions that need this shard and no other. */
  readonly subscriptions: Set<ShardSubscription>;
  isSubscribed: boolean;
  readonly unsubscribe: () => void;
}

/**
 * The broker of a cluster. It subscribes to the Redis channels of only those shards that this node's selectors need. A
 * listener gets `onLive` once all its shards are subscribed, and `onStale` when the connection to Redis is lost.
 */
export class ShardBroker implements Broker {
  readonly #shardsOf: (selector: string) => readonly number[];
  readonly #openShard: OpenShard;
  readonly #shards = new Map<number, Shard>();
  /** The subscriptions that need every shard. They are kept once, so that they cost no more than the others. */
  readonly #everywhere = new Set<ShardSubscription>();
  /** Subscriptions whose shards are all subscribed, and whose listeners have yet to get `onLive`. */
  readonly #toNotify = new Set<ShardSubscription>();
  #subscribedShards = 0;
  #timer: NodeJS.Timeout | undefined;

  /** `shardsOf` returns one shard, or `ALL_SHARDS`. */
  constructor(bus: Bus, shardsOf: (selector: string) => readonly number[], openShard: OpenShard) {
    this.#shardsOf = shardsOf;
    this.#openShard = openShard;
    bus.listen({ onDown: () => this.#onDown() });
  }

  subscribe(selector: string, listener: BrokerListener): () => void {
    const subscription: ShardSubscription = { listener, isLive: false };
    const numbers = this.#shardsOf(selector);
    if (this.#everywhere.size === 0) for (const number of numbers) this.#open(number);
    const only = numbers === ALL_SHARDS ? undefined : this.#shards.get(numbers[0]!)!;
    const subscriptions = only?.subscriptions ?? this.#everywhere;
    subscriptions.add(subscription);
    if (only ? only.isSubscribed : this.#subscribedShards === ALL_SHARDS.length) this.#notifyLive(subscription);

    return () => {
      this.#toNotify.delete(subscription);
      subscriptions.delete(subscription);
      if (this.#everywhere.size === 0) for (const number of numbers) this.#closeIfUnused(number);
    };
  }

  /**
   * Tells the live listeners that they may have missed messages of one shard, or of any. Listeners that are not live
   * assume so anyway.
   */
  reportGap(shard?: number): void {
    for (const { listener, isLive } of this.#subscriptionsTo(shard === undefined ? ALL_SHARDS : [shard])) {
      if (isLive) listener.onGap();
    }
  }

  #open(number: number): void {
    if (this.#shards.has(number)) return;
    const unsubscribe = this.#openShard(number, () => this.#onSubscribed(shard));
    const shard: Shard = { subscriptions: new Set(), isSubscribed: false, unsubscribe };
    this.#shards.set(number, shard);
  }

  #closeIfUnused(number: number): void {
    const shard = this.#shards.get(number)!;
    if (shard.subscriptions.size > 0) return;
    this.#shards.delete(number);
    if (shard.isSubscribed) this.#subscribedShards--;
    shard.unsubscribe();
  }

  #onSubscribed(shard: Shard): void {
    if (shard.isSubscribed) return;
    shard.isSubscribed = true;
    for (const subscription of shard.subscriptions) this.#toNotify.add(subscription);
    if (++this.#subscribedShards === ALL_SHARDS.length) {
      for (const subscription of this.#everywhere) this.#toNotify.add(subscription);
    }
    if (!this.#timer) this.#notifySlice();
  }

  #notifySlice(): void {
    this.#timer = undefined;
    let left = SLICE_LISTENERS;
    for (const subscription of this.#toNotify) {
      if (left-- === 0) {
        this.#timer = setTimeout(() => this.#notifySlice(), SLICE_MS);
        return;
      }
      this.#toNotify.delete(subscription);
      this.#notifyLive(subscription);
    }
  }

  #notifyLive(subscription: ShardSubscription): void {
    if (subscription.isLive) return;
    subscription.isLive = true;
    subscription.listener.onLive();
  }

  #onDown(): void {
    this.#toNotify.clear();
    this.#subscribedShards = 0;
    for (const shard of this.#shards.values()) shard.isSubscribed = false;
    for (const subscription of this.#subscriptionsTo(ALL_SHARDS)) {
      if (!subscription.isLive) continue;
      subscription.isLive = false;
      subscription.listener.onStale();
    }
  }

  #subscriptionsTo(shards: readonly number[]): ShardSubscription[] {
    return [...this.#everywhere, ...shards.flatMap((number) => [...(this.#shards.get(number)?.subscriptions ?? [])])];
  }
}
