import {
  decodeCall,
  decodeDecline,
  decodeProvide,
  decodeReport,
  decodeReturn,
  decodeThrow,
  MessageType,
} from '../../../protocol/codec.generated.ts';
import { MAX_PROVIDER_ERROR_LENGTH, messageOf, MillraceError } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import { NO_REPLY } from '../../../protocol/session.ts';
import { checkValueSize, type Topics } from '../../config/topics.ts';
import { payloadOf, type Connection, type ConnectionState } from '../../connection/connection.ts';
import type { NodeParts } from '../../connection/node-parts.ts';
import { Pacing } from '../../connection/pacing.ts';
import { after, type Wait } from '../../support/wait.ts';
import type { RpcAdapter } from './adapter.ts';
import { ConnectionCalls, PendingCall, ProviderRegistration, type Invocation } from './calls.ts';

/** What a provider may be sent before its socket has to drain. */
const WINDOW_BYTES = 512 * 1024;

/** Handles `Provide`, `Call` and providers' answers, which it passes to and from the adapter. No payload is decoded. */
export class RpcMessageHandler {
  /** The HTTP requests that have made a call, until they end. A drain waits for them. */
  readonly httpCallers = new Set<Connection>();

  readonly #adapter: RpcAdapter;
  readonly #topics: Topics;
  readonly #pacing = new Pacing(WINDOW_BYTES);
  readonly #httpCaller = {
    createState: (connection: Connection): ConnectionState => {
      this.httpCallers.add(connection);
      return { release: () => void this.httpCallers.delete(connection) };
    },
  };

  constructor({ dispatcher, config }: NodeParts, adapter: RpcAdapter) {
    this.#topics = config.topics;
    this.#adapter = adapter;
    dispatcher.onRegistration(MessageType.Provide, (connection, message) => this.#onProvide(connection, message));
    dispatcher.on(MessageType.Call, (connection, message) => this.#onCall(connection, message));

    // A provider's answers start with the node's number for the call, under which no `Fail` may go.
    const onAnswer = <Answer extends { number: number }>(
      type: number,
      decode: (message: MessageReader) => Answer,
      handle: (invocation: Invocation, message: MessageReader, answer: Answer) => void,
    ): void => {
      dispatcher.on(type, (connection, message) => {
        const answer = decode(message);
        const invocation = connection.stateOf(ConnectionCalls).invocations.get(answer.number);
        // There is none if the call was cancelled while the answer was on its way.
        if (invocation) handle(invocation, message, answer);
      });
      dispatcher.onRefusal(type, (connection, number, error) => {
        const invocation = connection.stateOf(ConnectionCalls).invocations.get(number);
        const problem = `The provider's answer was refused. ${messageOf(error)}`;
        if (type !== MessageType.Report) invocation?.fail('PROVIDER_ERROR', problem);
        return connection.refuse(NO_REPLY, error);
      });
    };
    onAnswer(MessageType.Return, decodeReturn, (invocation, message) => invocation.return(message));
    onAnswer(MessageType.Report, decodeReport, (invocation, message) => invocation.report(message));
    onAnswer(MessageType.Decline, decodeDecline, (invocation) => invocation.pass('declined'));
    onAnswer(MessageType.Throw, decodeThrow, (invocation, _reader, { message, reason, data }) =>
      invocation.fail('PROVIDER_ERROR', message.slice(0, MAX_PROVIDER_ERROR_LENGTH), reason, data),
    );
  }

  #onProvide(connection: Connection, message: MessageReader): Wait {
    const { id, name } = decodeProvide(message, connection.limits);
    const provider = new ProviderRegistration(connection, id, name, this.#adapter, this.#pacing);
    return connection.register(id, provider.action, () => provider.activate());
  }

  #onCall(connection: Connection, message: MessageReader): Wait {
    const { limits } = connection;
    const { id, name } = decodeCall(message, limits);
    const data = payloadOf(message, limits, name);
    checkValueSize(this.#topics.settingsOf(name), data.length, name);
    if (!connection.stateOf(ConnectionCalls).made.hasCapacityFor(data)) {
      const count = `${limits.pendingCalls} pending calls (limits.pendingCalls)`;
      const size = `${limits.pendingCallBytes} bytes (limits.pendingCallBytes)`;
      throw new MillraceError('LIMIT_EXCEEDED', `A connection can have ${count}, of ${size} in all`, { topic: name });
    }
    if (connection.source.isHttp) connection.stateOf(this.#httpCaller);
    const call = new PendingCall(connection, id, name, data.slice(), this.#adapter);
    const registered = connection.register(id, call.action, () => call);
    // The call starts only once it is registered, because a call that fails at once releases its id.
    return after(registered, () => {
      if (connection.registrations.get(id) === call) call.activate();
    });
  }
}
