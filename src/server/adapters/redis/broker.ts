import type { Log } from '../../support/log.ts';
import { Worklist } from '../../support/worklist.ts';
import type { Broker, BrokerListener } from '../broker.ts';
import type { InterestHolder, Interests } from './interests.ts';

/** An interest that a selector needs, and where. */
export type Need = readonly [interests: Interests, key: string];

/**
 * The broker of a cluster. A listener gets `onLive` once all the interests that its selector needs are in force, and
 * `onStale` when the group of one of them goes down.
 */
export class RedisBroker implements Broker {
  readonly #needsOf: (selector: string) => readonly Need[];
  /** After a reconnect every listener checks what it has missed, so they are told in slices. */
  readonly #returning: Worklist<Subscription>;

  /** `needsOf` gives no need twice. */
  constructor(needsOf: (selector: string) => readonly Need[], log: Log) {
    this.#needsOf = needsOf;
    this.#returning = new Worklist((subscription) => subscription.goLive(), log);
  }

  subscribe(selector: string, listener: BrokerListener): () => void {
    const needs = this.#needsOf(selector);
    const subscription = new Subscription(listener, needs.length, this.#returning);
    for (const [interests, key] of needs) interests.add(key, subscription);
    return () => {
      subscription.end();
      for (const [interests, key] of needs) interests.remove(key, subscription);
    };
  }
}

class Subscription implements InterestHolder {
  readonly #listener: BrokerListener;
  readonly #returning: Worklist<Subscription>;
  /** How many of its interests are not in force. */
  #missing: number;
  #isLive = false;
  #hasBeenLive = false;

  constructor(listener: BrokerListener, interests: number, returning: Worklist<Subscription>) {
    this.#listener = listener;
    this.#missing = interests;
    this.#returning = returning;
  }

  onInForce(): void {
    if (--this.#missing > 0) return;
    if (this.#hasBeenLive) this.#returning.add(this);
    else this.goLive();
  }

  onLost(): void {
    this.#missing++;
    if (!this.#isLive) return;
    this.#isLive = false;
    this.#listener.onStale();
  }

  onGap(): void {
    if (this.#isLive) this.#listener.onGap();
  }

  /** Does nothing if the subscription has ended or lost an interest while it waited for its turn. */
  goLive(): void {
    if (this.#missing > 0) return;
    this.#isLive = this.#hasBeenLive = true;
    this.#listener.onLive();
  }

  end(): void {
    this.#missing = Infinity;
    this.#isLive = false;
  }
}
