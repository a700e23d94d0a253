import { MillraceError } from '../../protocol/errors.ts';
import { RpcMessage } from '../../protocol/rpc.ts';
import { SessionMessage } from '../../protocol/session.ts';
import type { Action } from '../access/access.ts';
import type { Call, Caller, RpcBackbone } from '../backbone/rpc.ts';
import { compose } from '../connection/compose.ts';
import type { Connection, Registration } from '../connection/connection.ts';
import { CallBook } from './call-book.ts';

/** A call on its caller's node. It is a registration, so `Release`, a lost connection and a revocation all cancel it. */
export class PendingCall implements Registration, Call, Caller {
  readonly actor: Connection;
  readonly name: string;
  readonly data: Uint8Array;
  readonly action: Action;
  readonly #id: number;
  #book: CallBook | undefined;
  #cancel: (() => void) | undefined;

  constructor(connection: Connection, id: number, name: string, data: Uint8Array) {
    this.actor = connection;
    this.#id = id;
    this.name = name;
    this.data = data;
    this.action = { verb: 'call', kind: 'rpc', name };
  }

  open(): this {
    this.#book = this.actor.attachment(CallBook);
    this.#book.made.add(this.data);
    return this;
  }

  /** Apart from `open`, because the outcome may come at once and has to find the call registered. */
  start(backbone: RpcBackbone): void {
    if (this.#book) this.#cancel = backbone.call(this, this);
  }

  /** `UNAVAILABLE` invites the caller to try again, which could run the call twice. */
  explain(error: unknown): unknown {
    if (!(error instanceof MillraceError) || error.code !== 'UNAVAILABLE') return error;
    const message = `The call was cancelled, and may or may not have run. ${error.message}`;
    return new MillraceError('OUTCOME_UNKNOWN', message, { topic: this.name });
  }

  release(): void {
    this.#book?.made.remove(this.data);
    this.#book = undefined;
    this.#cancel?.();
  }

  onProgress(data: Uint8Array): void {
    this.actor.send(compose(RpcMessage.Progress).uint(this.#id).encoded(data).end().span());
  }

  onResult(data: Uint8Array): void {
    this.actor.send(compose(SessionMessage.Ok).uint(this.#id).encoded(data).end().span());
    this.#finish();
  }

  onFailure(error: MillraceError): void {
    this.actor.fail(this.#id, error);
    this.#finish();
  }

  #finish(): void {
    this.#cancel = undefined;
    this.actor.release(this.#id, 'left');
  }
}
