import { abortSocket, openSocket, sendBatch } from '#websocket';
import { MillraceError, quote } from '../protocol/errors.ts';
import { SUBPROTOCOL } from '../protocol/session.ts';
import type { ClientSocket, Dialer, SocketListener } from '../session/socket.ts';

/** Dials nodes over WebSocket. Throws `INVALID_OPTION` for an invalid URL or an empty list. */
export function websocketDialer(urls: string | readonly string[]): Dialer {
  const addresses = [urls].flat().map(checkUrl);
  if (addresses.length === 0) throw new MillraceError('INVALID_OPTION', 'The list of URLs is empty');
  return { addresses, dial };
}

function checkUrl(url: string): string {
  const address = String(url).replace(/^http/, 'ws');
  if (/^wss?:\/\/[^#]+$/.test(address) && canParse(address)) return address;
  throw new MillraceError('INVALID_OPTION', `${quote(String(url))} is not a URL such as "ws://localhost:6020"`);
}

/** Safari before 17 lacks `URL.canParse`. */
function canParse(url: string): boolean {
  try {
    return Boolean(new URL(url));
  } catch {
    return false;
  }
}

function dial(url: string, listener: SocketListener): ClientSocket {
  const socket = openSocket(url, SUBPROTOCOL, (batch) => listener.onBatch(batch));
  // Node.js gives the cause in the 'error' event. Browsers show it only in their console.
  let problem: string | undefined;
  socket.addEventListener('open', () => listener.onOpen());
  socket.addEventListener('error', (event: Partial<ErrorEvent>) => (problem = event.message || event.error?.code));
  socket.addEventListener('close', ({ code }) => listener.onClose(problem ?? `the socket closed with code ${code}`));
  return {
    get unsentBytes() {
      return socket.bufferedAmount;
    },
    send: (batch) => sendBatch(socket, batch),
    close: () => socket.close(1000),
    abort: () => abortSocket(socket),
  };
}
