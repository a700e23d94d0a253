// Requests and replies on Node's own HTTP server.

import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import { finished, Readable } from 'node:stream';
import { MillraceError } from '../../protocol/errors.ts';
import { SLICE_BYTES, waitIfBusy } from '../support/slices.ts';
import { COUNTED_REPLY_BYTES, type HttpBudget, type Holder } from './http-budget.ts';
import type { HttpRequest, Reply, RequestHead } from './request.ts';
import { closeInSlices } from './sliced-close.ts';

/** Up to this size, copying a chunk of a stream costs less than writing it in parts. */
const COPIED_CHUNK_BYTES = 2048;

/**
 * The replies that became ready together. Waking a proxy or a busy caller is most of the cost of a write, and writing
 * them together wakes it only once. They cannot wait for the next turn of the loop, in which Node would close the socket
 * of a caller that has finished sending.
 */
const unsent: { readonly response: ServerResponse; readonly body: string | Uint8Array | undefined }[] = [];

/**
 * For each socket, the `onAbandoned` listeners of pipelined requests that wait behind another. Node emits no `close` on
 * their responses when the socket closes.
 */
const queued = new WeakMap<Socket, Set<() => void>>();

/** Nodes that are attached to one server share its sockets, and each has a budget of its own. */
const holders = new WeakMap<Socket, Map<HttpBudget, Holder>>();

export function headOf({ method = 'GET', url = '/', headers, socket }: IncomingMessage): RequestHead {
  return { method, url, headers, address: socket.remoteAddress, localAddress: socket.localAddress };
}

export class NodeRequest implements HttpRequest {
  readonly method: string;
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  readonly address: string | undefined;
  readonly localAddress: string | undefined;
  readonly #incoming: IncomingMessage;
  readonly #response: ServerResponse;

  constructor(head: RequestHead, incoming: IncomingMessage, response: ServerResponse) {
    this.method = head.method;
    this.url = head.url;
    this.headers = head.headers;
    this.address = head.address;
    this.localAddress = head.localAddress;
    this.#incoming = incoming;
    this.#response = response;
  }

  get socket(): Socket {
    return this.#incoming.socket;
  }

  readBody(maxBytes: number, count: (bytes: number, upload: Holder) => boolean): Promise<Buffer | undefined> {
    const { complete, readableLength } = this.#incoming;
    if (complete && readableLength <= maxBytes) {
      return Promise.resolve((this.#incoming.read(readableLength) as Buffer | null) ?? Buffer.alloc(0));
    }
    return new Promise((resolve, reject) => {
      let chunks: Buffer[] | undefined = [];
      let size = 0;
      const upload = { cutOff: () => resolve((chunks = undefined)) };
      // The rest of a body that is refused is read and dropped, so that the caller gets to see the reply.
      this.#incoming.on('data', (chunk: Buffer) => {
        if (chunks && count(chunk.length, upload) && (size += chunk.length) <= maxBytes) chunks.push(chunk);
        else upload.cutOff();
        const turn = chunk.length >= SLICE_BYTES && waitIfBusy('body', chunk.length);
        if (!turn) return;
        this.#incoming.pause();
        void turn.then(() => this.#incoming.resume());
      });
      this.#incoming.on('end', () =>
        resolve(chunks?.length === 1 ? chunks[0] : chunks && Buffer.concat(chunks.splice(0))),
      );
      this.onAbandoned(() => {
        chunks = undefined;
        reject(new MillraceError('ABORTED', 'The caller went before its request was whole'));
      });
    });
  }

  onAbandoned(listener: () => void): void {
    const response = this.#response;
    const { socket } = this.#incoming;
    if (socket.destroyed) listener();
    else if (response.socket) response.on('close', () => response.writableEnded || listener());
    else {
      const listeners = queueOf(socket).add(listener);
      response.on('finish', () => listeners.delete(listener));
    }
  }

  reply({ status, headers, body }: Reply, budget: HttpBudget): void {
    const response = this.#response;
    if (body instanceof Readable) {
      response.writeHead(status, headers);
      return this.#stream(body);
    }
    const bytes = body === undefined ? 0 : Buffer.byteLength(body);
    if (bytes >= COUNTED_REPLY_BYTES) {
      const { socket } = this.#incoming;
      if (socket.destroyed) return;
      const holder = holderOf(socket, budget);
      budget.addReply(holder, bytes);
      response.on('finish', () => budget.remove(holder, bytes));
    }
    const fields: (string | number)[] = body === undefined ? [] : ['content-length', bytes];
    for (const name in headers) fields.push(name, headers[name]!);
    response.writeHead(status, fields);
    if (unsent.push({ response, body }) === 1) process.nextTick(sendAll);
  }

  #stream(body: Readable): void {
    const response = this.#response;
    closeInSlices(this.socket);
    finished(body, (error) => (error ? response.destroy() : response.end()));
    this.onAbandoned(() => body.destroy());
    response.on('drain', () => body.resume());
    let isHeadSent = false;
    body.on('data', (chunk: Buffer) => {
      if (!(isHeadSent ? writeChunk(response, chunk) : response.write(chunk))) body.pause();
      isHeadSent = true;
    });
  }
}

/**
 * Like `response.write`, which queues a chunk as four parts and writes them in the next tick. A small chunk that has
 * nothing before it is framed here instead (RFC 9112, section 7.1), and is one write.
 */
function writeChunk(response: ServerResponse, chunk: Buffer): boolean {
  const { socket } = response;
  const isIdle = socket?.writable && response.writableLength === 0;
  if (!isIdle || !response.chunkedEncoding || chunk.length > COPIED_CHUNK_BYTES) return response.write(chunk);
  socket.write(`${chunk.length.toString(16)}\r\n${chunk.toString('latin1')}\r\n`, 'latin1');
  return true;
}

function holderOf(socket: Socket, budget: HttpBudget): Holder {
  const ofSocket = holders.get(socket) ?? new Map<HttpBudget, Holder>();
  const known = ofSocket.get(budget);
  if (known) return known;
  const holder = { cutOff: () => void socket.destroy() };
  holders.set(socket, ofSocket.set(budget, holder));
  socket.on('close', () => budget.remove(holder));
  return holder;
}

function queueOf(socket: Socket): Set<() => void> {
  const known = queued.get(socket);
  if (known) return known;
  const listeners = new Set<() => void>();
  queued.set(socket, listeners);
  socket.on('close', () => listeners.forEach((listener) => listener()));
  return listeners;
}

function sendAll(): void {
  for (const { response, body } of unsent.splice(0)) response.end(body);
}
