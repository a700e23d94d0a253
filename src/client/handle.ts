import { encodeRelease, MessageType } from '../protocol/codec.generated.ts';
import { MillraceError, quote } from '../protocol/errors.ts';
import type { MessageReader } from '../protocol/message-reader.ts';
import { StandingRequest } from '../session/standing-request.ts';
import { Listeners } from './callbacks.ts';
import type { ClientSession } from './client-session.ts';
import { Deferred } from './deferred.ts';

export type HandleStatus = 'loading' | 'live' | 'stale' | 'closed';

/**
 * What subscribing, opening, providing and the like return. It is restored after every reconnect until it is closed.
 */
export interface Handle {
  /** Resolves once the handle is in force. Rejects if it is refused, or closed before that. */
  readonly ready: Promise<void>;
  readonly status: HandleStatus;
  /** Why the handle was closed, unless by `close()`, or why it is not live just now. */
  readonly error: MillraceError | undefined;
  /** Returns a function that removes the listener. */
  on(event: 'status', listener: (status: HandleStatus) => void): () => void;
  close(): void;
}

/** What all handles share: a standing request with a status and a `ready` promise. Subclasses say what it is for. */
export abstract class BaseHandle extends StandingRequest<ClientSession> implements Handle {
  status: HandleStatus = 'loading';
  error: MillraceError | undefined;

  readonly #ready: Deferred<void>;
  #listeners: Listeners<[HandleStatus]> | undefined;
  /** Whether the node has confirmed the registration, and has not called it stale since. */
  #isServed = false;

  /** Call `start` once the subclass is set up. */
  constructor(session: ClientSession, topic: string) {
    super(session, topic);
    this.#ready = new Deferred(session.report);
  }

  /** Checks the arguments, and sets up what `detach` undoes. An exception closes the handle. */
  protected abstract attach(): void;
  /** Called once when the handle ends, unless `attach` threw. */
  protected abstract detach(): void;
  /** Called when the node no longer has the registration, which will be sent again. */
  protected onInterrupted(): void {}

  /** Whether what arrives is too old to be called live. Call `updateStatus` when that changes. */
  protected get isBehind(): boolean {
    return false;
  }

  get ready(): Promise<void> {
    return this.#ready.promise;
  }

  on(event: 'status', listener: (status: HandleStatus) => void): () => void {
    if (event !== 'status') throw new MillraceError('INVALID_OPTION', `A handle has no event ${quote(String(event))}`);
    return (this.#listeners ??= new Listeners(this.session.report)).add(listener);
  }

  close(): void {
    if (this.status === 'closed') return;
    this.sendRelease();
    this.#ready.cancel(new MillraceError('CLOSED', 'The handle was closed before it was ready', { topic: this.topic }));
    this.#end(undefined);
  }

  protected sendRelease(): void {
    const { outgoing } = this.session;
    outgoing.sendNow(encodeRelease(outgoing.writer, this.id));
  }

  start(): this {
    try {
      this.session.checkUsable(this.topic);
      this.attach();
    } catch (error) {
      this.onFail(error as MillraceError);
      return this;
    }
    this.register();
    return this;
  }

  override onOk(result: MessageReader): void {
    super.onOk(result);
    this.error = undefined;
    this.#ready.resolve();
    this.#isServed = true;
    this.updateStatus();
  }

  updateStatus(): void {
    if (this.#isServed) this.#setStatus(this.isBehind ? 'stale' : 'live');
  }

  onMessage(message: MessageReader): void {
    if (message.type === MessageType.Stale) this.setStale();
  }

  onFail(error: MillraceError): void {
    if (error.code === 'UNAVAILABLE') {
      this.error = error;
      this.retryLater();
      this.onInterrupted();
      this.setStale();
      return;
    }
    if (!this.#ready.isSettled) this.#ready.reject(error);
    else if (this.#listeners?.isEmpty ?? true) this.session.report(error);
    this.#end(error);
  }

  override onLost(): void {
    super.onLost();
    this.error = this.session.error;
    this.onInterrupted();
    this.setStale();
  }

  onClose(error: MillraceError): void {
    this.#ready.cancel(error);
    this.#end(error);
  }

  protected setStale(): void {
    this.#isServed = false;
    if (this.status === 'live') this.#setStatus('stale');
  }

  #end(error: MillraceError | undefined): void {
    this.error = error;
    if (this.unregister()) this.detach();
    this.#setStatus('closed');
  }

  #setStatus(status: HandleStatus): void {
    if (this.status === status || this.status === 'closed') return;
    this.status = status;
    this.#listeners?.call(status);
  }
}
