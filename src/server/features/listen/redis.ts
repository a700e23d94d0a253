import type { ListenKind } from '../../../protocol/messages.ts';
import { SelectorIndex } from '../../../protocol/selector-index.ts';
import type { Cluster } from '../../adapters/redis/cluster.ts';
import { keyOf } from '../../adapters/redis/registry-reader.ts';
import type { Log } from '../../support/log.ts';
import { mergeDemand, type Demand, type ListenAdapter, type ListenSink, type NameListener } from './adapter.ts';
import { NameAssigner } from './name-assigner.ts';
import { ProviderOffers } from './redis/provider-offers.ts';

const LISTENS = Uint8Array.of(1);

/**
 * Listening in a cluster. Each node registers the selectors that it listens for and the names that its clients have
 * demand for. A node with listeners matches them to the whole cluster's demand, and then offers to provide each name.
 * Redis accepts only one node's offer for a name. Each entry is in the service group of its name or selector.
 */
export class RedisListen implements ListenAdapter {
  readonly #cluster: Cluster;
  readonly #kind: string;
  readonly #offers: ProviderOffers;
  // The assigner sees only this node's listeners, so its reports are ignored. The sink is fed from the registries.
  readonly #assigner: NameAssigner;
  readonly #ownListeners = new Map<string, number>();
  /** The nodes that listen for each selector. */
  readonly #listening = new SelectorIndex<Set<string>>();
  /** Each node's demand for each name. Unset, and not watched, until this node has its first listener. */
  #demands: Map<string, Map<string, Demand>> | undefined;

  constructor(cluster: Cluster, kind: ListenKind, log: Log) {
    this.#assigner = new NameAssigner({ onListened() {}, onProvided() {} }, log);
    this.#cluster = cluster;
    this.#kind = kind;
    this.#offers = new ProviderOffers(cluster, `provided:${kind}`, (name) =>
      this.#listening.match(name).flatMap((nodes) => [...nodes]),
    );
  }

  deliverTo(sink: ListenSink): void {
    this.#offers.reportTo(sink);
    this.#cluster.watchEverywhere(`listeners:${this.#kind}`, {
      onChange: (field, node, value) => this.#setListening(sink, keyOf(field), node, value !== undefined),
    });
  }

  listen(selector: string, listener: NameListener): () => void {
    this.#watchDemand();
    const candidate = this.#offers.candidateFor(listener);
    const withdraw = this.#assigner.add(selector, candidate);
    this.#count(selector, 1);
    const { registryWriter } = this.#cluster.serviceGroupOf(selector);
    registryWriter.addRegistrant(listener);
    return () => {
      registryWriter.removeRegistrant(listener);
      candidate.withdraw();
      withdraw();
      this.#count(selector, -1);
    };
  }

  setDemand(name: string, demand: Demand | undefined): void {
    this.#cluster
      .serviceGroupOf(name)
      .registryWriter.set(`demand:${this.#kind}`, name, demand === undefined ? undefined : Buffer.from(demand));
  }

  #count(selector: string, change: number): void {
    const count = (this.#ownListeners.get(selector) ?? 0) + change;
    if (count > 0) this.#ownListeners.set(selector, count);
    else this.#ownListeners.delete(selector);
    this.#cluster
      .serviceGroupOf(selector)
      .registryWriter.set(`listeners:${this.#kind}`, selector, count > 0 ? LISTENS : undefined);
  }

  #setListening(sink: ListenSink, selector: string, node: string, listens: boolean): void {
    const nodes = this.#listening.get(selector) ?? new Set();
    const wasListened = nodes.size > 0;
    if (listens) nodes.add(node);
    else nodes.delete(node);
    if (nodes.size > 0 === wasListened) return;
    if (listens) this.#listening.set(selector, nodes);
    else this.#listening.delete(selector);
    sink.onListened(selector, listens);
  }

  #watchDemand(): void {
    if (this.#demands) return;
    const demands = (this.#demands = new Map<string, Map<string, Demand>>());
    this.#cluster.watchEverywhere(`demand:${this.#kind}`, {
      onChange: (field, node, value) => {
        const name = keyOf(field);
        const byNode = demands.get(name) ?? new Map<string, Demand>();
        if (value) demands.set(name, byNode.set(node, value.toString()));
        else if (byNode.delete(node) && byNode.size === 0) demands.delete(name);

        const demand = [...byNode.values()].reduce<Demand | undefined>(mergeDemand, undefined);
        this.#offers.beforeDemand(name, demand);
        this.#assigner.setDemand(name, demand);
      },
    });
  }
}
