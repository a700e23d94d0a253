import { Server } from 'node:http';
import { Server as NetServer } from 'node:net';
import { MillraceError } from '../protocol/errors.ts';
import { attachHttp } from './http/attach-http.ts';
import type { Endpoint } from './http/endpoint.ts';
import { Mount } from './http/mount.ts';
import { attachUws } from './uws/attach-uws.ts';
import { isUwsApp, type UwsApp } from './uws/uws-api.ts';

/** Serves a node from an application's server, and returns a function that detaches the node again. */
export function attach(endpoint: Endpoint, server: Server | UwsApp, path: string | undefined): () => void {
  const mount = new Mount(path);
  // An https.Server is no http.Server, and in Bun an http.Server is no net.Server.
  if (server instanceof Server || server instanceof NetServer) return attachHttp(endpoint, server as Server, mount);
  if (isUwsApp(server)) return attachUws(endpoint, server, mount);
  const kinds =
    'an http.Server or https.Server, such as the one that app.listen() returns, or an App of uWebSockets.js';
  throw new MillraceError('INVALID_OPTION', `attach takes ${kinds}`);
}
