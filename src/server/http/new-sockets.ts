import { closeSync } from 'node:fs';
import type { Server } from 'node:http';
import type { Socket } from 'node:net';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import { Server as TlsServer } from 'node:tls';
import type { Addon } from '../core/addon.ts';
import { descriptorOf } from '../core/descriptor.ts';
import { nextSlice } from '../support/slices.ts';

/** How many sockets that have sent nothing yet the server may watch itself. */
const MAX_SILENT = 64;
const SOCKETS_PER_TURN = 16;
/** How often the held sockets are polled while none of them is ready. */
const POLL_MS = 5;

/**
 * Spreads the first requests of new sockets over turns of the event loop. Node parses whatever has arrived on all its
 * sockets in one turn, which takes long when thousands of clients connect together. So while many sockets have yet to
 * speak, further ones are held back from the server, and are given to it a few at a time once they have input. One
 * that is held for `timeoutMs` is closed.
 */
export function paceNewSockets(http: Server, timeoutMs: number, addon: Addon): void {
  const listener = http.listeners('connection')[0] as (socket: Socket) => void;
  const sockets = new NewSockets(http, listener, timeoutMs, addon);
  http.off('connection', listener).on('connection', (socket: Socket) => sockets.add(socket));
}

class NewSockets {
  readonly #http: Server & { pauseOnConnect?: boolean };
  readonly #timeoutMs: number;
  /** The server's own listener for a new socket. */
  readonly #listener: (socket: Socket) => void;
  readonly #addon: Addon;
  /** The latest sockets that went straight to the server. Some may have spoken or closed since. */
  #silent: Socket[] = [];
  /** By descriptor, oldest first. */
  readonly #held = new Map<number, { readonly socket: Socket; readonly since: number }>();
  /** Open while sockets are held. */
  #pollSet: number | undefined;

  constructor(http: Server, listener: (socket: Socket) => void, timeoutMs: number, addon: Addon) {
    this.#addon = addon;
    this.#http = http;
    this.#timeoutMs = timeoutMs;
    this.#listener = listener;
  }

  add(socket: Socket): void {
    // A socket whose upgrade was declined comes here a second time.
    if (socket.bytesRead > 0) return this.#listener.call(this.#http, socket);
    if (!socket.isPaused() || !this.#hold(socket)) {
      this.#silent.push(socket);
      this.#serve(socket);
    }
    if (this.#silent.length >= MAX_SILENT) this.#silent = this.#silent.filter(isSilent);
    this.#http.pauseOnConnect = this.#silent.length >= MAX_SILENT;
  }

  #serve(socket: Socket): void {
    const http = this.#http;
    const { pauseOnConnect = false } = http;
    // A TLS server would otherwise pause the socket that it wraps around this one.
    http.pauseOnConnect = false;
    this.#listener.call(http, socket);
    http.pauseOnConnect = pauseOnConnect;
    if (socket.isPaused() && !(http instanceof TlsServer)) socket.resume();
  }

  /** Returns false if the system cannot poll the socket. */
  #hold(socket: Socket): boolean {
    const descriptor = descriptorOf(socket);
    const pollSet = this.#pollSet ?? this.#addon.openPollSet();
    if (pollSet < 0) return false;
    if (this.#pollSet === undefined) void this.#poll((this.#pollSet = pollSet));
    if (descriptor === undefined || !this.#addon.addToPollSet(pollSet, descriptor)) return false;
    this.#held.set(descriptor, { socket, since: performance.now() });
    return true;
  }

  async #poll(pollSet: number): Promise<void> {
    let ready: number[] = [];
    do {
      await (ready.length < SOCKETS_PER_TURN ? sleep(POLL_MS) : nextTurn());
      // The upgrades that wait already go first.
      await nextSlice('upgrade');
      ready = this.#http.listening ? this.#addon.takeReady(pollSet, SOCKETS_PER_TURN) : [];
      for (const descriptor of ready) {
        const held = this.#held.get(descriptor);
        this.#held.delete(descriptor);
        if (held && !held.socket.destroyed) this.#serve(held.socket);
      }
      this.#closeOverdue();
    } while (this.#held.size > 0);
    this.#pollSet = undefined;
    closeSync(pollSet);
  }

  #closeOverdue(): void {
    const { listening } = this.#http;
    const cutOff = performance.now() - this.#timeoutMs;
    let count = 0;
    for (const [descriptor, { socket, since }] of this.#held) {
      if (listening && (since > cutOff || ++count > SOCKETS_PER_TURN)) return;
      this.#held.delete(descriptor);
      socket.destroy();
    }
  }
}

function isSilent({ bytesRead, destroyed }: Socket): boolean {
  return bytesRead === 0 && !destroyed;
}
