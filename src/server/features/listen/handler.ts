import { decodeAccept, decodeListen, decodePass, MessageType } from '../../../protocol/codec.generated.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { ListenKind } from '../../../protocol/messages.ts';
import type { Action } from '../../access/access.ts';
import type { Audiences } from '../../connection/audiences.ts';
import type { Connection } from '../../connection/connection.ts';
import type { NodeParts } from '../../connection/node-parts.ts';
import { Pacing } from '../../connection/pacing.ts';
import type { Wait } from '../../support/wait.ts';
import type { ListenAdapters } from './adapter.ts';
import { Demands } from './demands.ts';
import { ProvidedNames } from './provided-names.ts';
import { ListenRegistration } from './registration.ts';

/** What a connection may be sent before its socket has to drain. */
const WINDOW_BYTES = 64 * 1024;

/**
 * Handles `Listen`, `Accept` and `Pass`. It reports listeners and demand to the adapter, and notifies subscribers of
 * whether their names have a provider.
 */
export class ListenMessageHandler {
  readonly #adapters: ListenAdapters;
  readonly #pacing = new Pacing(WINDOW_BYTES);
  readonly #demands: Demands[] = [];

  constructor(
    { dispatcher, fanOut, log }: NodeParts,
    adapters: ListenAdapters,
    audiencesOf: Record<ListenKind, Audiences>,
  ) {
    this.#adapters = adapters;
    for (const kind of ['event', 'record'] as const) {
      const audiences = audiencesOf[kind];
      const demands = new Demands(audiences, adapters[kind], log);
      const provided = new ProvidedNames(kind, audiences, fanOut, this.#pacing);
      this.#demands.push(demands);
      audiences.observers.push(demands, provided);
      adapters[kind].deliverTo({
        onListened: (selector, isListened) => demands.onListened(selector, isListened),
        onProvided: (name, isProvided) => provided.set(name, isProvided),
      });
    }

    dispatcher.onRegistration(MessageType.Listen, (connection, message) => this.#onListen(connection, message));
    dispatcher.on(MessageType.Accept, (connection, message) => {
      const { id, number } = decodeAccept(message);
      ListenRegistration.of(connection, id)?.onAnswer(number, true);
    });
    dispatcher.on(MessageType.Pass, (connection, message) => {
      const { id, number } = decodePass(message);
      ListenRegistration.of(connection, id)?.onAnswer(number, false);
    });
  }

  /** Call it after all connections have ended. */
  close(): void {
    for (const demands of this.#demands) demands.close();
  }

  #onListen(connection: Connection, message: MessageReader): Wait {
    const { id, kind, selector } = decodeListen(message, connection.limits);
    const action: Action = { verb: 'listen', kind, name: selector };
    const registration = new ListenRegistration(connection, id, action, this.#adapters[kind], this.#pacing);
    return connection.register(id, action, () => registration.activate());
  }
}
