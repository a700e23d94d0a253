import { MillraceError, quote } from '../protocol/errors.ts';
import type { User } from '../protocol/session.ts';
import type { Dialer } from '../session/socket.ts';
import { ClientSession, type ClientStatus } from './client-session.ts';
import { Deferred } from './deferred.ts';
import { Events } from './events/events.ts';
import { FlushTracker } from './flush-tracker.ts';
import { BaseHandle } from './handle.ts';
import { settingsOf, type ClientOptions } from './options.ts';
import { Presence } from './presence/presence.ts';
import { Records } from './records/records.ts';
import { Replicas } from './records/replicas.ts';
import { transact, type Transaction, type TransactionOptions } from './records/transaction.ts';
import { Invocation } from './rpc/provider.ts';
import { Rpc } from './rpc/rpc.ts';
import { keepUnproxied } from './unproxied.ts';

/** How long `close` waits for the node to confirm earlier messages. */
const CLOSE_FLUSH_MS = 5000;

/** What the rest of the library needs of a client, and applications do not see. */
export interface ClientParts {
  readonly session: ClientSession;
  readonly flushes: FlushTracker;
  readonly replicas: Replicas;
}

/** A connection to a node that is restored after every break, and the features that use it. */
export class Client {
  readonly events: Events;
  readonly records: Records;
  readonly rpc: Rpc;
  readonly presence: Presence;
  readonly #session: ClientSession;
  readonly #flushes: FlushTracker;
  readonly #replicas: Replicas;
  #closing: Promise<void> | undefined;

  /** @internal */
  constructor(session: ClientSession) {
    this.#session = session;
    this.#flushes = new FlushTracker(session);
    this.events = new Events(session, this.#flushes);
    this.#replicas = new Replicas(session);
    this.records = new Records(this.#replicas, this.#flushes);
    this.rpc = new Rpc(session);
    this.presence = new Presence(session);
  }

  /** @internal */
  static partsOf(client: Client): ClientParts {
    return { session: client.#session, flushes: client.#flushes, replicas: client.#replicas };
  }

  /** Resolves at the first login. Waiting for it is optional: earlier calls are queued. */
  get ready(): Promise<void> {
    return this.#session.ready.promise;
  }

  get status(): ClientStatus {
    return this.#session.status;
  }

  /** The user that the server has logged this client in as, from the first login on. */
  get user(): User | undefined {
    return this.#session.welcome?.user;
  }

  /** Why the last connection failed or ended, while there is none. */
  get error(): MillraceError | undefined {
    return this.#session.error;
  }

  /** How many writes and transactions are unconfirmed, with those that closed tabs have left in the offline store. */
  get pendingWrites(): number {
    return this.#session.pendingWrites;
  }

  /**
   * `'error'` gets the failures that nobody awaits, and what handlers throw. Returns a function that stops listening.
   */
  on(event: 'status', listener: (status: ClientStatus) => void): () => void;
  on(event: 'error', listener: (error: Error) => void): () => void;
  on(event: 'pending', listener: (pendingWrites: number) => void): () => void;
  on(event: string, listener: (value: never) => void): () => void {
    if (event === 'pending') return this.#session.pendingListeners.add(listener as (count: number) => void);
    if (event === 'status') return this.#session.statusListeners.add(listener as (status: ClientStatus) => void);
    if (event === 'error') return this.#session.errorListeners.add(listener as (error: Error) => void);
    throw new MillraceError(
      'INVALID_OPTION',
      `A client has no event ${quote(String(event))}: use status, error or pending`,
    );
  }

  /**
   * Applies all the writes and events of `work`, exactly once, or none. If a record that it has read changes first, it
   * runs again. Resolves with what it returns.
   */
  transaction<T>(work: (tx: Transaction) => T, options?: TransactionOptions): Promise<Awaited<T>> {
    return Deferred.of(transact(this.#replicas, work, options), this.#session.report);
  }

  /**
   * Resolves when the server has handled all that was sent so far. Rejects with `OUTCOME_UNKNOWN` if some may be lost.
   */
  flush(): Promise<void> {
    return this.#flushes.flush();
  }

  /** Resolves when all writes and copies so far are in the offline store. Rejects if some cannot be stored. */
  async stored(): Promise<void> {
    const offline = await this.#session.offlineLoading;
    if (!offline) throw new MillraceError('INVALID_OPTION', 'stored() needs the option "offline"');
    return offline.stored();
  }

  /** Empties the offline store, unconfirmed writes included, as for a logout. This client stores nothing afterwards. */
  async clearOffline(): Promise<void> {
    return (await this.#session.offlineLoading)?.clear();
  }

  /** Closes every handle, lets what was sent arrive, and disconnects for good. Never rejects. */
  close(): Promise<void> {
    return (this.#closing ??= this.#close());
  }

  async #close(): Promise<void> {
    const session = this.#session;
    // Iterates over a copy, since a status listener may open a new handle when one closes.
    for (const exchange of Array.from(session.exchanges.values())) if (exchange instanceof BaseHandle) exchange.close();
    if (!session.isClosing && this.#flushes.hasPending) await this.#flushBeforeClose();
    session.isClosing = true;
    if (session.offlineLoading) await this.stored().catch(() => {});
    await session.close(new MillraceError('CLOSED', 'The client was closed', { cause: session.error }));
    await session.offline?.released;
  }

  /**
   * Waits for earlier messages to arrive, over the present or the next connection. Reports an error if some may be
   * lost.
   */
  async #flushBeforeClose(): Promise<void> {
    const session = this.#session;
    const flushed = this.#flushes.flush().then(
      () => true,
      () => false,
    );
    session.isClosing = true;
    const didArrive = await new Promise<boolean>((resolve) => {
      const settle = (result: boolean): void => {
        clearTimeout(deadline);
        resolve(result);
      };
      const deadline = setTimeout(settle, CLOSE_FLUSH_MS, false);
      session.listeners.add({ onAttemptEnd: () => settle(false) });
      void flushed.then(settle);
    });
    if (didArrive || !this.#flushes.hasUnconfirmed) return;
    const message = 'The client was closed before the server had confirmed all that was sent';
    session.report(new MillraceError('OUTCOME_UNKNOWN', message, { cause: session.error }));
  }
}

keepUnproxied(Client, Events, Records, Rpc, Presence, BaseHandle, Invocation);

/** Makes a client on any kind of socket: a WebSocket, or a stream within the process. */
export function openClient(dialer: Dialer, options: ClientOptions = {}): Client {
  return new Client(new ClientSession(dialer, settingsOf(options)));
}
