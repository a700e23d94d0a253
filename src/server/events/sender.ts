import { MillraceError } from '../../protocol/errors.ts';
import { NO_REPLY } from '../../protocol/session.ts';
import type { EventBackbone } from '../backbone/events.ts';
import type { Attachment, Connection } from '../connection/connection.ts';
import { WriteBacklog, type WriteLoad } from '../connection/write-backlog.ts';
import type { Wait } from '../support/wait.ts';

/** A connection as a source of events that take time to leave the node. It confirms none that could still die with it. */
export class Sender implements Attachment {
  readonly #connection: Connection;
  readonly #backbone: EventBackbone;
  readonly #backlog: WriteBacklog;
  #hasUnflushed = false;

  constructor(connection: Connection, backbone: EventBackbone, load: WriteLoad) {
    this.#connection = connection;
    this.#backbone = backbone;
    this.#backlog = new WriteBacklog(load);
  }

  /** Answers `id` once the event that was just published has left. Later messages wait only if too many have not. */
  onPublished(id: number, topic: string): Wait {
    this.#hasUnflushed = true;
    if (id === NO_REPLY) return;
    const wait = this.#backlog.add(0);
    this.#backbone.whenSent!((isSent) => {
      if (isSent) this.#connection.ok(id);
      else this.#connection.fail(id, inDoubt(topic));
      this.#backlog.remove(0);
    });
    return wait;
  }

  settled(): Wait {
    if (!this.#hasUnflushed) return;
    this.#hasUnflushed = false;
    return new Promise((resolve, reject) =>
      this.#backbone.whenSent!((isSent) => (isSent ? resolve() : reject(inDoubt()))),
    );
  }
}

function inDoubt(topic?: string): MillraceError {
  const message = 'The node lost its link to the others, so an event may have reached only its own subscribers';
  return new MillraceError('OUTCOME_UNKNOWN', message, { topic });
}
