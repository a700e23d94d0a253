import { createRequire } from 'node:module';
import { destination, pino, type DestinationStream, type Logger } from 'pino';

export type Log = Logger;

interface LogSettings {
  readonly level: string;
  readonly stream?: DestinationStream | undefined;
}

/** Logs go to standard error: as JSON lines, or readable if that is a terminal. */
export function createLog({ level, stream }: LogSettings): Log {
  return pino({ level }, stream ?? (process.stderr.isTTY ? readable() : destination(2)));
}

function readable(): DestinationStream {
  // Loaded on demand, so that a node in production does not pay for it.
  const { build } = createRequire(import.meta.url)('pino-pretty') as typeof import('pino-pretty');
  return build({ destination: 2, sync: true, singleLine: true, ignore: 'pid,hostname' });
}
