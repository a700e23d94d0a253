import { decodeGetResult, decodeListResult, encodeGet, encodeList } from '../../protocol/codec.generated.ts';
import { MillraceError } from '../../protocol/errors.ts';
import { checkName, checkSelector } from '../../protocol/names.ts';
import type { PatchOperation } from '../../protocol/operations.ts';
import { checkTtl } from '../../protocol/records.ts';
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
import type { ThrottleOptions } from './record-handle.ts';
import { Replicas } from './replicas.ts';
import { Watch, type WatchHandler } from './watch.ts';

/** `client.records`: reading, writing and watching records. */
export class Records {
  readonly #session: ClientSession;
  readonly #replicas: Replicas;

  /** @internal */
  constructor(session: ClientSession, flushes: FlushTracker) {
    this.#session = session;
    this.#replicas = new Replicas(session);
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
    return this.#replicas.write(name, () => {
      const edit = makeEdit();
      if (options !== undefined) checkKeys(options, edit === Edit.DELETE ? ['ifVersion'] : ['ifVersion', 'ttl']);
      return { edit, ifVersion: checkCount(options?.ifVersion, 'ifVersion'), ttl: checkTtl(options?.ttl) };
    });
  }

  /** Runs `read` once the pending writes to `name`, or else to any record, have settled. */
  #afterWrites<T>(name: string | undefined, read: () => Promise<T>): Promise<T> {
    const deferred = new Deferred<T>(this.#session.report);
    (this.#replicas.settled(name)?.then(read) ?? read()).then(
      (result) => deferred.resolve(result),
      (error: unknown) => deferred.reject(error),
    );
    return deferred.promise;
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

export interface WriteOptions {
  /** Fail with `CONFLICT` unless the record is at this version. 0 means that it must not exist. */
  readonly ifVersion?: number;
  /**
   * Delete the record this many milliseconds after this write. The default is the topic's `ttl`. With neither, `set`
   * makes the record permanent, and `patch` leaves its expiry as it is.
   */
  readonly ttl?: number;
}

export interface ListOptions {
  /** Start after this name. */
  readonly after?: string;
  readonly limit?: number;
}

function checkCount(value: number | undefined, option: string): number | undefined {
  if (value === undefined || (Number.isSafeInteger(value) && value >= 0)) return value;
  throw new MillraceError('INVALID_OPTION', `The option "${option}" must be a whole number, 0 or more`);
}
