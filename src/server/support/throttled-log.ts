import { Bucket } from './bucket.ts';
import type { Log } from './log.ts';

const BURST = 50;
const LINES_PER_SECOND = 1;

/** For lines that clients can cause at will. The next line after some were left out says how many, as `suppressed`. */
export class ThrottledLog {
  readonly #log: Log;
  readonly #level: 'info' | 'warn' | 'error';
  readonly #bucket = new Bucket(LINES_PER_SECOND, BURST);
  #suppressed = 0;

  constructor(log: Log, level: 'info' | 'warn' | 'error') {
    this.#log = log;
    this.#level = level;
  }

  write(fields: object, text: string): void {
    if (this.#bucket.msUntil(1) > 0) {
      this.#suppressed++;
      return;
    }
    this.#bucket.spend(1);
    this.#log[this.#level]({ ...fields, suppressed: this.#suppressed || undefined }, '%s', text);
    this.#suppressed = 0;
  }
}
