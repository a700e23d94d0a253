// deepstream on its uWebSockets.js server, with only the endpoints in use: by default it also opens MQTT to the world.
import type { EventEmitter } from 'node:events';
import { MAX_BACKPRESSURE, requirePeer, tlsFile } from './packages.ts';

const { Deepstream } = requirePeer('@deepstream/server') as {
  Deepstream: new (config: object) => EventEmitter & { start(): void };
};

const port = Number(process.argv[2]);
const api = {
  allowAuthData: true,
  enableAuthEndpoint: false,
  authPath: '/api/auth',
  postPath: '/api',
  getPath: '/api',
};
const ssl = tlsFile && { key: tlsFile, cert: tlsFile };
const server = new Deepstream({
  logLevel: 3, // Errors. Given a level's name instead, it logs every message.
  httpServer: { type: 'uws', options: { host: '127.0.0.1', port, ssl, maxBackpressure: MAX_BACKPRESSURE } },
  connectionEndpoints: [
    { type: 'ws-binary', options: { urlPath: '/deepstream', outgoingBufferTimeout: 1, maxMessageSize: 2 ** 22 } },
    ...(process.argv.includes('--http') ? [{ type: 'http', options: api }] : []),
  ],
  telemetry: { type: 'deepstreamIO', options: { enabled: false } },
});
server.once('started', () => console.log(`ws://127.0.0.1:${port}`));
server.start();
