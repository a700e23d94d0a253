import { decodeGetResult, decodeListResult, encodeGet, encodeList } from '../../protocol/codec.generated.ts';
import { checkName, checkSelector } from '../../protocol/names.ts';
import type { PatchOperation } from '../../protocol/operations.ts';
import type { Query } from '../../protocol/query.ts';
import { decodeValue } from '../../protocol/values.ts';
import type { ClientSession } from '../client-session.ts';
import { Deferred } from '../deferred.ts';
import type { FlushTracker } from '../flush-tracker.ts';
import type { Handle } from '../handle.ts';
import { ListenHandle, type ListenHandler } from '../listen/listen-handle.ts';
import { checkKeys } from '../options.ts';
import { request } from '../request.ts';
import { ChangeFeed, type ChangeHandler, type ChangesOptions, type FeedHandle } from './change-feed.ts';
import { Edit } from './edit.ts';
import { OpenRecord, type OpenOptions, type RecordHandle } from './open-record.ts';
import { copyOfQuery, findOnce, Queries, type QueryHandle, type QueryResult } from './query.ts';
import type { ThrottleOptions } from './record-handle.ts';
import type { Replicas } from './replicas.ts';
import { Watch, type WatchHandler } from './watch.ts';
import { checkCount, intentOf, type WriteOptions } from './write-options.ts';

/** `client.records`: reading, writing and watching records. */
export class Records {
  readonly #session: ClientSession;
  readonly #replicas: Replicas;
  readonly #queries: Queries;

  /** @internal */
  constructor(replicas: Replicas, flushes: FlushTracker) {
    this.#session = replicas.session;
    this.#replicas = replicas;
    this.#queries = new Queries(replicas);
    flushes.include(() => this.#replicas.settled());
  }

  /** Keeps a copy of one record up to date. Opening does not create it. */
  open<T = unknown>(name: string, options: OpenOptions<T> = {}): RecordHandle<T> {
    return new OpenRecord(this.#replicas, name, options as object).start() as unknown as RecordHandle<T>;
  }

  /** Calls `handler` with the stored value of each record that matches `selector`, then with each change. */
  watch<T = unknown>(selector: string, handler: WatchHandler<T>, options: ThrottleOptions = {}): Handle {
    return new Watch(this.#replicas, selector, handler as WatchHandler<unknown>, options).start();
  }

  /**
   * Calls `handler` with every change to a record that matches `selector`, on topics with `changes`. The next waits for
   * the handler's promise, and a handler that throws gets the same change again.
   */
  changes<T = unknown>(selector: string, handler: ChangeHandler<T>, options: ChangesOptions = {}): FeedHandle {
    return new ChangeFeed(this.#session, selector, handler as ChangeHandler<unknown>, options).start();
  }

  /** Keeps a sorted, filtered window on the records that match `selector` up to date. */
  query<T = unknown>(selector: string, query: NoInfer<Query<T>> = {}): QueryHandle<T> {
    return this.#queries.open(selector, query as Query) as QueryHandle<T>;
  }

  /** The rows of a query at one moment, after this client's earlier writes. */
  find<T = unknown>(selector: string, query: NoInfer<Query<T>> = {}): Promise<QueryResult<T>> {
    try {
      const copy = copyOfQuery(query as Query);
      return this.#afterWrites(undefined, () => findOnce(this.#session, selector, copy) as Promise<QueryResult<T>>);
    } catch (error) {
      return Deferred.failed(error, this.#session.report);
    }
  }

  /** Calls `handler` when a record that matches `selector` is held by name and this client is to provide it. */
  listen(selector: string, handler: ListenHandler): Handle {
    return new ListenHandle(this.#session, 'record', selector, handler).start();
  }

  /** The stored record, after this client's earlier writes to it, or `undefined` if there is none. */
  get<T = unknown>(name: string): Promise<StoredRecord<T> | undefined> {
    return this.#afterWrites(name, () =>
      request(this.#session, {
        topic: name,
        isRepeatable: true,
        encode: (to, id) => encodeGet(to, id, checkName(name)),
        decode(result) {
          if (!result.hasMore) return undefined;
          const { version, value } = decodeGetResult(result);
          return { version, value: decodeValue(value) as T };
        },
      }),
    );
  }

  /** The names that match `selector`, in the order of their UTF-8 bytes, after this client's earlier writes. */
  list(selector: string, options: ListOptions = {}): Promise<string[]> {
    return this.#afterWrites(undefined, async () => {
      checkKeys(options, ['after', 'limit']);
      const limit = checkCount(options.limit, 'limit');
      const names: string[] = [];
      for (let hasMore = true; hasMore && names.length !== limit;) {
        hasMore = await this.#listPage(
          selector,
          names.at(-1) ?? options.after,
          limit ? limit - names.length : 0,
          names,
        );
      }
      return names;
    });
  }

  /** Replaces the value, whatever it was. Resolves to the new version. */
  set(name: string, value: unknown, options?: WriteOptions): Promise<number> {
    return this.#write(name, () => Edit.put(value), options);
  }

  /** Applies all of the operations or none. Resolves to the new version. */
  patch(name: string, operations: readonly PatchOperation[], options?: WriteOptions): Promise<number> {
    return this.#write(name, () => Edit.patch(operations), options);
  }

  /** Resolves to 0, also if there was no such record. */
  delete(name: string, options?: Omit<WriteOptions, 'ttl'>): Promise<number> {
    return this.#write(name, () => Edit.DELETE, options);
  }

  #write(name: string, makeEdit: () => Edit, options: WriteOptions | undefined): Promise<number> {
    return this.#replicas.write(name, () => intentOf(makeEdit(), options));
  }

  /** Runs `read` once the pending writes to `name`, or else to any record, have settled. */
  #afterWrites<T>(name: string | undefined, read: () => Promise<T>): Promise<T> {
    return Deferred.of(this.#replicas.settled(name)?.then(read) ?? read(), this.#session.report);
  }

  /** Adds to `names`, and resolves to whether there may be more. */
  #listPage(selector: string, after: string | undefined, limit: number, names: string[]): Promise<boolean> {
    return request(this.#session, {
      topic: selector,
      isRepeatable: true,
      encode: (to, id) => encodeList(to, id, checkSelector(selector), limit, after ? checkName(after) : undefined),
      decode(result) {
        const page = decodeListResult(result);
        names.push(...page.names);
        return page.hasMore;
      },
    });
  }
}

export interface StoredRecord<T> {
  readonly value: T;
  readonly version: number;
}

export interface ListOptions {
  /** Start after this name. */
  readonly after?: string;
  readonly limit?: number;
}
