import { connect, type Socket } from 'node:net';

const HEAD_END = '\r\n\r\n';
const CONTENT_LENGTH = /\r\ncontent-length: (\d+)\r\n/i;

/** All connections read into one buffer, since each read is handled before the next. */
const buffer = Buffer.alloc(64 * 1024);

/**
 * A keep-alive connection on loopback, with one request under way at a time. A general HTTP client costs more CPU than
 * the servers that it would measure, so this sends prepared bytes, and reads only replies that state their length.
 */
export class HttpConnection {
  readonly #port: number;
  #socket: Socket | undefined;
  #received = '';
  #onReply: ((status: number, body: string) => void) | undefined;

  constructor(port: number) {
    this.#port = port;
  }

  send(request: Uint8Array, onReply: (status: number, body: string) => void): void {
    this.#onReply = onReply;
    // A server closes a connection that has been idle for long.
    if (!this.#socket?.writable) {
      const onread = { buffer, callback: (bytes: number) => this.#onRead(bytes) };
      this.#socket = connect({ host: '127.0.0.1', port: this.#port, noDelay: true, onread });
    }
    this.#socket.write(request);
  }

  /** Returns true, which keeps the socket reading. */
  #onRead(bytes: number): boolean {
    const text = (this.#received += buffer.toString('latin1', 0, bytes));
    const bodyStart = text.indexOf(HEAD_END) + HEAD_END.length;
    if (bodyStart < HEAD_END.length || text.length < bodyStart + Number(CONTENT_LENGTH.exec(text)?.[1] ?? 0))
      return true;
    this.#received = '';
    this.#onReply?.(Number(text.split(' ', 2)[1]), text.slice(bodyStart));
    return true;
  }
}
