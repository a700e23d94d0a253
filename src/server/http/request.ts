// The requests and replies that routes work with, which are independent of the HTTP server in use.

import type { IncomingHttpHeaders } from 'node:http';
import type { Socket } from 'node:net';
import type { Readable } from 'node:stream';
import type { Holder } from './http-budget.ts';

/** What is known of a request before its body. */
export interface RequestHead {
  /** In upper case. */
  readonly method: string;
  /** The path and the query, as they were sent. */
  readonly url: string;
  /** With names in lower case. */
  readonly headers: IncomingHttpHeaders;
  /** The caller's. Both addresses are missing on a Unix socket. */
  readonly address: string | undefined;
  readonly localAddress: string | undefined;
}

export interface HttpRequest extends RequestHead {
  /** Set on Node's own HTTP server. */
  readonly socket?: Socket;
  /**
   * Reads the body. Resolves with `undefined` as soon as it exceeds `maxBytes`, `count` returns false or the upload is
   * cut off, and rejects with `ABORTED` if the caller disconnects first. `count` gets the size of each chunk, including
   * the one that exceeds the limit, but not of a body that is whole and within the limit when it is first seen. This is
   * called at most once, and not always in the loop turn in which the request arrived.
   */
  readBody(maxBytes: number, count: (bytes: number, upload: Holder) => boolean): Promise<Buffer | undefined>;
  /** Calls `listener` if the caller disconnects before the reply is sent, or at once if it already has. */
  onAbandoned(listener: () => void): void;
}

export interface Reply {
  readonly status: number;
  /** With names in lower case, and without the length of the body. */
  readonly headers: Readonly<Record<string, string>>;
  /**
   * A stream is sent as it comes, and is destroyed when the caller disconnects. If it is destroyed, the caller is cut
   * off.
   */
  readonly body?: string | Uint8Array | Readable;
}

export function pathOf({ url = '/' }: { readonly url?: string | undefined }): string {
  const query = url.indexOf('?');
  return query < 0 ? url : url.slice(0, query);
}
