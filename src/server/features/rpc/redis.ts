import { MillraceError } from '../../../protocol/errors.ts';
import type { Cluster, ShardGroup } from '../../adapters/redis/cluster.ts';
import { keyOf } from '../../adapters/redis/registry-reader.ts';
import { defineScript } from '../../adapters/redis/scripts.ts';
import type { Call, Callee, Caller, Provider, RpcAdapter } from './adapter.ts';
import { Balancer } from './balancer.ts';
import { CallRelay } from './redis/call-relay.ts';

const SYNC = defineScript(new URL('redis/sync.lua', import.meta.url));

const REGISTRY = 'providers';

/** Another node's providers of one name. They are one callee, added to the balancer once for each provider. */
interface RemoteProviders {
  readonly callee: Callee;
  readonly removals: (() => void)[];
}

/** Calls in a cluster. The providers and calls of a name are all in its service group. */
export class RedisRpc implements RpcAdapter {
  readonly #cluster: Cluster;
  readonly #groups: ReadonlyMap<ShardGroup, GroupRpc>;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
    this.#groups = new Map(cluster.serviceGroups.map((group) => [group, new GroupRpc(group)]));
  }

  provide(name: string, provider: Provider): () => void {
    return this.#groups.get(this.#cluster.serviceGroupOf(name))!.provide(name, provider);
  }

  call(call: Call, caller: Caller): () => void {
    return this.#groups.get(this.#cluster.serviceGroupOf(call.name))!.call(call, caller);
  }
}

/**
 * One group's calls. Each node registers how many providers it has for each name, and balances its own clients' calls
 * over the providers of all nodes. While the group is down, only this node's providers are used.
 */
class GroupRpc implements RpcAdapter {
  readonly #group: ShardGroup;
  readonly #relay: CallRelay;
  readonly #all = new Balancer();
  /** Only this node's providers. Calls from other nodes use these, so that no call is relayed twice. */
  readonly #own = new Balancer();
  readonly #ownCounts = new Map<string, number>();
  readonly #remotes = new Map<string, RemoteProviders>();
  #isLive = false;

  constructor(group: ShardGroup) {
    this.#group = group;
    this.#relay = new CallRelay(group, this.#own);
    const providersKnown = new Promise<void>((resolve) =>
      group.registryReader.watch(REGISTRY, {
        onChange: (field, node, count) =>
          node !== group.bus.node && this.#setRemote(field, node, count?.readUInt32LE() ?? 0),
        onLive: () => {
          this.#isLive = true;
          resolve();
        },
        onStale: () => (this.#isLive = false),
      }),
    );
    group.lease.startAfter(providersKnown);
  }

  provide(name: string, provider: Provider): () => void {
    const removals = [this.#all.add(name, provider), this.#own.add(name, provider)];
    this.#count(name, 1);
    this.#group.registryWriter.addRegistrant(provider);
    return () => {
      this.#group.registryWriter.removeRegistrant(provider);
      for (const remove of removals) remove();
      this.#count(name, -1);
    };
  }

  call(call: Call, caller: Caller): () => void {
    if (this.#all.has(call.name)) return this.#balance(call, caller);
    // A provider may already be confirmed on its own node while its registry entry is still on the way to this one. A
    // round trip to Redis lets that entry arrive first.
    let isCancelled = false;
    let cancel = (): void => void (isCancelled = true);
    this.#group.bus.run(SYNC, [this.#group.bus.linksKey], [], () => {
      if (!isCancelled) cancel = this.#balance(call, caller);
    });
    return () => cancel();
  }

  #balance(call: Call, caller: Caller): () => void {
    if (this.#isLive && this.#relay.isReachable) return this.#all.call(call, caller);
    return this.#own.call(call, {
      onProgress: (data) => caller.onProgress(data),
      onResult: (data) => caller.onResult(data),
      onFailure(error) {
        if (error.code !== 'NO_PROVIDER') return caller.onFailure(error);
        const message = 'Redis is away or full, and no provider on this node took the call: try again later';
        caller.onFailure(new MillraceError('UNAVAILABLE', message, { topic: call.name }));
      },
    });
  }

  #count(name: string, change: number): void {
    const count = (this.#ownCounts.get(name) ?? 0) + change;
    if (count > 0) this.#ownCounts.set(name, count);
    else this.#ownCounts.delete(name);
    const value = Buffer.alloc(4);
    value.writeUInt32LE(count);
    this.#group.registryWriter.set(REGISTRY, name, count > 0 ? value : undefined);
  }

  #setRemote(field: string, node: string, count: number): void {
    const remote = this.#remotes.get(field) ?? { callee: this.#relay.calleeOn(node), removals: [] };
    while (remote.removals.length < count) remote.removals.push(this.#all.add(keyOf(field), remote.callee));
    while (remote.removals.length > count) remote.removals.pop()!();
    if (count > 0) this.#remotes.set(field, remote);
    else this.#remotes.delete(field);
  }
}
