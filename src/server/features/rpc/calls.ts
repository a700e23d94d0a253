// A call has two ends. On the caller's node it is a `PendingCall`. On the provider's node, which may be the same, it is
// an `Invocation` of a `ProviderRegistration`. The adapter carries it from the one to the other.

import { encodeAbort, encodeFail, encodeInvoke, encodeOk, encodeProgress } from '../../../protocol/codec.generated.ts';
import { detailsOf, errorOf, MillraceError, type ErrorCode } from '../../../protocol/errors.ts';
import type { MessageReader } from '../../../protocol/message-reader.ts';
import type { MessageWriter } from '../../../protocol/message-writer.ts';
import { checkReason } from '../../../protocol/provider-error.ts';
import type { User } from '../../../protocol/session.ts';
import { encodeValue, valueTooLarge } from '../../../protocol/values.ts';
import type { Limits } from '../../config/limits.ts';
import { AdapterRegistration, type CheckedActor } from '../../connection/adapter-registration.ts';
import {
  compose,
  payloadOf,
  type Connection,
  type ConnectionState,
  type EndReason,
} from '../../connection/connection.ts';
import type { PacedJob, Pacer, Pacing } from '../../connection/pacing.ts';
import type { Call, Caller, PassReason, Provider, Responder, RpcAdapter } from './adapter.ts';

const SHUTTING_DOWN = 'The node is shutting down, so the call has not run: try again';

const encodedUsers = new WeakMap<User, Uint8Array>();

/**
 * A call on its caller's node. It is a registration, so `Release`, a lost connection and a revocation all cancel it.
 */
export class PendingCall extends AdapterRegistration implements Call, Caller {
  readonly name: string;
  readonly data: Uint8Array;

  readonly #adapter: RpcAdapter;
  #cancel: (() => void) | undefined;

  constructor(
    connection: Connection,
    id: number,
    name: string,
    data: Uint8Array,
    adapter: RpcAdapter,
    actor?: CheckedActor,
  ) {
    super(connection, id, { verb: 'call', kind: 'rpc', name, data }, actor);
    this.name = name;
    this.data = data;
    this.#adapter = adapter;
  }

  get heldBytes(): number {
    return this.data.length;
  }

  /** Once the call is under way, `UNAVAILABLE` would invite the caller to try again, which could run it twice. */
  explain(error: unknown): unknown {
    if (!this.isActive || !(error instanceof MillraceError) || error.code !== 'UNAVAILABLE') return error;
    const message = `The call was cancelled, and may or may not have run. ${error.message}`;
    return new MillraceError('OUTCOME_UNKNOWN', message, { topic: this.name });
  }

  onProgress(data: Uint8Array): void {
    this.reply(encodeProgress(compose(), this.id, data));
  }

  onResult(data: Uint8Array): void {
    this.#finish(encodeOk(compose(), this.id).encoded(data));
  }

  onFailure(error: MillraceError): void {
    this.#finish(encodeFail(compose(), this.id, error.code, error.message, error.topic, ...detailsOf(error)));
  }

  protected reply(message: MessageWriter): void {
    this.connection.send(message);
  }

  protected register(): void {
    const calls = this.connection.stateOf(ConnectionCalls);
    calls.made.add(this.data);
    if (calls.mayCall) this.#cancel = this.#adapter.call(this, this);
    else this.onFailure(new MillraceError('UNAVAILABLE', SHUTTING_DOWN, { topic: this.name }));
  }

  protected withdraw(): void {
    const calls = this.connection.stateOf(ConnectionCalls);
    calls.made.remove(this.data);
    calls.onCallEnded();
    this.#cancel?.();
  }

  #finish(answer: MessageWriter): void {
    this.#cancel = undefined;
    this.reply(answer);
    this.connection.release(this.id, 'left');
  }
}

/** One client's offer to answer the calls of a name. */
export class ProviderRegistration extends AdapterRegistration implements Provider {
  readonly calls: ConnectionCalls;
  readonly pacer: Pacer;
  readonly invocations = new Set<Invocation>();

  readonly #adapter: RpcAdapter;
  #withdraw!: () => void;

  constructor(
    connection: Connection,
    id: number,
    name: string,
    adapter: RpcAdapter,
    pacing: Pacing,
    actor?: CheckedActor,
  ) {
    super(connection, id, { verb: 'provide', kind: 'rpc', name }, actor);
    this.calls = connection.stateOf(ConnectionCalls);
    this.pacer = connection.stateOf(pacing);
    this.#adapter = adapter;
  }

  take(call: Call, responder: Responder): () => void {
    const { isRetiring } = this.calls;
    if (isRetiring || !this.hasCapacityFor(call)) {
      responder.onPass(isRetiring ? 'gone' : 'busy');
      return () => {};
    }
    const invocation = new Invocation(this, call, responder);
    this.pacer.add(invocation);
    return () => invocation.cancel();
  }

  /** The message that gives the provider a call. */
  encodeInvocation(number: number, { actor: { user }, data }: Call): MessageWriter {
    let encoded = encodedUsers.get(user);
    if (!encoded) encodedUsers.set(user, (encoded = new Uint8Array(encodeValue(user))));
    return encodeInvoke(compose(), number, this.id, encoded, data);
  }

  protected hasCapacityFor({ data }: Call): boolean {
    return this.calls.given.hasCapacityFor(data);
  }

  protected register(): void {
    this.calls.hasProvided = true;
    this.#withdraw = this.#adapter.provide(this.action.name, this);
  }

  /** A provider that only closes its handle finishes the calls that it has been sent. */
  protected withdraw(reason: EndReason): void {
    this.#withdraw();
    for (const invocation of this.invocations) if (reason !== 'left' || !invocation.isSent) invocation.lose();
  }
}

/** A call on its provider's node. While the provider's socket is full it waits there, and can still go to another. */
export class Invocation implements PacedJob {
  isSent = false;

  readonly #provider: ProviderRegistration;
  readonly #call: Call;
  readonly #responder: Responder;
  readonly #number: number;

  constructor(provider: ProviderRegistration, call: Call, responder: Responder) {
    const { calls } = provider;
    this.#provider = provider;
    this.#call = call;
    this.#responder = responder;
    this.#number = ++calls.lastNumber;
    calls.given.add(call.data);
    provider.invocations.add(this);
  }

  run(): number {
    const provider = this.#provider;
    this.isSent = true;
    provider.calls.invocations.set(this.#number, this);
    return provider.connection.send(provider.encodeInvocation(this.#number, this.#call));
  }

  /** `message` is positioned at the progress. */
  report(message: MessageReader): void {
    this.#responder.onProgress(this.#payloadOf(message));
  }

  /** `message` is positioned at the result. */
  return(message: MessageReader): void {
    const result = this.#payloadOf(message);
    this.#end();
    this.#responder.onResult(result);
  }

  pass(reason: PassReason): void {
    this.#end();
    this.#responder.onPass(reason);
  }

  /** Throws, and leaves the call pending, if the provider's `reason` or `data` is unacceptable. */
  fail(code: ErrorCode, message: string, reason?: unknown, data?: Uint8Array): void {
    const topic = this.#call.name;
    const { valueBytes } = this.#provider.connection.limits;
    if (data && data.length > valueBytes) throw valueTooLarge(valueBytes, topic);
    const error = errorOf({ code, message, topic, reason: checkReason(reason), data });
    this.#end();
    this.#responder.onFailure(error);
  }

  /** The provider is gone, or no longer allowed. */
  lose(): void {
    if (!this.isSent) return this.pass('gone');
    this.cancel();
    this.fail('PROVIDER_LOST', 'The provider was lost before it answered, so the call may or may not have run');
  }

  cancel(): void {
    if (this.#end() && this.isSent) this.#provider.connection.send(encodeAbort(compose(), this.#number));
  }

  /** Returns whether it had not ended before. */
  #end(): boolean {
    const { invocations, calls, pacer } = this.#provider;
    if (!invocations.delete(this)) return false;
    calls.given.remove(this.#call.data);
    calls.onCallEnded();
    if (this.isSent) calls.invocations.delete(this.#number);
    else pacer.remove(this);
    return true;
  }

  #payloadOf(message: MessageReader): Uint8Array {
    return payloadOf(message, this.#provider.connection.limits, this.#call.name);
  }
}

/** The pending calls of one connection: those that it has made, and those that it has been given. */
export class ConnectionCalls implements ConnectionState {
  readonly made: CallBudget;
  readonly given: CallBudget;
  /** The invocations that have been sent to this connection, by number. */
  readonly invocations = new Map<number, Invocation>();
  /** Numbers are never reused, so a late answer finds nothing. */
  lastNumber = 0;
  hasProvided = false;
  /** Set by `retire`. */
  #onIdle: (() => void) | undefined;

  constructor(limits: Limits) {
    this.made = new CallBudget(limits);
    this.given = new CallBudget(limits);
  }

  static createState({ limits }: Connection): ConnectionCalls {
    return new ConnectionCalls(limits);
  }

  get isIdle(): boolean {
    return this.made.isEmpty && this.given.isEmpty;
  }

  get isRetiring(): boolean {
    return this.#onIdle !== undefined;
  }

  /** A retiring connection may still call while it has calls to answer, since their handlers may depend on that. */
  get mayCall(): boolean {
    return !this.isRetiring || !this.given.isEmpty;
  }

  /** For a shutdown: stops new calls to and from the connection, and calls `onIdle` whenever none is pending. */
  retire(onIdle: () => void): void {
    this.#onIdle = onIdle;
    if (this.isIdle) onIdle();
  }

  onCallEnded(): void {
    // Deferred, because the call's answer has yet to be passed on.
    if (this.#onIdle && this.isIdle) queueMicrotask(this.#onIdle);
  }

  release(): void {
    for (const invocation of this.invocations.values()) invocation.lose();
  }
}

/** Counts pending calls against the limits. Each holds its data to the end, since a provider may yet decline it. */
class CallBudget {
  readonly #limits: Limits;
  #calls = 0;
  #bytes = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  get isEmpty(): boolean {
    return this.#calls === 0;
  }

  hasCapacityFor(data: Uint8Array): boolean {
    const { pendingCalls, pendingCallBytes } = this.#limits;
    return this.#calls === 0 || (this.#calls < pendingCalls && this.#bytes + data.length <= pendingCallBytes);
  }

  add(data: Uint8Array): void {
    this.#calls++;
    this.#bytes += data.length;
  }

  remove(data: Uint8Array): void {
    this.#calls--;
    this.#bytes -= data.length;
  }
}
