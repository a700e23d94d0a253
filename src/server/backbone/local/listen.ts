import type { Demand, ListenBackbone, Listener, ListenSink } from '../listen.ts';
import { Matchmaker } from '../shared/matchmaker.ts';

export class LocalListen implements ListenBackbone {
  #matchmaker!: Matchmaker;

  reportTo(sink: ListenSink): void {
    this.#matchmaker = new Matchmaker(sink);
  }

  listen(selector: string, listener: Listener): () => void {
    const withdraw = this.#matchmaker.add(selector, listener);
    listener.onLive();
    return withdraw;
  }

  setDemand(name: string, demand: Demand | undefined): void {
    this.#matchmaker.setDemand(name, demand);
  }
}
