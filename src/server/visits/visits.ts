import type { Logins } from '../access/logins.ts';
import { Connection, type Arrival } from '../connection/connection.ts';
import type { NodeParts } from '../node-parts.ts';
import { waitAtMost } from '../support/timers.ts';
import type { Wait } from '../support/wait.ts';
import { Guise, Visit } from './visit.ts';

/** How long a shutdown waits for requests that are under way. */
const FINISH_MS = 1000;
/** Ids are mixed into stamps as 32-bit words. */
const MOST_IDS = 2 ** 31;

/** The HTTP requests that a node is working on. */
export class Visits {
  /** The bytes of their bodies. */
  bodyBytes = 0;
  readonly #parts: NodeParts;
  readonly #logins: Logins;
  readonly #open = new Set<Visit>();
  readonly #spareGuises: Guise[] = [];
  /** By key, the end of the last turn that was asked for. Never rejects. */
  readonly #turns = new Map<string, Promise<void>>();
  #onEmpty: (() => void) | undefined;

  constructor(parts: NodeParts, logins: Logins) {
    this.#logins = logins;
    this.#parts = parts;
  }

  /** The visit has yet to log in. */
  begin(arrival: Arrival): Visit {
    const { config, log, dispatcher } = this.#parts;
    const visit = new Visit(
      (outlet) => new Connection(outlet, arrival, config.limits, log, [this.#logins]),
      this.#spareGuises.pop() ?? new Guise(),
      dispatcher,
      this.#forget,
    );
    this.#open.add(visit);
    return visit;
  }

  /** Fails with a `Refusal`. */
  logIn({ connection, guise }: Visit, token: string | undefined): Wait {
    const admission = this.#logins.admit(connection, guise.clientId, token);
    if (!connection.isLoggedIn) connection.expectLogin();
    return admission;
  }

  /** Runs `step` once the earlier steps with the same key are over. */
  inTurn<T>(key: string, step: () => Promise<T>): Promise<T> {
    const result = this.#turns.get(key)?.then(step) ?? step();
    const onOver = (): void => {
      if (this.#turns.get(key) === over) this.#turns.delete(key);
    };
    const over = result.then(onOver, onOver);
    this.#turns.set(key, over);
    return result;
  }

  /** Gives the visits a moment to finish, and fails those that do not. */
  async close(): Promise<void> {
    if (this.#open.size === 0) return;
    await waitAtMost(FINISH_MS, (done) => (this.#onEmpty = done));
    for (const { connection } of this.#open) connection.close('shutdown');
  }

  readonly #forget = (visit: Visit, isSettled: boolean): void => {
    this.#open.delete(visit);
    // A write that is still on its way would pass for applied once a later one of its client is.
    if (isSettled && visit.guise.lastId < MOST_IDS) this.#spareGuises.push(visit.guise);
    if (this.#open.size === 0) this.#onEmpty?.();
  };
}
