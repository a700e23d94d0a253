import type { Socket } from 'node:net';
import { waitIfBusy } from '../support/slices.ts';

const sliced = new WeakSet<Socket>();

/**
 * Puts off a socket's `close` event while the node is busy. On that event Node aborts the socket's unanswered requests
 * and streams, and makes an error for each, which takes long if a caller drops many sockets at once.
 */
export function closeInSlices(socket: Socket): void {
  if (sliced.has(socket)) return;
  sliced.add(socket);
  const emit = socket.emit.bind(socket) as (event: string, ...args: unknown[]) => boolean;
  socket.emit = (event: string, ...args: unknown[]): boolean => {
    const turn = event === 'close' && waitIfBusy('close');
    if (!turn) return emit(event, ...args);
    void turn.then(() => emit(event, ...args));
    return true;
  };
}
