import { MillraceError } from '../../../protocol/errors.ts';
import { NO_REPLY } from '../../../protocol/session.ts';
import type { NewEvent } from '../../backbone/history.ts';
import type { Attachment, Connection } from '../../connection/connection.ts';
import { WriteBacklog, type WriteLoad } from '../../connection/write-backlog.ts';
import { after, type Wait } from '../../support/wait.ts';

export interface EmittedEvent extends NewEvent {
  /** That of the `Emit`, or `NO_REPLY`. */
  readonly id: number;
}

/** A connection as a source of events with history: passes on the outcomes, and slows it down when they fall behind. */
export class Emitter implements Attachment {
  readonly #connection: Connection;
  readonly #backlog: WriteBacklog;
  /** Of an event that asked for no confirmation, since the last flush. */
  #failure: MillraceError | undefined;

  constructor(connection: Connection, load: WriteLoad) {
    this.#connection = connection;
    this.#backlog = new WriteBacklog(load);
  }

  /** Counts an event until it is stored. The connection's later messages must wait for the result. */
  count(event: EmittedEvent): Wait {
    return this.#backlog.add(event.body.length);
  }

  onStored({ id, name, body }: EmittedEvent, error: MillraceError | undefined): void {
    if (error) this.#connection.fail(id, new MillraceError(error.code, error.message, { topic: name }));
    else this.#connection.ok(id);
    if (error && id === NO_REPLY) this.#failure ??= error;
    this.#backlog.remove(body.length);
  }

  settled(): Wait {
    return after(this.#backlog.emptied(), () => {
      const failure = this.#failure;
      this.#failure = undefined;
      if (failure) throw failure;
    });
  }
}
