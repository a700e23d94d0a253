// Some clients offer another protocol with an ordinary request: Java's and `curl --http2` offer HTTP/2, and Apache
// HttpClient offers TLS. A server may ignore the offer (RFC 9110, section 7.8), but Node takes each for an upgrade.

import type { IncomingMessage, Server } from 'node:http';
import type { Duplex } from 'node:stream';
import { refuseUpgrade } from './handshake.ts';

/** What Node keeps of a request unless the server sets `maxHeadersCount`. */
const DEFAULT_MAX_HEADERS = 1000;

export function offersOtherProtocol({ headers }: IncomingMessage): boolean {
  return !/websocket/i.test(headers.upgrade ?? '');
}

/**
 * Makes `http` handle the upgrades that `isIgnored` picks as ordinary requests. Only newer versions of Node ask, so a
 * listener for upgrades must still pass those to `replayAsRequest`.
 */
export function ignoreUpgrades(http: Server, isIgnored: (request: IncomingMessage) => boolean): void {
  const server = http as Server & { shouldUpgradeCallback?: (request: IncomingMessage) => boolean };
  const shouldUpgrade = server.shouldUpgradeCallback?.bind(server);
  if (shouldUpgrade) server.shouldUpgradeCallback = (request) => !isIgnored(request) && shouldUpgrade(request);
}

/**
 * Node has already detached the socket, so the request is put back without its `Upgrade` header, and the socket is
 * handed over as a new connection. That cannot work from Node 26 on, which has parsed the body by then.
 */
export function replayAsRequest(http: Server, request: IncomingMessage, socket: Duplex, firstBytes: Buffer): void {
  const { method, url, httpVersion, rawHeaders } = request;
  // Node drops the headers past its limit. Without a `Content-Length` among them, the body would be read as a request.
  const maxHeaders = http.maxHeadersCount ?? DEFAULT_MAX_HEADERS;
  if (maxHeaders > 0 && rawHeaders.length >= 2 * maxHeaders) {
    socket.on('error', () => {});
    return refuseUpgrade(socket, { status: 431, why: 'The request has too many headers' });
  }
  let head = `${method} ${url} HTTP/${httpVersion}\r\n`;
  for (let at = 0; at < rawHeaders.length; at += 2) {
    if (rawHeaders[at]!.toLowerCase() !== 'upgrade') head += `${rawHeaders[at]}: ${rawHeaders[at + 1]}\r\n`;
  }
  socket.unshift(Buffer.concat([Buffer.from(`${head}\r\n`, 'latin1'), firstBytes]));
  http.emit('encrypted' in socket ? 'secureConnection' : 'connection', socket);
}
