import type { Duplex } from 'node:stream';
import type { Handle, Hub } from './addon.ts';

/** Moves bytes between a stream that JavaScript keeps and the core's end of it, passing backpressure both ways. */
export class HostedStream {
  #hub: Hub | undefined;
  readonly #handle: Handle;
  readonly #stream: Duplex;

  constructor(hub: Hub, handle: Handle, stream: Duplex) {
    this.#hub = hub;
    this.#handle = handle;
    this.#stream = stream;
    stream.on('data', (bytes: Uint8Array) => {
      stream.pause();
      this.#hub?.feed(handle, bytes);
    });
    stream.on('drain', () => this.onOutput());
    for (const ending of ['end', 'close', 'error']) stream.on(ending, () => this.#hub?.hangUp(handle));
    // A stream may have been paused or have ended before it got here.
    if (stream.readable) stream.resume();
    else hub.hangUp(handle);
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
