import type { Broker, BrokerListener } from '../broker.ts';
import type { InterestHolder, Interests } from './interests.ts';

/**
 * After a reconnect every listener checks what it has missed. Telling 250 of them each 5 ms keeps the nodes of a
 * cluster from overloading Redis together.
 */
const SLICE_LISTENERS = 250;
const SLICE_MS = 5;

/** An interest that a selector needs, and where. */
export type Need = readonly [interests: Interests, key: string];

/**
 * The broker of a cluster. A listener gets `onLive` once all the interests that its selector needs are in force, and
 * `onStale` when the group of one of them goes down.
 */
export class RedisBroker implements Broker {
  readonly #needsOf: (selector: string) => readonly Need[];
  readonly #pacer = new LivePacer();

  /** `needsOf` gives no need twice. */
  constructor(needsOf: (selector: string) => readonly Need[]) {
    this.#needsOf = needsOf;
  }

  subscribe(selector: string, listener: BrokerListener): () => void {
    const needs = this.#needsOf(selector);
    const subscription = new Subscription(listener, needs.length, this.#pacer);
    for (const [interests, key] of needs) interests.add(key, subscription);
    return () => {
      subscription.end();
      for (const [interests, key] of needs) interests.remove(key, subscription);
    };
  }
}

class Subscription implements InterestHolder {
  readonly #listener: BrokerListener;
  readonly #pacer: LivePacer;
  /** How many of its interests are not in force. */
  #missing: number;
  #isLive = false;
  #hasBeenLive = false;

  constructor(listener: BrokerListener, interests: number, pacer: LivePacer) {
    this.#listener = listener;
    this.#missing = interests;
    this.#pacer = pacer;
  }

  onInForce(): void {
    if (--this.#missing > 0) return;
    if (this.#hasBeenLive) this.#pacer.add(this);
    else this.goLive();
  }

  onLost(): void {
    this.#missing++;
    this.#pacer.delete(this);
    if (!this.#isLive) return;
    this.#isLive = false;
    this.#listener.onStale();
  }

  onGap(): void {
    if (this.#isLive) this.#listener.onGap();
  }

  goLive(): void {
    this.#isLive = this.#hasBeenLive = true;
    this.#listener.onLive();
  }

  end(): void {
    this.#missing = Infinity;
    this.#isLive = false;
    this.#pacer.delete(this);
  }
}

/** Makes subscriptions live again, a slice at a time. */
class LivePacer {
  readonly #waiting = new Set<Subscription>();
  #left = SLICE_LISTENERS;

  add(subscription: Subscription): void {
    if (this.#left === 0) return void this.#waiting.add(subscription);
    if (this.#left-- === SLICE_LISTENERS) setTimeout(() => this.#nextSlice(), SLICE_MS);
    subscription.goLive();
  }

  delete(subscription: Subscription): void {
    this.#waiting.delete(subscription);
  }

  #nextSlice(): void {
    this.#left = SLICE_LISTENERS;
    for (const subscription of this.#waiting) {
      if (this.#left === 0) return;
      this.#waiting.delete(subscription);
      this.add(subscription);
    }
  }
}
