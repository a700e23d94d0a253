import { once } from 'node:events';
import { createServer } from 'node:http';
import { CLOSE_REASONS } from '../../dist/server/connection/close-reasons.js';
import { Format } from '../../dist/server/core/addon.js';
import { Core } from '../../dist/server/core/core.js';
import { agreeOnCompression } from '../../dist/server/http/compression.js';
import { acceptUpgrade } from '../../dist/server/http/handshake.js';

const MIB = 1024 * 1024;

// Section 9 sends messages of 16 MiB.
const SETTINGS = {
  windowMs: 1,
  batchBytes: 32 * MIB,
  messageBytes: 32 * MIB,
  depth: 64,
  conflateBytes: MIB,
  unsentBytes: 64 * MIB,
  bufferedBytes: 256 * MIB,
  compressBytes: 1,
};

const echo = (channel) => ({
  onOpaqueMessage: (payload, isText) => channel.sendOpaque(payload, isText),
  onFault: (fault) => channel.close(CLOSE_REASONS[fault].status),
  onPeerClose: (status) => channel.close(status ?? 1000),
  onClosed() {},
});

/** A WebSocket server on loopback, made of the core and the node's handshake, that sends back every message. */
export async function startEchoServer() {
  const core = new Core(SETTINGS, (error) => {
    throw error;
  });
  const http = createServer().on('upgrade', (request, socket, head) => {
    socket.on('error', () => {}).unshift(head);
    const compression = agreeOnCompression(request.headers['sec-websocket-extensions']);
    acceptUpgrade(request, socket, { compression }, () =>
      core.open(socket, Format.Opaque, echo, compression?.windowBits),
    );
  });
  await once(http.listen(0, '127.0.0.1'), 'listening');
  return {
    url: `ws://127.0.0.1:${http.address().port}`,
    async close() {
      http.close();
      await core.destroy();
    },
  };
}
