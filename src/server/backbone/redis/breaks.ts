import type { Bus } from './bus.ts';

/** Hears of other nodes that died or lost their link. What they sent, or were sent, around then may be lost. */
export class Breaks {
  readonly #listeners: ((node: string) => void)[] = [];

  constructor(bus: Bus) {
    bus.subscribe('breaks', {
      onMessage: (message) => {
        const node = message.toString();
        if (node !== bus.node) for (const listener of this.#listeners) listener(node);
      },
    });
  }

  listen(listener: (node: string) => void): void {
    this.#listeners.push(listener);
  }
}
