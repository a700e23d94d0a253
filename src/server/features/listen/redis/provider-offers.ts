import { hash } from 'node:crypto';
import type { Cluster, ShardGroup } from '../../../adapters/redis/cluster.ts';
import type { Candidate, Demand, ListenSink, NameListener } from '../adapter.ts';

/**
 * Each name has a preferred node, chosen by a hash. The others delay their offers this long, so that names are spread
 * over the nodes instead of all going to the fastest.
 */
const DEFER_MS = 30;

const HELD = Uint8Array.of(0);
const PROVIDED = Uint8Array.of(1);

/** This node's offer to provide a name through one of its listeners. The listener starts once Redis accepts it. */
interface Offer {
  readonly name: string;
  readonly group: ShardGroup;
  readonly listener: NameListener;
  readonly answer: (isAccepted: boolean) => void;
  /** A new token for each attempt to register the name. Unset while the offer waits for the name to become free. */
  attempt: object | undefined;
  /** Set while the listener has the name. */
  stop: (() => void) | undefined;
}

/**
 * Ensures that a listener provides a name only while its node holds that name in Redis, so that the cluster has one
 * provider for each name. If a group's lease is about to expire, its names are stopped and offered again.
 */
export class ProviderOffers {
  readonly #cluster: Cluster;
  readonly #registry: string;
  readonly #nodesListeningFor: (name: string) => string[];
  readonly #offers = new Map<string, Offer>();
  readonly #heldElsewhere = new Set<string>();
  readonly #provided = new Set<string>();
  /**
   * Maps a name to the client that provided it, while that client's is the only demand left. This node keeps holding
   * such a name, so that no other node starts to provide it.
   */
  readonly #leftovers = new Map<string, string>();
  readonly #deferred = new Set<Offer>();
  /** The groups whose registry this node has a current copy of. */
  readonly #live = new Set<ShardGroup>();

  constructor(cluster: Cluster, registry: string, nodesListeningFor: (name: string) => string[]) {
    this.#cluster = cluster;
    this.#registry = registry;
    this.#nodesListeningFor = nodesListeningFor;
    for (const group of cluster.serviceGroups) {
      group.lease.onExpiring(() => {
        for (const offer of this.#offers.values()) if (offer.group === group) this.#release(offer);
        this.#submitAll(group);
      });
    }
  }

  reportTo(sink: ListenSink): void {
    for (const group of this.#cluster.serviceGroups) {
      group.registryReader.watch(this.#registry, {
        onChange: (name, node, value) => this.#onChange(sink, name, node, value),
        onLive: () => {
          this.#live.add(group);
          this.#submitAll(group);
        },
        onStale: () => this.#live.delete(group),
      });
    }
  }

  /**
   * Wraps `listener` for the `NameAssigner`, so that it starts only once Redis has accepted its offer. `withdraw` gives
   * up the listener's names without notifying it.
   */
  candidateFor(listener: NameListener): Candidate & { withdraw(): void } {
    const own = new Set<Offer>();
    const end = (offer: Offer): void => {
      own.delete(offer);
      this.#offers.delete(offer.name);
      this.#release(offer);
    };
    const endSilently = (offer: Offer): void => {
      offer.stop = undefined;
      end(offer);
    };
    return {
      actor: listener.actor,
      start: (name, answer) => {
        const onAnswer = (isAccepted: boolean): void => {
          if (isAccepted) this.#register(offer, PROVIDED);
          else endSilently(offer);
          answer(isAccepted);
        };
        const group = this.#cluster.serviceGroupOf(name);
        const offer: Offer = { name, group, listener, answer: onAnswer, attempt: undefined, stop: undefined };
        own.add(offer);
        this.#offers.set(name, offer);
        this.#submitSoon(offer);
        return () => end(offer);
      },
      withdraw: () => own.forEach(endSilently),
    };
  }

  /** Must be called before `NameAssigner.setDemand`. It applies the rule of `Assignment.isLeftover` across nodes. */
  beforeDemand(name: string, demand: Demand | undefined): void {
    const offer = this.#offers.get(name);
    if (offer?.stop && offer.listener.actor.clientId === demand) {
      this.#leftovers.set(name, demand);
    } else if (this.#leftovers.get(name) !== demand && this.#leftovers.delete(name)) {
      this.#cluster.serviceGroupOf(name).registryWriter.setExclusive(this.#registry, name, undefined);
    }
  }

  #onChange(sink: ListenSink, name: string, node: string, value: Buffer | undefined): void {
    const isProvided = value?.[0] === PROVIDED[0];
    if (isProvided !== this.#provided.has(name)) {
      if (isProvided) this.#provided.add(name);
      else this.#provided.delete(name);
      sink.onProvided(name, isProvided);
    }
    if (value && node !== this.#cluster.node) this.#heldElsewhere.add(name);
    else this.#heldElsewhere.delete(name);
    const offer = this.#offers.get(name);
    if (offer && !value) this.#submitSoon(offer);
  }

  #submitAll(group: ShardGroup): void {
    for (const offer of this.#offers.values()) if (offer.group === group) this.#submitSoon(offer);
  }

  #submitSoon(offer: Offer): void {
    if (!this.#canSubmit(offer)) return;
    const nodes = [...new Set(this.#nodesListeningFor(offer.name))].sort();
    const isFirst =
      nodes.length < 2 || nodes[hash('sha1', offer.name, 'buffer')[0]! % nodes.length] === this.#cluster.node;
    if (isFirst) return this.#submit(offer);
    if (this.#deferred.size === 0) setTimeout(() => this.#submitDeferred(), DEFER_MS).unref();
    this.#deferred.add(offer);
  }

  #submitDeferred(): void {
    for (const offer of this.#deferred) if (this.#canSubmit(offer)) this.#submit(offer);
    this.#deferred.clear();
  }

  #canSubmit(offer: Offer): boolean {
    return (
      this.#live.has(offer.group) &&
      !offer.attempt &&
      this.#offers.get(offer.name) === offer &&
      !this.#heldElsewhere.has(offer.name)
    );
  }

  #submit(offer: Offer): void {
    const attempt = (offer.attempt = {});
    this.#register(offer, HELD);
    offer.group.registryWriter.whenWritten((isWritten) => {
      if (offer.attempt !== attempt) return;
      if (isWritten) offer.stop = offer.listener.start(offer.name, offer.answer);
      else this.#release(offer);
    });
  }

  #register(offer: Offer, value: Uint8Array): void {
    offer.group.registryWriter.setExclusive(this.#registry, offer.name, value, () => this.#release(offer));
  }

  /** Stops the listener before giving up the name in Redis, so that two providers never overlap. */
  #release(offer: Offer): void {
    const { attempt, stop, name } = offer;
    offer.attempt = offer.stop = undefined;
    stop?.();
    if (attempt)
      offer.group.registryWriter.setExclusive(this.#registry, name, this.#leftovers.has(name) ? HELD : undefined);
  }
}
