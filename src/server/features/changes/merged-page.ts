import { randomInt } from 'node:crypto';
import { ChangeFlag } from '../../../protocol/changes.ts';
import { MillraceError } from '../../../protocol/errors.ts';
import { MessageReader } from '../../../protocol/message-reader.ts';
import { MessageWriter } from '../../../protocol/message-writer.ts';
import { StoreReadError } from '../../adapters/read-failures.ts';
import type { LoggedTopic } from '../records/log/change-log.ts';
import { positionLost, STARTS, type ChangePage, type ChangeQuery } from './adapter.ts';
import { Cursor } from './cursor.ts';
import { BEFORE_SNAPSHOT, LogPositions } from './log-positions.ts';
import type { LogReader } from './log-reader.ts';

/** A change grows several times with its longer position, so each log is asked for this part of a page's bytes. */
const SHARE = 1 / 4;

const writer = new MessageWriter();

interface MergedChange {
  position: string;
  readonly time: number;
  flags: number;
  /** Its name, version, user and value. */
  readonly rest: Uint8Array;
}

/**
 * One page of a feed whose selector has its changes in several logs. It takes a run of changes from each log that has
 * any, until it is full, and goes on to the next log only between two commits. A running feed passes over a log that is
 * out of reach. A snapshot goes through the logs in turn, and the changes that follow it wait until it has ended.
 */
export class MergedPage {
  /** Whether it has no changes, and lacks a log that is out of reach. To read on at once would be in vain. */
  isStalled = false;
  readonly #readers: readonly LogReader[];
  readonly #logs: readonly number[];
  readonly #query: ChangeQuery;
  readonly #topics: readonly LoggedTopic[];
  readonly #changes: MergedChange[] = [];
  /** By log, the lag after the last read of it. */
  readonly #lags = new Map<number, number>();
  readonly #unreachable = new Set<number>();
  #positions!: LogPositions;
  #bytes = 0;

  /** `logs` are places in `readers`. */
  constructor(
    readers: readonly LogReader[],
    logs: readonly number[],
    query: ChangeQuery,
    topics: readonly LoggedTopic[],
  ) {
    this.#readers = readers;
    this.#logs = logs;
    this.#query = query;
    this.#topics = topics;
  }

  async read(): Promise<ChangePage> {
    const { selector, from, limit, isResumed } = this.#query;
    const isNew = STARTS.includes(from);
    this.#positions = isNew
      ? new LogPositions(this.#logs.map((log) => [log, from === 'snapshot' ? BEFORE_SNAPSHOT : from]))
      : LogPositions.parse(from, selector).within(this.#logs, selector);
    if (isNew || !isResumed || limit === 0) await this.#check(isNew);
    if (limit > 0) await (this.#logs.some(this.#isInSnapshot) ? this.#readSnapshot() : this.#readChanges());

    this.isStalled = limit > 0 && this.#changes.length === 0 && this.#unreachable.size > 0;
    writer.clear();
    for (const { position, time, flags, rest } of this.#changes)
      writer.string(position).uint(time).uint(flags).encoded(rest);
    const isCaughtUp = !this.#logs.some((log) => this.#isInSnapshot(log) || this.#hasMore(log));
    return { changes: writer.takeFields(), position: this.#positions.text(), isCaughtUp, lag: this.#lag };
  }

  get #lag(): number {
    return [...this.#lags.values()].reduce((sum, lag) => sum + lag, 0);
  }

  get #isFull(): boolean {
    return this.#changes.length >= this.#query.limit || this.#bytes > this.#query.bytes;
  }

  /** Has each log check its part of the position, or find it. */
  async #check(isNew: boolean): Promise<void> {
    const { selector, isResumed } = this.#query;
    const { cursors } = this.#positions;
    const begun = this.#logs.filter((log) => cursors.get(log) !== BEFORE_SNAPSHOT);
    const pages = await Promise.all(begun.map((log) => this.#readLog(log, 0, isResumed, isResumed && !isNew)));
    for (const [index, page] of pages.entries()) if (page) cursors.set(begun[index]!, page.position);
    if (!isNew && !isResumed && this.#lag > this.#topics.reduce((sum, { size }) => sum + size, 0)) {
      throw positionLost(selector, 'The changes after the position are no longer kept ("changes" in topics)');
    }
  }

  /** Starts at any log, so that a feed which is behind leaves none to be trimmed while it reads another. */
  async #readChanges(): Promise<void> {
    const logs = this.#logs;
    const { openLog } = this.#positions;
    const first = openLog === undefined ? randomInt(logs.length) : logs.indexOf(openLog);
    for (const log of [...logs.slice(first), ...logs.slice(0, first)]) {
      if (log !== openLog && !this.#hasMore(log)) continue;
      const page = await this.#readLog(log, this.#room(), true, log !== openLog && this.#query.isResumed);
      if (page) this.#add(log, page, false);
      if (this.#isFull || this.#positions.openLog !== undefined) return;
    }
  }

  /** Only the final value of all is `last`, so a page that ends with a log's final value first looks for a later one. */
  async #readSnapshot(): Promise<void> {
    for (const log of this.#logs.filter(this.#isInSnapshot)) {
      const page = (await this.#readLog(log, this.#room(), true, false))!;
      if (this.#isFull && page.changes.length > 0) return;
      this.#add(log, page, true);
      if (this.#isInSnapshot(log)) return;
    }
    const final = this.#changes.at(-1);
    if (final) [final.position, final.flags] = [this.#positions.text(), final.flags | ChangeFlag.Last];
  }

  /** How many more changes to ask for. */
  #room(): number {
    const { limit, bytes } = this.#query;
    return Math.max(1, Math.min(limit - this.#changes.length, Math.ceil(bytes / this.#positions.text().length)));
  }

  /** Gives nothing if the log is out of reach, `maySkip` is set, and some other log may be within reach. */
  async #readLog(log: number, limit: number, isResumed: boolean, maySkip: boolean): Promise<ChangePage | undefined> {
    const cursor = this.#positions.cursors.get(log)!;
    const from = cursor === BEFORE_SNAPSHOT ? 'snapshot' : cursor;
    const query = { ...this.#query, from, limit, isResumed, bytes: Math.ceil(SHARE * this.#query.bytes) };
    try {
      const page = await this.#readers[log]!.read(query, this.#topics);
      this.#lags.set(log, page.lag);
      return page;
    } catch (error) {
      const isOutage =
        error instanceof MillraceError && error.code === 'UNAVAILABLE' && !(error instanceof StoreReadError);
      if (!isOutage || !maySkip || this.#unreachable.add(log).size === this.#logs.length) throw error;
      return undefined;
    }
  }

  #add(log: number, { changes, position }: ChangePage, isSnapshot: boolean): void {
    const textOf = this.#positions.textsIn(log);
    let isInsideCommit = false;
    for (const fields = MessageReader.ofFields(changes); fields.hasMore;) {
      const [cursor, time, flags] = [fields.trusted<string>(), fields.uint(), fields.uint()];
      const start = fields.position;
      for (let field = 0; field < 4; field++) fields.skip();
      isInsideCommit = !isSnapshot && !(flags & ChangeFlag.Last);
      const change = {
        position: textOf(cursor, isInsideCommit),
        time,
        flags: isSnapshot ? flags & ~ChangeFlag.Last : flags,
        rest: changes.subarray(start, fields.position),
      };
      this.#changes.push(change);
      this.#bytes += change.position.length + change.rest.length;
    }
    this.#positions.cursors.set(log, position);
    this.#positions.openLog = isInsideCommit ? log : undefined;
  }

  readonly #isInSnapshot = (log: number): boolean => this.#cursorIn(log).name !== undefined;

  #hasMore(log: number): boolean {
    const lag = this.#lags.get(log);
    if (lag !== undefined) return lag > 0;
    return this.#unreachable.has(log) || this.#readers[log]!.hasGrown(this.#topics, this.#cursorIn(log));
  }

  #cursorIn(log: number): Cursor {
    return Cursor.parse(this.#positions.cursors.get(log)!, this.#query.selector);
  }
}
