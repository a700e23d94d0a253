import { MillraceError } from '../../protocol/errors.ts';
import type { ConnectionAttempt } from '../../session/attempt.ts';
import { readClock } from '../../session/clock.ts';
import type { ClientSession } from '../client-session.ts';
import { Commit } from '../records/commit.ts';
import type { PendingWrite } from '../records/write-queue.ts';
import {
  contentOf,
  isOvertaken,
  keyOf,
  pack,
  packTab,
  packWrite,
  type Changes,
  type Found,
  type StoredWrite,
} from './format.ts';

export type Write = PendingWrite | Commit;

/**
 * Which changes a save takes. A storage that takes no more can still make `'deletions'`: those are enough to mark writes as
 * sent, and to remove finished ones. `'withdrawal'` removes the pending writes too.
 */
export type Scope = 'all' | 'deletions' | 'withdrawal';

/** Where a journal reports to. */
export interface JournalOwner {
  /** Whether a write that is made now may get into the storage before it is sent. */
  readonly isStoring: boolean;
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
  #isTabChanged = false;
  #fingerprint: number | undefined;
  /** The least `madeAt` of the next write. */
  #nextMadeAt = 0;

  constructor(session: ClientSession, owner: JournalOwner, isPartial = false) {
    this.#session = session;
    this.#owner = owner;
    this.#isPartial = isPartial;
    session.listeners.add({ onOpen: () => this.#onTabChange(), onLost: () => this.#onTabChange() });
  }

  get isEmpty(): boolean {
    return this.#entries.size === 0;
  }

  /** The unconfirmed writes. */
  get writes(): StoredWrite[] {
    return [...this.#entries.values()].flatMap((entry) => this.#describe(entry) ?? []);
  }

  find(write: Write): StoredWrite | undefined {
    const entry = this.#entries.get(write);
    return entry && this.#describe(entry);
  }

  /** Notes who the writes are from, for the case that this client never logs in. */
  setFingerprint(fingerprint: number | undefined): void {
    this.#fingerprint = fingerprint;
    this.#onTabChange();
  }

  /**
   * Puts later writes after another client's that was made at `madeAt`, even in the same millisecond or after the clock was
   * set back. `includesPending` also moves the writes so far, of which none may be stored yet.
   */
  follow(madeAt: number, includesPending: boolean): void {
    this.#nextMadeAt = Math.max(this.#nextMadeAt, madeAt + 1);
    if (includesPending) for (const entry of this.#entries.values()) entry.madeAt = Math.max(entry.madeAt, madeAt + 1);
  }

  /** Takes over a write that the storage has already. */
  adopt(write: Write, { id, madeAt, sentAt }: StoredWrite): void {
    this.#entries.set(write, { id, madeAt, write, storedAs: sentAt === undefined ? 'unsent' : 'sent' });
  }

  onWrite(write: Write): void {
    if (this.#isClosed) return;
    const parts = write instanceof Commit ? write.attempt!.parts : undefined;
    // A transaction that has run again may have nothing left to write, or a new id.
    if (parts && parts.writes.length + parts.events.length === 0) return this.onOutcome(write, false);
    if (this.#entries.get(write)?.id !== write.id) {
      this.onOutcome(write, false);
      this.#nextMadeAt = Math.max(this.#nextMadeAt, Date.now());
      this.#entries.set(write, { id: write.id, madeAt: this.#nextMadeAt, write });
    }
    const entry = this.#entries.get(write)!;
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

  /** Fails the writes that another client has marked as `OVERTAKEN`. `found` has this client's `unsent` entries. */
  failOvertaken(found: Found): void {
    // The latest go first, since a failure lets the writes behind it leave.
    for (const [write, entry] of Array.from(this.#entries).reverse()) {
      const stored = isOvertaken(found.get(keyOf('unsent', this.#session.key, entry.id))) && this.#describe(entry);
      if (stored && stored.sentAt === undefined) write.onFail(overtakenError(stored));
    }
  }

  /** Leaves the stored writes to a later client, and tells their callers so. */
  onClosing(): void {
    for (const [write, entry] of this.#entries) {
      const last = this.#describe(entry);
      if (!last || (!entry.storedAs && !this.#owner.isStoring)) this.onOutcome(write, false);
      else {
        entry.last = last;
        entry.write = undefined;
        const error = new LeftInStore('The client was closed', last);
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
    const { key, epoch, outgoing } = this.#session;
    const taken = new Map<Entry, Entry['storedAs']>();
    for (const entry of scope === 'withdrawal' ? [...this.#entries.values(), ...this.#changed] : this.#changed) {
      const [writeKey, unsentKey] = [keyOf('write', key, entry.id), keyOf('unsent', key, entry.id)];
      if (scope === 'withdrawal' || !(entry.write ?? entry.last)) {
        this.#changed.delete(entry);
        if (!entry.storedAs) continue;
        changes.set(writeKey, undefined).set(unsentKey, undefined);
        taken.set(entry, undefined);
      } else if (scope === 'all') {
        this.#changed.delete(entry);
        const write = this.#describe(entry);
        if (!write) continue;
        const isSent = write.sentAt !== undefined;
        changes.set(writeKey, packWrite(write)).set(unsentKey, isSent ? undefined : pack([]));
        taken.set(entry, isSent ? 'sent' : 'unsent');
      } else if (this.#isUnmarked(entry)) {
        // It stays among the changed, so that the time of its sending is stored when there is room.
        changes.set(unsentKey, undefined);
        taken.set(entry, 'sent');
      }
    }
    if (scope === 'withdrawal' || (this.isEmpty && !this.#isPartial)) {
      if (taken.size > 0) changes.set(keyOf('tab', key), undefined);
    } else if (scope === 'all' && (taken.size > 0 || this.#isTabChanged)) {
      const fingerprint = epoch === 0 ? this.#fingerprint : undefined;
      changes.set(keyOf('tab', key), packTab({ epoch, isConnected: outgoing.isOnline, fingerprint }));
    }
    const wasTabChanged = this.#isTabChanged;
    if (scope === 'all') this.#isTabChanged = false;
    return (isStored) => {
      if (!isStored) this.#isTabChanged ||= wasTabChanged;
      for (const [entry, storedAs] of taken) {
        if (isStored) entry.storedAs = storedAs;
        else if (isStored === undefined) entry.storedAs ??= storedAs;
        if (!isStored) this.#changed.add(entry);
      }
    };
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
    const unmarked = [...this.#entries].filter(([, entry]) => this.#isUnmarked(entry));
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

  #onTabChange(): void {
    if (this.isEmpty || this.#isClosed) return;
    this.#isTabChanged = true;
    this.#owner.onJournalChange(false);
  }

  /** Whether the write is on its way out, and the storage still has it as unsent. */
  #isUnmarked(entry: Entry): boolean {
    return entry.storedAs === 'unsent' && this.#describe(entry)?.sentAt !== undefined;
  }

  /** A transaction has no description while its function runs again. The storage keeps its previous attempt meanwhile. */
  #describe({ id, madeAt, write, last }: Entry): StoredWrite | undefined {
    if (!write) return last;
    const since = write instanceof Commit ? write.sentAt : write.unansweredSince;
    const sentAt = since === undefined ? undefined : Date.now() - (readClock() - since);
    const common = { tab: this.#session.key, id, madeAt, sentAt };
    if (write instanceof Commit) {
      if (!write.attempt) return undefined;
      const { writes, events, reads = [] } = write.attempt.parts;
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

export function overtakenError(write: StoredWrite): MillraceError {
  const message = 'Another tab has made a later write while this one was waiting, and it would be overwritten';
  return new MillraceError('CONFLICT', message, { topic: write.parts[0]?.name, data: contentOf(write) });
}

/** The end of a write for this client, but not for the store. */
export class LeftInStore extends MillraceError {
  constructor(cause: string, { parts }: StoredWrite) {
    const message = `${cause} before the write was confirmed. It stays in the offline store, for a later client to send`;
    super('OUTCOME_UNKNOWN', message, { topic: parts[0]?.name });
  }
}
