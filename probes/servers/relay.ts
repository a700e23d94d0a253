// The load generator does not speak permessage-deflate. A relay on its core does that for it.
import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { constants, inflateRawSync } from 'node:zlib';
import type { SystemUnderTest, RunningServer, ServerSetup } from './system-under-test.ts';

const COMPRESSED_BIT = 0x40;
const END_OF_HEAD = '\r\n\r\n';

export interface RelayedServer extends RunningServer {
  /** What the server has sent so far, as it was on the wire. */
  sentBytes(): number;
}

export interface RelaySettings {
  readonly offersCompression?: boolean;
}

/** `system` under another name, behind a relay. */
export function relayed(
  name: string,
  system: SystemUnderTest,
  settingsOf: () => RelaySettings & ServerSetup = () => ({}),
): SystemUnderTest<RelayedServer> {
  return {
    ...system,
    name,
    async start(setup) {
      const settings = settingsOf();
      const server = await system.start({ ...setup, options: { ...setup?.options, ...settings.options } });
      const wires: Socket[] = [];
      const relay = createServer({ noDelay: true }, (load) => wires.push(relayConnection(load, server.port, settings)));
      await once(relay.listen(0, '127.0.0.1'), 'listening');
      return {
        port: (relay.address() as AddressInfo).port,
        pids: server.pids,
        sentBytes: () => wires.reduce((sum, wire) => sum + wire.bytesRead, 0),
        async stop() {
          relay.close();
          await server.stop();
        },
      };
    },
  };
}

/** Returns the TCP socket to the server. */
function relayConnection(load: Socket, port: number, { offersCompression }: RelaySettings): Socket {
  const server = connect({ host: '127.0.0.1', port, noDelay: true });
  for (const socket of [load, server]) {
    socket.on('error', () => {}).on('close', () => [load, server].forEach((each) => each.destroy()));
  }
  if (!offersCompression) {
    load.pipe(server).pipe(load);
    return server;
  }
  // The generator writes its request in one piece.
  load.once('data', (request: Buffer) => {
    server.write(
      String(request).replace(END_OF_HEAD, `\r\nSec-WebSocket-Extensions: permessage-deflate${END_OF_HEAD}`),
    );
    load.pipe(server);
  });
  server.once('data', (answer: Buffer) => {
    load.write(answer);
    server.on('data', inflaterInto(load));
  });
  return server;
}

/** Passes on whole frames, none of them compressed. */
function inflaterInto(load: Socket): (chunk: Buffer) => void {
  let unread: Buffer = Buffer.alloc(0);
  return (chunk) => {
    unread = Buffer.concat([unread, chunk]);
    while (unread.length >= 2) {
      const short = unread[1]!;
      const start = short < 126 ? 2 : short === 126 ? 4 : 10;
      if (unread.length < start) return;
      const end = start + (short < 126 ? short : short === 126 ? unread.readUInt16BE(2) : unread.readUIntBE(4, 6));
      if (unread.length < end) return;
      const isCompressed = (unread[0]! & COMPRESSED_BIT) !== 0;
      load.write(isCompressed ? inflatedFrame(unread.subarray(start, end)) : unread.subarray(0, end));
      unread = unread.subarray(end);
    }
  };
}

function inflatedFrame(deflated: Buffer): Buffer {
  const payload = inflateRawSync(deflated, { finishFlush: constants.Z_SYNC_FLUSH });
  // A final binary frame. The generator takes a length in its longest form, whatever the size.
  const header = Buffer.from([0x82, 127, 0, 0, 0, 0, 0, 0, 0, 0]);
  header.writeUInt32BE(payload.length, 6);
  return Buffer.concat([header, payload]);
}
