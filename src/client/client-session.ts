import { WIRE_CAPABILITIES } from '../protocol/capabilities.ts';
import { encodeHello } from '../protocol/codec.generated.ts';
import { messageOf, MillraceError } from '../protocol/errors.ts';
import type { MessageReader } from '../protocol/message-reader.ts';
import { MessageWriter } from '../protocol/message-writer.ts';
import type { Welcome } from '../protocol/session.ts';
import type { Disconnection } from '../session/attempt.ts';
import { Session, type SessionListener } from '../session/session.ts';
import type { Dialer } from '../session/socket.ts';
import { Listeners } from './callbacks.ts';
import { Deferred, type ErrorReporter } from './deferred.ts';
import type { OfflineHooks } from './offline/hooks.ts';
import type { ClientSettings } from './options.ts';

export type ClientStatus = 'connecting' | 'open' | 'reconnecting' | 'closed';

/**
 * `connectMs` is longer than a node's default time to log in, so that the node's error arrives before the client's
 * timeout.
 */
const TIMING = { connectMs: 12_000, backoffMs: [], stableMs: 5000 } as const;
/** After this many refused tokens, a client that has never logged in gives up. */
const MAX_REFUSALS = 3;
/** The least silence after which a connection that is being checked counts as lost. */
const ANSWER_MS = 1000;
/** The slowest upload that such a check allows for. */
const SLOW_BYTES_PER_MS = 20;

/** A client's session. It adds what the application sees: `status`, `ready` and the listeners for errors. */
export class ClientSession extends Session {
  status: ClientStatus = 'connecting';
  /** Why the last connection failed or ended, until the next one opens. */
  error: MillraceError | undefined;
  /** How many connections have opened. */
  epoch = 0;
  /** Set from the call of `client.close()` on, after which new operations fail with `CLOSED`. */
  isClosing = false;
  /** How many writes and transactions have no outcome yet. */
  pendingWrites = 0;
  /** The secret by which nodes recognize this client after a reconnect. */
  key = randomKey();
  /** The token of the latest `Hello`. */
  helloToken: string | undefined;
  /** With the option `offline`: the store while its code loads, and the same once it has loaded. */
  offlineLoading: Promise<OfflineHooks> | undefined;
  offline: OfflineHooks | undefined;

  readonly settings: ClientSettings;
  readonly errorListeners = new Listeners<[error: Error]>((error) => console.error(error));
  readonly report: ErrorReporter = (error) => {
    // A listener that causes the next failure itself, say by emitting into a full queue, would never return.
    if (this.errorListeners.isEmpty || this.#isReporting) return console.error('Millrace:', error);
    this.#isReporting = true;
    this.errorListeners.call(error as Error);
    this.#isReporting = false;
  };
  readonly statusListeners = new Listeners<[status: ClientStatus]>(this.report);
  readonly ready = new Deferred<void>(this.report);
  readonly pendingListeners = new Listeners<[count: number]>(this.report);

  #isPendingDue = false;
  #refusals = 0;
  #isReporting = false;
  #isSuspended = false;
  #dialledAt = 0;
  /** How long the connection took from dialling to `Welcome`, which is several round trips. */
  #loginMs = 0;

  constructor(dialer: Dialer, settings: ClientSettings) {
    super(dialer, { ...settings, ...TIMING });
    this.settings = settings;
    this.connect();
  }

  checkUsable(topic?: string): void {
    if (this.isClosing) throw new MillraceError('CLOSED', 'The client is closed', { topic, cause: this.error });
  }

  /** Listeners are told once for all the changes of a task. */
  countPending(change: number): void {
    this.pendingWrites += change;
    if (this.#isPendingDue || this.pendingListeners.isEmpty) return;
    this.#isPendingDue = true;
    queueMicrotask(() => {
      this.#isPendingDue = false;
      this.pendingListeners.call(this.pendingWrites);
    });
  }

  /** Ends the session for good, and with it everything that is pending. */
  async close(error: MillraceError): Promise<void> {
    if (this.status === 'closed') return;
    this.isClosing = true;
    const disconnected = this.disconnect();
    this.offline?.onClosing();
    this.ready.cancel(error);
    this.#setStatus('closed', (listener) => listener.onClose?.(error));
    this.outgoing.dropQueue();
    await disconnected;
  }

  override startOver(reason: string): void {
    // `close` gives up after one failed attempt, so its attempt is left alone.
    if (!this.isClosing) super.startOver(reason);
  }

  /** A suspended session sends what it has, drops its connection, and makes no other until it is resumed. */
  setSuspended(isSuspended: boolean): void {
    this.#isSuspended = isSuspended;
    this.outgoing.flush();
    this.startOver('the page was put away');
  }

  /** Until `answer` resolves, a short silence is enough to count the open connection as lost. */
  expectAnswer(answer: Promise<void>): void {
    const attempt = this.attempt!;
    const silenceMs = Math.max(ANSWER_MS, this.#loginMs) + attempt.socket!.unsentBytes / SLOW_BYTES_PER_MS;
    if (silenceMs > this.welcome!.heartbeatMs) return;
    attempt.watchSilence(silenceMs / 5, 4, 'it did not answer after a pause or a change of network');
    void answer.then(() => this.attempt === attempt && this.#watchHeartbeats());
  }

  async greeting(): Promise<Uint8Array<ArrayBuffer>> {
    const token = await this.token().catch((error: unknown) => {
      throw new Error(`no token could be had (${messageOf(error)})`);
    });
    this.helloToken = token;
    return encodeHello(new MessageWriter(), { key: this.key, token, capabilities: WIRE_CAPABILITIES }).end().take();
  }

  onWelcome(welcome: Welcome): void {
    // The client's handles, cached records and queued messages belong to the first user, and must not pass to another.
    if (this.welcome && this.welcome.user.id !== welcome.user.id) {
      this.error = new MillraceError('UNAUTHENTICATED', 'The login is that of another user: make a new client');
      void this.close(this.error);
      return this.report(this.error);
    }
    this.welcome = welcome;
    this.#loginMs = performance.now() - this.#dialledAt;
    this.#watchHeartbeats();
    const attempt = this.attempt!;
    const open = (): void => {
      if (this.attempt !== attempt) return;
      this.epoch++;
      this.error = undefined;
      this.open();
      this.ready.resolve();
      this.#setStatus('open');
    };
    if (this.offlineLoading) this.offlineLoading.then((offline) => offline.onLogin(attempt)).then(open, open);
    else open();
  }

  override onMessage(message: MessageReader): void {
    try {
      super.onMessage(message);
    } catch (error) {
      this.report(error);
    }
  }

  protected override connect(): void {
    this.#dialledAt = performance.now();
    if (!this.#isSuspended) super.connect();
  }

  protected onDisconnected({ code, message, reconnect }: Disconnection, wasOpen: boolean): void {
    // A URL may hold credentials, and errors end up in logs.
    const address = this.address.replace(/\/\/[^/]*@/, '//').split('?')[0];
    const prefix = wasOpen ? 'Lost the connection to' : 'Could not connect to';
    const error = new MillraceError(code, reconnect === undefined ? `${prefix} ${address}: ${message}` : message);
    let mayReconnect = reconnect ?? true;
    // The node has refused only this token. The token function may return a valid one next time.
    if (code === 'UNAUTHENTICATED' && typeof this.settings.token === 'function') {
      mayReconnect ||= this.welcome !== undefined || ++this.#refusals < MAX_REFUSALS;
    }
    this.error = error;
    for (const listener of this.listeners) listener.onAttemptEnd?.();
    if (mayReconnect) this.reconnect();
    if (wasOpen) this.#setStatus(mayReconnect ? 'reconnecting' : this.status, (listener) => listener.onLost?.());
    // Network failures show only in `status`. Any other failure is reported, since somebody has to fix its cause.
    if (!mayReconnect && !this.ready.isSettled) this.ready.reject(error);
    else if (code !== 'UNAVAILABLE' && code !== 'TIMEOUT') this.report(error);
    if (!mayReconnect) void this.close(error);
  }

  #watchHeartbeats(): void {
    this.attempt!.watchSilence(this.welcome!.heartbeatMs / 2, 4, 'nothing arrived for two heartbeats');
  }

  /** The application's listeners are called last, when every handle agrees with the new status. */
  #setStatus(status: ClientStatus, call?: (listener: SessionListener) => void): void {
    if (this.status === 'closed') return;
    const isChange = status !== this.status;
    this.status = status;
    if (call) this.notify(call);
    if (isChange && this.status === status) this.statusListeners.call(status);
  }
}

// Not `randomUUID`, which pages served over plain http lack.
function randomKey(): string {
  return btoa(String.fromCharCode(...crypto.getRandomValues(new Uint8Array(18))));
}
