import { prefixOf } from '../../../protocol/names.ts';
import type { Bus } from './bus.ts';
import type { ShardGroup } from './cluster.ts';
import type { RegistryWriter } from './registry-writer.ts';

/** The prelude with which a script sends each node what it is interested in. */
export const INTEREST_LUA = new URL('lua/outbox.lua', import.meta.url);

export interface InterestsListener {
  /** What one script has for this node. */
  onMessage(message: Buffer): void;
  /**
   * Called each second while a full Redis refuses the node's channel, and once more when it has given it. Without this
   * method, no interest is in force meanwhile.
   */
  onRefused?(): void;
}

export interface InterestHolder {
  /** Nothing that a script sends for the interest is missed from now on. */
  onInForce(): void;
  /** That no longer holds, until the next `onInForce`. */
  onLost(): void;
  onGap(): void;
}

interface Interest {
  readonly holders: Set<InterestHolder>;
  isInForce: boolean;
}

/** The interest that covers a selector: a name, the start of names up to a slash, or '' for all names. */
export function interestOf(selector: string): string {
  return prefixOf(selector);
}

/** The hash that says which nodes have each interest of a kind. */
export function interestKeyOf({ keyPrefix }: Bus, kind: string): string {
  return `${keyPrefix}interest:${kind}`;
}

/**
 * What this node wants of one kind of message from one group. Redis keeps the interests of all nodes, and a script that
 * publishes looks each name up there (see lua/outbox.lua). So a node needs only one channel, gets nothing twice, and
 * hears nothing of what other nodes are interested in.
 */
export class Interests {
  /** The key that a script declares, and gives to `open_outbox`. */
  readonly key: string;
  readonly #bus: Bus;
  readonly #writer: RegistryWriter;
  readonly #kind: string;
  readonly #interests = new Map<string, Interest>();
  #hasChannel = false;

  constructor({ bus, registryWriter }: ShardGroup, kind: string, listener: InterestsListener) {
    this.key = interestKeyOf(bus, kind);
    this.#bus = bus;
    this.#writer = registryWriter;
    this.#kind = kind;
    const onChannel = (): void => {
      if (this.#hasChannel) return listener.onRefused?.();
      this.#hasChannel = true;
      // An interest that a holder adds meanwhile is confirmed by `add`.
      for (const interest of Array.from(this.#interests.values())) this.#confirm(interest);
    };
    bus.subscribe(`${kind}:${bus.node}`, {
      onMessage: (message) => listener.onMessage(message),
      onSubscribed: onChannel,
      onRefused: () => listener.onRefused && onChannel(),
    });
    bus.listen({ onDown: () => this.#onDown() });
  }

  /** What a script gives to `open_outbox`. A node's channel is this and its id. */
  get channels(): string {
    return `${this.#bus.channelPrefix}${this.#kind}:`;
  }

  get isEmpty(): boolean {
    return this.#interests.size === 0;
  }

  /** `holder` may get `onInForce` before this returns. */
  add(key: string, holder: InterestHolder): void {
    const known = this.#interests.get(key);
    if (known) {
      known.holders.add(holder);
      if (known.isInForce) holder.onInForce();
      return;
    }
    const interest: Interest = { holders: new Set([holder]), isInForce: false };
    this.#interests.set(key, interest);
    this.#writer.setInterest(this.#kind, key, true);
    if (this.#hasChannel) this.#confirm(interest);
  }

  remove(key: string, holder: InterestHolder): void {
    const { holders } = this.#interests.get(key)!;
    holders.delete(holder);
    if (holders.size > 0) return;
    this.#interests.delete(key);
    this.#writer.setInterest(this.#kind, key, false);
  }

  reportGap(): void {
    for (const holder of this.#holdersInForce()) holder.onGap();
  }

  #confirm(interest: Interest): void {
    this.#writer.whenWritten((isWritten) => {
      if (!isWritten) return;
      interest.isInForce = true;
      // A holder that is added meanwhile is told by `add`.
      for (const holder of Array.from(interest.holders)) holder.onInForce();
    });
  }

  #onDown(): void {
    const holders = this.#holdersInForce();
    this.#hasChannel = false;
    for (const interest of this.#interests.values()) interest.isInForce = false;
    for (const holder of holders) holder.onLost();
  }

  #holdersInForce(): InterestHolder[] {
    return [...this.#interests.values()].flatMap(({ holders, isInForce }) => (isInForce ? [...holders] : []));
  }
}
