/** A token bucket that fills at a steady rate, and may be overdrawn. */
export class Bucket {
  #perMs: number;
  #capacity: number;
  #level: number;
  #filledAt = performance.now();

  constructor(perSecond: number, capacity: number = perSecond) {
    this.#perMs = perSecond / 1000;
    this.#level = this.#capacity = capacity;
  }

  /** Keeps any debt, and holds one second's worth from now on. */
  setRate(perSecond: number): void {
    this.#fill();
    this.#perMs = perSecond / 1000;
    this.#capacity = perSecond;
  }

  spend(amount: number): void {
    this.#level -= amount;
  }

  /** How long until it holds `amount`: zero or less if it does now. */
  msUntil(amount: number = this.#capacity): number {
    this.#fill();
    return (amount - this.#level) / this.#perMs;
  }

  #fill(): void {
    const now = performance.now();
    this.#level = Math.min(this.#capacity, this.#level + (now - this.#filledAt) * this.#perMs);
    this.#filledAt = now;
  }
}
