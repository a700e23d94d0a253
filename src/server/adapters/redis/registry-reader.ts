import { NODE_ID_BYTES, type Bus } from './bus.ts';
import { Parts } from './parts.ts';
import { defineScript } from './scripts.ts';

const READ_REGISTRIES = defineScript(new URL('lua/read-registries.lua', import.meta.url));

/**
 * When Redis has lost its data, the other nodes get this long to write their entries again before those count as gone.
 */
const REWRITE_GRACE_MS = 2500;
const REGISTRIES_PER_READ = 500;
const START = '0';

/** The next page of one pass over a registry. */
interface Unread {
  readonly cursor: string;
}

export interface RegistryWatcher {
  /**
   * `node` has set `field` to `value`, which the watcher may keep, or has removed it if `value` is `undefined`. A
   * change that is already known may be repeated.
   */
  onChange(field: string, node: string, value: Buffer | undefined): void;
  /** The calls of `onChange` so far make up the whole registry. Later changes are reported as they happen. */
  onLive?(): void;
  onStale?(): void;
}

/** The key in a field that `RegistryWriter.set` wrote, which starts with the node's id. */
export function keyOf(field: string): string {
  return field.slice(NODE_ID_BYTES);
}

/**
 * Watches registries (see `RegistryWriter`), and reports the entries of all nodes, including this one. When the
 * connection is lost, watchers get `onStale`. After the reconnect each registry is read again, and entries that have
 * gone are reported as removed. While a full Redis refuses a registry's subscription, it is read again each second.
 */
export class RegistryReader {
  readonly #bus: Bus;
  readonly #copies = new Set<RegistryCopy>();
  /**
   * The copies that wait for a page, each with its HSCAN cursor. One read at a time bounds what Redis has to buffer.
   */
  readonly #unread = new Map<RegistryCopy, Unread>();
  #isReading = false;
  #graceEndsAt = 0;

  constructor(bus: Bus) {
    this.#bus = bus;
    bus.listen({
      onUp: (isNewLease) => {
        if (isNewLease) this.#graceEndsAt = performance.now() + REWRITE_GRACE_MS;
      },
      onDown: () => {
        this.#unread.clear();
        for (const copy of this.#copies) copy.onDown();
      },
    });
  }

  /** Returns a function that stops watching. A registry has one watcher at a time. */
  watch(registry: string, watcher: RegistryWatcher): () => void {
    const copy = new RegistryCopy(registry, watcher, () => this.#graceEndsAt - performance.now());
    this.#copies.add(copy);
    const unsubscribe = this.#bus.subscribe(`board:${registry}`, {
      onMessage: (changes) => copy.onChanges(changes),
      onSubscribed: () => this.#startPass(copy),
      onRefused: () => this.#unread.has(copy) || this.#startPass(copy),
    });
    return () => {
      this.#copies.delete(copy);
      this.#unread.delete(copy);
      copy.stop();
      unsubscribe();
    };
  }

  #startPass(copy: RegistryCopy): void {
    copy.onPassStart();
    this.#unread.set(copy, { cursor: START });
    if (!this.#isReading) this.#read();
  }

  #read(): void {
    const asked: [RegistryCopy, Unread][] = [];
    for (const unread of this.#unread) if (asked.push(unread) === REGISTRIES_PER_READ) break;
    this.#isReading = asked.length > 0;
    if (!this.#isReading) return;
    const input = asked.flatMap(([{ registry }, { cursor }]) => [registry, cursor]);
    const keys = this.#bus.keys(...asked.map(([{ registry }]) => `board:${registry}`));
    this.#bus.run(READ_REGISTRIES, keys, input, (parts) => {
      for (const [copy, unread] of asked) {
        if (!parts?.hasMore) break;
        const [cursor, page] = [parts.text(), parts.bytes()];
        // A page of an earlier pass may be from before the subscription.
        if (this.#unread.get(copy) === unread) this.#onPage(copy, cursor, page);
      }
      this.#read();
    });
  }

  #onPage(copy: RegistryCopy, cursor: string, page: Buffer): void {
    copy.onChanges(page);
    if (!this.#unread.delete(copy)) return;
    if (cursor === START) copy.onComplete();
    else this.#unread.set(copy, { cursor });
  }
}

/**
 * One watched registry. It is first subscribed to, and then read a page at a time. Pages and changes arrive in the
 * order in which Redis produced them, so applying them in turn gives the current contents.
 */
class RegistryCopy {
  readonly registry: string;
  /**
   * Changes that arrive while this is false are left over from an earlier subscription. They are ignored, because the
   * changes that undo them may never arrive.
   */
  #hasStarted = false;
  readonly #watcher: RegistryWatcher;
  readonly #graceLeftMs: () => number;
  /** The node that owns each field. */
  readonly #holders = new Map<string, string>();
  /** The fields known from before the current pass that Redis has not reported since. */
  #unseen = new Set<string>();
  #timer: NodeJS.Timeout | undefined;
  #isLive = false;
  #isStopped = false;

  constructor(registry: string, watcher: RegistryWatcher, graceLeftMs: () => number) {
    this.registry = registry;
    this.#watcher = watcher;
    this.#graceLeftMs = graceLeftMs;
  }

  /** The registry is about to be read from its first page. */
  onPassStart(): void {
    this.#hasStarted = true;
    clearTimeout(this.#timer);
    this.#unseen = new Set(this.#holders.keys());
  }

  onChanges(changes: Buffer): void {
    if (!this.#hasStarted) return;
    for (const parts = new Parts(changes); parts.hasMore;) this.#set(parts.text(), parts.bytes());
  }

  /** The last page has come. */
  onComplete(): void {
    const waitMs = this.#unseen.size > 0 ? this.#graceLeftMs() : 0;
    if (waitMs > 0) this.#timer = setTimeout(() => this.#dropUnseen(), waitMs);
    else this.#dropUnseen();
    if (this.#isLive || this.#isStopped) return;
    this.#isLive = true;
    this.#watcher.onLive?.();
  }

  onDown(): void {
    this.#hasStarted = false;
    clearTimeout(this.#timer);
    if (this.#isLive) this.#watcher.onStale?.();
    this.#isLive = false;
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#isStopped = true;
  }

  #dropUnseen(): void {
    for (const field of this.#unseen) this.#set(field, undefined);
  }

  #set(field: string, entry: Buffer | undefined): void {
    if (this.#isStopped) return;
    this.#unseen.delete(field);
    if (entry?.length) {
      const node = entry.toString('latin1', 0, NODE_ID_BYTES);
      this.#holders.set(field, node);
      this.#watcher.onChange(field, node, Buffer.from(entry.subarray(NODE_ID_BYTES)));
    } else {
      const node = this.#holders.get(field);
      if (this.#holders.delete(field)) this.#watcher.onChange(field, node!, undefined);
    }
  }
}
