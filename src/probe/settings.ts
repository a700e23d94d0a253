// The schema of a probe's settings record. The dashboard checks its form with the same schema.

import * as v from 'valibot';
import { MillraceError, quote } from '../protocol/errors.ts';
import { checkName, isReserved } from '../protocol/names.ts';
import { integer, list, parsed, section, text } from '../server/config/schema.ts';

/** Bounds the memory of one probe. */
const MAX_SUBSCRIPTIONS = 1_000_000;

const prefix = parsed((input) => {
  checkName(input);
  if (isReserved(input)) throw new Error(`The name ${quote(input)} is reserved`);
  return input;
});

const target = v.pipe(
  v.string('must be a string'),
  v.check(
    (url) => url === '' || (/^(ws|http)s?:\/\/[^#]+$/.test(url) && URL.canParse(url)),
    'must be a URL such as "ws://10.0.0.7:6020", or empty for the control node',
  ),
);

const loadFields = section({
  role: v.optional(v.picklist(['provider', 'subscriber'], 'must be "provider" or "subscriber"'), 'subscriber'),
  kind: v.optional(v.picklist(['event', 'record'], 'must be "event" or "record"'), 'event'),
  target: v.optional(target, ''),
  prefix: v.optional(prefix, 'load'),
  topics: v.optional(integer(1, 100_000), 300),
  connections: v.optional(integer(1, 10_000), 1),
  rate: v.optional(integer(1, 5_000_000), 1000),
  burst: v.optional(integer(1, 10_000), 1),
  payloadBytes: v.optional(integer(1, 1_000_000), 32),
  subscriptions: v.optional(integer(0, 100_000), 0),
});

const runFields = section({
  id: integer(1),
  phase: v.picklist(['prepare', 'start', 'stop'], 'must be "prepare", "start" or "stop"'),
  seconds: integer(1, 3600),
  providers: v.optional(v.pipe(list(text), v.maxLength(1000, 'must list at most 1000 probes')), []),
});

export type LoadSettings = v.InferOutput<typeof loadFields>;
export type RunCommand = v.InferOutput<typeof runFields>;

/** The value of a probe's settings record, if it is valid. */
export interface ProbeSettings {
  readonly load?: Partial<LoadSettings>;
  readonly run?: RunCommand;
  /** The name of the run's own record, if it has one. It is outside `run`, where older probes refuse unknown keys. */
  readonly reportTo?: string;
}

/** Fills in the defaults. What it throws has the setting at fault as its `topic`. */
export function parseLoad(input: unknown): LoadSettings {
  const load = parse(loadFields, input ?? {});
  if (load.role === 'provider') return load;
  if (load.subscriptions > load.topics) throw invalid('subscriptions', `must not exceed the ${load.topics} topics`);
  if (load.subscriptions * load.connections > MAX_SUBSCRIPTIONS) {
    throw invalid('subscriptions', `times the connections must not exceed ${MAX_SUBSCRIPTIONS}: use more probes`);
  }
  return load;
}

export function parseRun(input: unknown): RunCommand {
  return parse(runFields, input);
}

function parse<Schema extends v.GenericSchema>(schema: Schema, input: unknown): v.InferOutput<Schema> {
  const result = v.safeParse(schema, input, { abortEarly: true });
  if (result.success) return result.output;
  throw invalid(v.getDotPath(result.issues[0]), result.issues[0].message);
}

function invalid(setting: string | null, problem: string): MillraceError {
  const message = `The ${setting ? `setting ${quote(setting)}` : 'settings'} ${problem}`;
  return new MillraceError('INVALID_OPTION', message, { topic: setting ?? undefined });
}
