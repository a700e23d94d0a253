import {
  entriesUnder,
  keyOf,
  TABS,
  unpackTab,
  unpackWrite,
  WRITES,
  type Found,
  type StoredPart,
  type StoredWrite,
  type Tab,
} from './format.ts';

/** How long a running client, which may be frozen, is waited for when it is its turn. */
const RUNNING_PATIENCE_MS = 3000;
/** The same for a client that is sending a closed one's writes. It is longer than an attempt to connect can take. */
const SUCCESSOR_PATIENCE_MS = 15_000;

interface OtherTab extends Tab {
  /** How many of its writes cannot be decoded. */
  damaged: number;
}

/**
 * The pending writes of a store's other clients, as last read, and whose turn it is. All clients sort writes alike, and a
 * write waits only for earlier ones to its records, so no two clients wait for each other.
 */
export class Backlog {
  /** In the order in which they were made. */
  writes = new Set<StoredWrite>();
  /** By key. */
  tabs = new Map<string, OtherTab>();
  /** The keys of the `tabs` whose clients have ended. */
  readonly closed = new Set<string>();
  latestMadeAt = 0;

  readonly #ownKey: string;
  /** What the `tab` entries were at the last `load`. */
  #revision: string | undefined;
  /**
   * Writes made after this are not waited for. They are those of connected clients, which send at once: taking turns with
   * them would cost a poll for each write.
   */
  #horizon = 0;
  /** For each client whose first write waits for no other: that write's id, and since when, by `performance.now`. */
  #turns = new Map<string, { id: number; since: number }>();
  /** By record, the first write that is waited for. */
  #firstAwaited = new Map<string, StoredWrite>();
  /** By record, the unsent writes of clients that have let their turn pass. */
  #passed = new Map<string, StoredWrite[]>();

  constructor(ownKey: string) {
    this.#ownKey = ownKey;
  }

  get inherited(): StoredWrite[] {
    return [...this.writes].filter(({ tab }) => this.closed.has(tab));
  }

  get isAwaited(): boolean {
    return this.#firstAwaited.size > 0;
  }

  /** Whether the writes have changed since `load`. `found` has the `tab` entries. */
  differsFrom(found: Found): boolean {
    return this.#revision !== String(this.#tabEntries(found));
  }

  /** `found` has the `tab`, `write` and `unsent` entries. */
  load(found: Found): void {
    const entries = this.#tabEntries(found);
    const tabs = new Map(entries.map(([key, bytes]) => [key, { ...unpackTab(bytes), damaged: 0 }]));
    const writes: StoredWrite[] = [];
    for (const [rest, bytes] of entriesUnder(found, WRITES)) {
      const [key, id] = rest.split('\n') as [string, string];
      if (key === this.#ownKey) continue;
      if (!tabs.has(key)) tabs.set(key, { ...unpackTab(undefined), damaged: 0 });
      try {
        writes.push(unpackWrite(key, Number(id), bytes, found.get(keyOf('unsent', key, id))));
      } catch {
        tabs.get(key)!.damaged++;
      }
    }
    this.writes = new Set(writes.sort(byOrder));
    this.tabs = tabs;
    this.latestMadeAt = Math.max(this.latestMadeAt, writes.at(-1)?.madeAt ?? 0);
    this.#revision = String(entries);
    for (const key of this.closed) if (!tabs.has(key)) this.closed.delete(key);
  }

  remove(key: string): void {
    for (const write of this.writes) if (write.tab === key) this.writes.delete(write);
    this.tabs.delete(key);
    this.closed.delete(key);
  }

  /** Drops all writes, or only those of running clients, until the next `load`. */
  forget(which: 'all' | 'running'): void {
    for (const write of this.writes) if (which === 'all' || !this.closed.has(write.tab)) this.writes.delete(write);
    this.#revision = undefined;
    this.#firstAwaited.clear();
    this.#passed.clear();
  }

  /** A client that has just connected waits for all that it finds, and gives each other client its time afresh. */
  onLogin(): void {
    this.#horizon = this.latestMadeAt;
    this.#turns.clear();
  }

  /** Closed clients' writes are waited for without limit while it is this client that tries to send them. */
  keepWaitingForClosed(): void {
    for (const key of this.closed) this.#turns.delete(key);
  }

  /** Works out what is waited for now. `own` are this client's pending writes. */
  review(own: readonly StoredWrite[]): void {
    const blocked = this.#blocked(own);
    const turns = new Map<string, { id: number; since: number }>();
    const seen = new Set<string>();
    for (const write of this.writes) {
      const { tab, id } = write;
      if (seen.has(tab)) continue;
      seen.add(tab);
      const turn = this.#turns.get(tab);
      if (turn?.id === id) turns.set(tab, turn);
      else if (!blocked.has(write)) turns.set(tab, { id, since: performance.now() });
    }
    this.#turns = turns;
    this.#firstAwaited.clear();
    this.#passed.clear();
    const awaited = new Set(this.#awaited());
    for (const write of this.writes) {
      const isPassed = !awaited.has(write) && write.madeAt <= this.#horizon && write.sentAt === undefined;
      for (const { name } of write.parts) {
        if (awaited.has(write) && !this.#firstAwaited.has(name)) this.#firstAwaited.set(name, write);
        if (isPassed && !this.#passed.get(name)?.push(write)) this.#passed.set(name, [write]);
      }
    }
  }

  /** The earlier writes that `applied` has gone ahead of, and that would overwrite it. */
  overtakenBy(applied: StoredWrite): StoredWrite[] {
    return applied.parts.flatMap((later) =>
      (this.#passed.get(later.name) ?? []).filter(
        (write) => byOrder(write, applied) < 0 && write.parts.some((part) => overwrites(part, later)),
      ),
    );
  }

  /** Whether one of this client's writes has to wait, as of the last `review`. */
  blocks(own: StoredWrite): boolean {
    return own.parts.some(({ name }) => byOrder(this.#firstAwaited.get(name) ?? own, own) < 0);
  }

  /** What a successor can send now: one closed client's first writes, up to one that has to wait. */
  nextRun(own: readonly StoredWrite[]): StoredWrite[] {
    const blocked = this.#blocked(own);
    const stopped = new Set<string>();
    const run: StoredWrite[] = [];
    for (const write of this.inherited) {
      if (blocked.has(write)) stopped.add(write.tab);
      else if (!stopped.has(write.tab) && write.tab === (run[0] ?? write).tab) run.push(write);
    }
    return run;
  }

  /** The writes up to the horizon, except those of clients that have let their turn pass. */
  #awaited(): StoredWrite[] {
    for (const { tab, madeAt } of this.writes) {
      if (this.closed.has(tab) || !this.tabs.get(tab)!.isConnected) this.#horizon = Math.max(this.#horizon, madeAt);
    }
    const now = performance.now();
    return [...this.writes].filter(({ tab, madeAt }) => {
      const waitedMs = now - (this.#turns.get(tab)?.since ?? now);
      return madeAt <= this.#horizon && waitedMs < (this.closed.has(tab) ? SUCCESSOR_PATIENCE_MS : RUNNING_PATIENCE_MS);
    });
  }

  /** The writes that follow an awaited write of another client to one of their records. */
  #blocked(own: readonly StoredWrite[]): Set<StoredWrite> {
    const blocked = new Set<StoredWrite>();
    const writers = new Map<string, Set<string>>();
    for (const write of [...this.#awaited(), ...own].sort(byOrder)) {
      for (const { name } of write.parts) {
        if (!writers.has(name)) writers.set(name, new Set());
        if (writers.get(name)!.add(write.tab).size > 1) blocked.add(write);
      }
    }
    return blocked;
  }

  #tabEntries(found: Found): [key: string, bytes: Uint8Array][] {
    return entriesUnder(found, TABS).filter(([key]) => key !== this.#ownKey);
  }
}

function byOrder(a: StoredWrite, b: StoredWrite): number {
  return a.madeAt - b.madeAt || (a.tab === b.tab ? a.id - b.id : a.tab < b.tab ? -1 : 1);
}

/** Whether `part` blindly sets or removes something that `other` has written. */
function overwrites(part: StoredPart, other: StoredPart): boolean {
  if (part.name !== other.name || !part.edit || part.merge !== undefined || part.ifVersion !== undefined) return false;
  const replacing = part.edit.operations?.filter(({ type }) => type.op === 'set' || type.op === 'remove');
  const written = other.edit?.operations?.filter(({ type }) => type.op !== 'test');
  // A whole value has the empty path.
  return (replacing ?? [{ path: [] }]).some(({ path: a }) =>
    (written ?? [{ path: [] }]).some(({ path: b }) => a.every((step, at) => at >= b.length || step === b[at])),
  );
}
