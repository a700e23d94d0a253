// Decides when each request on Node's own HTTP server starts.
//
// The requests that arrive in one turn of the loop start in groups at its end. A group shares a commit batch, its small
// bodies have arrived, and each step runs for all its requests while that code is in the processor's caches.
//
// Node reads the requests that a caller pipelines as fast as they come, for as long as no reply has piled up. This
// starts them a few in each turn of the loop, and stops reading while many are unanswered.

import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { nextSlice, SLICE_BYTES, waitIfBusy } from '../support/slices.ts';
import { closeInSlices } from './sliced-close.ts';

/** The requests of the last read still arrive after a socket is paused, so there can be more. */
const MAX_UNANSWERED = 64;

/** All requests wait in one line, so that none overtakes an earlier one of its socket. */
const KIND = 'request';

/** What a request counts as besides its body, so that a group has at most 16. The clock is read between groups. */
const REQUEST_BYTES = SLICE_BYTES / 16;

interface Group {
  bytes: number;
  /** Resolves at the end of the turn in which the requests arrived. */
  readonly closed: Promise<void>;
  readonly turn: Promise<void>;
}

/** The latest group, until the end of its turn. */
let group: Group | undefined;
const pipelines = new WeakMap<Socket, Pipeline>();

/** Resolves when the request may start. A socket's requests start in their order, and sockets take turns. */
export function awaitTurn({ socket, headers }: IncomingMessage, response: ServerResponse): Promise<void> {
  if (response.socket)
    return joinGroup(headers['transfer-encoding'] ? Infinity : Number(headers['content-length'] ?? 0));
  let pipeline = pipelines.get(socket);
  if (!pipeline) pipelines.set(socket, (pipeline = new Pipeline(socket)));
  return pipeline.add(response);
}

function joinGroup(bodyBytes: number): Promise<void> {
  const bytes = REQUEST_BYTES + bodyBytes;
  if (!group || group.bytes + bytes > SLICE_BYTES) {
    const closed = new Promise<void>((resolve) => setImmediate(resolve));
    const turn = closed.then(() => {
      if (group?.closed === closed) group = undefined;
      return waitIfBusy(KIND);
    });
    group = { bytes: 0, closed, turn };
  }
  group.bytes += bytes;
  return group.turn;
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
    // The socket's first request may be in a group that has yet to join the line.
    const earlier = group ? Promise.all([this.#latest, group.closed]) : this.#latest;
    return (this.#latest = earlier.then(() => (this.#socket.destroyed ? undefined : nextSlice(KIND))));
  }

  #pauseIfFull(): void {
    if (this.#unanswered >= MAX_UNANSWERED) this.#socket.pause();
  }
}
