import { hasWildcard } from '../../protocol/names.ts';
import { SelectorIndex } from '../../protocol/selector-index.ts';
import type { Feed, Follower } from '../backbone/feed.ts';
import type { FanOut } from '../core/fan-out.ts';
import type { Connection } from './connection.ts';

/** Bounds the routes remembered. Beyond it they are forgotten, and found again as names come up. */
const MOST_ROUTES = 16_384;

/** A registration that gets what is published under a selector. */
export interface Member extends Follower {
  readonly connection: Connection;
}

/** The members who share one selector, and with it one audience in the core and one following of the backbone. */
class Audience<M extends Member> implements Follower {
  readonly number: number;
  readonly seats = new Map<M, number>();
  isLive = false;
  unfollow!: () => void;

  constructor(number: number) {
    this.number = number;
  }

  onLive(): void {
    this.isLive = true;
    for (const member of this.seats.keys()) member.onLive();
  }

  onStale(): void {
    this.isLive = false;
    for (const member of this.seats.keys()) member.onStale();
  }

  onGap(): void {
    for (const member of this.seats.keys()) member.onGap();
  }
}

/** Who on this node wants which names of one feed. Nothing is kept for a selector that has no member. */
export class Audiences<M extends Member> {
  readonly #fanOut: FanOut;
  readonly #feed: Feed;
  readonly #index = new SelectorIndex<Audience<M>>();
  readonly #routes = new Map<string, readonly number[]>();

  constructor(fanOut: FanOut, feed: Feed) {
    this.#fanOut = fanOut;
    this.#feed = feed;
  }

  /** The member gets all that is published from here on, and is told at once whether that is everything. */
  join(selector: string, member: M): void {
    const audience = this.#index.get(selector) ?? this.#open(selector);
    audience.seats.set(member, this.#fanOut.join(audience.number, member.connection.handle));
    if (audience.isLive) member.onLive();
    else member.onStale();
  }

  leave(selector: string, member: M): void {
    const audience = this.#index.get(selector)!;
    this.#fanOut.leave(audience.seats.get(member)!);
    audience.seats.delete(member);
    if (audience.seats.size > 0) return;

    this.#index.delete(selector);
    this.#forgetRoutes(selector);
    this.#fanOut.closeAudience(audience.number);
    audience.unfollow();
  }

  /** The audiences that `name` reaches, for `FanOut`. Valid until the next join or leave. */
  route(name: string): readonly number[] {
    return this.#routes.get(name) ?? this.#findRoute(name);
  }

  #findRoute(name: string): readonly number[] {
    if (this.#routes.size >= MOST_ROUTES) this.#routes.clear();
    const route = this.#index.match(name).map((audience) => audience.number);
    this.#routes.set(name, route);
    return route;
  }

  #open(selector: string): Audience<M> {
    const audience = new Audience<M>(this.#fanOut.openAudience());
    this.#index.set(selector, audience);
    this.#forgetRoutes(selector);
    audience.unfollow = this.#feed.follow(selector, audience);
    return audience;
  }

  #forgetRoutes(selector: string): void {
    if (hasWildcard(selector)) this.#routes.clear();
    else this.#routes.delete(selector);
  }
}
