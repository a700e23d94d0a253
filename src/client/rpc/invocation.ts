import { messageOf } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { ERROR_LENGTH, RpcMessage } from '../../protocol/rpc.ts';
import type { User } from '../../protocol/session.ts';
import type { Session } from '../session.ts';
import type { CallContext, Provision } from './provision.ts';

/** A call that this client was given, and its handler's context. Once it has left `pending`, it sends nothing. */
export class Invocation implements CallContext {
  user!: User;
  readonly #session: Session;
  readonly #pending: Map<number, Invocation>;
  readonly #number: number;
  #name: string | undefined;
  /** Made on demand, since it costs more than all the rest of a call. */
  #controller: AbortController | undefined;

  constructor(session: Session, pending: Map<number, Invocation>, number: number) {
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
      outgoing.begin(RpcMessage.Report).uint(this.#number).value(data);
      outgoing.send(this.#name, { onSent() {}, onRefused: report });
    } catch (error) {
      report(error);
    }
  };

  readonly decline = (): void => this.#answer(RpcMessage.Decline);

  run({ name, handler }: Provision, message: MessageReader): void {
    this.#name = name;
    this.user = message.trusted();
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
    try {
      this.#answer(RpcMessage.Return, result);
    } catch (error) {
      this.#throw(`The provider's answer was refused. ${messageOf(error)}`);
      this.#session.report(error);
    }
  }

  #throw(error: unknown): void {
    // Anything can be thrown, and not everything can be made a string.
    const text = typeof error === 'object' ? (error as Error | null)?.message : messageOf(error);
    this.#answer(RpcMessage.Throw, typeof text === 'string' ? text.slice(0, ERROR_LENGTH) : 'The provider failed');
  }

  #answer(type: number, value?: unknown): void {
    if (!this.#isPending) return;
    const { outgoing } = this.#session;
    const fields = outgoing.begin(type).uint(this.#number);
    if (type !== RpcMessage.Decline) fields.value(value);
    outgoing.checkSize(fields.messageBytes, this.#name);
    outgoing.sendNow();
    this.#pending.delete(this.#number);
  }
}
