import * as v from 'valibot';
import { integer, text } from './schema.ts';

// No message repeats the input, which may hold a password.
const url = v.pipe(
  v.string(),
  v.check(
    (input) => /^rediss?:\/\/./.test(URL.parse(input)?.href ?? '') && isEscaped(new URL(input)),
    'must be a URL such as "redis://localhost:6379/0" or "rediss://user:password@host", with the password percent-encoded',
  ),
  // ioredis would take "REDISS://" for a connection without TLS.
  v.transform((input) => new URL(input).href),
);

const endpoints = v.pipe(v.array(v.strictObject({ host: text, port: integer(1, 65_535) })), v.nonEmpty());

const options = v.pipe(
  v.custom<Record<string, unknown>>(
    (input) => typeof input === 'object' && input !== null && !Array.isArray(input) && !(input instanceof URL),
    'must be a URL as a string, or options for ioredis',
  ),
  v.check(
    ({ sentinels, name }) => !sentinels || (Array.isArray(sentinels) && sentinels.length > 0 && Boolean(name)),
    'needs "sentinels" to be a list of { host, port }, and the "name" of their primary',
  ),
  v.check(
    ({ cluster, sentinels }) => cluster === undefined || (v.is(endpoints, cluster) && !sentinels),
    'needs "cluster" to be a list of { host, port }, and then takes no "sentinels"',
  ),
);

export const redisSchema = v.lazy((input) => (typeof input === 'string' ? url : options));

/** Braces would be taken for a hash tag, and a colon could make one prefix the start of another's keys. */
export const prefixSchema = v.pipe(text, v.regex(/^[\w.-]+$/, 'may hold only letters, digits, "_", "." and "-"'));

/** A bare "/", "?" or "#" in a password makes part of it the address, which is then looked up and logged. */
function isEscaped({ username, password, pathname, search, hash }: URL): boolean {
  try {
    decodeURIComponent(`${username}:${password}`);
  } catch {
    return false;
  }
  return /^\/?\d*$/.test(pathname) && !search.includes('@') && hash === '';
}
