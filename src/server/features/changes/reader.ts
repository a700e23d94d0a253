import { setTimeout as sleep } from 'node:timers/promises';
import { MillraceError, quote } from '../../../protocol/errors.ts';
import type { ReadFailures } from '../../adapters/read-failures.ts';
import type { Topics } from '../../config/topics.ts';
import { Memo } from '../../support/memo.ts';
import { loggedTopicsOf, type LoggedTopic } from '../records/log/change-log.ts';
import type { ChangeAdapter, ChangePage, ChangeQuery } from './adapter.ts';
import { Cursor } from './cursor.ts';
import { LogPositions } from './log-positions.ts';
import { LogReader, type LoggedRecords } from './log-reader.ts';
import { MergedPage } from './merged-page.ts';
import { PatchedValues } from './patched-values.ts';
import { TopicSizes } from './topic-sizes.ts';

/** How many pages a node works on at a time, which bounds the memory that they take here and in Redis. */
const MAX_READS = 32;
/** While a log is out of reach, a feed that has nothing else to read tries again after this long. */
const STALL_MS = 100;

/** A store's logs of changes. There is one, except on Redis Cluster. */
export interface ChangeStore {
  readonly logs: readonly LoggedRecords[];
  /** The places in `logs` of those that can have changes under a selector, in order. */
  logsOf(selector: string): readonly number[];
}

/** Where the changes under a selector are kept. */
interface Scope {
  readonly topics: readonly LoggedTopic[];
  readonly logs: readonly number[];
}

/** Change feeds on a node that has the store at hand, whether that is its own or Redis. */
export class ChangeReader implements ChangeAdapter {
  readonly isStandalone: boolean;
  readonly #store: ChangeStore;
  readonly #topics: Topics;
  readonly #failures: ReadFailures;
  readonly #readers: readonly LogReader[];
  readonly #scopes = new Memo<Scope>();
  #running = 0;
  readonly #queued: (() => void)[] = [];

  constructor(store: ChangeStore, topics: Topics, failures: ReadFailures, isStandalone: boolean) {
    this.isStandalone = isStandalone;
    this.#store = store;
    this.#topics = topics;
    this.#failures = failures;
    const logs = store.logs.map(({ log }) => log);
    const parts = { topics, patched: new PatchedValues(logs), sizes: new TopicSizes(logs) };
    this.#readers = store.logs.map((each) => new LogReader(each, parts));
  }

  async read(query: ChangeQuery): Promise<ChangePage> {
    const { topics, logs } = this.#scopeOf(query.selector);
    if (this.#readers.length === 1) return this.#inTurn(query, () => this.#readers[0]!.read(query, topics));
    const merged = new MergedPage(this.#readers, logs, query, topics);
    const page = await this.#inTurn(query, () => merged.read());
    if (merged.isStalled) await sleep(STALL_MS);
    return page;
  }

  wait(selector: string, position: string, done: () => void): () => void {
    const { topics, logs } = this.#scopeOf(selector);
    const { cursors } = LogPositions.parse(position, selector).within(logs, selector);
    const stop = (): void => stops.forEach((each) => each());
    const stops = Array.from(cursors, ([log, cursor]) =>
      this.#readers[log]!.wait(topics, Cursor.parse(cursor, selector), () => {
        stop();
        done();
      }),
    );
    return stop;
  }

  close(): void {
    for (const reader of this.#readers) reader.close();
  }

  async #inTurn({ selector }: ChangeQuery, read: () => Promise<ChangePage>): Promise<ChangePage> {
    if (this.#running < MAX_READS) this.#running++;
    else await new Promise<void>((resolve) => this.#queued.push(resolve));
    try {
      return await read();
    } catch (error) {
      throw error instanceof MillraceError ? error : this.#failures.report(error, selector);
    } finally {
      const next = this.#queued.shift();
      if (next) next();
      else this.#running--;
    }
  }

  #scopeOf(selector: string): Scope {
    const scope =
      this.#scopes.find(selector) ??
      this.#scopes.offer(selector, {
        topics: loggedTopicsOf(this.#topics, selector),
        logs: this.#store.logsOf(selector),
      });
    if (scope.topics.length > 0) return scope;
    const message = `No name under ${quote(selector)} keeps its changes: give it "changes" in the option "topics"`;
    throw new MillraceError('INVALID_OPTION', message, { topic: selector });
  }
}
