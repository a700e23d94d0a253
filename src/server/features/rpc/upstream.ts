import {
  decodeAbort,
  decodeAssign,
  decodeProgress,
  EdgeMessageType,
  encodeCallFailure,
  encodeEdgeCall,
  encodeEdgeProvide,
  encodeRespond,
  MessageType,
} from '../../../protocol/codec.generated.ts';
import { ResponseKind } from '../../../protocol/edge.ts';
import { detailsOf, MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { MessageWriter } from '../../../protocol/message-writer.ts';
import { OriginRegistration, type RequestEncoder } from '../../adapters/upstream/registration.ts';
import type { Uplink } from '../../adapters/upstream/uplink.ts';
import type { Call, Caller, Provider, Responder, RpcAdapter } from './adapter.ts';

/**
 * Calls on an edge. Each goes to the origin, which checks it and chooses the provider, even if that is on this edge.
 */
export class UpstreamRpc implements RpcAdapter {
  readonly #uplink: Uplink;
  /** By the id of their registrations. */
  readonly #providers = new Map<number, { readonly name: string; readonly provider: Provider }>();
  /** By the origin's number: what cancels each call that a provider here has taken. */
  readonly #taken = new Map<number, () => void>();

  constructor(uplink: Uplink) {
    this.#uplink = uplink;
    uplink.route(EdgeMessageType.Assign, (message) => this.#onAssign(message));
    uplink.route(MessageType.Abort, (message) => this.#cancel(decodeAbort(message).number));
    uplink.listeners.add({ onLost: () => this.#taken.forEach((_cancel, number) => this.#cancel(number)) });
  }

  provide(name: string, provider: Provider): () => void {
    const uplink = this.#uplink;
    const encode: RequestEncoder = (to, id) => encodeEdgeProvide(to, id, uplink.slotOf(provider.actor), name);
    const registration = new OriginRegistration(uplink, encode, provider).start();
    this.#providers.set(registration.id, { name, provider });
    return () => {
      this.#providers.delete(registration.id);
      registration.close();
    };
  }

  call({ name, actor, data }: Call, caller: Caller): () => void {
    const uplink = this.#uplink;
    const requestId = uplink.requests.send({
      whenOffline: 'fail',
      encode: (to, id) => encodeEdgeCall(to, id, uplink.slotOf(actor), name, data),
      onProgress(message) {
        decodeProgress(message);
        caller.onProgress(message.encoded());
      },
      onAnswer: (result) => caller.onResult(result.encoded()),
      onFail: (error, cause) => caller.onFailure(cause === 'refused' ? error : callFailure(cause, name)),
    });
    return () => uplink.requests.cancel(requestId);
  }

  #onAssign(message: MessageReader): void {
    const { id, number, clientId, user } = decodeAssign(message);
    const responder = this.#responderFor(number);
    const { name, provider } = this.#providers.get(id) ?? {};
    // The provider may have withdrawn while the call was on its way.
    if (!provider) return responder.onPass('gone');
    // The call is noted first, because the provider may answer before `take` returns.
    let cancel: (() => void) | undefined;
    this.#taken.set(number, () => cancel?.());
    cancel = provider.take({ name: name!, actor: { clientId, user }, data: message.encoded().slice() }, responder);
  }

  #responderFor(number: number): Responder {
    const { outgoing } = this.#uplink;
    const begin = (kind: number): MessageWriter => {
      if (kind !== ResponseKind.Progress) this.#taken.delete(number);
      return encodeRespond(outgoing.writer, number, kind);
    };
    return {
      onProgress: (data) => outgoing.sendNow(begin(ResponseKind.Progress).encoded(data)),
      onResult: (data) => outgoing.sendNow(begin(ResponseKind.Result).encoded(data)),
      onFailure: (error) =>
        outgoing.sendNow(
          encodeCallFailure(begin(ResponseKind.Failure), error.code, error.message, ...detailsOf(error)),
        ),
      onPass: (reason) => outgoing.sendNow(begin(ResponseKind.Pass).string(reason)),
    };
  }

  #cancel(number: number): void {
    const cancel = this.#taken.get(number);
    this.#taken.delete(number);
    cancel?.();
  }
}

function callFailure(cause: 'unsent' | 'lost', topic: string): MillraceError {
  return cause === 'unsent'
    ? new MillraceError('UNAVAILABLE', "The edge's origin is away, so the call has not run: try again later", { topic })
    : new MillraceError('PROVIDER_LOST', 'The edge lost its origin, so the call may or may not have run', { topic });
}
