// Requests and replies on uWebSockets.js.

import { STATUS_CODES, type IncomingHttpHeaders } from 'node:http';
import { SocketAddress } from 'node:net';
import { Readable } from 'node:stream';
import { MillraceError } from '../../protocol/errors.ts';
import { COUNTED_REPLY_BYTES, type Holder, type HttpBudget } from '../http/http-budget.ts';
import type { HttpRequest, Reply, RequestHead } from '../http/request.ts';
import { pooledCopy } from '../support/pooled-copy.ts';
import type { UwsHttpRequest, UwsHttpResponse } from './uws-api.ts';

/** An empty comment in server-sent events and backups, which are the only replies that stream. Readers ignore it. */
const FILLER = ':\n';
const LINE_FEED = 0x0a;

/** Most requests come from the same proxy or backend as the one before. */
let lastPeer: { bytes: Uint8Array; address: string | undefined } = { bytes: Uint8Array.of(), address: undefined };

export function headOf(response: UwsHttpResponse, request: UwsHttpRequest): RequestHead {
  const headers: Record<string, string> = {};
  request.forEach((name, value) => {
    headers[name] = Object.hasOwn(headers, name) ? headers[name] + (name === 'cookie' ? '; ' : ', ') + value : value;
  });
  const query = request.getQuery();
  const address = peerOf(response);
  return {
    method: request.getCaseSensitiveMethod(),
    url: request.getUrl() + (query ? `?${query}` : ''),
    headers,
    address,
    // uWebSockets.js does not give the local address. All that matters is whether it is loopback, which the peer's
    // address also shows.
    localAddress: address,
  };
}

function peerOf(response: UwsHttpResponse): string | undefined {
  const bytes = new Uint8Array(response.getRemoteAddress());
  if (bytes.length !== lastPeer.bytes.length || bytes.some((byte, at) => byte !== lastPeer.bytes[at])) {
    lastPeer = { bytes, address: addressTextOf(response) };
  }
  return lastPeer.address;
}

/** As Node would write it: uWebSockets.js spells out every group of an IPv6 address. */
function addressTextOf(response: UwsHttpResponse): string | undefined {
  const address = Buffer.from(response.getRemoteAddressAsText()).toString();
  return address.includes(':') ? new SocketAddress({ address, family: 'ipv6' }).address : address || undefined;
}

export class UwsRequest implements HttpRequest {
  readonly method: string;
  readonly url: string;
  readonly headers: IncomingHttpHeaders;
  readonly address: string | undefined;
  readonly localAddress: string | undefined;
  readonly #response: UwsHttpResponse;
  readonly #onAbandoned: (() => void)[] = [];
  readonly #chunks: Buffer[] = [];
  #bodyBytes = 0;
  #maxBytes: number;
  #isWhole = false;
  #onBody: (() => void) | undefined;
  #isAbandoned = false;

  /** uWebSockets.js delivers the body at once, so up to `maxBytes` of it are buffered until `readBody` is called. */
  constructor(head: RequestHead, response: UwsHttpResponse, maxBytes: number) {
    this.method = head.method;
    this.url = head.url;
    this.headers = head.headers;
    this.address = head.address;
    this.localAddress = head.localAddress;
    this.#response = response;
    this.#maxBytes = maxBytes;

    response.onAborted(() => {
      this.#isAbandoned = true;
      for (const listener of this.#onAbandoned) listener();
    });
    this.#isWhole = head.headers['content-length'] === undefined && head.headers['transfer-encoding'] === undefined;
    if (this.#isWhole) return;
    response.onData((chunk, isLast) => {
      this.#bodyBytes += chunk.byteLength;
      this.#isWhole = isLast;
      if (this.#bodyBytes <= this.#maxBytes) this.#chunks.push(pooledCopy(new Uint8Array(chunk), 0, chunk.byteLength));
      this.#onBody?.();
    });
  }

  readBody(maxBytes: number, count: (bytes: number, upload: Holder) => boolean): Promise<Buffer | undefined> {
    this.#maxBytes = Math.min(this.#maxBytes, maxBytes);
    return new Promise((resolve, reject) => {
      let counted = 0;
      const upload = {
        cutOff: () => {
          this.#onBody = undefined;
          this.#maxBytes = this.#chunks.length = 0;
          resolve(undefined);
        },
      };
      this.#onBody = () => {
        const fits = this.#bodyBytes <= this.#maxBytes;
        const needsCounting = this.#bodyBytes > counted && !(fits && this.#isWhole && counted === 0);
        if ((needsCounting && !count(this.#bodyBytes - counted, upload)) || !fits) upload.cutOff();
        else if (this.#isWhole)
          resolve(this.#chunks.length === 1 ? this.#chunks.pop() : Buffer.concat(this.#chunks.splice(0)));
        counted = this.#bodyBytes;
      };
      this.#onBody();
      this.onAbandoned(() => reject(new MillraceError('ABORTED', 'The caller went before its request was whole')));
    });
  }

  onAbandoned(listener: () => void): void {
    if (this.#isAbandoned) listener();
    else this.#onAbandoned.push(listener);
  }

  reply(reply: Reply, budget: HttpBudget): void {
    const { body } = reply;
    if (body instanceof Readable) this.onAbandoned(() => body.destroy());
    if (this.#isAbandoned) return;
    const response = this.#response;
    response.cork(() => {
      writeHead(response, reply);
      // uWebSockets.js would take an explicit `undefined` for a length.
      if (reply.status === 204 || reply.status === 304) response.endWithoutBody();
      else if (body === undefined) response.endWithoutBody(0);
      else if (body instanceof Readable) this.#stream(body);
      else if (this.method === 'HEAD') response.endWithoutBody(Buffer.byteLength(body));
      else if (body.length < COUNTED_REPLY_BYTES) response.end(body);
      else this.#sendLarge(typeof body === 'string' ? Buffer.from(body) : body, budget);
    });
  }

  /** `end` would buffer the body, and not say when it has been written. */
  #sendLarge(body: Uint8Array, budget: HttpBudget): void {
    const response = this.#response;
    const holder = { cutOff: () => response.close() };
    const writeFrom = (offset: number): boolean => {
      const [isWritten, isDone] = response.tryEnd(body.subarray(offset), body.length);
      if (isDone) budget.remove(holder);
      return isWritten;
    };
    if (writeFrom(0) || this.#isAbandoned) return;
    response.onWritable(writeFrom);
    this.onAbandoned(() => budget.remove(holder));
    budget.addReply(holder, body.length);
  }

  #stream(body: Readable): void {
    const response = this.#response;
    // The head is not finished until something is written.
    response.write(FILLER);
    body.on('data', (chunk: Buffer) => {
      if (this.#isAbandoned) return;
      response.cork(() => {
        // A pause ends with a filler, which must not land inside a line.
        if (!response.write(chunk) && chunk.at(-1) === LINE_FEED) body.pause();
      });
    });
    // With this listener, what was buffered is sent only by writing more.
    response.onWritable(() => {
      if (body.isPaused() && response.write(FILLER)) body.resume();
      return true;
    });
    body.on('error', () => {});
    body.on('close', () => {
      if (this.#isAbandoned) return;
      if (body.readableEnded) response.cork(() => response.end());
      else response.close();
    });
  }
}

/** uWebSockets.js writes the status line as it is given. Adding the headers to it saves a native call for each. */
export function writeHead(response: UwsHttpResponse, { status, headers }: Reply): void {
  let head = `${status} ${STATUS_CODES[status]}`;
  for (const name in headers) head += `\r\n${name}: ${headers[name]}`;
  response.writeStatus(head);
}
