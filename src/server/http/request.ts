// All that a route knows of HTTP, so that any server can carry it.

import type { IncomingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';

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
  /**
   * Resolves with nothing as soon as the body is larger than `mostBytes`, or `count` returns false, and rejects with
   * `ABORTED` if the caller goes first. Until then `count` hears the size of each part, the one that is too much included.
   * Called at most once, and not always in the turn in which the request came.
   */
  readBody(mostBytes: number, count: (bytes: number) => boolean): Promise<Buffer | undefined>;
  /** Calls `listener` if the caller goes before the reply is sent: at once if it has gone already. */
  onAbandoned(listener: () => void): void;
}

export interface Reply {
  readonly status: number;
  /** With names in lower case, and without the length of the body. */
  readonly headers: Readonly<Record<string, string>>;
  /** A stream is sent as it comes, and is destroyed when the caller goes. If it is destroyed, the caller is cut off. */
  readonly body?: string | Uint8Array | Readable;
}

export function pathOf({ url = '/' }: { readonly url?: string | undefined }): string {
  const query = url.indexOf('?');
  return query < 0 ? url : url.slice(0, query);
}
