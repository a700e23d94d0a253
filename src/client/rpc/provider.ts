import {
  encodeDecline,
  encodeProvide,
  encodeReport,
  encodeReturn,
  encodeThrow,
} from '../../protocol/codec.generated.ts';
import { MAX_PROVIDER_ERROR_LENGTH, messageOf } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import type { MessageWriter } from '../../protocol/message-writer.ts';
import { checkName } from '../../protocol/names.ts';
import { checkReason, isProviderError } from '../../protocol/provider-error.ts';
import type { User } from '../../protocol/session.ts';
import { encodeValue } from '../../protocol/values.ts';
import { checkFunction } from '../callbacks.ts';
import type { ClientSession } from '../client-session.ts';
import { BaseHandle } from '../handle.ts';

/** The handle of `rpc.provide`. */
export class ProviderHandle extends BaseHandle {
  readonly name: string;
  readonly handler: CallHandler<unknown>;

  constructor(session: ClientSession, name: string, handler: CallHandler<unknown>) {
    super(session, name);
    this.name = name;
    this.handler = handler;
  }

  protected attach(): void {
    checkName(this.name);
    checkFunction(this.handler, 'handler');
  }

  protected detach(): void {}

  protected encode(to: MessageWriter): MessageWriter {
    return encodeProvide(to, this.id, this.name);
  }
}

export interface CallContext {
  /** The caller, as the server knows it. */
  readonly user: User;
  /** Aborts when the result is no longer wanted, or can no longer reach the caller. */
  readonly signal: AbortSignal;
  /** Sends a value to the caller's `onProgress`. */
  readonly progress: (data?: unknown) => void;
  /** Leaves the call to another provider. What the handler returns after that is ignored. */
  readonly decline: () => void;
}

export type CallHandler<T> = (data: T, context: CallContext) => unknown;

/**
 * One incoming call, which is also the `context` that its handler gets. Once answered or aborted it is removed from
 * `pending`, and sends nothing more.
 */
export class Invocation implements CallContext {
  user!: User;
  readonly #session: ClientSession;
  readonly #pending: Map<number, Invocation>;
  readonly #number: number;
  #name: string | undefined;
  /** Made on demand, since it costs more than all the rest of a call. */
  #controller: AbortController | undefined;

  constructor(session: ClientSession, pending: Map<number, Invocation>, number: number) {
    this.#session = session;
    this.#pending = pending.set(number, this);
    this.#number = number;
  }

  get signal(): AbortSignal {
    return (this.#controller ??= new AbortController()).signal;
  }

  readonly progress = (data?: unknown): void => {
    if (!this.#isPending) return;
    const { outgoing, report } = this.#session;
    try {
      outgoing.send(encodeReport(outgoing.writer, this.#number, encodeValue(data)), this.#name, {
        onSent() {},
        onRefused: report,
      });
    } catch (error) {
      report(error);
    }
  };

  readonly decline = (): void => this.#answer(encodeDecline);

  /** Runs the handler and sends its result. `message` is an `Invoke`, positioned at its data. */
  run({ name, handler }: ProviderHandle, user: User, message: MessageReader): void {
    this.#name = name;
    this.user = user;
    try {
      const result = handler(message.value(), this);
      if (typeof (result as PromiseLike<unknown> | undefined)?.then !== 'function') return this.#return(result);
      Promise.resolve(result).then(
        (value) => this.#return(value),
        (error: unknown) => this.#throw(error),
      );
    } catch (error) {
      this.#throw(error);
    }
  }

  abort(): void {
    this.#pending.delete(this.#number);
    (this.#controller ??= new AbortController()).abort();
  }

  get #isPending(): boolean {
    return this.#pending.get(this.#number) === this;
  }

  #return(result: unknown): void {
    this.#answerWithValue((to, number) => encodeReturn(to, number, encodeValue(result)));
  }

  /** If the value cannot be sent, the call fails and the provider's application is told. */
  #answerWithValue(encode: (to: MessageWriter, number: number) => MessageWriter): void {
    try {
      this.#answer(encode);
    } catch (error) {
      this.#throw(`The provider's answer was refused. ${messageOf(error)}`);
      this.#session.report(error);
    }
  }

  #throw(error: unknown): void {
    // Anything can be thrown, and not everything can be made a string.
    const text = typeof error === 'object' ? (error as Error | null)?.message : messageOf(error);
    const message = typeof text === 'string' ? text.slice(0, MAX_PROVIDER_ERROR_LENGTH) : 'The provider failed';
    if (!isProviderError(error)) return this.#answer((to, number) => encodeThrow(to, number, message));
    const { reason, data } = error;
    this.#answerWithValue((to, number) =>
      encodeThrow(to, number, message, checkReason(reason), data === undefined ? data : encodeValue(data)),
    );
  }

  #answer(encode: (to: MessageWriter, number: number) => MessageWriter): void {
    if (!this.#isPending) return;
    const { outgoing } = this.#session;
    outgoing.sendNow(encode(outgoing.writer, this.#number), this.#name);
    this.#pending.delete(this.#number);
  }
}
