// What the commands that talk to a node have in common.
import type { Command } from 'commander';
import type { Client } from '../../client/index.ts';
import { errorOf, messageOf, MillraceError, type Failure } from '../../protocol/errors.ts';
import { invalidOption, variable } from './arguments.ts';

export const DEFAULT_URL = 'ws://127.0.0.1:6020';

/** How long to keep trying a node that refuses. Enough for one that was started at the same time. */
const RETRY_MS = 2000;
/** How long to wait for a node that says nothing. */
const SILENCE_MS = 10_000;

export interface ConnectionFlags {
  url?: string;
  token?: string;
}

/** Declares a command that takes `ConnectionFlags`. */
export function clientCommand(program: Command, name: string): Command {
  return program
    .command(name)
    .option('--url <url>', `the node (default: $MILLRACE_URL, or ${DEFAULT_URL})`)
    .option('--token <token>', 'the token to log in with (default: $MILLRACE_TOKEN)');
}

/**
 * Runs `work` with a connected client. A client reconnects for ever, but a command must end, so this rejects when the
 * node cannot be reached: at first, and later too unless `keepReconnecting` is set. It ends quietly, with the work
 * unfinished, when the reader of stdout goes away.
 */
export async function withClient(
  flags: ConnectionFlags,
  work: (client: Client) => Promise<void>,
  { keepReconnecting = false, urlFlag = '--url' } = {},
): Promise<void> {
  const { createClient } = await import('../../client/index.ts');
  const { url, token } = resolveFlags(flags);
  const client = createClient(url, { token });
  let timeout: NodeJS.Timeout | undefined;

  try {
    await new Promise<void>((resolve, reject) => {
      const awaitConnection = (explain: (reason: string) => string): void => {
        const giveUp = () =>
          reject(new MillraceError('UNAVAILABLE', explain(client.error?.message ?? `No answer from ${url}`)));
        timeout = setTimeout(() => {
          if (client.error) giveUp();
          else timeout = setTimeout(giveUp, SILENCE_MS - RETRY_MS);
        }, RETRY_MS);
      };
      awaitConnection((reason) => `${reason}. Start a node with "millrace start", or set ${urlFlag}`);
      client.on('status', (status) => {
        if (status === 'open') clearTimeout(timeout);
        else if (status === 'closed' && client.error) reject(client.error);
        else if (status === 'reconnecting' && !keepReconnecting)
          awaitConnection((reason) => `Lost the node. ${reason}`);
      });
      client.on('error', (error) => {
        if (error !== client.error) reject(error); // Why a connection ended matters only if no other opens.
      });
      process.stdout.on('error', (cause: NodeJS.ErrnoException) => {
        // Windows may report a closed pipe as EOF.
        if (cause.code === 'EPIPE' || cause.code === 'EOF') resolve();
        else reject(new MillraceError('UNAVAILABLE', `The output cannot be written: ${cause.message}`, { cause }));
      });
      client.ready.then(() => work(client)).then(resolve, reject);
    });
  } finally {
    clearTimeout(timeout);
    await client.close();
  }
}

/** Gets one of the node's HTTP routes. `path` follows the place where the node is attached. */
export function getJson<Result>(flags: ConnectionFlags, path: string): Promise<Result> {
  const init = { signal: AbortSignal.timeout(SILENCE_MS) };
  return useRoute(flags, path, init, (response) => response.json() as Promise<Result>);
}

/** Posts to one of the node's HTTP routes, and gives its reply to `read`, which may take any time. */
export function download(
  flags: ConnectionFlags,
  path: string,
  read: (body: AsyncIterable<Uint8Array>) => Promise<void>,
): Promise<void> {
  const silence = new AbortController();
  const timer = setTimeout(() => silence.abort(new Error(`No answer within ${SILENCE_MS} ms`)), SILENCE_MS).unref();
  return useRoute(flags, path, { method: 'POST', signal: silence.signal }, ({ body }) => {
    clearTimeout(timer);
    return read(body as unknown as AsyncIterable<Uint8Array>);
  });
}

async function useRoute<Result>(
  flags: ConnectionFlags,
  path: string,
  init: RequestInit,
  read: (response: Response) => Promise<Result>,
): Promise<Result> {
  const { url, token } = resolveFlags(flags);
  const base = url.replace(/^ws/, 'http');
  if (!/^https?:/.test(base) || !URL.canParse(base)) throw invalidOption(`--url must be like ${DEFAULT_URL}`);
  const { origin, pathname } = new URL(base);
  const headers: Record<string, string> = token === undefined ? {} : { authorization: `Bearer ${token}` };
  try {
    const response = await fetch(`${origin}${pathname.replace(/\/$/, '')}/${path}`, { ...init, headers });
    if (response.ok) return await read(response);
    const { error } = (await response.json().catch(() => ({}))) as { error?: Failure };
    throw error ? errorOf(error) : new Error(`status ${response.status}`);
  } catch (cause) {
    if (cause instanceof MillraceError) throw cause;
    const why = messageOf((cause as Error).cause ?? cause);
    throw new MillraceError('UNAVAILABLE', `The HTTP API at ${origin} cannot be used: ${why}`, { cause });
  }
}

function resolveFlags(flags: ConnectionFlags): { url: string; token: string | undefined } {
  return {
    url: flags.url ?? variable('MILLRACE_URL') ?? DEFAULT_URL,
    token: flags.token ?? variable('MILLRACE_TOKEN'),
  };
}
