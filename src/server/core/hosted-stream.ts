import { Duplex } from 'node:stream';
import type { ConnectionHandle, Hub } from './addon.ts';

/**
 * A stream whose source cannot be paused. The core processes its input as it arrives. Input that arrives while the
 * channel is paused is buffered in the core, within `limits.bufferedBytes`.
 */
export abstract class UnpausableStream extends Duplex {
  override _read(): void {}
}

/**
 * Serves a hosted connection: a stream, such as one of Node's TLS sockets, whose descriptor the core cannot take over. It moves
 * bytes between the stream and the core, with backpressure in both directions.
 */
export class HostedStream {
  #hub: Hub | undefined;
  readonly #handle: ConnectionHandle;
  readonly #stream: Duplex;

  constructor(hub: Hub, handle: ConnectionHandle, stream: Duplex) {
    this.#hub = hub;
    this.#handle = handle;
    this.#stream = stream;
    stream.on('data', (bytes: Uint8Array) => {
      this.#hub?.feed(handle, bytes);
      if (stream instanceof UnpausableStream) this.#hub?.keepUpWith(handle);
      else stream.pause();
    });
    stream.on('drain', () => this.onOutput());
    for (const ending of ['end', 'close', 'error']) stream.on(ending, () => this.#hub?.hangUp(handle));
    // A stream may have been paused or have ended before it got here.
    if (stream.readable) stream.resume();
    else hub.hangUp(handle);
  }

  /** Where its output ends up: in the stream itself, or in the `destination` of a stream that translates. */
  get destination(): unknown {
    return 'destination' in this.#stream ? this.#stream.destination : this.#stream;
  }

  get canPause(): boolean {
    return !(this.#stream instanceof UnpausableStream);
  }

  onOutput(): void {
    if (!this.#stream.writableNeedDrain) this.#writeOutput();
  }

  onInputUsed(): void {
    this.#stream.resume();
  }

  onFinished(): void {
    this.#writeOutput();
    this.#stream.end();
  }

  destroy(): void {
    this.#hub = undefined;
    this.#stream.destroy();
  }

  #writeOutput(): void {
    const output = this.#hub?.collect(this.#handle);
    if (output) this.#stream.write(output);
  }
}
