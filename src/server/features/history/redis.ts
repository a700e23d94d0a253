import { MillraceError } from '../../../protocol/errors.ts';
import type { Position } from '../../../protocol/events.ts';
import { ReadFailures } from '../../adapters/read-failures.ts';
import type { Bus } from '../../adapters/redis/bus.ts';
import type { Cluster } from '../../adapters/redis/cluster.ts';
import { Parts } from '../../adapters/redis/parts.ts';
import { defineScript } from '../../adapters/redis/scripts.ts';
import { luaPatternOf, rangeOf } from '../../adapters/redis/selectors.ts';
import { SHARDS, shardsOf } from '../../adapters/shards.ts';
import { FairQueue } from '../../support/fair-queue.ts';
import { nextSlice } from '../../support/slices.ts';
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
import { epochParts, HISTORY_LUA as prelude } from './redis/scripts.ts';
import { checkBody, decodeStoredEvent } from './stored-event.ts';

const HEAD = defineScript(new URL('redis/head.lua', import.meta.url), { prelude });
const READ = defineScript(new URL('redis/read.lua', import.meta.url), { prelude });
const SWEEP = defineScript(new URL('redis/sweep.lua', import.meta.url), { prelude });

/** How often expired events are dropped. This only frees memory, since each read drops expired events first. */
const SWEEP_MS = 1000;
/**
 * Reads wait their turn while those in flight ask for this many bytes. That bounds what Redis has to buffer, and how long
 * the node's other scripts wait behind them.
 */
const READ_WINDOW_BYTES = 2 * 1024 * 1024;
/** A read counts as at least this large, since a page can exceed its size by a whole event. */
const MIN_READ_BYTES = READ_WINDOW_BYTES / 16;
/** Fewer reads are in flight while pages are large, since all their answers may have to be handled in one loop turn. */
const TURN_BYTES = 256 * 1024;

/**
 * History in Redis, with one log for each shard. Redis numbers each event and publishes it on the shard's channel, from
 * which all nodes deliver it, the publisher's node included. While Redis is unreachable, reads fail with `UNAVAILABLE`,
 * and appends wait for up to `limits.outageMs`.
 */
export class RedisHistory implements HistoryAdapter {
  readonly #bus: Bus;
  readonly #appender: HistoryAppender;
  readonly #graceMs: number;
  readonly #failures: ReadFailures;
  /** The reads that wait for room in the window. Connections take turns. */
  readonly #reads = new FairQueue<{ readonly query: HistoryQuery; readonly done: HistoryPageCallback }>();
  #readingBytes = 0;
  #windowBytes = 2 * MIN_READ_BYTES;
  #sink: HistorySink | undefined;
  #sweeper: NodeJS.Timeout | undefined;

  /** With `isImport`, appended events are not delivered, and readers do not recover them as events they have missed. */
  constructor(
    { bus, config }: Pick<Cluster, 'bus' | 'config'>,
    logError: (message: string) => void,
    { isImport = false } = {},
  ) {
    this.#failures = new ReadFailures('Redis', logError);
    this.#bus = bus;
    this.#appender = new HistoryAppender(bus, config.limits, isImport);
    this.#graceMs = config.limits.repeatMs;
    if (config.topics.hasHistory) this.#sweeper = setTimeout(() => this.#sweep(), SWEEP_MS).unref();
  }

  deliverTo(sink: HistorySink): void {
    this.#sink = sink;
  }

  logsOf(selector: string): readonly number[] {
    return shardsOf(selector);
  }

  append(event: NewEvent): void {
    this.#appender.append(event);
  }

  head(log: number, done: HeadCallback): void {
    this.#readHead(log, false, done);
  }

  resetEpochs(log: number, done: HeadCallback): void {
    this.#readHead(log, true, done);
  }

  read(query: HistoryQuery, done: HistoryPageCallback): void {
    this.#reads.push(query.connection, { query, done });
    this.#sendReads();
  }

  /** Delivers a batch of events that redis/append.lua has published. */
  onBatch(parts: Parts): void {
    const [log, epoch, before] = [parts.number(), parts.number(), parts.number()];
    const events = readEvents(parts);
    this.#sink?.deliver([log, epoch, before], [log, epoch, before + events.length], events);
  }

  close(): Promise<void> {
    clearTimeout(this.#sweeper);
    this.#sweeper = undefined;
    return this.#appender.close();
  }

  #sendReads(): void {
    while (!this.#reads.isEmpty && this.#readingBytes < this.#windowBytes) {
      const { query, done } = this.#reads.shift()!;
      const bytes = Math.max(query.bytes, MIN_READ_BYTES);
      this.#readingBytes += bytes;
      this.#sendRead(query, (page) => {
        this.#readingBytes -= bytes;
        const size = page instanceof MillraceError ? 0 : page.events.reduce((sum, { body }) => sum + body.length, 0);
        this.#windowBytes = Math.min(READ_WINDOW_BYTES, this.#windowBytes + bytes, (bytes * TURN_BYTES) / size);
        // Redis may answer so fast that one turn of the loop would handle page after page.
        if (!this.#reads.isEmpty) void nextSlice('read', bytes).then(() => this.#sendReads());
        done(page);
      });
    }
  }

  #sendRead({ selector, from, count, bytes }: HistoryQuery, done: HistoryPageCallback): void {
    const [log, epoch, number, name, nameNumber] = from;
    const wanted = [...rangeOf({ selector, after: name }), luaPatternOf(selector), count, bytes];
    const position = [log, epoch, number, name ?? '', nameNumber ?? ''];
    const input = [...epochParts(this.#bus), this.#graceMs, FEW_NAMES, STEP_BYTES, ...wanted, ...position];
    this.#bus.run(READ, input, (parts) => done(parts ? this.#readPage(log, selector, parts) : redisUnavailable()));
  }

  #readHead(log: number, resetsEpochs: boolean, done: HeadCallback): void {
    this.#bus.run(HEAD, [...epochParts(this.#bus), log, resetsEpochs], (parts) =>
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

  #sweep(): void {
    this.#bus.run(SWEEP, [SHARDS, this.#graceMs], (parts) => {
      if (!this.#sweeper) return;
      if (parts?.number()) this.#sweep();
      else this.#sweeper.refresh();
    });
  }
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
