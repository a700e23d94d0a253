import type { Bus } from '../../../adapters/redis/bus.ts';
import { packParts, type Parts } from '../../../adapters/redis/parts.ts';
import { defineKeyedScript } from '../../../adapters/redis/scripts.ts';

export const GENERATIONS_LUA = new URL('lua/generations.lua', import.meta.url);
const ROTATE = defineKeyedScript(new URL('lua/rotate.lua', import.meta.url), { prelude: GENERATIONS_LUA });

/** The bounds of the period at which a node reports the generation's age, which is an eighth of `repeatMs`. */
const MIN_PERIOD_MS = 100;
const MAX_PERIOD_MS = 10_000;

interface Generation {
  readonly number: number;
  /** A time, by `performance.now`, at which the generation had already begun. */
  begunBy: number;
  /** How far back from its start no last write has been dropped. */
  spanMs: number;
}

/**
 * A group keeps last writes in two generations, and drops the older one when the newer is `limits.repeatMs` old. Nodes
 * measure that age on their monotonic clocks, and Redis keeps the highest that one has reported. It is therefore never
 * more than the real age, whatever happens to the time of day on a node or on Redis.
 */
export class WriteGenerations {
  readonly #bus: Bus;
  readonly #timer: NodeJS.Timeout;
  #current: Generation | undefined;

  constructor(bus: Bus, repeatMs: number) {
    this.#bus = bus;
    const periodMs = Math.min(Math.max(repeatMs / 8, MIN_PERIOD_MS), MAX_PERIOD_MS);
    this.#timer = setInterval(() => bus.isUp && this.#report(), periodMs).unref();
    bus.listen({ onDown: () => (this.#current = undefined) });
  }

  /** How far back the group had every last write, by its latest reply. It is 0 until there has been one. */
  get rememberedMs(): number {
    return this.#current ? performance.now() - this.#current.begunBy + this.#current.spanMs : 0;
  }

  /** Reads the generation, age and span from a script's reply. */
  observe(parts: Parts): void {
    const [number, begunBy, spanMs] = [parts.double(), performance.now() - parts.double(), parts.double()];
    const known = this.#current;
    // The answers of two scripts can overtake each other, if only one waits for its place among the messages.
    if (!known || number > known.number) return void (this.#current = { number, begunBy, spanMs });
    if (number < known.number) return;
    known.begunBy = Math.min(known.begunBy, begunBy);
    known.spanMs = spanMs;
  }

  close(): void {
    clearInterval(this.#timer);
  }

  #report(): void {
    const known = this.#current;
    const keys = ['generations', 'writes:0', 'writes:1'].map((name) => this.#bus.keyPrefix + name);
    const input = packParts(known ? [known.number, Math.floor(performance.now() - known.begunBy)] : [-1, 0]);
    this.#bus.call(ROTATE, keys, input, (parts) => parts && this.observe(parts));
  }
}
