import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import { SUBPROTOCOL } from '../../protocol/session.ts';
import type { FrontDoor } from './front-door.ts';
import { offersSubprotocol, refuseUpgrade } from './handshake.ts';
import { pathOf } from './request.ts';
import { CLIENT_PATH, hasRoute } from './routes.ts';

/**
 * Serves a node from an application's server, and returns a function that stops. With `path`, the node takes upgrades at
 * that path and its routes below it. Without, it takes upgrades that ask for its subprotocol, and `/client.js` alone.
 */
export function attach(door: FrontDoor, http: Server, path: string | undefined): () => void {
  const prefix = path?.replace(/\/$/, '');

  const routeOf = (request: IncomingMessage): string | undefined => {
    const requested = pathOf(request);
    if (prefix === undefined) return requested === CLIENT_PATH ? requested : undefined;
    const below = requested.slice(prefix.length);
    return requested.startsWith(prefix) && hasRoute(below) ? below : undefined;
  };
  const isOwnUpgrade = (request: IncomingMessage): boolean =>
    prefix ? pathOf(request).replace(/\/$/, '') === prefix : offersSubprotocol(request, SUBPROTOCOL);

  const take = (event: string, [first, ...rest]: unknown[]): boolean => {
    const request = first as IncomingMessage;
    if (event === 'upgrade' && isOwnUpgrade(request)) {
      door.onUpgrade(request, ...(rest as [Duplex, Buffer]));
      return true;
    }
    const route = event === 'request' && routeOf(request);
    if (route) void door.onRequest(route, request, rest[0] as ServerResponse);
    return Boolean(route);
  };

  // Listeners cannot keep an event from one another, so the node looks first. That also covers listeners added later.
  const emit = http.emit.bind(http);
  let isAttached = true;
  http.emit = (event: string, ...args: unknown[]) => (isAttached && take(event, args)) || emit(event, ...args);

  // Node emits upgrades only while somebody listens, and then leaves open those that nobody answers.
  http.on('upgrade', refuseUnclaimed);

  return () => {
    isAttached = false;
    http.off('upgrade', refuseUnclaimed);
  };
}

/** The same function for every node, so that several on one server do not take each other for the application. */
function refuseUnclaimed(this: Server, _request: IncomingMessage, socket: Duplex): void {
  if (socket.writableEnded || this.listeners('upgrade').some((listener) => listener !== refuseUnclaimed)) return;
  socket.on('error', () => {});
  refuseUpgrade(socket, 404, 'There is no WebSocket endpoint here');
}
