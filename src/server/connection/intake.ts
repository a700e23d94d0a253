import type { Channel } from '../core/channel.ts';
import type { Wait } from '../wait.ts';

/** What may pile up behind a step that waits, before the socket is paused. */
const PAUSE_BYTES = 64 * 1024;
/** The memory of one held step, beyond its message. */
const STEP_BYTES = 256;

/** Keeps a connection's messages in order while one of them waits. It exists only for that time. */
export class Intake {
  readonly #channel: Channel;
  #steps: (() => Wait)[] = [];
  #heldBytes = 0;

  constructor(channel: Channel) {
    this.#channel = channel;
  }

  /** Neither `step` nor its promise may fail. */
  hold(bytes: number, step: () => Wait): void {
    const wasPaused = this.#heldBytes > PAUSE_BYTES;
    this.#steps.push(step);
    this.#heldBytes += bytes + STEP_BYTES;
    if (!wasPaused && this.#heldBytes > PAUSE_BYTES) this.#channel.pause();
  }

  /** Runs the held steps after `first`, and calls `onEmpty` as soon as none is left. */
  async run(first: Promise<void>, onEmpty: () => void): Promise<void> {
    await first;
    while (this.#steps.length > 0) {
      const steps = this.#steps;
      this.#steps = [];
      for (const step of steps) {
        const wait = step();
        if (wait) await wait;
      }
    }
    if (this.#heldBytes > PAUSE_BYTES) this.#channel.resume();
    onEmpty();
  }
}
