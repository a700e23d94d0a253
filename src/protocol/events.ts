/** The bits of `Emit`'s flags. With `ClientKey`, a `KeyedEmit`'s key counts for one client, and not for all of its user's. */
export const EmitFlag = { NoEcho: 1, ClientKey: 2 } as const;

/**
 * A place in one log of history: just after the event with `number`. Clients read only `log`.
 *
 * The long form is a place in a backfill, the part of a replay that gives a new subscription the last events up to
 * `number`, name by name: all names before `name` are done, and `name` itself up to `nameNumber`.
 */
export type Position = readonly [log: number, epoch: number, number: number, name?: string, nameNumber?: number];

/** What the server adds to an event on topics that ask for it. */
export interface EventMetadata {
  readonly sender?: string;
  /** Milliseconds since 1970. Only topics with `history` have this field and the two below. */
  readonly time?: number;
  readonly at?: Position;
  readonly replayed?: boolean;
}

/** The metadata of an event from a log of history. */
export interface StoredEventMetadata extends EventMetadata {
  readonly time: number;
  readonly at: Position;
}

/** What `Subscribe` may say after its selector. */
export interface ResumeOptions {
  /** How many past events of each name are wanted. */
  readonly replay?: number | undefined;
  /** The last position that the subscription was given in each log. */
  readonly from?: readonly Position[];
  /** Whether the subscription was in force before, and so has missed whatever `from` does not account for. */
  readonly resumed?: boolean;
  /** Whether the application gave `from`, so that a log which it leaves out is a gap. */
  readonly given?: boolean;
}

/**
 * How far one subscription has come in each log of history. Clients and streams of server-sent events resume from these
 * positions.
 */
export class HistoryPositions {
  readonly #positions = new Map<number, Position>();
  /** The logs whose live events the subscription takes. The live events of any other log come again in the replay. */
  readonly #caughtUp = new Set<number>();

  /** For `from` in `Subscribe`. */
  get all(): Position[] {
    return [...this.#positions.values()];
  }

  /** Takes the position of a replayed event, or of a `Position` message. */
  set(position: Position, isCaughtUp = false): void {
    this.#positions.set(position[0], position);
    if (isCaughtUp) this.#caughtUp.add(position[0]);
    else this.#caughtUp.delete(position[0]);
  }

  /**
   * Takes the position of a live event. Returns false, and changes nothing, if the subscription has not caught up with
   * its log.
   */
  advance(position: Position): boolean {
    if (!this.#caughtUp.has(position[0])) return false;
    this.#positions.set(position[0], position);
    return true;
  }

  /** Stops taking live events until the node says again that the subscription has caught up. */
  interrupt(): void {
    this.#caughtUp.clear();
  }
}
