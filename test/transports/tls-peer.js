import { createCipheriv, createHmac } from 'node:crypto';
import { once } from 'node:events';
import { connect as connectTcp } from 'node:net';
import { Duplex } from 'node:stream';
import tls from 'node:tls';
import { afterTest } from '../support/cleanup.js';
import { connectRaw } from '../support/raw-client.js';
import { until } from '../support/wait.js';

const Content = { Alert: 21, Handshake: 22, Data: 23 };

/** HKDF-Expand-Label of RFC 8446, section 7.1, for up to one block of SHA-256 and no context. */
function expand(secret, label, length) {
  const name = Buffer.from(`tls13 ${label}`);
  const info = Buffer.from([0, length, name.length, ...name, 0, 1]);
  return createHmac('sha256', secret).update(info).digest().subarray(0, length);
}

/** A `TlsPeer` that has done its handshake with `node`. */
export async function openTlsPeer(node) {
  const peer = new TlsPeer(node);
  await peer.ready;
  return peer;
}

/** The same once it has logged in over a WebSocket, as the `RawClient` in its `raw`. */
export async function connectTlsPeer(node) {
  const peer = await openTlsPeer(node);
  return Object.assign(peer, { raw: await connectRaw({ url: node.url.replace('wss', 'ws'), socket: peer.stream }) });
}

/**
 * A TLS 1.3 client for what Node's cannot send, such as a key update or half a record. Node does the handshake and the
 * decrypting, and the records that go out are made here. They must be written to `tcp` in the order of their making.
 */
class TlsPeer {
  /** The size of each record that has arrived, without its header. */
  recordSizes = [];
  hasCloseNotify = false;
  #keys;
  #unread = Buffer.alloc(0);

  constructor({ port }) {
    this.tcp = connectTcp({ host: '127.0.0.1', port, noDelay: true }).on('error', () => {});
    const wire = new Duplex({
      read() {},
      write: (bytes, _encoding, done) => (this.#keys ? done() : this.tcp.write(bytes, done)),
    });
    const secure = tls.connect({ socket: wire, host: '127.0.0.1', ciphers: 'TLS_AES_128_GCM_SHA256' });
    /** The plaintext in both directions. Each write is one record. */
    this.stream = new Duplex({ read() {}, write: (bytes, _encoding, done) => this.tcp.write(this.data(bytes), done) });
    this.stream.setNoDelay = () => this.stream;
    afterTest(() => [this.tcp, secure].forEach((each) => each.destroy()));

    // The end of the socket is not passed on, so only close_notify ends `secure`.
    this.tcp.on('data', (bytes) => wire.push(this.#count(bytes)));
    secure.on('data', (bytes) => this.stream.push(bytes)).on('end', () => (this.hasCloseNotify = true));
    secure.on('error', (error) => (this.error = error));
    let secret;
    secure.on('keylog', (line) => (secret ??= /^CLIENT_TRAFFIC_SECRET_0 \w+ (\w+)/.exec(line)?.[1]));
    // The node sends its tickets once it has the handshake's last message.
    this.ready = once(secure, 'session').then(() => this.#useSecret(Buffer.from(secret, 'hex')));
  }

  data(bytes) {
    return this.#record(Content.Data, Buffer.from(bytes));
  }

  keyUpdate({ asksForOne = false } = {}) {
    const record = this.#record(Content.Handshake, Buffer.from([24, 0, 0, 1, Number(asksForOne)]));
    this.#useSecret(expand(this.#keys.secret, 'traffic upd', 32));
    return record;
  }

  closeNotify() {
    return this.#record(Content.Alert, Buffer.from([1, 0]));
  }

  closed() {
    return until(() => this.tcp.destroyed);
  }

  #useSecret(secret) {
    this.#keys = { secret, key: expand(secret, 'key', 16), iv: expand(secret, 'iv', 12), sequence: 0 };
  }

  #record(type, content) {
    const size = content.length + 17;
    const header = Buffer.from([Content.Data, 3, 3, size >> 8, size & 0xff]);
    const nonce = Buffer.from(this.#keys.iv);
    nonce.writeInt32BE(nonce.readInt32BE(8) ^ this.#keys.sequence++, 8);
    const cipher = createCipheriv('aes-128-gcm', this.#keys.key, nonce).setAAD(header);
    const sealed = [cipher.update(Buffer.concat([content, Buffer.of(type)])), cipher.final()];
    return Buffer.concat([header, ...sealed, cipher.getAuthTag()]);
  }

  #count(bytes) {
    this.#unread = Buffer.concat([this.#unread, bytes]);
    while (this.#unread.length >= 5 && this.#unread.length >= 5 + this.#unread.readUInt16BE(3)) {
      this.recordSizes.push(this.#unread.readUInt16BE(3));
      this.#unread = this.#unread.subarray(5 + this.recordSizes.at(-1));
    }
    return bytes;
  }
}

/** The first flight of a real client, which can be sent to a node any number of times. */
export async function clientHello() {
  let hello;
  const secure = tls.connect({ socket: new Duplex({ read() {}, write: (bytes) => (hello = Buffer.from(bytes)) }) });
  await until(() => hello);
  secure.destroy();
  return hello;
}
