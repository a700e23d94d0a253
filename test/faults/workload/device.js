import { createClient } from 'millrace/client';
import { Disk, TabStorage } from '../../offline/support.js';

/** A tab lives for this many steps. What goes wrong with its network begins a few steps before its end. */
const LIFE_STEPS = [6, 14];
const TROUBLE_STEPS = 3;
const TROUBLES = [
  (proxy) => proxy.refuse(),
  (proxy) => proxy.silence('down'),
  (proxy) => proxy.silence('up'),
  () => {},
];

/**
 * An offline store in one round, and a series of tabs on it. Each tab adds its writes' ids to the `log` of one record, loses
 * its network or its confirmations, and is killed. Then the next one opens.
 */
export class Device {
  disk = new Disk();
  #proxy;
  #history;
  #random;
  #Storage;
  /** Unset from a kill until the next tab opens. */
  #tab;
  #reopened;
  #writes = [];

  /** The tabs connect through `proxy`. `Storage` makes a tab's `OfflineStorage` from the disk. */
  constructor(name, proxy, round, history, random, Storage = TabStorage) {
    this.name = name;
    this.recordName = `offline/${round}/${name}`;
    this.#proxy = proxy;
    this.#history = history;
    this.#random = random;
    this.#Storage = Storage;
    this.#open();
  }

  step() {
    const tab = this.#tab;
    if (!tab) return;
    if (--tab.stepsLeft === 0) return this.#kill();
    if (tab.stepsLeft === TROUBLE_STEPS) this.#random.pick(TROUBLES)(this.#proxy);
    this.#write(tab);
  }

  /** Kills the tab, and resolves when a last one with a sound network has read the store. */
  async settle() {
    if (this.#tab) this.#kill();
    await this.#reopened;
    await this.#tab.client.stored();
  }

  get pendingWrites() {
    return this.#tab.client.pendingWrites;
  }

  async close() {
    await this.#reopened;
    await Promise.all([this.#tab.client.close(), this.#proxy.close()]);
  }

  #open() {
    const storage = new this.#Storage(this.disk);
    const client = createClient(this.#proxy.url, { offline: storage });
    const tab = (this.#tab = { client, storage, stepsLeft: this.#random.between(...LIFE_STEPS) });
    client.on('error', ({ code, message, data }) => {
      if (this.#tab !== tab) return;
      const write = this.#writes.find(({ id }) => id === data?.[0].operations[0].item);
      if (write) write.outcome = code;
      else this.#history.errors.push(`${this.name}: ${code} ${message}`);
    });
  }

  #kill() {
    const { client, storage } = this.#tab;
    this.#tab = undefined;
    storage.crash();
    this.#proxy.refuse();
    this.#reopened = client.close().then(() => {
      this.#proxy.restore();
      this.#open();
    });
  }

  #write(tab) {
    const { client } = tab;
    const { name: sender, recordName: name } = this;
    const write = { id: `${name}.${this.#writes.length}`, sender, name, sentAt: performance.now() };
    this.#writes.push(write);
    this.#history.storedWrites.push(write);
    // What a killed tab is told afterwards never reached anybody.
    const note = (fields) => this.#tab === tab && Object.assign(write, fields);
    const operations = [{ op: 'insert', path: 'log', item: write.id }];
    const isTransaction = this.#random.between(0, 3) === 0;
    const result = isTransaction
      ? client.transaction((tx) => tx.patch(name, operations))
      : client.records.patch(name, operations);
    result.then(
      () => note({ outcome: 'confirmed', settledAt: performance.now() }),
      // A refusal is final once the store has it.
      ({ code }) => client.stored().then(() => note({ outcome: code })),
    );
    client.stored().then(
      () => note({ isStored: true }),
      ({ code }) => this.#tab === tab && this.#history.errors.push(`${sender}: ${code} from stored()`),
    );
  }
}
