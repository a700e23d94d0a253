import { setImmediate as nextTurn } from 'node:timers/promises';
import { dial } from '../support/nodes.js';
import { startProxy } from '../support/proxy.js';
import { until } from '../support/wait.js';

/** What a browser's profile keeps for one store: entries and locks, which any number of tabs share. */
export class Disk {
  entries = new Map();
  locks = new Set();
  /** Writes that would take the values past this many bytes fail. */
  quota = Infinity;
  /** If set, only deletions succeed, as in a browser that is over its quota. */
  isFull = false;

  keys(prefix) {
    return [...this.entries.keys()].filter((key) => key.startsWith(prefix));
  }

  get bytes() {
    return sizeOf(this.entries);
  }
}

const sizeOf = (entries) => [...entries.values()].reduce((sum, bytes) => sum + bytes.length, 0);

/** One tab's `OfflineStorage` on a `Disk`. */
export class TabStorage {
  /** Awaited before each call takes effect. It may throw. */
  beforeCall = () => {};
  #disk;
  #held = new Set();
  #last = Promise.resolve();

  constructor(disk) {
    this.#disk = disk;
  }

  read(prefixes) {
    return this.#inTurn('read', () => this.#find(prefixes));
  }

  write(prefixes, change) {
    return this.#inTurn('write', () => {
      const next = new Map(this.#disk.entries);
      const changes = change(this.#find(prefixes));
      for (const [key, bytes] of changes) void (bytes ? next.set(key, bytes) : next.delete(key));
      const { isFull, quota, bytes } = this.#disk;
      const isOver = isFull ? [...changes.values()].some(Boolean) : sizeOf(next) > Math.max(quota, bytes);
      if (isOver) throw new DOMException('', 'QuotaExceededError');
      this.#disk.entries = next;
    });
  }

  async lock(name) {
    const { locks } = this.#disk;
    if (locks.has(name)) return undefined;
    locks.add(name);
    this.#held.add(name);
    return () => this.#held.delete(name) && locks.delete(name);
  }

  async locks() {
    return [...this.#disk.locks];
  }

  /** Frees the locks. What the tab does from here on goes to a copy of the disk. */
  crash() {
    for (const name of this.#held) this.#disk.locks.delete(name);
    this.#held.clear();
    this.#disk = Object.assign(new Disk(), { entries: new Map(this.#disk.entries) });
  }

  /** Holds all calls back until the returned function is called. */
  freeze() {
    let thaw;
    const thawed = new Promise((resolve) => (thaw = resolve));
    this.beforeCall = () => thawed;
    return thaw;
  }

  #find(prefixes) {
    return new Map([...this.#disk.entries].filter(([key]) => prefixes.some((prefix) => key.startsWith(prefix))));
  }

  #inTurn(kind, call) {
    const result = this.#last.then(nextTurn).then(async () => {
      await this.beforeCall(kind);
      return call();
    });
    this.#last = result.catch(() => {});
    return result;
  }
}

/** A client on `disk`, with a `proxy` and a `storage` of its own. `crash` ends it as a tab ends, without a word. */
export async function openTab(node, disk, { isOffline = false, ...options } = {}) {
  const proxy = await startProxy(node);
  if (isOffline) proxy.refuse();
  const storage = new TabStorage(disk);
  const client = dial(proxy, { offline: storage, ...options });
  const crash = () => {
    storage.crash();
    proxy.refuse();
  };
  return Object.assign(client, { proxy, storage, crash });
}

/** Runs `work` in a tab that has no connection, and crashes the tab when all is stored. */
export async function leave(node, disk, work, options) {
  const tab = await openTab(node, disk, { isOffline: true, ...options });
  await work(tab);
  await tab.stored();
  tab.crash();
}

/** Puts copies of records into the store. */
export async function visit(node, disk, names, options) {
  const tab = await openTab(node, disk, options);
  await Promise.all(names.map((name) => tab.records.open(name).ready));
  await tab.close();
}

/** A new tab that has sent what the store had. */
export async function reopen(node, disk, options) {
  const tab = await openTab(node, disk, options);
  await tab.flush();
  await until(() => tab.pendingWrites === 0);
  return tab;
}

/** Two tabs' writes of one millisecond have no order. */
export async function nextMillisecond() {
  const now = Date.now();
  await until(() => Date.now() > now + 1);
}

export const valueOf = async (client, name) => (await client.records.get(name))?.value;
export const append = (client, name, item) => client.records.patch(name, [{ op: 'insert', path: [], item }]);
export const codesOf = ({ errors }) => errors.map(({ code }) => code);
