import { MillraceError } from '../../protocol/errors.ts';
import type { ConnectionAttempt } from '../../session/attempt.ts';
import { readClock } from '../../session/clock.ts';
import type { ClientSession } from '../client-session.ts';
import { Commit } from '../records/commit.ts';
import type { PendingWrite } from '../records/write-queue.ts';
import { keyOf, pack, packWrite, type Changes, type StoredWrite } from './format.ts';

export type Write = PendingWrite | Commit;

/**
 * Which changes a save takes: all, only those to entries that the storage has, or the deletion of those entries. The last
 * two are for a storage that takes no more.
 */
export type Scope = 'all' | 'stored' | 'delete';

/** Where a journal reports to. */
export interface JournalOwner {
  /** Whether a write that is made now may get into the storage before it is sent. */
  readonly isStoring: boolean;
  /** The latest `madeAt` among the other clients' writes that have been read. */
  readonly latestMadeAt: number;
  /** Set while batches must wait for a save. */
  readonly barrier: Promise<void> | undefined;
  /** `mustWait` makes the save the `barrier`. */
  onJournalChange(mustWait: boolean): void;
  onApplied(write: StoredWrite): void;
}

interface Entry {
  readonly id: number;
  madeAt: number;
  /** Unset once the write has an outcome, or the session has closed. */
  write: Write | undefined;
  /** What the write was when the session closed. */
  last?: StoredWrite;
  /** What the storage has. */
  storedAs?: 'unsent' | 'sent' | undefined;
}

/**
 * Mirrors the unconfirmed writes of one session into the store. It holds the session's batches back until the writes in
 * them are stored as sent. So a write that the store calls unsent has never left, and may be sent however much later.
 */
export class Journal {
  readonly #session: ClientSession;
  readonly #owner: JournalOwner;
  readonly #entries = new Map<Write, Entry>();
  readonly #changed = new Set<Entry>();
  /** Set if the store may have writes of this key that the journal does not know. */
  #isPartial: boolean;
  #attempt: ConnectionAttempt | undefined;
  #isClosed = false;

  constructor(session: ClientSession, owner: JournalOwner, isPartial = false) {
    this.#session = session;
    this.#owner = owner;
    this.#isPartial = isPartial;
  }

  /** The records that have unconfirmed writes. */
  get names(): string[] {
    return [...this.#entries.values()].flatMap((entry) => this.#describe(entry)?.parts.map(({ name }) => name) ?? []);
  }

  /** Takes over a write that the storage has already. */
  adopt(write: Write, { id, madeAt, sentAt }: StoredWrite): void {
    this.#entries.set(write, { id, madeAt, write, storedAs: sentAt === undefined ? 'unsent' : 'sent' });
  }

  onWrite(write: Write): void {
    if (this.#isClosed) return;
    let entry = this.#entries.get(write);
    if (!entry) {
      const parts = write instanceof Commit ? write.attempt!.parts : undefined;
      if (parts && parts.writes.length + parts.events.length === 0) return;
      this.#entries.set(write, (entry = { id: write.id, madeAt: Date.now(), write }));
    }
    this.#changed.add(entry);
    this.#owner.onJournalChange(this.#owner.isStoring || entry.storedAs !== undefined);
  }

  onOutcome(write: Write, isApplied: boolean): void {
    const entry = this.#entries.get(write);
    if (!entry || this.#isClosed) return;
    if (isApplied) this.#owner.onApplied(this.#describe(entry)!);
    this.#entries.delete(write);
    entry.write = undefined;
    this.#changed.add(entry);
    this.#owner.onJournalChange(false);
  }

  /** Leaves the stored writes to a later client, and tells their callers so. */
  onClosing(): void {
    for (const [write, entry] of this.#entries) {
      if (!entry.storedAs && !this.#owner.isStoring) this.onOutcome(write, false);
      else {
        entry.last = this.#describe(entry)!;
        entry.write = undefined;
        const error = new LeftInStore('The client was closed', entry.last);
        if (write instanceof Commit) write.attempt!.reject(error);
        else write.result!.cancel(error);
      }
    }
    this.#isClosed = true;
  }

  /** Makes the connection's batches wait for the owner's barrier, in order. */
  guard(attempt: ConnectionAttempt): void {
    const socket = attempt.socket!;
    let last: Promise<void> | undefined;
    let heldBytes = 0;
    let isAborted = false;
    const inTurn = (bytes: number, action: () => void): void => {
      const { barrier } = this.#owner;
      if (!barrier && !last) return action();
      heldBytes += bytes;
      const turn: Promise<void> = Promise.all([barrier, last]).then(() => {
        heldBytes -= bytes;
        if (last === turn) last = undefined;
        if (!isAborted) action();
      });
      last = turn;
    };
    this.#attempt = attempt;
    attempt.socket = {
      get unsentBytes() {
        return socket.unsentBytes + heldBytes;
      },
      send: (batch) => inTurn(batch.length, () => socket.send(batch)),
      close: () => inTurn(0, () => socket.close()),
      abort() {
        isAborted = true;
        socket.abort();
      },
    };
  }

  /**
   * Adds what has changed to `changes`. Call the result with whether they were stored, or with `undefined` if that is
   * not known.
   */
  collect(changes: Changes, scope: Scope): (isStored: boolean | undefined) => void {
    const { key, epoch } = this.#session;
    const taken = new Map<Entry, Entry['storedAs']>();
    for (const entry of this.#changed) {
      const isPending = entry.write ?? entry.last;
      if (isPending && !entry.storedAs && scope !== 'all') continue;
      this.#changed.delete(entry);
      if (!isPending && !entry.storedAs) continue;
      // A write follows those that its client has seen, even in the same millisecond or after the clock was set back.
      if (!entry.storedAs) entry.madeAt = Math.max(entry.madeAt, this.#owner.latestMadeAt + 1);
      const write = scope === 'delete' ? undefined : this.#describe(entry);
      changes.set(keyOf('write', key, entry.id), write && packWrite(write));
      taken.set(entry, write && (write.sentAt === undefined ? 'unsent' : 'sent'));
    }
    if (taken.size > 0 && scope !== 'delete') {
      const isEmpty = this.#entries.size === 0 && !this.#isPartial;
      changes.set(keyOf('tab', key), isEmpty ? undefined : pack([epoch, Math.random()]));
    }
    return (isStored) => {
      for (const [entry, storedAs] of taken) {
        if (isStored) entry.storedAs = storedAs;
        else if (isStored === undefined) entry.storedAs ??= storedAs;
        if (!isStored || scope === 'delete') this.#changed.add(entry);
      }
    };
  }

  /** Makes the next save take every entry. */
  changeAll(): void {
    for (const entry of this.#entries.values()) this.#changed.add(entry);
  }

  /** The storage has been emptied. */
  forgetStored(): void {
    for (const entry of [...this.#entries.values(), ...this.#changed]) entry.storedAs = undefined;
  }

  /**
   * For a storage that can be neither written nor deleted from. A write that it has as unsent must not leave, since a
   * later client will send it as new. So the batches that wait are dropped with their connection, and the write with them.
   */
  abandonUnmarked(): void {
    const isUnmarked = (entry: Entry) => entry.storedAs === 'unsent' && this.#describe(entry)?.sentAt !== undefined;
    const unmarked = [...this.#entries].filter(([, entry]) => isUnmarked(entry));
    this.#changed.clear();
    this.#isPartial = true;
    if (unmarked.length === 0) return;
    this.#attempt?.socket!.abort();
    this.#attempt?.fail('UNAVAILABLE', 'the offline store failed');
    for (const [write, entry] of unmarked) {
      if (!entry.write) continue;
      this.#entries.delete(write);
      write.onFail(new LeftInStore('The offline store failed', this.#describe(entry)!));
    }
  }

  #describe({ id, madeAt, write, last }: Entry): StoredWrite | undefined {
    if (!write) return last;
    const since = write instanceof Commit ? write.sentAt : write.unansweredSince;
    const sentAt = since === undefined ? undefined : Date.now() - (readClock() - since);
    const common = { tab: this.#session.key, id, madeAt, sentAt };
    if (write instanceof Commit) {
      const { writes, events, reads = [] } = write.attempt!.parts;
      const stamps = [...reads].map(([name, { stamp }]) => [name, stamp] as const);
      return {
        ...common,
        parts: writes.map(({ name, edit, ifVersion, ttl }) => ({ name, edit, ifVersion, ttl })),
        commit: { events, reads: stamps },
      };
    }
    const { name, edit, ifVersion, ttl, base } = write;
    const merge = write.rebase && (typeof write.merge === 'string' ? write.merge : 'function');
    return { ...common, parts: [{ name, edit, ifVersion, ttl, merge, base }], commit: undefined };
  }
}

/** The end of a write for this client, but not for the store. */
export class LeftInStore extends MillraceError {
  constructor(cause: string, { parts }: StoredWrite) {
    const message = `${cause} before the write was confirmed. It stays in the offline store, for a later client to send`;
    super('OUTCOME_UNKNOWN', message, { topic: parts[0]?.name });
  }
}
