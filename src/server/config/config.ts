import * as v from 'valibot';
import { MillraceError, quote } from '../../protocol/errors.ts';
import { MAX_TTL_MS } from '../../protocol/records.ts';
import { authSchema, type AdminFunction } from './auth.ts';
import { limitsSchema } from './limits.ts';
import { LOG_LEVELS, type LogOptions } from './options.ts';
import { prefixSchema, redisSchema } from './redis.ts';
import { rulesSchema } from './rules.ts';
import { callback, duration, flag, integer, list, parsed, section, text } from './schema.ts';
import { tlsSchema } from './tls.ts';
import { topicsSchema } from './topics.ts';
import { trustProxySchema } from './trust-proxy.ts';
import { upstreamSchema } from './upstream.ts';

const origin = parsed((input) => {
  if (input === '*') return input;
  if (input.includes('*')) throw new Error(`${quote(input)} has a wildcard: list each origin, or give "*" alone`);
  const url = URL.parse(input);
  if (!url?.host) throw new Error(`${quote(input)} is not an origin such as "https://app.example.com"`);
  return `${url.protocol}//${url.host}`;
});

const compression = v.pipe(
  v.unknown(),
  v.transform((input) => (typeof input === 'boolean' ? (input ? {} : undefined) : input)),
  v.optional(section({ threshold: v.optional(integer(1), 1024) })),
);

const logStream = v.custom<NonNullable<LogOptions['stream']>>(
  (input) => typeof (input as LogOptions['stream'])?.write === 'function',
  'must have a write method',
);

const entries = section({
  host: v.optional(text, '127.0.0.1'),
  port: v.optional(integer(0, 65_535), 6020),
  tls: v.optional(tlsSchema),
  data: v.optional(v.union([text, v.literal(false)], 'must be the path of a folder, or false')),
  redis: v.optional(redisSchema),
  prefix: v.optional(prefixSchema, 'millrace'),
  upstream: v.optional(upstreamSchema),
  auth: v.optional(authSchema),
  admin: v.optional(callback<AdminFunction>()),
  rules: v.optional(rulesSchema),
  allowAnonymous: v.optional(flag, false),
  origins: v.optional(list(origin), []),
  trustProxy: v.optional(trustProxySchema),
  batchMs: v.optional(integer(0, 1000), 1),
  compression: v.optional(compression),
  heartbeatMs: v.optional(integer(10, 3_600_000), 25_000),
  limits: v.optional(limitsSchema, {}),
  topics: v.optional(topicsSchema, []),
  log: v.optional(
    section({
      level: v.optional(v.picklist(LOG_LEVELS, `must be one of ${LOG_LEVELS.join(', ')}`), 'info'),
      stream: v.optional(logStream),
    }),
    {},
  ),
});

const schema = v.pipe(
  entries,
  v.check(({ auth, admin }) => !admin || auth !== undefined, 'need "auth" for "admin" to have users to choose from'),
  v.check(({ data, redis }) => !data || !redis, '"data" and "redis" exclude each other: a cluster stores in Redis'),
  v.check(
    ({ data, redis, upstream }) => !upstream || (!data && !redis),
    '"upstream" and "data" or "redis" exclude each other: an edge stores nothing',
  ),
  v.transform((options) => ({
    ...options,
    data: options.data ?? (options.redis || options.upstream ? (false as const) : './data'),
  })),
);

const closeSchema = section({ drainMs: v.optional(duration(0), 0) });
const attachSchema = section({ path: v.optional(v.pipe(text, v.startsWith('/', 'must start with "/"'))) });
const banSchema = section({ forMs: v.optional(integer(1, MAX_TTL_MS)) });
const userFilterSchema = section({ user: v.optional(text) });

/** The options, checked and with every default filled in. */
export type Config = Readonly<v.InferOutput<typeof schema>> & {
  /** Not an option: the workers behind one port share it, so that they give an anonymous HTTP caller the same id. */
  readonly salt?: string;
};

/** Validates the options of `createServer`. Throws `INVALID_OPTION`, naming the first option that is wrong. */
export const parseConfig = parserOf(schema);
export const parseTlsOption = parserOf(section({ tls: tlsSchema }));
export const parseCloseOptions = parserOf(closeSchema);
export const parseAttachOptions = parserOf(attachSchema);
export const parseBanOptions = parserOf(banSchema);
export const parseUserFilter = parserOf(userFilterSchema);

/** Whether the node trusts whoever reaches it, and so must be reachable from this machine only. */
export function isPrivate(config: Config): boolean {
  return !config.auth && !config.allowAnonymous;
}

function parserOf<Schema extends v.GenericSchema>(of: Schema): (options: unknown) => v.InferOutput<Schema> {
  return (options) => {
    const result = v.safeParse(of, options, { abortEarly: true });
    if (result.success) return result.output;
    const [issue] = result.issues;
    const path = v.getDotPath(issue);
    throw new MillraceError('INVALID_OPTION', `The ${path ? `option ${quote(path)}` : 'options'} ${issue.message}`);
  };
}
