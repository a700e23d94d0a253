import type { ChangeLog, LoggedTopic, LogPage, LogQuery } from '../records/log/change-log.ts';
import type { Cursor } from './cursor.ts';
import { findFloor } from './retention.ts';
import type { TopicSizes } from './topic-sizes.ts';

/**
 * How often the log's state is read, to trim it and to notice growth that was not announced. A floor is applied one period
 * after it was found, which is the time that a feed has to read a burst of more than `size` changes.
 */
const POLL_MS = 500;
/** After a start or an outage nothing is trimmed for this long, so that feeds can reconnect first. */
const RECONNECT_MS = 6000;
const MAX_SHARED_READS = 16;

interface Waiter {
  readonly topics: readonly LoggedTopic[];
  readonly cursor: Cursor;
  readonly wake: () => void;
}

/** A node's view of where one log of changes ends. It wakes the feeds that wait there, and trims the log's start. */
export class LogFollower {
  readonly #log: ChangeLog;
  readonly #topics: readonly LoggedTopic[];
  readonly #sizes: TopicSizes;
  #unwatch: (() => void) | undefined;
  #epoch = 0;
  /** By topic, as far as this node knows. */
  readonly #lasts = new Map<number, number>();
  readonly #waiters = new Set<Waiter>();
  #isWakeDue = false;
  /** The reads since the log last grew. Feeds that have caught up all ask for the same blocks. */
  readonly #sharedReads = new Map<string, Promise<LogPage>>();
  /** By topic: the floor that the last poll found, and the last that this node applied. */
  readonly #floors = new Map<number, { readonly found: number; readonly applied: number }>();
  #trimsFrom = performance.now() + RECONNECT_MS;
  #timer: NodeJS.Timeout | undefined;

  constructor(log: ChangeLog, topics: readonly LoggedTopic[], sizes: TopicSizes) {
    this.#log = log;
    this.#topics = topics;
    this.#sizes = sizes;
    if (topics.length > 0) this.#timer = setTimeout(() => void this.#poll(), POLL_MS).unref();
  }

  /** Has the log announce its growth from now on. A node that never serves a feed is spared those messages. */
  watch(): void {
    if (this.#unwatch || !this.#timer) return;
    this.#unwatch = this.#log.watch((epoch, id, last) =>
      epoch === this.#epoch ? this.#onGrowth(id, last) : undefined,
    );
  }

  async read(query: LogQuery): Promise<LogPage> {
    const page = await this.#log.read(query);
    if (page.epoch !== this.#epoch) {
      this.#epoch = page.epoch;
      this.#lasts.clear();
      this.#floors.clear();
      this.#onChange();
    }
    for (const { id, last } of page.states.values()) this.#onGrowth(id, last);
    return page;
  }

  /** Like `read`, but the result may lack the latest commits. `wait` then ends at once, or when they are announced. */
  readShared(query: LogQuery): Promise<LogPage> {
    const key = `${query.epoch} ${query.bytes} ${query.after.map(([{ id }, number]) => `${id} ${number}`).join()}`;
    let page = this.#sharedReads.get(key);
    if (page) return page;
    if (this.#sharedReads.size >= MAX_SHARED_READS) this.#sharedReads.clear();
    this.#sharedReads.set(key, (page = this.read(query)));
    page.catch(() => this.#sharedReads.delete(key));
    return page;
  }

  hasGrown(topics: readonly LoggedTopic[], cursor: Cursor): boolean {
    return cursor.epoch !== this.#epoch || topics.some(({ id }) => (this.#lasts.get(id) ?? 0) > cursor.numberIn(id));
  }

  wait(topics: readonly LoggedTopic[], cursor: Cursor, wake: () => void): () => void {
    const waiter = { topics, cursor, wake };
    this.watch();
    this.#waiters.add(waiter);
    if (this.hasGrown(topics, cursor)) this.#wakeSoon();
    return () => void this.#waiters.delete(waiter);
  }

  close(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#unwatch?.();
  }

  #onGrowth(id: number, last: number): void {
    if (last <= (this.#lasts.get(id) ?? 0)) return;
    this.#lasts.set(id, last);
    this.#onChange();
  }

  #onChange(): void {
    if (this.#sharedReads.size > 0) this.#sharedReads.clear();
    if (this.#waiters.size > 0) this.#wakeSoon();
  }

  /** At the end of the loop turn, so that writers are answered first and all of the turn's commits share a page. */
  #wakeSoon(): void {
    if (this.#isWakeDue) return;
    this.#isWakeDue = true;
    setImmediate(() => {
      this.#isWakeDue = false;
      for (const waiter of Array.from(this.#waiters))
        if (this.hasGrown(waiter.topics, waiter.cursor) && this.#waiters.delete(waiter)) waiter.wake();
    });
  }

  async #poll(): Promise<void> {
    try {
      this.#sharedReads.clear();
      const page = await this.read({ after: [], bytes: 0 });
      for (const topic of this.#topics)
        if (this.#timer && performance.now() >= this.#trimsFrom) await this.#trim(topic, page);
    } catch {
      // The store has logged the failure. Without an epoch every waiting feed reads, and so finds out whether it can.
      this.#epoch = 0;
      this.#trimsFrom = performance.now() + RECONNECT_MS;
      this.#onChange();
    }
    this.#timer?.refresh();
  }

  async #trim(topic: LoggedTopic, page: LogPage): Promise<void> {
    const { found, applied } = this.#floors.get(topic.id) ?? { found: 0, applied: 0 };
    const next = await findFloor(this.#log, topic, page, await this.#sizes.excess(this.#log, topic, page));
    if (page.epoch !== this.#epoch) return;
    if (found > applied) await this.#log.trim(topic, page.epoch, found);
    this.#floors.set(topic.id, { found: next, applied: found });
  }
}
