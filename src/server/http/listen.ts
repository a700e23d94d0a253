import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { isIPv6, type AddressInfo } from 'node:net';
import { messageOf, MillraceError, quote } from '../../protocol/errors.ts';
import type { Config } from '../config/config.ts';
import type { Certificate } from '../config/tls.ts';
import { loadAddon } from '../core/choice.ts';
import type { Log } from '../support/log.ts';
import type { Endpoint } from './endpoint.ts';
import { paceNewSockets } from './new-sockets.ts';
import { ignoreUpgrades, offersOtherProtocol, replayAsRequest } from './other-upgrades.ts';
import { pathOf } from './request.ts';
import { paceRequestFloods } from './request-floods.ts';
import type { SecureServer } from './secure-server.ts';

/** Longer than a load balancer's usual 60 s, so that it never reuses a connection just as the node closes it. */
const KEEP_ALIVE_MS = 75_000;
/** Room for all the clients that reconnect after a restart. The kernel may cap it. */
const ACCEPT_BACKLOG = 8192;

export interface Port {
  readonly http: Server;
  readonly url: string;
  /** Set if it speaks TLS. */
  readonly secure: SecureServer | undefined;
}

/** Opens the node's own port. */
export async function listen(endpoint: Endpoint, config: Config, log: Log): Promise<Port> {
  const { host, port, tls } = config;
  const secure = tls && (await createSecureServer(tls, config, log));
  const http = secure?.http ?? createServer({ keepAliveTimeout: KEEP_ALIVE_MS });
  const addon = loadAddon();
  if (addon) paceNewSockets(http, tls ? config.limits.loginMs : http.headersTimeout, addon);
  http.on('request', (request, response) => void endpoint.onRequest(pathOf(request), request, response));
  ignoreUpgrades(http, offersOtherProtocol);
  http.on('upgrade', (request, socket, head) => {
    if (offersOtherProtocol(request)) replayAsRequest(http, request, socket, head);
    else endpoint.onUpgrade(request, socket, head);
  });

  try {
    await once(http.listen({ host, port, backlog: ACCEPT_BACKLOG }), 'listening');
  } catch (cause) {
    throw new MillraceError('UNAVAILABLE', whyNotListening(cause, config), { cause });
  }
  if (addon && !tls) paceRequestFloods(http, addon);
  http.on('error', (error) => log.error({ err: error }, 'Could not accept a connection'));
  const authority = `${isIPv6(host) ? `[${host}]` : host}:${(http.address() as AddressInfo).port}`;
  return { http, url: `${tls ? 'wss' : 'ws'}://${authority}`, secure };
}

async function createSecureServer(tls: Certificate, { limits }: Config, log: Log): Promise<SecureServer> {
  const { SecureServer } = await import('./secure-server.ts');
  return new SecureServer(tls, { keepAliveTimeout: KEEP_ALIVE_MS, handshakeTimeout: limits.loginMs }, log);
}

function whyNotListening(error: unknown, { host, port }: Config): string {
  switch ((error as NodeJS.ErrnoException).code) {
    case 'EADDRINUSE':
      return `Port ${port} is in use on ${host}: stop what is using it, or choose another port`;
    case 'EACCES':
      return `This user may not listen on port ${port}: choose one above 1023`;
    case 'EADDRNOTAVAIL':
    case 'ENOTFOUND':
    case 'EAI_AGAIN':
      return `The host ${quote(host)} is not an address of this machine`;
    default:
      return `Cannot listen on ${host}:${port}: ${messageOf(error)}`;
  }
}
