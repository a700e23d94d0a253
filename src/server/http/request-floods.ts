import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Addon } from '../core/addon.ts';
import { descriptorOf } from '../core/descriptor.ts';

/** Unlike the server's event `request`, this also has the requests that Node refuses by itself. */
const REQUEST_CHANNEL = 'http.server.request.start';
/** Parsing so many takes a few milliseconds. */
const REQUESTS_PER_TURN = 256;
const SOCKETS_PER_TURN = 16;

/**
 * Spreads a flood of requests over turns of the event loop. Node parses whatever has arrived on all its sockets in one
 * turn, and each socket may bring thousands of pipelined requests. So once a turn has had its share, the other sockets
 * that have input are paused, and are resumed a few at a time. Call it while the server listens.
 */
export function paceRequestFloods(http: Server, addon: Addon): void {
  const pacer = new FloodPacer(addon);
  const onRequest = (message: unknown): void => {
    const { server, socket } = message as { server: Server; socket: Socket };
    if (server === http) pacer.countRequest(socket);
  };
  subscribe(REQUEST_CHANNEL, onRequest);
  http.on('close', () => unsubscribe(REQUEST_CHANNEL, onRequest));
  http.on('connection', (socket: Socket) => pacer.add(socket));
}

class FloodPacer {
  readonly #addon: Addon;
  readonly #sockets = new Set<Socket>();
  /** This turn's requests. The resumed sockets are read last, so they need a share of their own. */
  #requestsOfResumed = 0;
  #requestsOfOthers = 0;
  /** In the order in which they will be resumed. */
  #paused: Socket[] = [];
  /** The sockets that were resumed for this turn. Set for as long as any are paused. */
  #resumed: Socket[] | undefined;

  constructor(addon: Addon) {
    this.#addon = addon;
  }

  add(socket: Socket): void {
    // A socket whose upgrade was declined comes here a second time.
    if (this.#sockets.has(socket)) return;
    this.#sockets.add(socket);
    socket.on('close', () => this.#sockets.delete(socket));
  }

  countRequest(from: Socket): void {
    if (this.#requestsOfResumed + this.#requestsOfOthers === 0)
      setImmediate(() => (this.#requestsOfResumed = this.#requestsOfOthers = 0));
    const resumed = this.#resumed;
    if (resumed?.includes(from)) {
      // A socket that was resumed for this turn, and has not been read, keeps its place at the front.
      if (++this.#requestsOfResumed === REQUESTS_PER_TURN) this.#paused.unshift(...this.#pauseUnread(resumed, from));
    } else if (++this.#requestsOfOthers === REQUESTS_PER_TURN) {
      const others = [...this.#sockets].filter((socket) => !resumed?.includes(socket));
      this.#paused = this.#paused.concat(this.#pauseUnread(others, from));
      if (!resumed) void this.#resumeInTurns();
    }
  }

  /** Pauses and returns those of `sockets` that have input, except for the `current` one. */
  #pauseUnread(sockets: readonly Socket[], current: Socket): Socket[] {
    const open = sockets.filter((socket) => socket !== current && speaksHttp(socket) && !socket.isPaused());
    const hasInput = this.#addon.haveInput(Int32Array.from(open, (socket) => descriptorOf(socket) ?? -1));
    const unread = open.filter((_, index) => hasInput[index]);
    for (const socket of unread) socket.pause();
    return unread;
  }

  async #resumeInTurns(): Promise<void> {
    this.#resumed = [];
    do {
      await nextTurn();
      this.#resumed = this.#paused.splice(0, SOCKETS_PER_TURN).filter(speaksHttp);
      for (const socket of this.#resumed) socket.resume();
    } while (this.#resumed.length > 0 || this.#paused.length > 0);
    this.#resumed = undefined;
  }
}

/** Node takes its parser off a socket that has closed or been upgraded. One that carries TLS never has it. */
function speaksHttp(socket: Socket): boolean {
  return Boolean((socket as { parser?: unknown }).parser);
}
