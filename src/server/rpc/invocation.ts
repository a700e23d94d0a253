import { MillraceError } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { RpcMessage } from '../../protocol/rpc.ts';
import type { User } from '../../protocol/session.ts';
import { encodeValue } from '../../protocol/values.ts';
import type { Call, Pass, Responder } from '../backbone/rpc.ts';
import { compose } from '../connection/compose.ts';
import type { Job } from '../connection/pacing.ts';
import { payloadOf } from '../connection/payload.ts';
import type { Provision } from './provision.ts';

const encodedUsers = new WeakMap<User, Uint8Array>();

/** A call on its provider's node. It waits there while the provider's socket is full, and can then still go to another. */
export class Invocation implements Job {
  isSent = false;
  readonly #provision: Provision;
  readonly #call: Call;
  readonly #responder: Responder;
  readonly #number: number;

  constructor(provision: Provision, call: Call, responder: Responder) {
    const { book } = provision;
    this.#provision = provision;
    this.#call = call;
    this.#responder = responder;
    this.#number = ++book.lastNumber;
    book.given.add(call.data);
    provision.invocations.add(this);
  }

  run(): number {
    const { connection, id, book } = this.#provision;
    const user = encodedUser(this.#call.actor.user);
    const invoke = compose(RpcMessage.Invoke).uint(this.#number).uint(id).encoded(user).encoded(this.#call.data).end();
    connection.send(invoke.span());
    this.isSent = true;
    book.invocations.set(this.#number, this);
    return invoke.length;
  }

  report(message: MessageReader): void {
    this.#responder.onProgress(this.#payloadOf(message));
  }

  return(message: MessageReader): void {
    const result = this.#payloadOf(message);
    this.#end();
    this.#responder.onResult(result);
  }

  pass(why: Pass): void {
    this.#end();
    this.#responder.onPass(why);
  }

  fail(code: 'PROVIDER_ERROR' | 'PROVIDER_LOST', message: string): void {
    this.#end();
    this.#responder.onFailure(new MillraceError(code, message, { topic: this.#call.name }));
  }

  /** The provider is gone, or no longer allowed. */
  lose(): void {
    if (!this.isSent) return this.pass('gone');
    this.cancel();
    this.fail('PROVIDER_LOST', 'The provider was lost before it answered, so the call may or may not have run');
  }

  cancel(): void {
    if (!this.#end() || !this.isSent) return;
    this.#provision.connection.send(compose(RpcMessage.Abort).uint(this.#number).end().span());
  }

  /** Returns whether it had not ended before. */
  #end(): boolean {
    const { invocations, book, pacer } = this.#provision;
    if (!invocations.delete(this)) return false;
    book.given.remove(this.#call.data);
    if (this.isSent) book.invocations.delete(this.#number);
    else pacer.remove(this);
    return true;
  }

  #payloadOf(message: MessageReader): Uint8Array {
    return payloadOf(message, this.#provision.connection.limits, this.#call.name);
  }
}

function encodedUser(user: User): Uint8Array {
  let encoded = encodedUsers.get(user);
  if (!encoded) encodedUsers.set(user, (encoded = new Uint8Array(encodeValue(user))));
  return encoded;
}
