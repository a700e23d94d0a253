import type { Connection } from '../connection/connection.ts';

/** The memory of one name that is owed. */
const OWED_BYTES = 64;

/** The records whose changes a slow connection was spared, and whose current state it has yet to be sent. */
export class OwedNames {
  readonly #connection: Connection;
  readonly #names = new Set<string>();

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  has(name: string): boolean {
    return this.#names.has(name);
  }

  /** Returns false, having closed the connection, if even the names are more than it may fall behind. */
  add(names: readonly string[]): boolean {
    for (const name of names) this.#names.add(name);
    if (this.#names.size * OWED_BYTES <= this.#connection.limits.unsentBytes) return true;
    this.#connection.close('slowReader');
    return false;
  }

  /** Removes up to `count`, oldest first. */
  take(count: number): string[] {
    const taken = [];
    for (const name of this.#names) {
      if (taken.length === count) break;
      this.#names.delete(name);
      taken.push(name);
    }
    return taken;
  }
}
