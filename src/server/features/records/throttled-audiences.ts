import { encodeSnapshot } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import { MessageReader, type Span } from '../../../protocol/message-reader.ts';
import { hasWildcard } from '../../../protocol/names.ts';
import { MAX_EVERY_MS } from '../../../protocol/records.ts';
import { SelectorIndex } from '../../../protocol/selector-index.ts';
import { Throttle } from '../../../protocol/throttle.ts';
import type { Action } from '../../access/access.ts';
import type { AudienceMember, AudienceObserver, Audiences } from '../../connection/audiences.ts';
import { compose } from '../../connection/connection.ts';
import type { FanOut } from '../../core/fan-out.ts';
import type { RecordAdapter } from './adapter.ts';
import type { RecordSubscription } from './subscriptions.ts';

const MAX_PERIODS_PER_CONNECTION = 8;
/** Past this many names in their period, over all tiers, changes to other names are sent as they come. */
const MAX_THROTTLED_NAMES = 200_000;

/** The subscriptions that share one `everyMs`. */
interface Tier {
  readonly throttle: Throttle<string>;
  /** By selector, an audience of the core and the number of its members. */
  readonly audiences: SelectorIndex<{ readonly number: number; members: number }>;
  members: number;
}

/** For each tier that a name reaches, fastest first, the audiences there. */
type Routes = ReadonlyMap<Tier, readonly number[]>;

/**
 * Sends records to the subscriptions that have an `everyMs`. A change goes at once unless its name is within a period.
 * Otherwise a snapshot follows when that period ends, which is read and encoded once for all who share the period. A
 * connection gets a name from the fastest of its subscriptions alone.
 */
export class ThrottledAudiences implements AudienceObserver {
  readonly #audiences: Audiences;
  readonly #fanOut: FanOut;
  readonly #adapter: RecordAdapter;
  /** Fastest first. */
  #tiers: Tier[] = [];
  readonly #tierOf = new Map<AudienceMember, Tier>();
  /** By connection, how many of its subscriptions have each tier. */
  readonly #counts = new WeakMap<object, Map<Tier, number>>();

  constructor(audiences: Audiences, fanOut: FanOut, adapter: RecordAdapter) {
    this.#audiences = audiences;
    this.#fanOut = fanOut;
    this.#adapter = adapter;
    audiences.observers.push(this);
    audiences.sideRoute = (name) => this.#tiers.flatMap((tier) => routeIn(tier, name));
  }

  get isEmpty(): boolean {
    return this.#tiers.length === 0;
  }

  has(member: AudienceMember): boolean {
    return this.#tierOf.has(member);
  }

  /** Like `Audiences.join`. Throws if `everyMs` is out of range, or the connection has too many different ones. */
  join(action: Action, member: RecordSubscription, everyMs: number): void {
    const { name } = action;
    const tier = this.#findOrMake(everyMs, name);
    const counts = this.#counts.get(member.connection) ?? new Map<Tier, number>();
    if (!counts.has(tier) && counts.size >= MAX_PERIODS_PER_CONNECTION) {
      const message = `A connection can use ${MAX_PERIODS_PER_CONNECTION} different values of everyMs`;
      throw new MillraceError('LIMIT_EXCEEDED', message, { topic: name });
    }
    const audience = tier.audiences.get(name) ?? { number: this.#fanOut.openAudience(), members: 0 };
    try {
      this.#audiences.join(action, member, audience.number);
    } catch (error) {
      if (audience.members === 0) this.#fanOut.closeAudience(audience.number);
      throw error;
    }
    if (audience.members++ === 0) tier.audiences.set(name, audience);
    if (tier.members++ === 0) this.#tiers = [...this.#tiers, tier].toSorted(byPeriod);
    this.#counts.set(member.connection, counts.set(tier, (counts.get(tier) ?? 0) + 1));
    this.#tierOf.set(member, tier);
  }

  onJoin(): void {}

  onLeave(member: AudienceMember): void {
    const tier = this.#tierOf.get(member);
    if (!tier) return;
    const selector = member.action.name;
    const counts = this.#counts.get(member.connection)!;
    if (counts.size > 1 && member.connection.isOpen) refreshThrottled(member as RecordSubscription, tier, selector);
    this.#tierOf.delete(member);
    if (counts.get(tier) === 1) counts.delete(tier);
    else counts.set(tier, counts.get(tier)! - 1);

    const audience = tier.audiences.get(selector)!;
    if (--audience.members === 0) {
      tier.audiences.delete(selector);
      this.#fanOut.closeAudience(audience.number);
    }
    if (--tier.members > 0) return;
    tier.throttle.clear();
    this.#tiers = this.#tiers.filter((other) => other !== tier);
  }

  deliver(name: string, changes: Span): void {
    let routes: Routes | undefined;
    for (const tier of this.#tiers) {
      const { throttle } = tier;
      if (throttle.has(name)) {
        throttle.admit(name);
        continue;
      }
      routes ??= this.#routesOf(name);
      if (!routes.has(tier)) continue;
      const isFull = this.#tiers.reduce((sum, each) => sum + each.throttle.size, 0) >= MAX_THROTTLED_NAMES;
      if (!isFull) throttle.admit(name);
      if (isFull || isOneMessage(changes)) this.#publish(tier, name, changes, routes);
      else this.#sendSnapshot(tier, name);
    }
  }

  /** Rounds up to two significant digits, so that a node has a few hundred tiers at most. */
  #findOrMake(everyMs: number, topic: string): Tier {
    if (everyMs > MAX_EVERY_MS) {
      throw new MillraceError('INVALID_OPTION', `everyMs can be at most ${MAX_EVERY_MS}`, { topic });
    }
    const step = 10 ** Math.max(0, String(everyMs).length - 2);
    const periodMs = Math.ceil(everyMs / step) * step;
    const tier: Tier = this.#tiers.find(({ throttle }) => throttle.everyMs === periodMs) ?? {
      throttle: new Throttle(periodMs, (name) => routeIn(tier, name).length > 0 && this.#sendSnapshot(tier, name)),
      audiences: new SelectorIndex(),
      members: 0,
    };
    return tier;
  }

  /** A read that fails is tried again a period later. */
  #sendSnapshot(tier: Tier, name: string): void {
    this.#adapter.read(name, (state) => {
      if (tier.members === 0) return;
      if (state instanceof MillraceError) return tier.throttle.holdBack(name);
      const { version, stamp, value } = state;
      const snapshot = encodeSnapshot(compose(), name, version, stamp, value);
      this.#publish(tier, name, snapshot.end().span(), this.#routesOf(name));
    });
  }

  #routesOf(name: string): Routes {
    const routes = new Map<Tier, readonly number[]>();
    for (const tier of this.#tiers) {
      const route = routeIn(tier, name);
      if (route.length > 0) routes.set(tier, route);
    }
    return routes;
  }

  #publish(tier: Tier, name: string, messages: Span, routes: Routes): void {
    let faster = this.#audiences.route(name);
    for (const [other, route] of routes) {
      if (other === tier) return this.#fanOut.publishConflatable(route, messages, faster);
      faster = faster.concat(route);
    }
  }
}

/** The connection's slower subscriptions relied on this one, which may have had snapshots still to send. */
function refreshThrottled({ reads }: RecordSubscription, { throttle }: Tier, selector: string): void {
  if (hasWildcard(selector)) reads.refreshMatching(selector, [...throttle.keys()]);
  else if (throttle.has(selector)) reads.refreshMatching(selector, [selector]);
}

function routeIn({ audiences }: Tier, name: string): number[] {
  return audiences.match(name).map(({ number }) => number);
}

function byPeriod(one: Tier, other: Tier): number {
  return one.throttle.everyMs - other.throttle.everyMs;
}

function isOneMessage({ bytes, start, end }: Span): boolean {
  return new MessageReader(bytes).moveTo(start).end === end;
}
