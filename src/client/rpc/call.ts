import { decodeProgress, encodeCall, encodeRelease } from '../../protocol/codec.generated.ts';
import { MillraceError, RelayedError } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { checkName } from '../../protocol/names.ts';
import { decodeValue, encodeValue } from '../../protocol/values.ts';
import type { Timer } from '../../session/timers.ts';
import { callSafely, checkFunction } from '../callbacks.ts';
import type { ClientSession } from '../client-session.ts';
import { checkKeys, checkPositive } from '../options.ts';
import { OneOffRequest } from '../request.ts';

const CALL_OPTIONS = ['timeout', 'signal', 'onProgress'];

/** One `rpc.call`. Only the caller knows the deadline: on a timeout or abort it sends `Release` to cancel the call. */
export class Call<T> extends OneOffRequest<T> {
  readonly #name: string;
  readonly #options: CallOptions;
  #timer: Timer | undefined;

  constructor(session: ClientSession, name: string, data: unknown, options: CallOptions) {
    super(session, {
      topic: name,
      hasOwnDeadline: true,
      encode: (to, id) => {
        checkName(name);
        this.#startDeadline();
        return encodeCall(to, id, name, encodeValue(data));
      },
      decode: (result) => result.trusted(),
    });
    this.#name = name;
    this.#options = options;
  }

  onMessage(progress: MessageReader): void {
    const { onProgress } = this.#options;
    decodeProgress(progress);
    if (onProgress) callSafely(this.session.report, onProgress, progress.value());
  }

  override onFail(error: MillraceError): void {
    if (!(error instanceof RelayedError)) return super.onFail(error);
    const { code, message, reason, encodedData } = error;
    const data = encodedData && decodeValue(encodedData);
    super.onFail(new MillraceError(code, message, { topic: this.#name, reason, data }));
  }

  /** Called by the `AbortSignal`, to which the call is added as an event listener. */
  handleEvent(): void {
    this.#cancel(this.#abortError());
  }

  protected override finish(): void {
    super.finish();
    if (this.#timer) this.#options.signal?.removeEventListener('abort', this);
    clearTimeout(this.#timer);
  }

  /** Checks the options, and starts the timeout and listening to the signal. */
  #startDeadline(): void {
    checkKeys(this.#options, CALL_OPTIONS);
    const { timeout = 30_000, signal, onProgress } = this.#options;
    checkPositive(timeout, 'timeout');
    if (onProgress !== undefined) checkFunction(onProgress, 'option "onProgress"');
    if (signal !== undefined && typeof signal?.addEventListener !== 'function') {
      throw new MillraceError('INVALID_OPTION', 'The option "signal" must be an AbortSignal');
    }
    if (signal?.aborted) throw this.#abortError();
    signal?.addEventListener('abort', this);
    this.#timer = setTimeout(() => {
      const message = `The call ${this.isSent ? 'had no answer' : 'was never sent: no connection'} in ${timeout} ms`;
      this.#cancel(new MillraceError('TIMEOUT', message, { topic: this.#name, cause: this.session.error }));
    }, timeout);
  }

  #abortError(): MillraceError {
    const cause: unknown = this.#options.signal!.reason;
    return new MillraceError('ABORTED', 'The call was aborted', { topic: this.#name, cause });
  }

  #cancel(error: MillraceError): void {
    const { outgoing } = this.session;
    outgoing.sendNow(encodeRelease(outgoing.writer, this.id));
    this.onFail(error);
  }
}

export interface CallOptions<Progress = unknown> {
  /** How long the call may take, time without a connection included. Default: 30,000. */
  readonly timeout?: number | undefined;
  readonly signal?: AbortSignal | undefined;
  readonly onProgress?: ((progress: Progress) => unknown) | undefined;
}
