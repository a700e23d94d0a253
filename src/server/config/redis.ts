import * as v from 'valibot';
import { text } from './schema.ts';

// The message never repeats the input, which may hold a password.
export const redisSchema = v.custom<string | object>(
  (input) =>
    typeof input === 'string'
      ? /^rediss?:$/.test(URL.parse(input)?.protocol ?? '')
      : typeof input === 'object' && input !== null && !Array.isArray(input),
  'must be a URL such as "redis://localhost:6379" or "rediss://user:password@host", or options for ioredis',
);

/** Braces would be taken for a hash tag, and a colon could make one prefix the start of another's keys. */
export const prefixSchema = v.pipe(text, v.regex(/^[\w.-]+$/, 'may hold only letters, digits, "_", "." and "-"'));
