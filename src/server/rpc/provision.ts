import type { Action } from '../access/access.ts';
import type { Call, Provider, Responder, RpcBackbone } from '../backbone/rpc.ts';
import { Claim } from '../connection/claim.ts';
import type { Connection, Ending } from '../connection/connection.ts';
import type { Pacer, Pacing } from '../connection/pacing.ts';
import { Invocation } from './invocation.ts';
import { CallBook } from './call-book.ts';

/** One client's offer to answer the calls of a name. */
export class Provision extends Claim implements Provider {
  readonly book: CallBook;
  readonly pacer: Pacer;
  readonly invocations = new Set<Invocation>();
  readonly #withdraw: () => void;

  constructor(connection: Connection, id: number, action: Action, backbone: RpcBackbone, pacing: Pacing) {
    super(connection, id, action);
    this.book = connection.attachment(CallBook);
    this.pacer = connection.attachment(pacing);
    this.#withdraw = backbone.provide(action.name, this);
  }

  take(call: Call, responder: Responder): () => void {
    if (!this.book.given.hasRoomFor(call.data)) {
      responder.onPass('busy');
      return () => {};
    }
    const invocation = new Invocation(this, call, responder);
    this.pacer.add(invocation);
    return () => invocation.cancel();
  }

  /** A provider that only closes its handle finishes the calls that it was sent. */
  release(ending: Ending): void {
    this.#withdraw();
    for (const invocation of this.invocations) if (ending !== 'left' || !invocation.isSent) invocation.lose();
  }
}
