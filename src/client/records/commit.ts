import { decodeChangedRecord, encodePart, encodeTransact } from '../../protocol/codec.generated.ts';
import { MillraceError } from '../../protocol/errors.ts';
import type { MessageReader } from '../../protocol/message-reader.ts';
import { Condition } from '../../protocol/records.ts';
import { appendPart, HOLD_MS, PART_KINDS } from '../../protocol/transactions.ts';
import { ageOf } from '../../session/clock.ts';
import type { Exchange } from '../../session/session.ts';
import type { Timer } from '../../session/timers.ts';
import { Edit } from './edit.ts';
import type { Replica, Replicas } from './replicas.ts';
import type { PendingWrite, SharedCommit, WriteIntent } from './write-queue.ts';

/** The memory of one part, beyond its body. */
const PART_BYTES = 256;

/** A record as a transaction read it. */
export interface Read {
  readonly version: number;
  readonly stamp: number;
  readonly value: Uint8Array | undefined;
}

export interface Parts {
  readonly reads: Map<string, Read>;
  readonly writes: (WriteIntent & { readonly name: string; readonly edit: Edit })[];
  readonly events: { readonly name: string; readonly data: Uint8Array }[];
}

/** Nothing if the commit is stored. Otherwise its reads as they are now, or none if the node did not send them. */
type Outcome = ReadonlyMap<string, Read> | undefined;

/**
 * Takes the attempts of one transaction to the node. It has a place in the write queue of each record that it writes,
 * and is sent once it is first in all of them. Later writes wait for its answer. If it must run again it keeps those
 * places for a moment, so that a client's transactions on one record do not keep undoing one another.
 */
export class Commit implements Exchange, SharedCommit {
  id = 0;

  readonly #replicas: Replicas;
  #places = new Map<Replica, PendingWrite>();
  /** The attempt that has yet to be answered. */
  #attempt:
    { parts: Parts; wantsHold: boolean; resolve(outcome: Outcome): void; reject(error: unknown): void } | undefined;
  #reservedBytes = 0;
  #isInFlight = false;
  /** When the attempt was first sent, by `readClock`. */
  #sentAt: number | undefined;
  #holdTimer: Timer | undefined;

  constructor(replicas: Replicas) {
    this.#replicas = replicas;
  }

  send(parts: Parts, wantsHold: boolean): Promise<Outcome> {
    const { session, commits } = this.#replicas;
    const outcome = new Promise<Outcome>((resolve, reject) => {
      if (session.status === 'closed') session.checkUsable();
      const bodies = [...parts.writes.map(({ edit }) => edit.size), ...parts.events.map(({ data }) => data.length)];
      const bytes = bodies.reduce((sum, size) => sum + PART_BYTES + size, 0);
      session.outgoing.reserve(bytes, (parts.writes[0] ?? parts.events[0])?.name);
      this.#reservedBytes = bytes;
      this.#takePlaces(parts);
      this.#attempt = { parts, wantsHold, resolve, reject };
      session.exchanges.set(this.id, this);
      this.sendIfFirst();
      for (const replica of Array.from(this.#places.keys())) replica.notify();
    });
    const settled: Promise<unknown> = outcome.catch(() => {}).then(() => commits.delete(settled));
    commits.add(settled);
    return outcome;
  }

  /** Withdraws the transaction from the write queues, unless it is stored. */
  readonly leaveQueues = (): void => {
    clearTimeout(this.#holdTimer);
    for (const write of this.#releasePlaces()) write.onFail(WITHDRAWN);
  };

  sendIfFirst(): void {
    const { outgoing, epoch } = this.#replicas.session;
    if (!this.#attempt || this.#isInFlight || !outgoing.isOnline) return;
    for (const write of this.#places.values()) if (!write.isFirst) return;
    const { parts, wantsHold } = this.#attempt;
    try {
      const age = this.#sentAt === undefined ? 0 : ageOf(this.#sentAt);
      const message = encodeTransact(outgoing.writer, this.id, epoch, age, wantsHold);
      for (const [name, { stamp }] of parts.reads) encodePart(message, 'read', name, Condition.Stamp, stamp, 0, 0);
      for (const write of parts.writes) {
        const { type, bytes, start, end, operations = [] } = write.edit;
        for (const operation of operations) outgoing.require(operation.type.capability, write.name);
        appendPart(message, PART_KINDS[type], write.name, bytes.subarray(start, end), write);
      }
      for (const { name, data } of parts.events) appendPart(message, 'emit', name, data);
      const now = outgoing.batchTime;
      outgoing.sendNow(message);
      this.#setSentAt(this.#sentAt ?? now);
      this.#isInFlight = true;
    } catch (error) {
      this.#giveUp(error as MillraceError);
    }
  }

  onOk(): void {
    const attempt = this.#endAttempt();
    const replicas = [...this.#places.keys()];
    const writes = this.#releasePlaces();
    for (const write of writes) write.isHidden = false;
    for (const replica of replicas) replica.onWritesChanged();
    for (const write of writes) write.confirm();
    attempt?.resolve(undefined);
  }

  onFail(error: MillraceError): void {
    const attempt = this.#endAttempt();
    this.leaveQueues();
    attempt?.reject(error);
  }

  /** Gets `Outdated`. */
  onMessage(message: MessageReader): void {
    const attempt = this.#endAttempt()!;
    const reads = new Map(message.hasMore ? attempt.parts.reads : []);
    while (message.hasMore) {
      const { name, version, stamp, value } = decodeChangedRecord(message);
      reads.set(name, { version, stamp, value: version > 0 ? new Uint8Array(value) : undefined });
    }
    this.#holdTimer = setTimeout(this.leaveQueues, HOLD_MS);
    attempt.resolve(reads);
  }

  onOpen(): void {
    this.sendIfFirst();
  }

  onLost(): void {
    this.#isInFlight = false;
  }

  onClose(error: MillraceError): void {
    // The write queues have already rejected all their writes.
    this.#places.clear();
    this.#giveUp(error);
  }

  #takePlaces({ reads, writes }: Parts): void {
    const edits = new Map<Replica, Edit[]>();
    clearTimeout(this.#holdTimer);
    // A node knows a repeat by its id, so ids must rise in each queue. Other records therefore need a new one.
    const placed = new Set(Array.from(this.#places.keys(), ({ name }) => name));
    const names = new Set(writes.map(({ name }) => name));
    const keepsPlaces = placed.size > 0 && names.size === placed.size && writes.every(({ name }) => placed.has(name));
    if (!keepsPlaces || reads.size === 0) {
      this.leaveQueues();
      this.id = this.#replicas.session.nextId();
    }
    for (const { name, edit } of writes) {
      const replica = this.#replicas.getOrCreate(name);
      edits.set(replica, [...(edits.get(replica) ?? []), edit]);
    }
    for (const [replica, list] of edits) {
      const edit = Edit.chain(list);
      const place = this.#places.get(replica);
      if (place) place.edit = edit;
      else this.#places.set(replica, replica.enqueue({ edit, commit: this, isHidden: reads.size > 0 }));
    }
  }

  /** Empties `#places` and returns their writes. The views of their records are about to change, and do so together. */
  #releasePlaces(): PendingWrite[] {
    const places = this.#places;
    this.#places = new Map();
    if (this.#replicas.notifier.defersChanges) for (const replica of places.keys()) replica.deferChanges();
    return [...places.values()];
  }

  #setSentAt(time: number | undefined): void {
    this.#sentAt = time;
    for (const write of this.#places.values()) {
      write.unansweredSince = time;
      if (time === undefined) write.isResent = false;
    }
  }

  #giveUp(error: MillraceError): void {
    const { parts } = this.#attempt!;
    if (this.#sentAt === undefined || parts.writes.length + parts.events.length === 0) return this.onFail(error);
    const message = `The transaction was sent and never confirmed, so it may or may not be stored. ${error.message}`;
    this.onFail(new MillraceError('OUTCOME_UNKNOWN', message));
  }

  #endAttempt() {
    const { session } = this.#replicas;
    const attempt = this.#attempt;
    this.#attempt = undefined;
    this.#isInFlight = false;
    this.#setSentAt(undefined);
    session.outgoing.unreserve(this.#reservedBytes);
    this.#reservedBytes = 0;
    session.exchanges.delete(this.id);
    return attempt;
  }
}

/** What a place in a write queue is rejected with. Nobody sees it. */
const WITHDRAWN = new MillraceError('ABORTED', '');
