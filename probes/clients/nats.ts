// NATS request and reply over WebSocket, with JSON payloads and a queue group, which is how it balances providers.
import { WebSocket } from 'ws';
import { requirePeer } from '../peers/packages.ts';
import type { Connect, Fields, RequestClient } from './library.ts';

interface Message {
  json(): Fields;
  respond(payload: string): void;
}

interface Connection {
  subscribe(subject: string, options: { queue: string; callback(error: unknown, message: Message): void }): void;
  request(subject: string, payload: string, options: object): Promise<Message>;
  flush(): Promise<void>;
}

const { wsconnect } = requirePeer('@nats-io/nats-core') as { wsconnect: (options: object) => Promise<Connection> };

export const connect: Connect<RequestClient> = async (port) => {
  const connection = await wsconnect({
    servers: `ws://127.0.0.1:${port}`,
    wsFactory: async (url: string) => ({ socket: new WebSocket(url), encrypted: false }),
    noAsyncTraces: true,
  });
  return {
    provide(name, answer) {
      connection.subscribe(name, {
        queue: name,
        callback: (_, message) => message.respond(JSON.stringify(answer(message.json()))),
      });
      return connection.flush();
    },
    call: async (name, data) => (await connection.request(name, JSON.stringify(data), { timeout: 10_000 })).json(),
  };
};
