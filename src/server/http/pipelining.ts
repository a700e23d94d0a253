// Node reads the requests that a caller pipelines as fast as they come, for as long as no reply has piled up. This
// starts them a few in each turn of the loop, and stops reading while many are unanswered.

import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { nextSlice, waitIfBusy } from '../support/slices.ts';
import type { Wait } from '../support/wait.ts';
import { closeInSlices } from './sliced-close.ts';

/** The requests of the last read still arrive after a socket is paused, so there can be more. */
const MAX_UNANSWERED = 64;

/** All requests wait in one line, so that none overtakes an earlier one of its socket. */
const KIND = 'request';

const pipelines = new WeakMap<Socket, Pipeline>();

/**
 * Returns a promise if the node is busy, or the request is behind another on its socket. A socket's requests start in
 * their order, and sockets take turns.
 */
export function awaitTurn({ socket }: IncomingMessage, response: ServerResponse): Wait {
  if (response.socket) return waitIfBusy(KIND);
  let pipeline = pipelines.get(socket);
  if (!pipeline) pipelines.set(socket, (pipeline = new Pipeline(socket)));
  return pipeline.add(response);
}

class Pipeline {
  readonly #socket: Socket;
  #unanswered = 0;
  /** Resolves when the latest request may start. */
  #latest = Promise.resolve();

  constructor(socket: Socket) {
    this.#socket = socket;
    closeInSlices(socket);
    // Node resumes the socket at the end of each request.
    socket.on('resume', () => this.#pauseIfFull());
  }

  add(response: ServerResponse): Promise<void> {
    this.#unanswered++;
    this.#pauseIfFull();
    response.on('finish', () => {
      if (this.#unanswered-- === MAX_UNANSWERED) this.#socket.resume();
    });
    return (this.#latest = this.#latest.then(() => (this.#socket.destroyed ? undefined : nextSlice(KIND))));
  }

  #pauseIfFull(): void {
    if (this.#unanswered >= MAX_UNANSWERED) this.#socket.pause();
  }
}
