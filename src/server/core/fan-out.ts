import type { Span } from '../../protocol/message-reader.ts';
import type { Wait } from '../support/wait.ts';
import { NO_HANDLE, type ConnectionHandle } from './addon.ts';
import { Control, type Commands } from './commands.ts';

export const WITHHELD_END = '';

/**
 * Manages audiences: sets of connections to which the core sends the same bytes. A seat is one connection's membership
 * of one audience. Both are plain numbers, and the features map names to them.
 */
export class FanOut {
  readonly #commands: Commands;
  readonly #audiences = new IdPool();
  readonly #seats = new IdPool();
  #groupDepth = 0;

  constructor(commands: Commands) {
    this.#commands = commands;
  }

  openAudience(): number {
    return this.#audiences.allocate();
  }

  /** All its seats must have been left. */
  closeAudience(audience: number): void {
    this.#audiences.release(audience);
  }

  /** Returns a seat, which must be left exactly once, even if the connection closes. */
  join(audience: number, connection: ConnectionHandle): number {
    const seat = this.#seats.allocate();
    this.#commands.join(seat, audience, connection);
    return seat;
  }

  leave(seat: number): void {
    this.#commands.leave(seat);
    this.#seats.release(seat);
  }

  /** Says that the connection's peer understands `Begin` and `End`. */
  enableGroups(connection: ConnectionHandle): void {
    this.#commands.control(connection, Control.TakeGroups);
  }

  /**
   * Puts what `publish` publishes between `Begin` and `End`, for each connection that gets any of it. For one that is
   * skipping changes the `End` is withheld, and its list of skipped names then has `WITHHELD_END`. If `publish` returns
   * a promise, the group takes in all that is published until that resolves.
   */
  group(publish: () => Wait): void {
    if (this.#groupDepth++ === 0) this.#commands.setGrouping(true);
    let rest: Wait = undefined;
    try {
      rest = publish();
    } finally {
      if (rest) void rest.then(() => this.#endGroup());
      else this.#endGroup();
    }
  }

  #endGroup(): void {
    if (--this.#groupDepth === 0) this.#commands.setGrouping(false);
  }

  /** Sends `messages` once to each connection in any of `audiences`. */
  publish(audiences: readonly number[], messages: Span, except: ConnectionHandle = NO_HANDLE): void {
    this.#commands.publish(audiences, messages, except, false);
  }

  /**
   * Like `publish`, but a connection that is behind skips them, and is told their names (the first field) once it
   * drains. The connections in the `excluded` audiences are left out.
   */
  publishConflatable(audiences: readonly number[], messages: Span, excluded?: readonly number[]): void {
    if (excluded && audiences.length > 0) this.#commands.exclude(excluded);
    this.#commands.publish(audiences, messages, NO_HANDLE, true);
  }
}

/** Allocates small integer ids and reuses freed ones, which keeps the core's tables dense. */
class IdPool {
  readonly #free: number[] = [];
  #next = 0;

  allocate(): number {
    return this.#free.pop() ?? this.#next++;
  }

  release(number: number): void {
    this.#free.push(number);
  }
}
