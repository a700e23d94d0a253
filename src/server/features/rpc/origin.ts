import {
  decodeCallFailure,
  decodeEdgeCall,
  decodeEdgeProvide,
  decodeRespond,
  EdgeMessageType,
  EdgeRequestType,
  encodeAssign,
} from '../../../protocol/codec.generated.ts';
import { ResponseKind } from '../../../protocol/edge.ts';
import type { MessageWriter } from '../../../protocol/message-writer.ts';
import { compose, type Connection, type ConnectionState } from '../../connection/connection.ts';
import type { Pacer, Pacing } from '../../connection/pacing.ts';
import type { OriginParts } from '../../origin/origin-parts.ts';
import type { Call, PassReason, RpcAdapter } from './adapter.ts';
import { ConnectionCalls, PendingCall, ProviderRegistration } from './calls.ts';

/** Calls on an origin. Each provider on an edge is a provider here, and every call is balanced and checked here. */
export function serveEdgeCalls({ edges }: OriginParts, adapter: RpcAdapter): void {
  const replies = { createState: (connection: Connection) => new PacedReplies(connection, edges.pacing) };

  edges.onRequest(EdgeRequestType.Provide, (edge, id, message) => {
    const { slot, name } = decodeEdgeProvide(message, edge.connection.limits);
    edge.admit(new RemoteProvider(edge.connection, id, name, adapter, edges.pacing, edge.clientIn(slot)));
  });
  edges.onRequest(EdgeRequestType.Call, (edge, id, message) => {
    const { connection } = edge;
    const { slot, name } = decodeEdgeCall(message, connection.limits);
    const call = new RemoteCall(connection, id, name, message.encoded().slice(), adapter, edge.clientIn(slot));
    call.replies = connection.stateOf(replies);
    edge.admit(call);
  });
  edges.on(EdgeMessageType.Respond, ({ connection }, message) => {
    const { number, kind } = decodeRespond(message);
    // There is none if the call was cancelled while the response was on its way.
    const invocation = connection.stateOf(ConnectionCalls).invocations.get(number);
    if (kind === ResponseKind.Progress) return invocation?.report(message);
    if (kind === ResponseKind.Result) return invocation?.return(message);
    if (kind === ResponseKind.Pass) return invocation?.pass(message.string() as PassReason);
    const { code, message: text, reason, data } = decodeCallFailure(message);
    invocation?.fail(code, String(text), reason, data);
  });
}

class RemoteProvider extends ProviderRegistration {
  override encodeInvocation(number: number, { actor, data }: Call): MessageWriter {
    return encodeAssign(compose(), this.id, number, actor.clientId, actor.user, data);
  }

  /** The edge applies the limits to each of its providers, and passes a call on if one is busy. */
  protected override hasCapacityFor(): boolean {
    return true;
  }
}

class RemoteCall extends PendingCall {
  replies!: PacedReplies;

  protected override reply(message: MessageWriter): void {
    this.replies.add(message.end().take());
  }
}

/**
 * The replies to one edge's calls. They wait for its socket to drain, so that a burst of large ones does not close it.
 */
class PacedReplies implements ConnectionState {
  readonly #connection: Connection;
  readonly #pacer: Pacer;
  #waitingBytes = 0;

  constructor(connection: Connection, pacing: Pacing) {
    this.#connection = connection;
    this.#pacer = connection.stateOf(pacing);
  }

  add(bytes: Uint8Array): void {
    const connection = this.#connection;
    if (this.#waitingBytes > connection.limits.pendingCallBytes) {
      return connection.close('slowReader', 'The edge fell further behind its calls than limits.pendingCallBytes');
    }
    this.#waitingBytes += bytes.length;
    const run = (): number => {
      this.#waitingBytes -= bytes.length;
      return connection.sendEnded({ bytes, start: 0, end: bytes.length });
    };
    this.#pacer.add({ run });
  }

  release(): void {}
}
