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
  reads: Map<string, Read> | undefined;
  readonly writes: (WriteIntent & { readonly name: string; readonly edit: Edit })[];
  readonly events: { readonly name: string; readonly data: Uint8Array }[];
}

interface Place {
  readonly replica: Replica;
  readonly write: PendingWrite;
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
  #places: Place[] = [];
  /** The attempt that has yet to be answered. */
  attempt:
    { parts: Parts; wantsHold: boolean; resolve(outcome: Outcome): void; reject(error: unknown): void } | undefined;
  #reservedBytes = 0;
  #isInFlight = false;
  /** When the attempt was first sent, by `readClock`. */
  sentAt: number | undefined;
  #holdTimer: Timer | undefined;

  constructor(replicas: Replicas) {
    this.#replicas = replicas;
  }

  send(parts: Parts, wantsHold: boolean): Promise<Outcome> {
    const { session, commits } = this.#replicas;
    const outcome = new Promise<Outcome>((resolve, reject) => {
      if (session.status === 'closed') session.checkUsable();
      let bytes = 0;
      for (const { edit } of parts.writes) bytes += PART_BYTES + edit.size;
      for (const { data } of parts.events) bytes += PART_BYTES + data.length;
      session.outgoing.reserve(bytes, (parts.writes[0] ?? parts.events[0])?.name);
      this.#reservedBytes = bytes;
      this.#takePlaces(parts);
      this.attempt = { parts, wantsHold, resolve, reject };
      session.exchanges.set(this.id, this);
      if (bytes > 0) session.countPending(1);
      session.offline?.onWrite(this);
      this.sendIfFirst();
      for (const { replica } of this.#places) replica.notify();
    });
    if (parts.writes.length > 0) return outcome;
    const forget = (): boolean => commits.delete(outcome);
    commits.add(outcome);
    outcome.then(forget, forget);
    return outcome;
  }

  /** Call it when the transaction will not run again. */
  end(): void {
    this.#leaveQueues();
    this.#replicas.session.offline?.onOutcome(this, false);
  }

  /** Withdraws the transaction from the write queues, unless it is stored. */
  #leaveQueues(): void {
    if (this.#holdTimer) clearTimeout(this.#holdTimer);
    // A closed client's queues have already rejected all their writes.
    if (this.#replicas.session.status === 'closed') this.#places = [];
    for (const { write } of this.#releasePlaces(this.#replicas.notifier.defersLoads)) write.onFail(WITHDRAWN);
  }

  sendIfFirst(): void {
    const { outgoing, epoch, offline } = this.#replicas.session;
    if (!this.attempt || this.#isInFlight || !outgoing.isOnline) return;
    for (const { write } of this.#places) if (!write.isFirst) return;
    if (this.sentAt === undefined && offline?.mustWait(this)) return;
    const { parts, wantsHold } = this.attempt;
    try {
      const age = this.sentAt === undefined ? 0 : ageOf(this.sentAt);
      const message = encodeTransact(outgoing.writer, this.id, epoch, age, wantsHold);
      for (const [name, { stamp }] of parts.reads ?? [])
        encodePart(message, 'read', name, Condition.Stamp, stamp, 0, 0);
      for (const write of parts.writes) {
        const { type, bytes, start, end, operations = [] } = write.edit;
        for (const operation of operations) outgoing.require(operation.type.capability, write.name);
        appendPart(message, PART_KINDS[type], write.name, bytes.subarray(start, end), write);
      }
      for (const { name, data } of parts.events) appendPart(message, 'emit', name, data);
      const now = outgoing.batchTime;
      offline?.onWrite(this);
      outgoing.sendNow(message);
      this.#setSentAt(this.sentAt ?? now);
      this.#isInFlight = true;
    } catch (error) {
      this.#giveUp(error as MillraceError);
    }
  }

  onOk(): void {
    this.#replicas.session.offline?.onOutcome(this, true);
    const attempt = this.#endAttempt();
    const places = this.#releasePlaces(this.#replicas.notifier.defersChanges);
    for (const { replica, write } of places) {
      if (write.isHidden) replica.onWritesChanged();
      write.isHidden = false;
    }
    for (const { write } of places) write.confirm();
    attempt?.resolve(undefined);
  }

  onFail(error: MillraceError): void {
    this.#replicas.session.offline?.onFailure(this, error);
    const attempt = this.#endAttempt();
    this.#leaveQueues();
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
    this.#holdTimer = setTimeout(() => this.#leaveQueues(), HOLD_MS);
    attempt.resolve(reads);
  }

  onOpen(): void {
    this.sendIfFirst();
  }

  onLost(): void {
    this.#isInFlight = false;
  }

  onClose(error: MillraceError): void {
    this.#giveUp(error);
  }

  #takePlaces({ reads, writes }: Parts): void {
    const edits = new Map<string, Edit[]>();
    for (const { name, edit } of writes) {
      if (!edits.get(name)?.push(edit)) edits.set(name, [edit]);
    }
    // A node knows a repeat by its id, so ids must rise in each queue. Other records therefore need a new one.
    const places = this.#places;
    if (
      reads &&
      places.length === edits.size &&
      places.length > 0 &&
      places.every(({ replica }) => edits.has(replica.name))
    ) {
      clearTimeout(this.#holdTimer);
      for (const { replica, write } of places) write.edit = Edit.chain(edits.get(replica.name)!);
      return;
    }
    this.#leaveQueues();
    this.id = this.#replicas.session.nextId();
    for (const [name, list] of edits) {
      const replica = this.#replicas.getOrCreate(name);
      this.#places.push({
        replica,
        write: replica.enqueue({ edit: Edit.chain(list), commit: this, isHidden: !!reads }),
      });
    }
  }

  /** Empties `#places` and returns them. The views of their records are about to change, all at once or all later. */
  #releasePlaces(isDeferred: boolean): Place[] {
    const places = this.#places;
    if (places.length === 0) return places;
    this.#places = [];
    if (isDeferred) for (const { replica } of places) replica.deferChanges();
    return places;
  }

  #setSentAt(time: number | undefined): void {
    this.sentAt = time;
    for (const { write } of this.#places) {
      write.unansweredSince = time;
      if (time === undefined) write.isResent = false;
    }
  }

  #giveUp(error: MillraceError): void {
    const { parts } = this.attempt!;
    if (this.sentAt === undefined || parts.writes.length + parts.events.length === 0) return this.onFail(error);
    const message = `The transaction was sent and never confirmed, so it may or may not be stored. ${error.message}`;
    this.onFail(new MillraceError('OUTCOME_UNKNOWN', message));
  }

  #endAttempt() {
    const { session } = this.#replicas;
    if (this.#reservedBytes > 0) session.countPending(-1);
    const attempt = this.attempt;
    this.attempt = undefined;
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
