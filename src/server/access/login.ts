import { createHash, randomUUID } from 'node:crypto';
import { MillraceError } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { SessionMessage, type Welcome } from '../../protocol/session.ts';
import type { Config } from '../config/config.ts';
import { compose } from '../connection/compose.ts';
import type { Connection } from '../connection/connection.ts';
import type { NodeParts } from '../node-parts.ts';
import { FULL_ACCESS } from './access.ts';
import { seedOf } from './seed.ts';

/** Turns a connection's `Hello` into an identity. */
export class Login {
  readonly #config: Config;

  constructor({ dispatcher, config }: NodeParts) {
    this.#config = config;
    dispatcher.on(SessionMessage.Hello, (connection, message) => this.#onHello(connection, message));
  }

  #onHello(connection: Connection, message: MessageReader): void {
    if (connection.isLoggedIn) throw new MillraceError('INVALID_MESSAGE', 'Hello was sent twice');
    const { key = randomUUID() } = message.options();
    if (typeof key !== 'string' || key.length < 16 || key.length > 128) {
      throw new MillraceError('INVALID_MESSAGE', 'The key in Hello must be a string of 16 to 128 characters');
    }
    // Others see the id, and must not be able to work out the key from it.
    const clientId = createHash('sha256').update(key).digest().toString('base64url', 0, 15);
    const user = { id: connection.arrival.isTrusted ? 'server' : `anonymous-${clientId}` };
    connection.logIn(clientId, { user, access: FULL_ACCESS });

    const { heartbeatMs, limits } = this.#config;
    const welcome: Welcome = {
      user,
      seed: seedOf(clientId),
      heartbeatMs,
      limits: { valueBytes: limits.valueBytes, depth: limits.depth },
    };
    connection.send(compose(SessionMessage.Welcome).value(welcome).end().span());
  }
}
