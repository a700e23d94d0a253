import type { Socket } from 'node:net';
import { callbackify } from 'node:util';
import { WebSocket } from 'ws';
import { messageOf } from '../../../protocol/errors.ts';
import { SUBPROTOCOL } from '../../../protocol/session.ts';
import type { ClientSocket, Dialer, SocketListener } from '../../../session/socket.ts';

/**
 * Opens WebSockets to an origin. Unlike a client's dialer, it does not copy batches, it exposes the count of bytes
 * read, and its failure messages suggest a remedy. `connect` supplies the connections, if they are not to be made from the addresses.
 */
export function originDialer(addresses: readonly string[], connect?: () => Promise<Socket>): Dialer {
  // Node also takes the socket through a callback, which the types of ws leave out.
  const options: object = connect ? { createConnection: callbackify((_to: unknown) => connect()) } : {};
  return { addresses, dial: (url, listener) => dial(url, listener, options) };
}

function dial(url: string, listener: SocketListener, options: object): ClientSocket {
  // The origin bounds its batches by its own limits.
  const socket = new WebSocket(url, SUBPROTOCOL, { ...options, perMessageDeflate: false, maxPayload: 0 });
  let stream: Socket | undefined;
  socket.on('upgrade', (response) => (stream = response.socket));
  socket.on('open', () => listener.onOpen());
  socket.on('error', (error) => listener.onClose(reasonOf(error, url)));
  socket.on('close', () => listener.onClose('the connection was closed'));
  socket.on('message', (batch: Buffer) => {
    try {
      listener.onBatch(new Uint8Array(batch.buffer, batch.byteOffset, batch.length));
    } catch (error) {
      // The rest of the batch is lost, so the edge has to attach again.
      listener.onClose(messageOf(error));
    }
  });
  return {
    get unsentBytes() {
      return socket.bufferedAmount;
    },
    get bytesRead() {
      return stream?.bytesRead ?? 0;
    },
    send: (batch) => socket.send(batch),
    close: () => socket.close(1000),
    abort: () => socket.terminate(),
  };
}

function reasonOf(error: Error, url: string): string {
  // A host with several addresses fails once for each.
  const message = messageOf(error instanceof AggregateError ? error.errors[0] : error);
  if (message.includes('wrong version number')) return 'it does not speak TLS: try ws://';
  if (message === 'socket hang up' && url.startsWith('ws:'))
    return 'it hung up without an answer: does it need wss://?';
  if (/self.signed certificate|unable to (?:verify|get)/.test(message)) {
    return `${message}: name the authority that signed it in NODE_EXTRA_CA_CERTS`;
  }
  const status = /^Unexpected server response: (\d+)/.exec(message)?.[1];
  if (status === '503') return 'it is starting or shutting down (HTTP 503), or is this very edge';
  if (status === '403') return 'it turns this edge away (HTTP 403): its log says why';
  return status ? `it answers with HTTP ${status}: is that the URL of a Millrace node?` : message;
}
