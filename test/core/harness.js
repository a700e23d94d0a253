import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { Format } from '../../dist/server/core/addon.js';
import { Core } from '../../dist/server/core/core.js';
import { FanOut } from '../../dist/server/core/fan-out.js';
import { afterTest } from '../support/cleanup.js';
import { decodeMessages, message, Opcode, splitFrame } from '../support/wire.js';

export const KIB = 1024;
export const MIB = 1024 * KIB;

const SETTINGS = {
  windowMs: 1,
  batchBytes: 16 * MIB,
  messageBytes: 8 * MIB,
  depth: 64,
  conflateBytes: 64 * KIB,
  unsentBytes: 64 * MIB,
  bufferedBytes: 256 * MIB,
  compressBytes: KIB,
};

/** An event, as the span that the core takes. */
export function event(name, data) {
  const bytes = message('Event', name, data);
  return { bytes, start: 0, end: bytes.length };
}

/** A core with no node around it, destroyed when the test ends. `errors` has what its listeners threw. */
export function createCore(settings) {
  const errors = [];
  const core = new Core({ ...SETTINGS, ...settings }, (error) => errors.push(error));
  afterTest(() => core.destroy());
  return { core, errors, fanOut: new FanOut(core.commands) };
}

/** Gives `stream` to the core. Returns its `channel`, with a record of what the listener hears. */
export function openChannel(core, stream, format = Format.WebSocket, overrides = {}) {
  const heard = { messages: 0, drains: [], fault: undefined, isClosed: false };
  heard.channel = core.open(stream, format, (channel) => ({
    onMessage: () => heard.messages++,
    onDrained: (skipped) => heard.drains.push(skipped),
    onFault(fault) {
      heard.fault = fault;
      channel.close(4000, fault);
    },
    onClosed: () => (heard.isClosed = true),
    ...overrides,
  }));
  return heard;
}

/** Both ends of a loopback connection: the core's as `openChannel` gives it, and the peer's as `peer`. */
export async function openSocket(core, overrides) {
  const listener = createServer();
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const socket = connect(listener.address().port, '127.0.0.1');
  const [[accepted]] = await Promise.all([once(listener, 'connection'), once(socket, 'connect')]);
  listener.close();
  return Object.assign(openChannel(core, accepted, Format.WebSocket, overrides), { peer: new Peer(socket) });
}

/** The far end of a stream of WebSocket frames. */
export class Peer {
  /** Per WebSocket message, the fields of its protocol messages. */
  batches = [];
  closeReason;
  #unread = Buffer.alloc(0);

  constructor(socket) {
    this.socket = socket.on('data', (chunk) => this.#read(chunk)).on('error', () => {});
    afterTest(() => socket.destroy());
  }

  get events() {
    return this.batches.flat();
  }

  #read(chunk) {
    this.#unread = Buffer.concat([this.#unread, chunk]);
    for (let split; (split = splitFrame(this.#unread)); this.#unread = split.rest) {
      if (split.opcode === Opcode.Close) this.closeReason = split.payload.subarray(2).toString();
      else this.batches.push(decodeMessages(split.payload).map(({ fields }) => fields));
    }
  }
}

/** Resolves once the core has had `count` turns of the loop. */
export async function turns(count = 2) {
  for (let turn = 0; turn < count; turn++) await new Promise(setImmediate);
}
