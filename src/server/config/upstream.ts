import type { Socket } from 'node:net';
import * as v from 'valibot';
import { callback, integer, oneOrMore, section, text } from './schema.ts';

type TokenFunction = () => string | Promise<string>;

export interface UpstreamOptions {
  /** The origin: a node, another edge, or the nodes of a cluster, which are tried in turn. */
  readonly url: string | readonly string[];
  /** An admin's credential. A function is asked for each connection, and again before its token expires. */
  readonly token?: string | TokenFunction | undefined;
  /** The memory for the edge's copies of records. Reads of what does not fit go to the origin. Default: 256 MiB. */
  readonly cacheBytes?: number;
}

// No message repeats the input, which may hold a password.
const NOT_A_URL = 'must be a URL such as "ws://origin:6020" or "wss://example.com/realtime"';
const url = v.pipe(
  v.string(NOT_A_URL),
  v.transform((input) => input.replace(/^http/, 'ws')),
  v.check((input) => /^wss?:\/\/[^#]+$/.test(input) && URL.canParse(input), NOT_A_URL),
);

export const upstreamSchema = section({
  url: oneOrMore(url),
  token: v.optional(v.lazy((input) => (typeof input === 'function' ? callback<TokenFunction>() : text))),
  cacheBytes: v.optional(integer(0), 256 * 1024 * 1024),
});

export type Upstream = v.InferOutput<typeof upstreamSchema> & {
  /** Not an option: a worker gets its connections to the worker with the data from here, and dials nothing. */
  readonly connect?: () => Promise<Socket>;
};
