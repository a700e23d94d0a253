import { MillraceError } from '../../../protocol/errors.ts';
import type { Position } from '../../../protocol/events.ts';
import { hasWildcard, prefixOf } from '../../../protocol/names.ts';
import { ReadFailures } from '../../adapters/read-failures.ts';
import type { Need } from '../../adapters/redis/broker.ts';
import type { Bus } from '../../adapters/redis/bus.ts';
import type { Cluster, ShardGroup } from '../../adapters/redis/cluster.ts';
import { Interests } from '../../adapters/redis/interests.ts';
import { Parts } from '../../adapters/redis/parts.ts';
import { defineScript } from '../../adapters/redis/scripts.ts';
import { luaPatternOf, rangeOf } from '../../adapters/redis/selectors.ts';
import { historyShardOf, historyShardsOf } from '../../adapters/shards.ts';
import type { Topics } from '../../config/topics.ts';
import {
  FEW_NAMES,
  STEP_BYTES,
  type HeadCallback,
  type HistoryAdapter,
  type HistoryPage,
  type HistoryPageCallback,
  type HistoryQuery,
  type HistorySink,
  type NewEvent,
  type StoredEvent,
} from './adapter.ts';
import { HistoryAppender } from './redis/appender.ts';
import { ReadQueue } from './redis/read-queue.ts';
import { epochParts, HISTORY_INTEREST, HISTORY_LUA as prelude, logKeysOf } from './redis/scripts.ts';
import { checkBody, decodeStoredEvent } from './stored-event.ts';

const HEAD = defineScript(new URL('redis/head.lua', import.meta.url), { prelude });
const READ = defineScript(new URL('redis/read.lua', import.meta.url), { prelude });
const SWEEP = defineScript(new URL('redis/sweep.lua', import.meta.url), { prelude });

/** How often expired events are dropped. This only frees memory, since each read drops expired events first. */
const SWEEP_MS = 1000;

/** What history has for each group. */
interface GroupLogs {
  readonly bus: Bus;
  readonly appender: HistoryAppender;
  readonly interests: Interests;
  sweeper?: NodeJS.Timeout | undefined;
}

/**
 * History in Redis, with one log for each shard. Redis numbers each event and sends it to the nodes that are interested
 * in its log, the publisher's node included. While a log's group is down, reads fail with `UNAVAILABLE`, and appends wait
 * for up to `limits.outageMs`.
 */
export class RedisHistory implements HistoryAdapter {
  readonly #cluster: Cluster;
  readonly #topics: Topics;
  readonly #groups = new Map<ShardGroup, GroupLogs>();
  readonly #graceMs: number;
  readonly #failures: ReadFailures;
  /** By Redis process, so that one that is silent holds up no reads of the others. */
  readonly #reads = new Map<string, ReadQueue>();
  #sink: HistorySink | undefined;

  /** With `isImport`, appended events are not delivered, and readers do not recover them as events they have missed. */
  constructor(cluster: Cluster, logError: (message: string) => void, { isImport = false } = {}) {
    const { config } = (this.#cluster = cluster);
    this.#topics = config.topics;
    this.#failures = new ReadFailures('Redis', logError);
    this.#graceMs = config.limits.repeatMs;
    for (const group of cluster.groups) {
      const logs: GroupLogs = {
        bus: group.bus,
        appender: new HistoryAppender(group.bus, config, isImport),
        interests: new Interests(group, HISTORY_INTEREST, { onMessage: (batches) => this.#onBatches(batches) }),
      };
      if (config.topics.hasHistory) logs.sweeper = setTimeout(() => this.#sweep(group, logs), SWEEP_MS).unref();
      this.#groups.set(group, logs);
    }
  }

  deliverTo(sink: HistorySink): void {
    this.#sink = sink;
  }

  logsOf(selector: string): readonly number[] {
    return historyShardsOf(selector, this.#topics);
  }

  /** What a subscription needs in order to get the events with history under `selector`. */
  needsOf(selector: string): Need[] {
    if (!mayHaveHistory(selector, this.#topics)) return [];
    return this.logsOf(selector).map((log) => [this.#groupOf(log).interests, String(log)]);
  }

  append(event: NewEvent): void {
    this.#groupOf(historyShardOf(event.name, this.#topics)).appender.append(event);
  }

  head(log: number, done: HeadCallback): void {
    this.#readHead(log, false, done);
  }

  resetEpochs(log: number, done: HeadCallback): void {
    this.#readHead(log, true, done);
  }

  read(query: HistoryQuery, done: HistoryPageCallback): void {
    const { server } = this.#groupOf(query.from[0]).bus;
    const reads = this.#reads.get(server) ?? new ReadQueue((...read) => this.#sendRead(...read));
    this.#reads.set(server, reads);
    reads.add(query, done);
  }

  async close(): Promise<void> {
    for (const logs of this.#groups.values()) {
      clearTimeout(logs.sweeper);
      logs.sweeper = undefined;
    }
    await Promise.all([...this.#groups.values()].map(({ appender }) => appender.close()));
  }

  #groupOf(log: number): GroupLogs {
    return this.#groups.get(this.#cluster.groupOf(log))!;
  }

  /** Delivers what redis/append-events.lua has published. */
  #onBatches(message: Buffer): void {
    for (const batches = new Parts(message); batches.hasMore;) {
      const parts = new Parts(batches.bytes());
      const [log, epoch, before] = [parts.number(), parts.number(), parts.number()];
      const events = readEvents(parts);
      this.#sink?.deliver([log, epoch, before], [log, epoch, before + events.length], events);
    }
  }

  #sendRead({ selector, from, count, bytes }: HistoryQuery, done: HistoryPageCallback): void {
    const [log, epoch, number, name, nameNumber] = from;
    const { bus } = this.#groupOf(log);
    const wanted = [...rangeOf({ selector, after: name }), luaPatternOf(selector), count, bytes];
    const position = [log, epoch, number, name ?? '', nameNumber ?? ''];
    const input = [...epochParts(bus), this.#graceMs, FEW_NAMES, STEP_BYTES, ...wanted, ...position];
    bus.run(READ, logKeysOf(bus, log), input, (parts) =>
      done(parts ? this.#readPage(log, selector, parts) : redisUnavailable()),
    );
  }

  #readHead(log: number, resetsEpochs: boolean, done: HeadCallback): void {
    const { bus } = this.#groupOf(log);
    bus.run(HEAD, logKeysOf(bus, log), [...epochParts(bus), log, resetsEpochs], (parts) =>
      done(parts ? [log, parts.number(), parts.number()] : redisUnavailable()),
    );
  }

  #readPage(log: number, selector: string, parts: Parts): HistoryPage | MillraceError {
    try {
      const page = readPage(log, parts);
      page.events.forEach(checkBody);
      return page;
    } catch (cause) {
      return this.#failures.report(cause, selector);
    }
  }

  #sweep(group: ShardGroup, logs: GroupLogs): void {
    const { bus, shards } = group;
    if (!bus.isUp) return void logs.sweeper?.refresh();
    const keys = shards.flatMap((log) => logKeysOf(bus, log));
    bus.run(SWEEP, keys, [this.#graceMs, ...shards], (parts) => {
      if (!logs.sweeper) return;
      if (parts?.number()) this.#sweep(group, logs);
      else logs.sweeper.refresh();
    });
  }
}

/** For a selector with wildcards it compares only how it and the topics' patterns start, and so errs towards true. */
function mayHaveHistory(selector: string, topics: Topics): boolean {
  if (!topics.hasHistory) return false;
  if (!hasWildcard(selector)) return topics.settingsOf(selector).history !== undefined;
  const start = prefixOf(selector);
  return topics.historyPatterns.some(
    ([pattern, hasHistory]) => hasHistory && (pattern.startsWith(start) || start.startsWith(prefixOf(pattern))),
  );
}

function readPage(log: number, parts: Parts): HistoryPage {
  const head: Position = [log, parts.number(), parts.number()];
  const [lost, number, name, nameNumber] = [parts.text(), parts.number(), parts.text(), parts.text()];
  const next: Position = nameNumber === '' ? [log, head[1], number] : [log, head[1], number, name, Number(nameNumber)];
  const forgotten: [string, number][] = [];
  for (const pairs = new Parts(parts.bytes()); pairs.hasMore;) forgotten.push([pairs.text(), pairs.number()]);
  return { head, next, lost: lost === '' ? undefined : Number(lost), forgotten, events: readEvents(parts) };
}

function readEvents(parts: Parts): StoredEvent[] {
  const events = [];
  while (parts.hasMore) events.push(decodeStoredEvent(parts.text(), parts.bytes()));
  return events;
}

function redisUnavailable(): MillraceError {
  return new MillraceError('UNAVAILABLE', 'Redis is away');
}
