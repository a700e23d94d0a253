import { MillraceError } from '../../protocol/errors.ts';
import { checkTtl } from '../../protocol/records.ts';
import { checkKeys } from '../options.ts';
import { Edit } from './edit.ts';
import type { WriteIntent } from './write-queue.ts';

export interface WriteOptions {
  /** Fail with `CONFLICT` unless the record is at this version. 0 means that it must not exist. */
  readonly ifVersion?: number;
  /**
   * Delete the record this many milliseconds after this write. The default is the topic's `ttl`. With neither, `set`
   * makes the record permanent, and `patch` leaves its expiry as it is.
   */
  readonly ttl?: number;
}

/** Throws if an option is unknown or out of range. */
export function intentOf(edit: Edit, options: WriteOptions | undefined): WriteIntent & { readonly edit: Edit } {
  if (options !== undefined) checkKeys(options, edit === Edit.DELETE ? ['ifVersion'] : ['ifVersion', 'ttl']);
  return { edit, ifVersion: checkCount(options?.ifVersion, 'ifVersion'), ttl: checkTtl(options?.ttl) };
}

export function checkCount(value: number | undefined, option: string): number | undefined {
  if (value === undefined || (Number.isSafeInteger(value) && value >= 0)) return value;
  throw new MillraceError('INVALID_OPTION', `The option "${option}" must be a whole number, 0 or more`);
}
