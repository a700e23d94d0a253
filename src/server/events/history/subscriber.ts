import type { HistoryBackbone } from '../../backbone/history.ts';
import type { Attachment, Connection } from '../../connection/connection.ts';
import { ReadPacer } from '../../connection/read-pacer.ts';
import type { FanOut } from '../../core/fan-out.ts';

/** A connection that has subscribed to history. It paces the replays. */
export class Subscriber implements Attachment {
  readonly connection: Connection;
  readonly backbone: HistoryBackbone;
  readonly pacer: ReadPacer;
  readonly #all: Subscribers;
  readonly #seat: number;

  constructor(connection: Connection, backbone: HistoryBackbone, all: Subscribers) {
    this.connection = connection;
    this.backbone = backbone;
    this.pacer = new ReadPacer(connection, () => []);
    this.#all = all;
    this.#seat = all.fanOut.join(all.audience, connection.handle);
    all.byClient.set(connection.clientId, connection);
  }

  onDrained(): void {
    this.pacer.onDrained();
  }

  release(): void {
    const { fanOut, byClient } = this.#all;
    this.pacer.stop();
    fanOut.leave(this.#seat);
    if (byClient.get(this.connection.clientId) === this.connection) byClient.delete(this.connection.clientId);
  }
}

/** All of them on a node. */
export interface Subscribers {
  readonly fanOut: FanOut;
  readonly audience: number;
  /** Each client's latest connection, which need not be the one that emitted the client's events. */
  readonly byClient: Map<string, Connection>;
}
