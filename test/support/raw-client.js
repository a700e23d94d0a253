import { once } from 'node:events';
import { request } from 'node:http';
import { connect } from 'node:net';
import tls from 'node:tls';
import { afterTest } from './cleanup.js';
import { until } from './wait.js';
import { decodeMessages, frame, message, Opcode, splitFrame } from './wire.js';

export { frame, hex, message, Opcode } from './wire.js';

/**
 * Opens a WebSocket to `target`, a URL or anything with a `url`. Resolves with a `RawClient` that has not sent `Hello`,
 * or rejects with an error that has the refusal's `status` and `body`. A header set to undefined is left out.
 * If `target` has a `socket`, that is used instead of a new one.
 */
export async function openRaw(target, headers = {}) {
  const all = {
    Connection: 'Upgrade',
    Upgrade: 'websocket',
    'Sec-WebSocket-Key': 'AAAAAAAAAAAAAAAAAAAAAA==',
    'Sec-WebSocket-Version': '13',
    'Sec-WebSocket-Protocol': 'millrace.v1',
    ...headers,
  };
  const given = Object.fromEntries(Object.entries(all).filter(([, value]) => value !== undefined));
  const { protocol, hostname, port, href } = new URL(target.url ?? target);
  const host = hostname.replace(/^\[|]$/g, '');
  const tcp = target.socket ?? connect({ host, port });
  const createConnection = () => (protocol === 'wss:' ? tls.connect({ host, socket: tcp }) : tcp);
  const upgrade = request(href.replace(/^wss?/, 'http'), { headers: given, createConnection }).end();
  const [response, socket, head] = await Promise.race([once(upgrade, 'upgrade'), once(upgrade, 'response')]);
  if (socket) return new RawClient(socket, head, tcp);
  const body = Buffer.concat(await response.toArray()).toString();
  tcp.destroy();
  throw Object.assign(new Error(`Refused with ${response.statusCode}: ${body}`), { status: response.statusCode, body });
}

/** A `RawClient` that has logged in, and has the fields of its `welcome`. */
export async function connectRaw(target, hello = {}) {
  const raw = await openRaw(target);
  raw.send('Hello', hello);
  [raw.welcome] = await raw.next('Welcome');
  return raw;
}

/** A client that does nothing by itself, not even answer a heartbeat. It is closed when the test ends. */
class RawClient {
  /** The messages that have arrived and that `next` has not taken, as `{ name, fields, bytes }`. */
  messages = [];
  /** Every frame that has arrived, as `{ opcode, payload }`. */
  frames = [];
  isClosed = false;
  #unread = Buffer.alloc(0);

  /** `tcp` is the underlying TCP socket, which without TLS is `socket` itself. */
  constructor(socket, head, tcp) {
    this.tcp = tcp;
    this.socket = socket.setNoDelay();
    socket.on('data', (chunk) => this.#read(chunk));
    socket.on('error', () => {});
    socket.on('close', () => (this.isClosed = true));
    afterTest(() => socket.destroy());
    this.#read(head);
  }

  /** Sends one message, by name or type, in a frame of its own. */
  send(name, ...fields) {
    this.sendBytes(message(name, ...fields));
  }

  /** Sends any bytes as one binary frame. For other frames, write a `frame()` to `socket`. */
  sendBytes(...parts) {
    this.socket.write(frame(Buffer.concat(parts)));
  }

  /** Takes the first message called `name`, when there is one, and returns its fields. */
  async next(name) {
    const found = await until(() => this.messages.find((each) => each.name === name)).catch(() => {
      throw new Error(`No ${name} arrived, only: ${JSON.stringify(this.messages.map((each) => each.name))}`);
    });
    this.messages.splice(this.messages.indexOf(found), 1);
    return found.fields;
  }

  /** Waits for the node to end the connection. Resolves with the WebSocket `closeCode` and the fields of any `Bye`. */
  async closed() {
    await until(() => this.isClosed);
    const close = this.frames.find(({ opcode }) => opcode === Opcode.Close);
    const bye = this.messages.find(({ name }) => name === 'Bye');
    return { closeCode: close?.payload.length ? close.payload.readUInt16BE() : undefined, ...bye?.fields[0] };
  }

  #read(chunk) {
    this.#unread = Buffer.concat([this.#unread, chunk]);
    for (let split; (split = splitFrame(this.#unread));) {
      const { opcode, payload, rest } = split;
      this.#unread = rest;
      this.frames.push({ opcode, payload });
      if (opcode === Opcode.Binary) for (const each of decodeMessages(payload)) this.messages.push(each);
      if (opcode === Opcode.Close) this.socket.end();
    }
  }
}
