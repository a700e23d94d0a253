import type { Socket } from 'node:net';
import { Duplex } from 'node:stream';
import { nextSlice, waitIfBusy } from '../support/slices.ts';
import { TlsState, type ConnectionHandle, type Format, type NativeHub, type TlsSession } from './addon.ts';
import { descriptorOf, takeUnread } from './descriptor.ts';

/** The most that is encrypted before the socket has taken what came before. */
const PIECE_BYTES = 64 * 1024;
const NOTHING: Buffer = Buffer.alloc(0);

type Callback = (error?: Error | null) => void;

/**
 * The plaintext of a socket whose TLS session is the core's. Node's HTTP server uses it as it would a `TLSSocket`, and
 * on an upgrade the core takes over both the socket and the session, which it cannot do with one of Node's. It emits
 * `secure` when the handshake is done. All its decrypting runs in slices.
 */
export class TlsStream extends Duplex {
  readonly encrypted = true;
  readonly socket: Socket;
  readonly #openSession: () => TlsSession;
  /** Made when the first bytes arrive. */
  #session: TlsSession | undefined;
  #state: TlsState = TlsState.Handshaking;
  /** What has been read and not decrypted. The socket is paused while the session `#hasMore` to do. */
  #input = NOTHING;
  #hasMore = false;
  #awaitsSlice = false;
  #isFull = false;

  constructor(socket: Socket, openSession: () => TlsSession) {
    super();
    this.socket = socket;
    this.#openSession = openSession;
    socket.on('data', (bytes: Buffer) => this.#onData(bytes));
    socket.on('end', () => this.#proceed());
    socket.on('timeout', () => this.emit('timeout'));
    socket.on('error', (error) => this.destroy(error));
    socket.on('close', () => this.destroy());
  }

  get remoteAddress(): string | undefined {
    return this.socket.remoteAddress;
  }

  get localAddress(): string | undefined {
    return this.socket.localAddress;
  }

  setTimeout(ms: number): this {
    this.socket.setTimeout(ms);
    return this;
  }

  /** As on a `Socket`: ends the stream, and closes it without waiting for the peer. */
  destroySoon(): void {
    this.end(() => this.destroy());
  }

  /** Gives the connection to the core, after which the stream must be destroyed. Returns nothing if it cannot. */
  handOver(hub: NativeHub, format: Format): ConnectionHandle | undefined {
    const descriptor = descriptorOf(this.socket);
    if (descriptor === undefined || !this.#session || this.socket.writableLength > 0) return undefined;
    this.socket.removeAllListeners('data');
    const ciphertext = Buffer.concat([this.#input, takeUnread(this.socket)]);
    return hub.adoptTls(descriptor, this.#session, takeUnread(this), ciphertext, format);
  }

  override _read(): void {
    this.#isFull = false;
    this.#proceed();
  }

  override _write(chunk: Buffer, _encoding: unknown, done: Callback): void {
    this.#send([chunk], done);
  }

  override _writev(writes: { chunk: Buffer }[], done: Callback): void {
    const chunks = writes.map(({ chunk }) => chunk);
    this.#send(chunks.toReversed(), done);
  }

  override _final(done: Callback): void {
    this.socket.end(this.#session?.shutDown() ?? NOTHING, done);
  }

  override _destroy(error: Error | null, done: Callback): void {
    this.#session?.destroy();
    this.socket.destroy();
    done(error);
  }

  #onData(bytes: Buffer): void {
    this.#input = bytes;
    this.#hasMore = true;
    const slice = waitIfBusy(this.#kindOfWork());
    if (slice) this.#decryptAfter(slice);
    else this.#decrypt();
  }

  /** A handshake that has begun does not wait behind new ones, nor a request behind either. */
  #kindOfWork(): string {
    if (!this.#session) return 'tls hello';
    return this.#state === TlsState.Handshaking ? 'tls handshake' : 'tls records';
  }

  #decryptAfter(slice: Promise<void>): void {
    this.socket.pause();
    this.#awaitsSlice = true;
    void slice.then(() => {
      this.#awaitsSlice = false;
      this.#decrypt();
    });
  }

  #decrypt(): void {
    if (this.destroyed) return;
    const session = (this.#session ??= this.#openSession());
    const wasHandshaking = this.#state === TlsState.Handshaking;
    const [state, plaintext, reply, unusedBytes, hasMore] = session.decrypt(this.#input);
    this.#state = state;
    this.#input = unusedBytes === 0 ? NOTHING : this.#input.subarray(-unusedBytes);
    this.#hasMore = hasMore;

    // After the handshake a reply is an alert. A peer must not be able to pile those up by reading none.
    if (reply && !this.socket.write(reply) && !wasHandshaking) return void this.destroy();
    if (state === TlsState.Failed) return void this.destroy(errorOf(session));
    if (wasHandshaking && state !== TlsState.Handshaking) this.emit('secure');
    if (plaintext) this.#isFull = !this.push(plaintext);
    this.#proceed();
  }

  #proceed(): void {
    if (this.#awaitsSlice || this.destroyed) return;
    if (this.#isFull) this.socket.pause();
    else if (this.#hasMore) this.#decryptAfter(nextSlice(this.#kindOfWork()));
    else if (this.#state !== TlsState.Ended && !this.socket.readableEnded) this.socket.resume();
    else if (this.#state === TlsState.Handshaking) this.destroy();
    else this.push(null);
  }

  /** Writes the chunks of `stack` from the last to the first. Small ones share a record. */
  #send(stack: Buffer[], done: Callback): void {
    if (this.destroyed) return done();
    const piece: Buffer[] = [];
    for (let room = PIECE_BYTES, chunk; room > 0 && (chunk = stack.pop()); room -= chunk.length) {
      if (chunk.length > room) stack.push(chunk.subarray(room));
      piece.push(chunk.length > room ? chunk.subarray(0, room) : chunk);
    }
    const plaintext = piece.length === 1 ? piece[0]! : Buffer.concat(piece);
    if (plaintext.length === 0) return done();
    const records = this.#session!.encrypt(plaintext);
    if (!records) return done(errorOf(this.#session!));
    if (stack.length === 0) return void this.socket.write(records, done);
    this.socket.write(records, (error) => {
      if (error) return done(error);
      const slice = waitIfBusy('tls records', PIECE_BYTES);
      if (slice) void slice.then(() => this.#send(stack, done));
      else this.#send(stack, done);
    });
  }
}

/** With the code that Node gives the same failure, such as `ERR_SSL_HTTP_REQUEST`. */
function errorOf(session: TlsSession): Error {
  const reason = session.error() ?? 'protocol is shutdown';
  return Object.assign(new Error(reason), { code: `ERR_SSL_${reason.toUpperCase().replaceAll(' ', '_')}` });
}
