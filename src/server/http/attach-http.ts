import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Endpoint } from './endpoint.ts';
import { refuseUpgrade } from './handshake.ts';
import type { Mount } from './mount.ts';
import { ignoreUpgrades, offersOtherProtocol, replayAsRequest } from './other-upgrades.ts';
import { pathOf } from './request.ts';

/** Serves a node from one of Node's own servers, and returns a function that stops. */
export function attachHttp(endpoint: Endpoint, http: Server, mount: Mount): () => void {
  // If the application listens for upgrades itself, it handles those outside the node's routes.
  const isIgnored = (request: IncomingMessage): boolean =>
    offersOtherProtocol(request) && (mount.routeOf(pathOf(request)) !== undefined || !wantsUpgrades(http));
  ignoreUpgrades(http, isIgnored);

  const take = (event: string, [first, ...rest]: unknown[]): boolean => {
    const request = first as IncomingMessage;
    if (event === 'upgrade' && isIgnored(request)) {
      replayAsRequest(http, request, ...(rest as [Duplex, Buffer]));
      return true;
    }
    if (event === 'upgrade' && mount.takesUpgrade(request)) {
      endpoint.onUpgrade(request, ...(rest as [Duplex, Buffer]));
      return true;
    }
    const route = event === 'request' && mount.routeOf(pathOf(request));
    if (route) void endpoint.onRequest(route, request, rest[0] as ServerResponse);
    return Boolean(route);
  };

  // One listener cannot hide an event from the others, so `emit` is wrapped to let the node see each request first.
  // That also covers listeners that are added later.
  const emit = http.emit.bind(http);
  http.emit = (event: string, ...args: unknown[]) => take(event, args) || emit(event, ...args);

  // Node emits upgrades only while somebody listens, and then leaves open those that nobody answers.
  http.on('upgrade', refuseUnhandled);

  return () => {
    mount.isAttached = false;
    http.off('upgrade', refuseUnhandled);
  };
}

function wantsUpgrades(http: Server): boolean {
  return http.listeners('upgrade').some((listener) => listener !== refuseUnhandled);
}

/**
 * Refuses an upgrade if the application has no listener for upgrades. All nodes share this one function, so that
 * several on one server do not mistake each other's listener for the application's.
 */
function refuseUnhandled(this: Server, _request: IncomingMessage, socket: Duplex): void {
  if (socket.writableEnded || wantsUpgrades(this)) return;
  socket.on('error', () => {});
  refuseUpgrade(socket, { status: 404, why: 'There is no WebSocket endpoint here' });
}
