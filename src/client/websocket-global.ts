export function openSocket(url: string, subprotocol: string): WebSocket {
  return new WebSocket(url, subprotocol);
}

export function abortSocket(socket: WebSocket): void {
  // Not 1000, which tells a node that can still hear that the client has left for good.
  socket.close(4000);
}
