import * as v from 'valibot';
import { WIRE_CAPABILITIES } from '../../protocol/capabilities.ts';
import { MillraceError, quote } from '../../protocol/errors.ts';
import { BANS, checkSelector, CONSUMERS, isAdminName, matches, RUNS } from '../../protocol/names.ts';
import { MAX_TTL_MS } from '../../protocol/records.ts';
import { samplesOf } from './samples.ts';
import { flag, integer, list, oneOrMore, parsed, section, text } from './schema.ts';

/** How much is kept of a name's history, or of the changes under a selector. */
export interface Retention {
  readonly size: number;
  readonly ttl: number | undefined;
  /** The selector in `topics` that says so. */
  readonly pattern: string;
}

export interface TopicSettings {
  /** Whether events carry the id of the user who emitted them. Default: false. */
  readonly sender: boolean;
  /** Whether records and history are stored, or kept in memory only. Default: true. */
  readonly persist: boolean;
  /** Whether a record's changes go out as the operations that make them, or as whole values. Default: true. */
  readonly deltas: boolean;
  /** Whether a slow reader skips to a record's latest value, or is closed like one of events. Default: true. */
  readonly conflate: boolean;
  readonly history: Retention | undefined;
  readonly changes: Retention | undefined;
  /** A record is deleted this many milliseconds after its last write, unless that write gave a `ttl` of its own. */
  readonly ttl: number | undefined;
  /** The size of an event's or a call's data, a record's value or a member's meta, as MessagePack. `limits.valueBytes` holds too. */
  readonly valueBytes: number | undefined;
  /**
   * Which names stay together in Redis: those with the same first so many segments, or all that have this label.
   * Default: each record is a partition of its own.
   */
  readonly partition: number | string | undefined;
}

export interface TopicOptions extends Partial<Omit<TopicSettings, 'history' | 'changes'>> {
  readonly match: string | readonly string[];
  /** Keeps the last `size` events of each name (default: 100), each for `ttl` milliseconds (default: no limit). */
  readonly history?: { readonly size?: number; readonly ttl?: number };
  /**
   * Keeps the last `size` changes of all records under the selector together (default: 100,000), each for `ttl`
   * milliseconds (default: no limit), for change feeds.
   */
  readonly changes?: { readonly size?: number; readonly ttl?: number };
}

const DEFAULTS: TopicSettings = {
  sender: false,
  persist: true,
  deltas: true,
  conflate: true,
  history: undefined,
  changes: undefined,
  ttl: undefined,
  valueBytes: undefined,
  partition: undefined,
};
const FOR_ADMINS: TopicSettings = { ...DEFAULTS, persist: false };
/**
 * What edges need for each setting. An edge takes `topics` from its origin, and refuses a key that it does not know.
 * So a setting that the first release lacks names a capability, and says what becomes of an edge without it: `'omit'`
 * if the origin enforces the setting for the edge's clients too, or else `'refuse'`.
 */
export const SETTINGS: Record<
  keyof TopicSettings,
  { capability?: never; olderEdges?: never } | { capability: string; olderEdges: 'omit' | 'refuse' }
> = {
  sender: {},
  persist: {},
  deltas: {},
  conflate: {},
  history: {},
  changes: { capability: 'changes', olderEdges: 'omit' },
  ttl: { capability: 'expiry', olderEdges: 'omit' },
  // An edge has confirmed an event, and may have delivered it, before its origin could refuse it.
  valueBytes: { capability: 'topicValueBytes', olderEdges: 'refuse' },
  // An edge works out which of the origin's logs has a name's history.
  partition: { capability: 'partitions', olderEdges: 'refuse' },
};

const SETTING_ENTRIES = Object.entries(SETTINGS) as [keyof TopicSettings, (typeof SETTINGS)[keyof TopicSettings]][];
const SETTING_CAPABILITIES: readonly string[] = SETTING_ENTRIES.flatMap(([, { capability }]) => capability ?? []);

/** All that a node or an edge of this release understands: messages, operations and the settings of topics. */
export const NODE_CAPABILITIES: readonly string[] = [...new Set([...WIRE_CAPABILITIES, ...SETTING_CAPABILITIES])];

/** The settings of each name: those of the first entry that matches it. */
export class Topics {
  readonly patterns: readonly string[];
  /** The patterns that decide whether a name has history, in order. */
  readonly historyPatterns: readonly (readonly [pattern: string, hasHistory: boolean])[];
  readonly hasHistory: boolean;
  readonly hasChanges: boolean;
  readonly hasPartitions: boolean;
  readonly #entries: readonly (TopicSettings & { pattern: string })[];

  constructor(entries: readonly (TopicSettings & { pattern: string })[]) {
    this.patterns = entries.map(({ pattern }) => pattern);
    this.historyPatterns = entries
      .slice(0, entries.findLastIndex(({ history }) => history) + 1)
      .map(({ pattern, history }) => [pattern, history !== undefined]);
    this.hasHistory = this.historyPatterns.length > 0;
    this.hasChanges = entries.some(({ changes }) => changes);
    this.hasPartitions = entries.some(({ partition }) => partition !== undefined);
    this.#entries = entries;
  }

  settingsOf(name: string): TopicSettings {
    if (isAdminName(name))
      return [BANS, CONSUMERS, RUNS].some((prefix) => name.startsWith(prefix)) ? DEFAULTS : FOR_ADMINS;
    for (const entry of this.#entries) if (matches(entry.pattern, name)) return entry;
    return DEFAULTS;
  }

  /** The partition of a name whose topic sets one. A label has a slash before it, so that it differs from every name. */
  partitionOf(name: string): string | undefined {
    const partition = this.hasPartitions ? this.settingsOf(name).partition : undefined;
    if (partition === undefined) return undefined;
    return typeof partition === 'string' ? `/${partition}` : name.split('/', partition).join('/');
  }

  /**
   * All that decides the partitions of names, as text that a store keeps. It is empty if no topic sets `partition`, and
   * stays the same when other topics are added, removed or reordered.
   */
  get partitionSettings(): string {
    const rules = this.#entries.flatMap(({ pattern, partition }, index) => {
      if (partition === undefined) return [];
      const exceptions = this.#entries
        .slice(0, index)
        .filter((earlier) => earlier.partition !== partition && overlaps(earlier.pattern, pattern))
        .map((earlier) => ` except ${JSON.stringify(earlier.pattern)}`);
      return `${JSON.stringify(pattern)}${exceptions.sort().join('')}: ${JSON.stringify(partition)}`;
    });
    return rules.sort().join(', ');
  }

  /**
   * The option that gives these settings, with its keys in one order. For an edge with `capabilities`, it leaves out the
   * settings that the edge lacks. It throws `INVALID_OPTION` if one of those is in use and only the edge can enforce it.
   */
  toOptions(capabilities = SETTING_CAPABILITIES): object[] {
    return this.#entries.map((entry) => {
      const option: Record<string, unknown> = { match: entry.pattern };
      for (const [key, { capability, olderEdges }] of SETTING_ENTRIES) {
        if (!capability || capabilities.includes(capability)) option[key] = optionOf(entry, key);
        else if (olderEdges === 'refuse' && entry[key] !== DEFAULTS[key]) throw edgeTooOld(key, entry.pattern);
      }
      return option;
    });
  }

  /** Whether a slow reader may skip changes of every name under `selector`. */
  conflatesAll(selector: string): boolean {
    if (this.#entries.every(({ conflate }) => conflate)) return true;
    return this.samplesOf(selector).every((name) => this.settingsOf(name).conflate);
  }

  /** Stand-ins for the names under `selector`, which between them have all the settings that any of those has. */
  samplesOf(selector: string): string[] {
    return [...samplesOf(selector, this.patterns)];
  }
}

/** Throws `LIMIT_EXCEEDED` if a value of `size` bytes is more than the topic `name` takes. */
export function checkValueSize({ valueBytes }: TopicSettings, size: number, name: string): void {
  if (valueBytes === undefined || size <= valueBytes) return;
  const message = `The value is larger than ${valueBytes} bytes (valueBytes in topics): split it, or raise the limit`;
  throw new MillraceError('LIMIT_EXCEEDED', message, { topic: name });
}

function overlaps(one: string, other: string): boolean {
  return [...samplesOf(one, [other])].some((sample) => matches(other, sample));
}

function optionOf(settings: TopicSettings, key: keyof TopicSettings): unknown {
  if (key !== 'history' && key !== 'changes') return settings[key];
  const retention = settings[key];
  return retention && { size: retention.size, ttl: retention.ttl };
}

function edgeTooOld(key: string, pattern: string): MillraceError {
  const message = `Its topic ${quote(pattern)} sets "${key}", which this edge is too old to enforce: upgrade the edge`;
  return new MillraceError('INVALID_OPTION', message);
}

const selector = parsed((input) => {
  checkSelector(input);
  return input;
});

export const topicsSchema = v.pipe(
  list(
    section({
      match: oneOrMore(selector),
      sender: v.optional(flag, DEFAULTS.sender),
      persist: v.optional(flag, DEFAULTS.persist),
      deltas: v.optional(flag, DEFAULTS.deltas),
      conflate: v.optional(flag, DEFAULTS.conflate),
      ttl: v.optional(integer(1, MAX_TTL_MS)),
      valueBytes: v.optional(integer(1)),
      partition: v.optional(v.union([integer(1), text], 'must be a number of segments, or a label')),
      history: v.optional(
        section({ size: v.optional(integer(1, 1_000_000), 100), ttl: v.optional(integer(1, MAX_TTL_MS)) }),
      ),
      changes: v.optional(
        section({ size: v.optional(integer(1, 1_000_000_000), 100_000), ttl: v.optional(integer(1, MAX_TTL_MS)) }),
      ),
    }),
  ),
  v.transform((entries) => {
    const byPattern = entries.flatMap(({ match, history, changes, ttl, valueBytes, partition, ...settings }) =>
      match.map((pattern) => ({
        ...settings,
        pattern,
        ttl,
        valueBytes,
        partition,
        history: history && { size: history.size, ttl: history.ttl, pattern },
        changes: changes && { size: changes.size, ttl: changes.ttl, pattern },
      })),
    );
    return new Topics(byPattern);
  }),
);
