import { createHash, hash, randomUUID } from 'node:crypto';
import { sharedCapabilities, WIRE_CAPABILITIES } from '../../../protocol/capabilities.ts';
import { decodeHello, decodeRenew, encodeWelcome, MessageType } from '../../../protocol/codec.generated.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { HISTORY } from '../../../protocol/messages.ts';
import type { Welcome } from '../../../protocol/session.ts';
import { FULL_ACCESS, type Identity, type Revocation } from '../../access/access.ts';
import { LoginError, type Credentials } from '../../access/auth/authenticator.ts';
import { authRequestOf, tokenOf } from '../../access/auth/credentials.ts';
import type { Authority } from '../../access/authority.ts';
import type { Config } from '../../config/config.ts';
import {
  compose,
  type Connection,
  type ConnectionObserver,
  type ConnectionSource,
} from '../../connection/connection.ts';
import type { NodeParts } from '../../connection/node-parts.ts';
import { after, type Wait } from '../../support/wait.ts';
import { seedOf } from '../records/writer.ts';
import type { RevocationSink } from './adapter.ts';
import { BannedError, BanList, describeBan } from './ban-list.ts';
import { ConnectionLimits } from './connection-limits.ts';
import { Login, loginInfoOf, LoginsByUser } from './login.ts';

/** How many users are checked again at a time, when all have to be. */
const MAX_CONCURRENT_USER_CHECKS = 32;

const TRUSTED: Identity = { user: Object.freeze({ id: 'server' }), access: FULL_ACCESS, isAdmin: true };

/** Handles `Hello` and `Renew`, and enforces revocations on a user's logins. A failed login closes the connection. */
export class Logins implements ConnectionObserver, RevocationSink {
  readonly bans = new BanList((ban) => {
    for (const login of this.#loginsByUser.loginsOf(ban.user)) login.end('banned', describeBan(ban));
  });

  readonly #config: Config;
  /** Missing on a node without connection limits. */
  readonly #limits: ConnectionLimits | undefined;
  readonly #authority: Authority;
  readonly #capabilities: () => readonly string[];
  readonly #loginsByUser = new LoginsByUser();
  /** Keeps others from working out an address from an anonymous user's id. */
  readonly #salt: string;
  #lastCaller: { readonly address: string | undefined; readonly id: string } | undefined;

  /** `capabilities` gives what the node can do for a client that logs in now. On an edge that depends on the origin. */
  constructor(
    { dispatcher, config, connections }: NodeParts,
    authority: Authority,
    capabilities: () => readonly string[],
  ) {
    this.#capabilities = capabilities;
    this.#config = config;
    this.#salt = config.salt ?? randomUUID();
    this.#authority = authority;
    this.#limits = ConnectionLimits.of(config);
    connections.observers.push(this);
    if (this.#limits) connections.observers.push(this.#limits);
    dispatcher.on(MessageType.Hello, (connection, message) => this.#onHello(connection, message));
    dispatcher.on(MessageType.Renew, (connection, message) => this.#onRenew(connection, message));
  }

  /** Logs a connection in, unless it ends first, and calls `onLogin` in the same turn. Fails with a `LoginError`. */
  admit(connection: Connection, clientId: string, token: unknown, onLogin?: (identity: Identity) => void): Wait {
    const authority = this.#authority;
    const { source } = connection;
    const adopt = (identity: Identity, credentials?: Credentials): void => {
      this.#logIn(connection, clientId, identity, credentials);
      onLogin?.(identity);
    };
    if (source.isTrusted) return adopt(TRUSTED);
    if (!authority.authenticator) {
      return adopt(authority.identityOf({ id: this.#anonymousId(source, clientId) }, connection));
    }
    const credentials: Credentials = {
      token: tokenOf(token),
      request: authority.authenticator.needsRequest ? authRequestOf(source.request!, source.address) : undefined,
    };
    return authority.admit(credentials, connection, (identity) => adopt(identity, credentials));
  }

  onEnd(connection: Connection): void {
    connection.login?.release();
    connection.login = undefined;
  }

  async enforce(revocation: Revocation): Promise<void> {
    this.#authority.revokePending(revocation);
    const logins = this.#loginsByUser.loginsOf(revocation.userId);
    if (revocation.type === 'reauthorize') await Promise.all(logins.map((login) => login.reauthorize()));
    else for (const login of logins) login.end('disconnected');
  }

  onMissed(): void {
    if (!this.#config.auth && !this.#config.rules) return;
    // The checkers share one iterator, so each takes the next user that no other has.
    const queue = this.#loginsByUser.userIds().values();
    const checkQueued = async (): Promise<void> => {
      for (const userId of queue) await this.enforce({ type: 'reauthorize', userId });
    };
    for (let count = 0; count < MAX_CONCURRENT_USER_CHECKS; count++) void checkQueued();
  }

  #onHello(connection: Connection, message: MessageReader): Wait {
    if (connection.isLoggedIn) throw new MillraceError('INVALID_MESSAGE', 'Hello was sent twice');
    const { key = randomUUID(), token, capabilities } = decodeHello(message).hello;
    if (typeof key !== 'string' || key.length < 16 || key.length > 128) {
      throw new MillraceError('INVALID_MESSAGE', 'The key in Hello must be a string of 16 to 128 characters');
    }
    connection.capabilities = sharedCapabilities(WIRE_CAPABILITIES, capabilities);
    // Others see the id, and must not be able to work out the key from it.
    const clientId = createHash('sha256').update(key).digest().toString('base64url', 0, 15);
    const welcome = (identity: Identity): void => this.#welcome(connection, identity);
    try {
      return this.admit(connection, clientId, token, welcome)?.catch((error: unknown) =>
        rejectLogin(connection, error),
      );
    } catch (error) {
      rejectLogin(connection, error);
    }
  }

  #logIn(connection: Connection, clientId: string, identity: Identity, credentials?: Credentials): void {
    if (identity === TRUSTED) {
      connection.setIdentity(identity, undefined);
    } else {
      this.bans.check(identity.user.id);
      this.#limits?.admit(connection, clientId, identity);
      const login = new Login(connection, this.#authority, this.#loginsByUser);
      login.begin(identity, credentials);
      connection.login = login;
    }
    connection.logIn(clientId);
  }

  /** HTTP requests have no client key, so all from one address count as one user, with one rate limit. */
  #anonymousId({ isHttp, address }: ConnectionSource, clientId: string): string {
    if (!isHttp) return `anonymous-${clientId}`;
    if (!this.#lastCaller || this.#lastCaller.address !== address) {
      this.#lastCaller = { address, id: `anonymous-${hash('sha256', this.#salt + address, 'base64url').slice(0, 20)}` };
    }
    return this.#lastCaller.id;
  }

  #welcome(connection: Connection, identity: Identity): void {
    const { heartbeatMs, limits, topics } = this.#config;
    const { valueBytes, depth, repeatMs } = limits;
    const capabilities = this.#capabilities();
    const takesKeys = topics.hasHistory && capabilities.includes(HISTORY);
    const welcome: Welcome = {
      seed: seedOf(connection.clientId),
      ...loginInfoOf(identity),
      heartbeatMs,
      capabilities,
      ...(takesKeys && { history: { selectors: topics.historyPatterns, repeatMs } }),
      limits: { valueBytes, depth },
    };
    connection.send(encodeWelcome(compose(), welcome));
  }

  #onRenew(connection: Connection, message: MessageReader): Wait {
    const { id, credentials } = decodeRenew(message);
    const token = tokenOf(credentials.token);
    return after(connection.login?.refresh(token), () => connection.ok(id));
  }
}

function rejectLogin(connection: Connection, error: unknown): void {
  if (!(error instanceof LoginError)) throw error;
  if (error instanceof BannedError) connection.close('banned', error.message);
  else if (error.code === 'DENIED') connection.close('disconnected');
  else if (error.code === 'LIMIT_EXCEEDED') connection.close('tooManyConnections', error.message);
  else connection.close(error.code === 'UNAVAILABLE' ? 'loginFailed' : 'loginRefused', error.message);
}
