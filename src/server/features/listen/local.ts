import type { Log } from '../../support/log.ts';
import type { Demand, ListenAdapter, ListenSink, NameListener } from './adapter.ts';
import { NameAssigner } from './name-assigner.ts';

/** Listening on a standalone node, where one `NameAssigner` sees all listeners and all demand. */
export class LocalListen implements ListenAdapter {
  readonly #log: Log;
  #assigner!: NameAssigner;

  constructor(log: Log) {
    this.#log = log;
  }

  deliverTo(sink: ListenSink): void {
    this.#assigner = new NameAssigner(sink, this.#log);
  }

  listen(selector: string, listener: NameListener): () => void {
    const withdraw = this.#assigner.add(selector, listener);
    listener.onLive();
    return withdraw;
  }

  setDemand(name: string, demand: Demand | undefined): void {
    this.#assigner.setDemand(name, demand);
  }
}
