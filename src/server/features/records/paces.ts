import { encodeSnapshot } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import { MessageReader, type Span } from '../../../protocol/message-reader.ts';
import { hasWildcard, matches } from '../../../protocol/names.ts';
import { MAX_EVERY_MS } from '../../../protocol/records.ts';
import { SelectorIndex } from '../../../protocol/selector-index.ts';
import { Throttle } from '../../../protocol/throttle.ts';
import type { Action } from '../../access/access.ts';
import type { AudienceMember, AudienceObserver, Audiences } from '../../connection/audiences.ts';
import { compose } from '../../connection/connection.ts';
import type { FanOut } from '../../core/fan-out.ts';
import type { RecordAdapter } from './adapter.ts';
import type { RecordSubscription } from './subscriptions.ts';

const MAX_PACES_PER_CONNECTION = 8;
/** Past this many names in their period, over all paces, changes to other names are sent as they come. */
const MAX_THROTTLED_NAMES = 200_000;

/** The subscriptions that share one `everyMs`. */
interface Pace {
  readonly throttle: Throttle<string>;
  /** By selector, an audience of the core and the number of its members. */
  readonly audiences: SelectorIndex<{ readonly number: number; members: number }>;
  members: number;
}

/** For each pace that a name reaches, fastest first, the audiences there. */
type Routes = ReadonlyMap<Pace, readonly number[]>;

/**
 * Sends records to the subscriptions that have an `everyMs`. A change goes at once unless its name is within a period.
 * Otherwise a snapshot follows when that period ends, which is read and encoded once for all who share the pace. A
 * connection gets a name from the fastest of its subscriptions alone.
 */
export class Paces implements AudienceObserver {
  readonly #audiences: Audiences;
  readonly #fanOut: FanOut;
  readonly #adapter: RecordAdapter;
  /** Fastest first. */
  #paces: Pace[] = [];
  readonly #paceOf = new Map<AudienceMember, Pace>();
  /** By connection, how many of its subscriptions have each pace. */
  readonly #counts = new WeakMap<object, Map<Pace, number>>();

  constructor(audiences: Audiences, fanOut: FanOut, adapter: RecordAdapter) {
    this.#audiences = audiences;
    this.#fanOut = fanOut;
    this.#adapter = adapter;
    audiences.observers.push(this);
    audiences.sideRoute = (name) => this.#paces.flatMap((pace) => routeIn(pace, name));
  }

  get isEmpty(): boolean {
    return this.#paces.length === 0;
  }

  has(member: AudienceMember): boolean {
    return this.#paceOf.has(member);
  }

  /** Like `Audiences.join`. Throws if `everyMs` is out of range, or the connection has too many paces. */
  join(action: Action, member: RecordSubscription, everyMs: number): void {
    const { name } = action;
    const pace = this.#findOrMake(everyMs, name);
    const counts = this.#counts.get(member.connection) ?? new Map<Pace, number>();
    if (!counts.has(pace) && counts.size >= MAX_PACES_PER_CONNECTION) {
      const message = `A connection can use ${MAX_PACES_PER_CONNECTION} different values of everyMs`;
      throw new MillraceError('LIMIT_EXCEEDED', message, { topic: name });
    }
    const audience = pace.audiences.get(name) ?? { number: this.#fanOut.openAudience(), members: 0 };
    try {
      this.#audiences.join(action, member, audience.number);
    } catch (error) {
      if (audience.members === 0) this.#fanOut.closeAudience(audience.number);
      throw error;
    }
    if (audience.members++ === 0) pace.audiences.set(name, audience);
    if (pace.members++ === 0) this.#paces = [...this.#paces, pace].toSorted(byPeriod);
    this.#counts.set(member.connection, counts.set(pace, (counts.get(pace) ?? 0) + 1));
    this.#paceOf.set(member, pace);
  }

  onJoin(): void {}

  onLeave(member: AudienceMember): void {
    const pace = this.#paceOf.get(member);
    if (!pace) return;
    const selector = member.action.name;
    const counts = this.#counts.get(member.connection)!;
    if (counts.size > 1 && member.connection.isOpen) refreshThrottled(member as RecordSubscription, pace, selector);
    this.#paceOf.delete(member);
    if (counts.get(pace) === 1) counts.delete(pace);
    else counts.set(pace, counts.get(pace)! - 1);

    const audience = pace.audiences.get(selector)!;
    if (--audience.members === 0) {
      pace.audiences.delete(selector);
      this.#fanOut.closeAudience(audience.number);
    }
    if (--pace.members > 0) return;
    pace.throttle.clear();
    this.#paces = this.#paces.filter((other) => other !== pace);
  }

  deliver(name: string, changes: Span): void {
    let routes: Routes | undefined;
    for (const pace of this.#paces) {
      const { throttle } = pace;
      if (throttle.has(name)) {
        throttle.admit(name);
        continue;
      }
      routes ??= this.#routesOf(name);
      if (!routes.has(pace)) continue;
      const isFull = this.#paces.reduce((sum, each) => sum + each.throttle.size, 0) >= MAX_THROTTLED_NAMES;
      if (!isFull) throttle.admit(name);
      if (isFull || isOneMessage(changes)) this.#publish(pace, name, changes, routes);
      else this.#sendSnapshot(pace, name);
    }
  }

  /** Rounds up to two significant digits, so that a node has a few hundred paces at most. */
  #findOrMake(everyMs: number, topic: string): Pace {
    if (everyMs > MAX_EVERY_MS) {
      throw new MillraceError('INVALID_OPTION', `everyMs can be at most ${MAX_EVERY_MS}`, { topic });
    }
    const step = 10 ** Math.max(0, String(everyMs).length - 2);
    const periodMs = Math.ceil(everyMs / step) * step;
    const pace: Pace = this.#paces.find(({ throttle }) => throttle.everyMs === periodMs) ?? {
      throttle: new Throttle(periodMs, (name) => routeIn(pace, name).length > 0 && this.#sendSnapshot(pace, name)),
      audiences: new SelectorIndex(),
      members: 0,
    };
    return pace;
  }

  /** A read that fails is tried again a period later. */
  #sendSnapshot(pace: Pace, name: string): void {
    this.#adapter.read(name, (state) => {
      if (pace.members === 0) return;
      if (state instanceof MillraceError) return pace.throttle.holdBack(name);
      const { version, stamp, value } = state;
      const snapshot = encodeSnapshot(compose(), name, version, stamp, value);
      this.#publish(pace, name, snapshot.end().span(), this.#routesOf(name));
    });
  }

  #routesOf(name: string): Routes {
    const routes = new Map<Pace, readonly number[]>();
    for (const pace of this.#paces) {
      const route = routeIn(pace, name);
      if (route.length > 0) routes.set(pace, route);
    }
    return routes;
  }

  #publish(pace: Pace, name: string, messages: Span, routes: Routes): void {
    let faster = this.#audiences.route(name);
    for (const [other, route] of routes) {
      if (other === pace) return this.#fanOut.publishConflatable(route, messages, faster);
      faster = faster.concat(route);
    }
  }
}

/** The connection's slower subscriptions relied on this one, which may have had snapshots still to send. */
function refreshThrottled({ reads }: RecordSubscription, { throttle }: Pace, selector: string): void {
  const names = hasWildcard(selector) ? [...throttle.keys()] : [selector];
  reads.refreshAll(names.filter((name) => throttle.has(name) && matches(selector, name)));
}

function routeIn({ audiences }: Pace, name: string): number[] {
  return audiences.match(name).map(({ number }) => number);
}

function byPeriod(one: Pace, other: Pace): number {
  return one.throttle.everyMs - other.throttle.everyMs;
}

function isOneMessage({ bytes, start, end }: Span): boolean {
  return new MessageReader(bytes).moveTo(start).end === end;
}
