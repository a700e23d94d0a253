// The server relays each call to the provider, and its acknowledgement back: see peers/socket-io.ts.
import { requirePeer } from '../peers/packages.ts';
import type { Connect, Fields, RequestClient } from './library.ts';

interface Socket {
  on(name: string, listener: (data: Fields, acknowledge: (result: Fields) => void) => void): void;
  emitWithAck(event: string, ...args: unknown[]): Promise<Fields>;
}

const { io } = requirePeer('socket.io-client') as { io: (url: string, options: object) => Socket };

export const connect: Connect<RequestClient> = async (port) => {
  const socket = io(`ws://127.0.0.1:${port}`, { transports: ['websocket'], forceNew: true });
  await new Promise((resolve) => socket.on('connect', resolve));
  return {
    async provide(name, answer) {
      socket.on(name, (data, acknowledge) => acknowledge(answer(data)));
      await socket.emitWithAck('provide', name);
    },
    call: (name, data) => socket.emitWithAck('call', name, data),
  };
};
