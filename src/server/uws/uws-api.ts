// As much of uWebSockets.js as a node uses. The application installs and loads it: nothing here imports it.

/** An `App()` or `SSLApp()` of uWebSockets.js. */
export interface UwsApp {
  ws(pattern: string, behavior: never): unknown;
  any(pattern: string, handler: never): unknown;
}

export function isUwsApp(app: unknown): app is Router {
  return typeof app === 'object' && app !== null && ['ws', 'any', 'publish'].every((method) => method in app);
}

type Method = 'get' | 'head' | 'post' | 'put' | 'patch' | 'del' | 'options';

export type Router = Record<
  Method,
  (pattern: string, handler: (response: UwsHttpResponse, request: UwsHttpRequest) => void) => void
> & {
  ws<Data>(pattern: string, behavior: Behavior<Data>): void;
};

/** Valid only until the handler returns. */
export interface UwsHttpRequest {
  getCaseSensitiveMethod(): string;
  getUrl(): string;
  getQuery(): string | undefined;
  forEach(visit: (name: string, value: string) => void): void;
  /** Passes the request on to the next route that matches. */
  setYield(yields: true): void;
}

/** Throws if it is used after it has ended or was aborted. */
export interface UwsHttpResponse {
  /** 4 or 16 bytes, or none on a Unix socket. */
  getRemoteAddress(): ArrayBuffer;
  getRemoteAddressAsText(): ArrayBuffer;
  onAborted(listener: () => void): void;
  /** The chunk is valid only until the listener returns. */
  onData(listener: (chunk: ArrayBuffer, isLast: boolean) => void): void;
  onWritable(listener: (offset: number) => boolean): void;
  cork(write: () => void): void;
  writeStatus(status: string): void;
  /** Takes all of the chunk, and returns false if some of it had to be buffered. */
  write(chunk: string | Uint8Array): boolean;
  end(body?: string | Uint8Array, closesConnection?: boolean): void;
  /** Writes what the socket takes of the rest of a body, and buffers nothing. */
  tryEnd(rest: Uint8Array, totalBytes: number): [isWritten: boolean, isDone: boolean];
  endWithoutBody(contentLength?: number): void;
  close(): void;
  upgrade(data: object, key: string, subprotocol: string, extensions: string, context: unknown): void;
}

/** Throws if it is used after `Behavior.close`, which `end` and `close` call before they return. */
export interface UwsSocket<Data = unknown> {
  getUserData(): Data;
  getBufferedAmount(): number;
  cork(write: () => void): void;
  send(message: Uint8Array, isBinary: boolean, compresses: boolean): void;
  ping(): void;
  end(status: number, reason: Uint8Array): void;
  close(): void;
}

export interface Behavior<Data> {
  maxPayloadLength: number;
  maxBackpressure: number;
  idleTimeout: number;
  sendPingsAutomatically: boolean;
  compression: number;
  upgrade(response: UwsHttpResponse, request: UwsHttpRequest, context: unknown): void;
  open(socket: UwsSocket<Data>): void;
  /** The message is valid only until this returns. */
  message(socket: UwsSocket<Data>, message: ArrayBuffer, isBinary: boolean): void;
  pong(socket: UwsSocket<Data>): void;
  drain(socket: UwsSocket<Data>): void;
  close(socket: UwsSocket<Data>, status: number, reason: ArrayBuffer): void;
}

/** `SHARED_COMPRESSOR | SHARED_DECOMPRESSOR`: no context takeover on either side, as on the node's own port. */
export const SHARED_COMPRESSION = 0x101;

/** What `Behavior.close` is given for a close frame without a code, and for no close frame at all. */
export const NO_STATUS = 1005;
export const ABNORMAL = 1006;
