import { MillraceError, quote } from '../protocol/errors.ts';
import type { TokenSource } from '../session/session.ts';
import type { OfflineStorage } from './offline/storage.ts';

export interface ClientOptions {
  /** The credential for nodes with `auth`, or a function that gets a fresh one. */
  readonly token?: string | (() => string | Promise<string>) | undefined;
  /** How much may wait to be sent, offline or on a slow connection, before the newest is refused. Default: 32 MiB. */
  readonly queueBytes?: number;
  /** How long a request waits for a connection before it fails with `TIMEOUT`. Default: 30,000. */
  readonly offlineMs?: number;
  /**
   * Keeps copies of records and unconfirmed writes beyond the life of this client: in the IndexedDB store of this name,
   * or in a storage of your own. Give each user a store of their own.
   */
  readonly offline?: string | OfflineStorage | undefined;
}

export interface ClientSettings {
  readonly token: TokenSource;
  readonly queueBytes: number;
  readonly offlineMs: number;
}

export function settingsOf(options: ClientOptions): ClientSettings {
  checkKeys(options, ['token', 'queueBytes', 'offlineMs', 'offline']);
  const { token, offline, queueBytes = 32 * 1024 * 1024, offlineMs = 30_000 } = options;
  if (!['undefined', 'string', 'function'].includes(typeof token)) {
    throw new MillraceError('INVALID_OPTION', 'The option "token" must be a string or a function');
  }
  if (offline !== undefined && !(typeof offline === 'string' ? offline : typeof offline?.write === 'function')) {
    throw new MillraceError('INVALID_OPTION', 'The option "offline" must be a name or a storage');
  }
  checkPositive(queueBytes, 'queueBytes');
  checkPositive(offlineMs, 'offlineMs');
  return { token, queueBytes, offlineMs };
}

/** Throws if `options` has a key that is not among `known`, which is most often a typing error. */
export function checkKeys(options: object, known: readonly string[]): void {
  if (typeof options !== 'object' || !options || Symbol.iterator in options || 'getTime' in options) {
    throw new MillraceError('INVALID_OPTION', `Options must be an object, with any of ${known.join(', ')}`);
  }
  for (const key in options) {
    if (!known.includes(key)) {
      throw new MillraceError('INVALID_OPTION', `The option ${quote(key)} is unknown: use ${known.join(', ')}`);
    }
  }
}

/**
 * Throws if a call got an argument that it does not take and that looks like a path, an item or options. Such an
 * argument is meant to narrow the call, so ignoring it would do more than was asked. Others are let through, since a
 * bound method that serves as a callback is passed an event.
 */
export function checkUnused(argument: unknown, remedy: string): void {
  const isData =
    typeof argument === 'object'
      ? Array.isArray(argument) ||
        (argument !== null && !Object.getPrototypeOf(Object.getPrototypeOf(argument) ?? argument))
      : argument !== undefined && typeof argument !== 'function';
  if (isData) throw new MillraceError('INVALID_OPTION', remedy);
}

/** Throws unless `value` is above 0, and no more than a timer can wait. */
export function checkPositive(value: number, option: string): void {
  if (typeof value !== 'number' || !(value > 0 && value < 2 ** 31)) {
    throw new MillraceError('INVALID_OPTION', `The option "${option}" must be a number above 0 and below 2^31`);
  }
}
