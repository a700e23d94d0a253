// The syntax of names and selectors. The checks throw `INVALID_NAME`, or `LIMIT_EXCEEDED` for a name over a limit.

import { MillraceError, quote } from './errors.ts';

export interface NameLimits {
  readonly nameBytes: number;
  readonly nameSegments: number;
}

/** In a selector, exactly one segment. */
export const SINGLE_WILDCARD = '*';
/** At the end of a selector, one segment or more. */
export const MULTI_WILDCARD = '**';
/** Starts the names that only admins may use. */
export const ADMIN = '$admin/';
/** These start the names of the records of bans, consumers and load tests, the only persistent names for admins. */
export const BANS = `${ADMIN}bans/`;
export const CONSUMERS = `${ADMIN}consumers/`;
export const RUNS = `${ADMIN}runs/`;

/** The room of everyone who is logged in. It can be read, and not joined. */
export const ONLINE = '$online';

const STAR = 0x2a;
const SLASH = 0x2f;
const UNPRINTABLE = /[\p{Cc}\p{Cs}]/u;
/** Accepts nearly every valid exact name in one pass, which saves the full check. */
const PLAIN_NAME = /^[\w.:@-]+(?:\/[\w.:@-]+)*$/;
const utf8 = new TextEncoder();

export function hasWildcard(selector: string): boolean {
  return selector.includes(SINGLE_WILDCARD);
}

/** What every name that `selector` matches starts with. */
export function prefixOf(selector: string): string {
  return selector.split(SINGLE_WILDCARD, 1)[0]!;
}

/** Whether the name starts with `$`. A wildcard in the first segment never matches such a name. */
export function isReserved(name: string): boolean {
  return name.startsWith('$');
}

export function isAdminName(name: string): boolean {
  return name.startsWith(ADMIN);
}

/** Returns `name`, and throws unless it names one topic. Without `limits`, only its form is checked. */
export function checkName(name: string, limits?: NameLimits): string {
  if (isShortAndPlain(name, limits)) return name;
  checkSelector(name, limits);
  if (hasWildcard(name)) throw invalid(name, 'has a wildcard, and this operation needs one exact name');
  return name;
}

/** Like `checkName`, for a room that is to be read, which may also be `ONLINE`. */
export function checkRoom(room: string, limits?: NameLimits): string {
  return room === ONLINE ? room : checkName(room, limits);
}

/** Like `checkName`, for a selector: an exact name, or a pattern of names. */
export function checkSelector(selector: string, limits?: NameLimits): string {
  if (typeof selector !== 'string' || selector === '') {
    throw new MillraceError('INVALID_NAME', 'A name must be a string that is not empty, such as "chat/7"');
  }
  if (limits && isAdminName(selector)) limits = withRoomForOwnNames(limits);
  if (limits && isLongerThan(limits.nameBytes, selector)) {
    throw invalid(selector, `is longer than ${limits.nameBytes} bytes (limits.nameBytes)`, 'LIMIT_EXCEEDED');
  }
  if (UNPRINTABLE.test(selector)) throw invalid(selector, 'has a control character or half a surrogate pair');
  if (isReserved(selector) && !isAdminName(selector)) throw invalid(selector, 'starts with "$", which is reserved');

  const segments = selector.split('/');
  if (limits && segments.length > limits.nameSegments) {
    throw invalid(selector, `has more than ${limits.nameSegments} segments (limits.nameSegments)`, 'LIMIT_EXCEEDED');
  }
  for (const [index, segment] of segments.entries()) {
    if (segment === '') throw invalid(selector, 'has an empty segment: remove the leading, trailing or doubled "/"');
    if (segment === MULTI_WILDCARD) {
      if (index < segments.length - 1) throw invalid(selector, 'has "**" before its last segment');
    } else if (segment !== SINGLE_WILDCARD && hasWildcard(segment)) {
      throw invalid(selector, 'has "*" inside a segment: a wildcard stands for whole segments');
    }
  }
  return selector;
}

/** Whether `selector` matches `name`. To match one name against many selectors, use a `SelectorIndex`. */
export function matches(selector: string, name: string): boolean {
  let at = 0;
  for (let index = 0; index < selector.length; index++) {
    const code = selector.charCodeAt(index);
    if (code !== STAR) {
      if (at === name.length || code !== name.charCodeAt(at++)) return false;
    } else if (index === 0 && isReserved(name)) {
      return false;
    } else if (index + 1 < selector.length && selector.charCodeAt(index + 1) === STAR) {
      return true;
    } else {
      while (at < name.length && name.charCodeAt(at) !== SLASH) at++;
    }
  }
  return at === name.length;
}

/** The names that nodes use for their bans and statistics fit whatever the limits are. The longest is that of a ban. */
function withRoomForOwnNames({ nameBytes, nameSegments }: NameLimits): NameLimits {
  return { nameBytes: Math.max(nameBytes, 34), nameSegments: Math.max(nameSegments, 3) };
}

function isShortAndPlain(name: string, limits: NameLimits | undefined): boolean {
  // A segment and its slash take two characters at least.
  const maxLength = limits ? Math.min(limits.nameBytes, 2 * limits.nameSegments) : 64;
  return typeof name === 'string' && name.length <= maxLength && PLAIN_NAME.test(name);
}

function isLongerThan(bytes: number, text: string): boolean {
  // A UTF-16 unit takes one to three bytes, which decides most names without encoding them.
  return text.length > bytes || (text.length * 3 > bytes && utf8.encode(text).length > bytes);
}

function invalid(name: string, problem: string, code: 'INVALID_NAME' | 'LIMIT_EXCEEDED' = 'INVALID_NAME'): Error {
  return new MillraceError(code, `The name ${quote(name)} ${problem}`, { topic: name.slice(0, 1024) });
}
