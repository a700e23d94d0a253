import type { Bus } from '../../../adapters/redis/bus.ts';
import { Parts } from '../../../adapters/redis/parts.ts';

/** A node asks again after this long, since the node ahead of it may have died. */
const ASK_AGAIN_MS = 100;

/** The records at which this node waits for its turn. lua/conflicts.lua keeps the queues, and announces turns. */
export class Turns {
  readonly #bus: Bus;
  readonly #onTurn: (name: string, entry?: Buffer) => void;
  readonly #waiting = new Map<string, NodeJS.Timeout>();
  #isListening = false;
  /** The turns that have come since commits were last sent. One may overtake the reply that says to wait for it. */
  readonly #arrived = new Set<string>();

  /** `onTurn` is called when a wait ends. It gets the contents of the record's key, if Redis has sent them. */
  constructor(bus: Bus, onTurn: (name: string, entry?: Buffer) => void) {
    this.#bus = bus;
    this.#onTurn = onTurn;
    bus.listen({ onDown: () => this.#endWaits() });
  }

  isWaiting(name: string): boolean {
    return this.#waiting.size > 0 && this.#waiting.has(name);
  }

  /** Call when commits are sent. */
  onSending(): void {
    if (this.#arrived.size > 0) this.#arrived.clear();
  }

  /** Redis has put this node in the record's queue. */
  wait(name: string): void {
    if (this.#arrived.has(name) || this.#waiting.has(name)) return;
    this.#waiting.set(name, setTimeout(() => this.#endWait(name), ASK_AGAIN_MS).unref());
    if (this.#isListening) return;
    this.#isListening = true;
    this.#bus.subscribe(`turns:${this.#bus.node}`, {
      onMessage: (message) => this.#onMessage(message),
      // Redis passes over a node that is not listening yet.
      onSubscribed: () => this.#endWaits(),
    });
  }

  #onMessage(message: Buffer): void {
    const name = new Parts(message).text();
    this.#arrived.add(name);
    this.#endWait(name, message.subarray(4 + Buffer.byteLength(name)));
  }

  #endWait(name: string, entry?: Buffer): void {
    clearTimeout(this.#waiting.get(name));
    this.#waiting.delete(name);
    this.#onTurn(name, entry);
  }

  #endWaits(): void {
    for (const name of this.#waiting.keys()) this.#endWait(name);
  }
}
