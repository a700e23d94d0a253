// The opening handshake of RFC 6455, section 4.2.

import { createHash } from 'node:crypto';
import { STATUS_CODES, type IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Compression } from './compression.ts';

const ACCEPT_SUFFIX = '258EAFA5-E914-47DA-95CA-C5AB0DC85B11';
const KEY = /^[+/0-9A-Za-z]{22}==$/;

/** What the server takes of what the client offered. */
export interface Agreement {
  readonly subprotocol?: string;
  readonly compression?: Compression | undefined;
}

export function offersSubprotocol({ headers }: IncomingMessage, subprotocol: string): boolean {
  return headers['sec-websocket-protocol']?.split(',').some((offer) => offer.trim() === subprotocol) ?? false;
}

/**
 * Answers an upgrade request. If it is a valid one, `onOpen` is called once the answer is written, and `socket` then
 * reads from the first frame on.
 */
export function acceptUpgrade(
  { method, headers }: IncomingMessage,
  socket: Duplex,
  { subprotocol, compression }: Agreement,
  onOpen: () => void,
): void {
  const key = headers['sec-websocket-key'] ?? '';
  if (method !== 'GET' || headers.upgrade?.toLowerCase() !== 'websocket' || !KEY.test(key)) {
    return refuseUpgrade(socket, 400, 'This is not a WebSocket handshake');
  }
  if (headers['sec-websocket-version'] !== '13') {
    return refuseUpgrade(socket, 426, 'Only WebSocket version 13 is supported', ['Sec-WebSocket-Version: 13']);
  }
  const accept = createHash('sha1')
    .update(key + ACCEPT_SUFFIX)
    .digest('base64');
  const fields = ['Upgrade: websocket', 'Connection: Upgrade', `Sec-WebSocket-Accept: ${accept}`];
  if (subprotocol) fields.push(`Sec-WebSocket-Protocol: ${subprotocol}`);
  if (compression) fields.push(`Sec-WebSocket-Extensions: ${compression.answer}`);
  socket.write(responseHead(101, fields), (error) => {
    if (!error && !socket.destroyed) onOpen();
  });
}

export function refuseUpgrade(socket: Duplex, status: number, why: string, fields: string[] = []): void {
  const body = `${why}\n`;
  const content = ['Content-Type: text/plain; charset=utf-8', `Content-Length: ${Buffer.byteLength(body)}`];
  socket.end(responseHead(status, ['Connection: close', ...content, ...fields]) + body, () => socket.destroy());
}

function responseHead(status: number, fields: string[]): string {
  return `HTTP/1.1 ${status} ${STATUS_CODES[status]}\r\n${fields.join('\r\n')}\r\n\r\n`;
}
