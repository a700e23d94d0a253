import type { Action } from '../access/access.ts';
import { after, type Wait } from '../support/wait.ts';
import type { Connection, ConnectionState } from './connection.ts';
import { ReadPacer, type PacedRead } from './read-pacer.ts';

/** One connection's reads of pages from a log, which run no faster than it drains. */
export class PacedReads implements ConnectionState {
  readonly pacer: ReadPacer;
  readonly #connection: Connection;

  constructor(connection: Connection) {
    this.#connection = connection;
    this.pacer = new ReadPacer(connection);
  }

  static createState(connection: Connection): PacedReads {
    return new PacedReads(connection);
  }

  /** How many bytes of a log to read for one page. */
  get pageBytes(): number {
    return Math.floor(this.pacer.creditBytes / 4);
  }

  /** Answers the request `id` with a read, if `action` is allowed both when it is queued and when its result is there. */
  answer<T>(id: number, action: Action, read: Pick<PacedRead<T>, 'fetch' | 'send'>): Wait {
    const connection = this.#connection;
    const fail = (error: unknown): void => connection.fail(id, error);
    const start = (): Wait => {
      const { access } = connection;
      const send = (result: T): number => {
        if (access === connection.access) return read.send(result);
        Promise.resolve().then(start).catch(fail);
        return 0;
      };
      return after(access.check(action), () => this.pacer.add({ fetch: read.fetch, isWanted: true, send, fail }));
    };
    return after(start(), () => this.pacer.backpressure());
  }

  onDrained(): void {
    this.pacer.onDrained();
  }

  release(): void {
    this.pacer.stop();
  }
}
