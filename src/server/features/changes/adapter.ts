import { MillraceError } from '../../../protocol/errors.ts';

/** Where a feed can begin, other than at a position. */
export const STARTS: readonly string[] = ['now', 'start', 'snapshot'];

export interface ChangeQuery {
  readonly selector: string;
  /** One of `STARTS`, or a position. It is from a client, so it may be from another store, or made up. */
  readonly from: string;
  /**
   * Whether a feed that was running goes on. It then gets changes that have just passed their topic's `size` or `ttl`
   * and are still stored, so that a burst of writes does not cost a feed that keeps up its position.
   */
  readonly isResumed: boolean;
  /** The most changes. With 0, the page only checks `from` and turns it into a position. */
  readonly limit: number;
  /** About how many bytes of the log to read, and to put in the page. */
  readonly bytes: number;
}

export interface ChangePage {
  /** A `Change` and its value for each change, as on the wire. It may be empty although more follow. */
  readonly changes: Uint8Array;
  /** Where the next page starts. It moves past the changes of other names too. */
  readonly position: string;
  readonly isCaughtUp: boolean;
  /** How many changes follow `position` in the selector's topics, under any name. */
  readonly lag: number;
}

/**
 * Reads the logs of changes, which the record store writes. It keeps nothing for a feed between two calls. The pages that
 * follow one another from a position hold each later change under the selector once, with each log's in the order of
 * their commits.
 */
export interface ChangeAdapter {
  /** Whether the store is this node's own. */
  readonly isStandalone: boolean;
  /**
   * Rejects with `POSITION_LOST` if a change after `from` may be missing, with `INVALID_OPTION` if no name under the
   * selector keeps changes, and with `UNAVAILABLE` while the store is out of reach. It never rejects with another type.
   */
  read(query: ChangeQuery): Promise<ChangePage>;
  /**
   * Calls `done` once there may be something after `position`, which a page of this selector gave. It is not called
   * before this returns, nor after the returned function is called.
   */
  wait(selector: string, position: string, done: (error?: MillraceError) => void): () => void;
}

export function positionLost(selector: string, why: string): MillraceError {
  const advice = 'start again with from: "snapshot", and for a consumer also reset: true';
  return new MillraceError('POSITION_LOST', `${why}: ${advice}`, { topic: selector });
}

export function foreignPosition(selector: string): MillraceError {
  return positionLost(selector, "The position is not one of this store's changes");
}
