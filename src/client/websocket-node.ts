import { WebSocket as NodeSocket } from 'ws';

export function openSocket(url: string, subprotocol: string): WebSocket {
  return new NodeSocket(url, subprotocol) as unknown as WebSocket;
}

export function abortSocket(socket: WebSocket): void {
  (socket as unknown as NodeSocket).terminate();
}
