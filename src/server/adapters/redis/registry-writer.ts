import type { Registrant } from '../registrant.ts';
import type { Bus } from './bus.ts';
import type { Parts, ScriptPart } from './parts.ts';
import { defineScript, MEMBERSHIP_LUA } from './scripts.ts';
import { Waiters } from './waiters.ts';

const WRITE_REGISTRIES = defineScript(new URL('lua/write-registries.lua', import.meta.url), {
  prelude: MEMBERSHIP_LUA,
});

/** Limits on one run of the script. */
const BATCH_ENTRIES = 1000;
const BATCH_BYTES = 1024 * 1024;

const NOTHING = new Uint8Array();
const INTERESTS = 'interest:';

interface RegistryEntry {
  readonly registry: string;
  readonly field: string;
  /** `undefined` removes the entry. */
  readonly value: Uint8Array | undefined;
  readonly onRefused: (() => void) | undefined;
}

/**
 * Writes this node's entries to a group's registries. A registry is a Redis hash (`board:NAME`) in which each field
 * belongs to one node, and is removed when that node's lease ends. The entries held here are the source of truth: after
 * each reconnect all are written again, and any others that Redis has for this node are removed.
 */
export class RegistryWriter {
  readonly #bus: Bus;
  readonly #node: Buffer;
  readonly #held = new Map<string, RegistryEntry>();
  readonly #unsent = new Map<string, RegistryEntry>();
  /** How many changes have been queued, and how many Redis has applied, on the current connection. */
  #queued = 0;
  #applied = 0;
  readonly #waiters = new Waiters();
  /**
   * Set while Redis may hold outdated entries from before a reconnect. They are removed once this many changes have
   * been applied, which covers every entry that is still current.
   */
  #sweepAfter: number | undefined;
  #isSending = false;
  /** For each registrant, whether it is live: it got `onLive`, and no `onStale` since. */
  readonly #registrants = new Map<Registrant, boolean>();

  constructor(bus: Bus) {
    this.#bus = bus;
    this.#node = Buffer.from(bus.node);
    bus.listen({ onUp: () => this.#onUp(), onDown: () => this.#onDown() });
  }

  /** Sets this node's entry under `key`, or removes it if `value` is `undefined`. Other nodes may use the same key. */
  set(registry: string, key: string, value: Uint8Array | undefined): void {
    this.#set({ registry, field: this.#bus.node + key, value, onRefused: undefined });
  }

  /**
   * Like `set`, for a key that only one node can hold. `onRefused` is called if another node holds it, either at once
   * or after a reconnect.
   */
  setExclusive(registry: string, key: string, value: Uint8Array | undefined, onRefused?: () => void): void {
    this.#set({ registry, field: key, value, onRefused });
  }

  /** Adds this node to those that have an interest (see `Interests`), or removes it. */
  setInterest(kind: string, key: string, isWanted: boolean): void {
    this.#set({ registry: INTERESTS + kind, field: key, value: isWanted ? NOTHING : undefined, onRefused: undefined });
  }

  /** Calls `done` when Redis has all the changes so far, or with `false` if the bus is down or goes down first. */
  whenWritten(done: (isWritten: boolean) => void): void {
    if (!this.#bus.isUp || this.#applied === this.#queued) done(this.#bus.isUp);
    else this.#waiters.add(this.#queued, done);
  }

  /**
   * Calls `onLive` once Redis has all changes so far. Until `removeRegistrant`, it then calls `onStale` for each lost
   * connection, and `onLive` when the entries have been written again.
   */
  addRegistrant(registrant: Registrant): void {
    this.#registrants.set(registrant, false);
    this.whenWritten((isWritten) => {
      if (!isWritten || this.#registrants.get(registrant) !== false) return;
      this.#registrants.set(registrant, true);
      registrant.onLive();
    });
  }

  removeRegistrant(registrant: Registrant): void {
    this.#registrants.delete(registrant);
  }

  #set(entry: RegistryEntry): void {
    const id = idOf(entry);
    if (entry.value) this.#held.set(id, entry);
    else this.#held.delete(id);
    if (this.#bus.isUp) this.#queue(id, entry);
  }

  #queue(id: string, entry: RegistryEntry): void {
    if (!this.#unsent.has(id)) this.#queued++;
    this.#unsent.set(id, entry);
    this.#sendSoon();
  }

  #sendSoon(): void {
    if (this.#isSending) return;
    this.#isSending = true;
    queueMicrotask(() => this.#send());
  }

  #send(): void {
    this.#isSending = this.#bus.isUp && (this.#unsent.size > 0 || this.#sweepAfter !== undefined);
    if (!this.#isSending) return;
    const batch: RegistryEntry[] = [];
    const input: ScriptPart[] = [];
    let bytes = 0;
    for (const [id, entry] of this.#unsent) {
      if (batch.length === BATCH_ENTRIES || bytes > BATCH_BYTES) break;
      this.#unsent.delete(id);
      batch.push(entry);
      input.push(entry.registry, entry.field, entry.value ? Buffer.concat([this.#node, entry.value]) : NOTHING);
      bytes += entry.value?.length ?? 0;
    }
    const shouldSweep = this.#applied + batch.length >= (this.#sweepAfter ?? Infinity);
    const { node } = this.#bus;
    const registries = [...new Set(batch.map(({ registry }) => registry))];
    const hashes = registries.map((registry) => (registry.startsWith(INTERESTS) ? registry : `board:${registry}`));
    const keys = this.#bus.keys('links', `owned:${node}`, `doubted:${node}`, ...hashes);
    this.#bus.run(WRITE_REGISTRIES, keys, [shouldSweep, ...input], (parts) => {
      if (parts) this.#onApplied(batch, parts);
      this.#send();
    });
  }

  #onApplied(batch: readonly RegistryEntry[], parts: Parts): void {
    if (parts.number() === 1) this.#sweepAfter = undefined;
    this.#applied += batch.length;
    while (parts.hasMore) {
      const entry = batch[parts.number()]!;
      if (this.#held.get(idOf(entry)) !== entry) continue;
      this.#held.delete(idOf(entry));
      entry.onRefused?.();
    }
    this.#waiters.onConfirmed(this.#applied);
  }

  #onUp(): void {
    for (const [id, entry] of this.#held) this.#queue(id, entry);
    this.#sweepAfter = this.#queued;
    this.#sendSoon();
    for (const registrant of this.#registrants.keys()) this.addRegistrant(registrant);
  }

  #onDown(): void {
    this.#unsent.clear();
    this.#queued = this.#applied = 0;
    this.#waiters.onDisconnect();
    for (const [registrant, isLive] of this.#registrants) {
      this.#registrants.set(registrant, false);
      if (isLive) registrant.onStale();
    }
  }
}

function idOf({ registry, field }: RegistryEntry): string {
  return `${registry}\n${field}`;
}
