import type { OfflineStorage } from './storage.ts';

const TABLE = 'entries';

type Entries = Map<string, Uint8Array>;

/** The storage of browsers: one IndexedDB database, and Web Locks. */
export class IndexedDbStorage implements OfflineStorage {
  readonly #name: string;
  #database: Promise<IDBDatabase> | undefined;

  constructor(name: string) {
    this.#name = `millrace/${name}`;
  }

  read(prefixes: readonly string[]): Promise<Entries> {
    return this.#transact(prefixes);
  }

  async write(prefixes: readonly string[], change: Parameters<OfflineStorage['write']>[1]): Promise<void> {
    await this.#transact(prefixes, change);
  }

  lock(name: string): Promise<(() => void) | undefined> {
    return new Promise((resolve, reject) => {
      // The lock is held until the callback's promise resolves.
      const hold = (lock: Lock | null) =>
        lock ? new Promise<void>((release) => resolve(release)) : resolve(undefined);
      navigator.locks.request(`${this.#name}\n${name}`, { ifAvailable: true }, hold).catch(reject);
    });
  }

  async locks(): Promise<string[]> {
    const prefix = `${this.#name}\n`;
    const { held = [] } = await navigator.locks.query();
    return held.flatMap(({ name }) => (name?.startsWith(prefix) ? name.slice(prefix.length) : []));
  }

  /** Transactions under way still finish, and a later call opens the database again. */
  close(): void {
    this.#database?.then(
      (database) => database.close(),
      () => {},
    );
    this.#database = undefined;
  }

  async #transact(prefixes: readonly string[], change?: Parameters<OfflineStorage['write']>[1]): Promise<Entries> {
    let transaction: IDBTransaction;
    // A write that was sent must never be found unmarked, not even after a power cut.
    const begin = async () =>
      (await this.#open()).transaction(TABLE, change ? 'readwrite' : 'readonly', { durability: 'strict' });
    try {
      transaction = await begin();
    } catch {
      // Browsers close a connection when site data is cleared, and Safari also after a time in the background.
      this.close();
      transaction = await begin();
    }

    return new Promise((resolve, reject) => {
      const table = transaction.objectStore(TABLE);
      const found: Entries = new Map();
      transaction.addEventListener('complete', () => resolve(found));
      transaction.addEventListener('abort', () => reject(transaction.error ?? new Error('it was aborted')));
      const requests = prefixes.map((prefix) => table.getAll(IDBKeyRange.bound(prefix, `${prefix}\uffff`)));
      requests.at(-1)!.addEventListener('success', () => {
        try {
          for (const { result } of requests) for (const [key, bytes] of result) found.set(key, bytes);
          if (!change) return;
          // The key is repeated in the value, so that one request reads both.
          for (const [key, bytes] of change(found)) {
            if (bytes) table.put([key, bytes], key);
            else table.delete(key);
          }
          // The transaction then ends without this tab's help, so other tabs do not wait if this one is frozen.
          transaction.commit();
        } catch (error) {
          reject(error);
          transaction.abort();
        }
      });
      if (!change) transaction.commit();
    });
  }

  /** Opens whatever version the database has. The store's format is an entry, so no release waits for another's tab. */
  #open(): Promise<IDBDatabase> {
    return (this.#database ??= new Promise((resolve, reject) => {
      if (!globalThis.indexedDB) throw new Error('there is no IndexedDB, so give the option "offline" a storage');
      if (!navigator.locks) throw new Error('there are no Web Locks, which need https or localhost');
      const request = indexedDB.open(this.#name);
      request.addEventListener('upgradeneeded', () => request.result.createObjectStore(TABLE));
      request.addEventListener('error', () => reject(request.error));
      request.addEventListener('success', () => {
        request.result.addEventListener('versionchange', () => request.result.close());
        resolve(request.result);
      });
    }));
  }
}
