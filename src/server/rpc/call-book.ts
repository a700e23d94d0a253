import type { Limits } from '../config/limits.ts';
import type { Attachment, Connection } from '../connection/connection.ts';
import type { Invocation } from './invocation.ts';

/** Counts pending calls against the limits. Each holds its data to the end, since a provider may yet decline it. */
class Load {
  readonly #limits: Limits;
  #calls = 0;
  #bytes = 0;

  constructor(limits: Limits) {
    this.#limits = limits;
  }

  hasRoomFor(data: Uint8Array): boolean {
    const { pendingCalls, pendingCallBytes } = this.#limits;
    return this.#calls === 0 || (this.#calls < pendingCalls && this.#bytes + data.length <= pendingCallBytes);
  }

  add(data: Uint8Array): void {
    this.#calls++;
    this.#bytes += data.length;
  }

  remove(data: Uint8Array): void {
    this.#calls--;
    this.#bytes -= data.length;
  }
}

/** The pending calls of one connection: those that it made, and those that it was given. */
export class CallBook implements Attachment {
  readonly made: Load;
  readonly given: Load;
  readonly invocations = new Map<number, Invocation>();
  /** Numbers are never reused, so a late answer finds nothing. */
  lastNumber = 0;

  constructor(limits: Limits) {
    this.made = new Load(limits);
    this.given = new Load(limits);
  }

  static attach({ limits }: Connection): CallBook {
    return new CallBook(limits);
  }

  release(): void {
    for (const invocation of this.invocations.values()) invocation.lose();
  }
}
