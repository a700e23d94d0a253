import type { Call, Caller, Provider, RpcBackbone } from '../rpc.ts';
import { Balancer } from '../shared/balancer.ts';

export class LocalRpc implements RpcBackbone {
  readonly #balancer = new Balancer();

  provide(name: string, provider: Provider): () => void {
    const withdraw = this.#balancer.add(name, provider);
    provider.onLive();
    return withdraw;
  }

  call(call: Call, caller: Caller): () => void {
    return this.#balancer.call(call, caller);
  }
}
